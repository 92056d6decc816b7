//! Sends a client's request to an upstream that has a `credential`.

use std::sync::Arc;

use super::replicas::Replicas;
use super::send::send;
use crate::upstream::answer::Answer;
use crate::upstream::credential::error::CredentialError;
use crate::upstream::credential::source::Credential;
use crate::upstream::failure::{Failure, Fault};
use crate::upstream::request::Request;
use crate::upstream::transports::Transports;

/// A 401 gets one fresh token and one more try. That is safe for a write, which was turned away.
pub async fn send_with_token(
    credential: &Arc<Credential>,
    caller: Option<&str>,
    replicas: &Replicas,
    transports: &Transports,
    request: &mut Request<'_>,
) -> Result<Box<Answer>, Failure> {
    let unsent = |error| Failure { fault: Fault::Credential(error), maybe_sent: false };
    let (body, headers) = (request.body.clone(), request.headers.clone());
    let owner = credential.owner(caller, &headers).map_err(unsent)?;
    let first = credential.token(owner, None).await.map_err(unsent)?;
    let outcome = send(replicas, transports, request, Some(&first.header)).await;
    if !is_rejection(&outcome) {
        return outcome;
    }

    let second = credential.token(owner, Some(&first)).await.map_err(unsent)?;
    (request.body, *request.headers) = (body, headers.clone());
    let outcome = send(replicas, transports, request, Some(&second.header)).await;
    if !is_rejection(&outcome) {
        return outcome;
    }
    if let Some(error) = credential.give_up(owner, &second).await {
        return Err(unsent(error));
    }
    let fix = "refused a fresh token with 401; check `audience`, `resource` and `scopes` in its `credential`";
    if replicas.kept.warnings.admits("token") {
        tracing::warn!(upstream = %replicas.upstream.name, "the upstream {fix}");
    }
    Err(Failure { fault: Fault::Misbehaved(fix.into()), maybe_sent: false })
}

fn is_rejection(outcome: &Result<Box<Answer>, Failure>) -> bool {
    matches!(outcome, Err(Failure { fault: Fault::Credential(CredentialError::Rejected), .. }))
}
