//! The path of a request: admit, screen, verify, authorize, forward, relay.

mod admit;
mod authorize;
mod challenge;
mod cors;
mod exchange;
mod forward;
mod head;
mod headers;
mod limit;
mod metadata;
mod once;
mod receive;
mod refusal;
mod relay;
mod reply;
mod screen;
mod state;
mod verify;

use std::pin::Pin;
use std::rc::Rc;

use http::request::Parts;
use http::{Request, Response};
use hyper::body::Incoming;

pub use admit::Peer;
pub use head::Head;
pub use refusal::Reason;
pub use reply::Body;
pub use state::{Shared, Snapshot, Worker};

use crate::mcp::message::Message;
use admit::Admission;
use exchange::Exchange;
use refusal::Refusal;
use reply::Reply;

/// Boxed, because hyper would copy so large a future several times, and keep room for it between requests.
pub fn handle(
    worker: Rc<Worker>,
    peer: Rc<Peer>,
    request: Request<Incoming>,
) -> Pin<Box<impl Future<Output = Response<Body>>>> {
    let (mut parts, body) = request.into_parts();
    let exchange = Exchange::begin(worker, &peer, &parts.headers);
    Box::pin(async move {
        let reply = serve(&exchange, &peer, &mut parts, body).await;
        reply.unwrap_or_else(|refusal| refusal.into_reply(&exchange)).into_response(&exchange)
    })
}

async fn serve(
    exchange: &Rc<Exchange>,
    peer: &Peer,
    parts: &mut Parts,
    body: Incoming,
) -> Result<Reply, Refusal> {
    let mut permit;
    let (limits, guarded) = {
        let head = Head::read(parts);
        let context = match admit::admit(exchange, peer, &head).await {
            Ok(Admission::Call(context)) => context,
            Ok(Admission::Answered(reply)) => return Ok(*reply),
            Err(refusal) => return Err(receive::id_for(refusal, exchange, peer, &head, body).await),
        };
        let first_refusal = screen::screen(&context, &head, &body).err();
        let body = receive::receive(exchange, peer, &head, body, first_refusal).await?;
        let mut message = Message::default();
        let verified = verify::verify(exchange, &head, &body, &mut message)?;
        permit = authorize::authorize(context, &verified)?;
        (limit::select(&permit, &verified), once::select(&permit, &verified)?)
    };
    if !limits.is_empty() {
        Box::pin(limit::take(&permit.call.context, &limits)).await?;
    }
    match guarded {
        Some(guarded) => Box::pin(guarded.run(permit, parts)).await,
        None => relay::relay(&mut permit, parts).await,
    }
}
