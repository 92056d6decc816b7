//! The fourth stage: hand each leg of a permitted request to its upstream.

mod failure;
mod follow_up;
mod resend;
mod send;

use std::mem::take;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use tokio::time::Instant;

pub use self::failure::word_fault;
pub use self::follow_up::respond;
pub use self::resend::Resend;
pub use self::send::PendingAnswer;

use self::failure::word_failure;
use self::follow_up::keep;
use self::send::{pending, send};
use super::authorize::{Leg, Legs};
use super::call::Call;
use super::gate::Permit;
use super::record::EndedBy;
use super::refusal::Refusal;
use super::shares;
use crate::upstream::{Answer, Backend, Fault};

pub struct Dispatched {
    pub call: Rc<Call>,
    pub answers: Answers,
}

pub enum Answers {
    /// To be relayed.
    One(Arc<Backend>, Box<Answer>),
    /// To be merged. Each is sent when it is polled, so that it can be read while others wait.
    Each(Vec<Pending>),
}

/// One upstream's part of a merged request.
pub struct Pending {
    pub backend: Arc<Backend>,
    pub answer: PendingAnswer,
    pub is_down: bool,
    /// Present if it opens a stream that this upstream may leave and rejoin.
    pub resend: Option<Box<Resend>>,
}

/// `headers` are the client's.
pub async fn dispatch(permit: Permit, headers: &mut HeaderMap) -> Result<Dispatched, Refusal> {
    let (call, mut legs) = permit.into_parts();
    if let Some(extras) = &call.extras {
        keep(&call, extras, &legs, headers)?;
    }
    let answers = match &mut *legs {
        Legs::One(leg) => {
            shares::claim(&call, 1)?;
            shares::check_upstream(&call, &leg.backend)?;
            let answer = send(&call, call.kind, leg, headers, true).await;
            let answer = answer.map_err(|failure| {
                let has_hung_up =
                    matches!(failure.fault, Fault::Connection(_) | Fault::BrokenReply(_));
                if has_hung_up && failure.maybe_sent {
                    call.record().ended_by(EndedBy::Upstream);
                }
                word_failure(&call, leg, failure)
            })?;
            Answers::One(leg.backend.clone(), answer)
        }
        Legs::Each(legs) => {
            shares::claim(&call, legs.len())?;
            let headers = take(headers);
            let pending = |leg: Leg| Pending {
                backend: leg.backend.clone(),
                is_down: leg.is_down(),
                resend: call.may_be_rejoined().then(|| {
                    Box::new(Resend {
                        leg: leg.clone(),
                        last_sent: Instant::now(),
                        pause: Duration::ZERO,
                    })
                }),
                answer: pending(call.clone(), leg, headers.clone()),
            };
            Answers::Each(take(legs).into_iter().map(pending).collect())
        }
    };
    Ok(Dispatched { call, answers })
}
