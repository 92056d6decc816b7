//! What precedes sending, for plain and translated requests alike.

use super::replicas::Replicas;
use super::with_token::send_with_token;
use super::{probe, send};
use crate::upstream::answer::Answer;
use crate::upstream::failure::Failure;
use crate::upstream::request::{Request, Sender};
use crate::upstream::transports::Transports;

/// A client's call is not left waiting on replicas that are all known to hang.
pub async fn deliver(
    replicas: &Replicas,
    transports: &Transports,
    request: &mut Request<'_>,
) -> Result<Box<Answer>, Failure> {
    let is_call = request.has_id && matches!(request.sender, Sender::Client(_));
    if is_call && replicas.all_hang() {
        Box::pin(probe::recheck(replicas, transports)).await?;
    }
    if let (Some(credential), Sender::Client(forwarded)) = (&replicas.credential, &request.sender) {
        let caller = forwarded.caller;
        return Box::pin(send_with_token(credential, caller, replicas, transports, request)).await;
    }
    send::send(replicas, transports, request, None).await
}
