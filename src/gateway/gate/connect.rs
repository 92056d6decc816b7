//! Stops a call whose caller has no connected account, before it can use up a limit or an approval.

use std::sync::Arc;

use tokio::time::sleep;

use crate::gateway::account::sign_in;
use crate::gateway::authorize::Authorized;
use crate::gateway::call::Call;
use crate::gateway::refusal::Refusal;
use crate::gateway::verify::Verified;
use crate::mcp::method::Topic;
use crate::upstream::{Backend, CredentialError};

pub struct ConnectGate {
    backend: Arc<Backend>,
    /// Present on the retry after an elicitation: whether the user agreed to open the link.
    answer: Option<bool>,
}

impl ConnectGate {
    pub fn select(authorized: &Authorized, request: &Verified<'_>) -> Option<Self> {
        let ([leg], call) = (authorized.legs(), authorized.call()) else { return None };
        let credential =
            leg.backend.config.connects_accounts().then(|| leg.backend.credential())??;
        let is_call = matches!(
            call.topic()?,
            Topic::Tool | Topic::Prompt | Topic::Resource | Topic::Extension
        );
        if !is_call || credential.holds_connection(&call.context.caller()?.name) {
            return None;
        }
        let responses = request.message.params.input_responses.given().ok().flatten();
        Some(Self { backend: leg.backend.clone(), answer: responses.and_then(sign_in::answer_in) })
    }

    /// A client retries as soon as it has opened the link, and soon gives up if it is asked again.
    /// So that retry waits for the browser.
    pub async fn pass(self, call: &Call) -> Result<(), Refusal> {
        let config = &self.backend.config;
        let (Some(credential), Some(settings), Some(caller)) =
            (self.backend.credential(), &config.credential, call.context.caller())
        else {
            return Ok(());
        };
        let mut outcome = credential.check_connection(&caller.name).await;
        if matches!(outcome, Err(CredentialError::NotConnected)) && self.answer == Some(true) {
            let mut draining = call.worker().draining.subscribe();
            outcome = tokio::select! {
                outcome = credential.until_connected(&caller.name) => outcome,
                () = sleep(settings.wait) => outcome,
                _ = draining.wait_for(|&is| is) => outcome,
            };
        }
        outcome.map_err(|error| sign_in::refusal(call, &config.name, &error, self.answer.is_none()))
    }
}
