//! Why a translation has no message to go on with.

use std::fmt::Display;

use crate::net::SendError;
use crate::store::Undelivered;
use crate::upstream::answer::{Answer, Fate};
use crate::upstream::failure::{Failure, Fault};
use crate::upstream::obstacle::Obstacle;

pub enum TranslateError {
    Failure(Failure),
    /// The server's answer goes to the client as it is: an error page, or a challenge.
    Page(Box<Answer>),
}

impl TranslateError {
    pub fn sent(fault: Fault) -> Self {
        Self::Failure(Failure { fault, maybe_sent: true })
    }

    pub fn misbehaved(what: impl Display) -> Self {
        Self::sent(Fault::Misbehaved(what.to_string()))
    }

    /// The gateway's own refusal of a request that it has not sent.
    pub fn refusal(obstacle: Obstacle, message: impl Display) -> Self {
        Self::Failure(Failure {
            fault: Fault::OfGateway(obstacle, message.to_string()),
            maybe_sent: false,
        })
    }

    pub fn outcome_unknown(why: impl Display) -> Self {
        let message = format!(
            "{why}. The call may have run, and is not sent again; check before repeating it"
        );
        Self::sent(Fault::OfGateway(Obstacle::OutcomeUnknown, message))
    }

    pub fn unanswered() -> Self {
        Self::misbehaved("ended its stream before the response; the call may have run")
    }

    pub fn unreadable_request() -> Self {
        Self::refusal(Obstacle::Malformed, "the request has too many members to be translated")
    }

    /// For a error in preparing for a call, which itself has not gone out.
    pub fn before_sending(mut self) -> Self {
        if let Self::Failure(failure) = &mut self {
            failure.maybe_sent = false;
        }
        self
    }

    /// For a request in a session: whether it never ran, because that or its replica is gone.
    pub fn is_lost_session(&self) -> bool {
        match self {
            Self::Page(answer) => answer.fate == Fate::SessionLost,
            Self::Failure(Failure { fault, maybe_sent }) => {
                !maybe_sent
                    && matches!(fault, Fault::NoInstance | Fault::Connection(SendError::NotSent(_)))
            }
        }
    }

    pub fn into_answer(self) -> Result<Box<Answer>, Failure> {
        match self {
            Self::Failure(failure) => Err(failure),
            Self::Page(answer) => Ok(answer),
        }
    }

    /// For when a page can no longer be passed on.
    pub fn into_failure(self) -> Failure {
        match self {
            Self::Failure(failure) => failure,
            Self::Page(answer) => {
                let head = answer.head.map_or("an error".into(), |head| head.to_string());
                let fault = Fault::Misbehaved(format!("answered with {head}"));
                Failure { fault, maybe_sent: !answer.fate.is_refusal() }
            }
        }
    }
}

impl From<Failure> for TranslateError {
    fn from(failure: Failure) -> Self {
        Self::Failure(failure)
    }
}

impl From<Undelivered> for TranslateError {
    fn from(undelivered: Undelivered) -> Self {
        match undelivered {
            Undelivered::Closed => Self::outcome_unknown(
                "this call no longer waits for an answer: it had one, or waited too long",
            ),
            Undelivered::ProcessGone => {
                Self::outcome_unknown("the gateway process that held this call is gone")
            }
            Undelivered::NoFleet => Self::outcome_unknown(
                "another gateway process holds this call, or did before a restart; for several \
                 processes to reach each other, give them one Redis in `url` under [store]",
            ),
            Undelivered::Store => Self::refusal(
                Obstacle::Unavailable,
                "the gateway cannot use its store to reach the process that holds this call; send the answer again",
            ),
        }
    }
}
