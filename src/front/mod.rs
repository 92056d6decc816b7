//! HTTP towards clients: a request becomes a message for `gateway`, and its reply JSON or SSE.

mod admit;
mod challenge;
mod connect;
mod cors;
mod head;
mod metadata;
mod peer;
mod receive;
mod response;
mod room;
mod screen;
mod status;

use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::request::Parts;
use http::{HeaderValue, Request, Response, header};
use hyper::body::Incoming;

pub use self::head::Head;
pub use self::peer::Peer;
pub use self::response::Body;

use self::admit::Admission;
use self::peer::Upload;
use crate::budget::Owner;
use crate::gateway::{self, Exchange, Refusal, Requester, Snapshot, Worker};
use crate::mcp::mirror::REQUEST_ID;

/// What is learned of a request on the way, and shapes its response even if that is a refusal.
#[derive(Default)]
struct ClientDetails {
    /// Present if that origin may call.
    origin: Option<HeaderValue>,
    requester: Requester,
}

/// Boxed, because hyper would copy so large a future several times, and keep room for it between requests.
pub fn handle(
    worker: Rc<Worker>,
    peer: Rc<Peer>,
    request: Request<Incoming>,
) -> Pin<Box<impl Future<Output = Response<Body>>>> {
    let (mut parts, body) = request.into_parts();
    let snapshot = worker.shared.snapshot.load_full();
    let config = snapshot.config.clone();
    let client_ip = peer.client_ip(&config, &parts.headers);
    let exchange = Exchange::begin(worker, peer.transports.clone(), config, client_ip);
    exchange.record.path(parts.uri.path());
    let upload = peer.uploads.begin();
    Box::pin(async move {
        let mut client = ClientDetails::default();
        let response =
            answer(&exchange, snapshot, &peer, &mut parts, body, upload, &mut client).await;
        let ClientDetails { origin, requester } = client;
        let mut response =
            response.unwrap_or_else(|refusal| response::refusal(&exchange, &requester, refusal));
        finish(&exchange, origin, &mut response);
        response
    })
}

async fn answer(
    exchange: &Rc<Exchange>,
    snapshot: Arc<Snapshot>,
    peer: &Peer,
    parts: &mut Parts,
    body: Incoming,
    upload: Upload,
    ClientDetails { origin, requester }: &mut ClientDetails,
) -> Result<Response<Body>, Refusal> {
    let has_key_header;
    let (context, endpoint, body) = {
        let head = Head::read(parts);
        has_key_header = head.has_key_header;
        *origin = cors::allowed_origin(&exchange.config, &head).cloned();
        let admission = admit::admit(exchange, snapshot, peer, &head, origin.is_some()).await;
        let (context, endpoint) = match admission {
            Ok(Admission::Call(context, endpoint)) => (context, endpoint),
            Ok(Admission::Answered(response)) => return Ok(*response),
            Err(refusal) => {
                Box::pin(receive::skim(exchange, peer, &head, body, &refusal, requester)).await;
                return Err(refusal);
            }
        };
        if let Some(caller) = context.caller() {
            exchange.budget().account.set_owner(Owner::of(&caller.name));
        }
        let first_refusal = screen::screen(&context, &endpoint, &head, &body).err();
        (context, endpoint, receive::receive(exchange, peer, &head, body, first_refusal).await?)
    };
    drop(upload);
    if has_key_header {
        admit::withhold_own_keys(exchange, &mut parts.headers);
    }
    // Like the headers, it holds on to the whole buffer that the request was read into.
    std::mem::take(&mut parts.uri);
    let (verb, headers) = (head::verb(&parts.method), std::mem::take(&mut parts.headers));
    let mut request = gateway::Request { verb, headers, body, round: None };
    gateway::serve(&context, endpoint, &mut request, requester).await.map(response::reply)
}

fn finish(exchange: &Exchange, origin: Option<HeaderValue>, response: &mut Response<Body>) {
    exchange.record.responded(response.status().into(), matches!(response.body(), Body::Whole(_)));
    let headers = response.headers_mut();
    headers.insert(REQUEST_ID, exchange.id.to_header());
    if let Some(origin) = origin {
        cors::expose(headers, origin);
    }
    // Empties a balancer's pool of this process while it still serves.
    if exchange.worker().shared.is_stopping.load(Relaxed) {
        headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
}
