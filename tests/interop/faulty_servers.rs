//! Released servers that pass one client's data to another, and the gateway in front of them.

use futures_util::future::{join_all, select_all};
use serde_json::{Value, json};

use super::client::{Client, Era, Sdk};
use super::peers::{Server, upstream};
use crate::support::{self, Gateway, Reply, Request};

const CLIENTS: usize = 20;

#[tokio::test]
async fn a_shared_transport_gives_one_client_the_result_of_another() {
    let server = Server::start("typescript/shared_transport.ts").await;
    let calls = overlapping_calls(&server.url).await;
    let (first_answer, caller, _) = select_all(calls.into_iter().map(Box::pin)).await;
    let owner: usize = first_answer.unwrap().parse().unwrap();
    assert_ne!(owner, caller);
}

#[tokio::test]
async fn through_the_gateway_every_client_of_a_shared_transport_gets_its_own_result() {
    let server = Server::start("typescript/shared_transport.ts").await;
    let gateway = Gateway::start(upstream("leaky", "/mcp", &[&server], "")).await;
    let answers = join_all(overlapping_calls(&gateway.url()).await).await;
    let own: Vec<_> = (0..CLIENTS).map(|caller| Ok(caller.to_string())).collect();
    assert_eq!(answers, own);
}

/// The first call of each of many new clients, so all have one id. Each sends its own number.
async fn overlapping_calls(url: &str) -> Vec<impl Future<Output = Result<String, Value>> + use<>> {
    let mut calls = Vec::new();
    for caller in 0..CLIENTS {
        // One at a time, or the handshakes would be what is mixed up.
        let mut client = Client::start(Sdk::Rust(Era::Legacy));
        client.connect(url).await;
        let arguments = json!({"text": caller.to_string(), "callers": CLIENTS});
        calls.push(async move { client.try_call("echo_together", arguments).await });
    }
    calls
}

#[tokio::test]
async fn a_header_that_grows_with_every_reply_reaches_each_client_once() {
    let server = Server::start("python/growing_header.py").await;
    let gateway = Gateway::start(upstream("growing", "/mcp", &[&server], "")).await;
    // Progress is what makes this server answer with SSE.
    let call = || Request::call("count").meta("progressToken", 1);

    let mut numbers = Vec::new();
    for _ in 0..500 {
        let reply = gateway.send(call()).await;
        assert_eq!(reply.result()["content"][0]["text"], "counted");
        assert_eq!(lines(&reply, "content-type"), ["text/event-stream"]);
        assert_eq!(lines(&reply, "x-request-id").len(), 1);
        let [number] = lines(&reply, "x-reply-number")[..] else {
            panic!("not one line in {:?}", reply.headers);
        };
        numbers.push(number.parse::<u32>().unwrap());
    }
    let each_its_own = numbers.is_sorted_by(|earlier, later| earlier < later);
    assert!(each_its_own, "{numbers:?}");

    let direct = support::Client::new(&server.url);
    gateway.warning(&direct.addr().to_string()).await;

    // The fault is real. An HTTP library would refuse this head, so it is read as bytes.
    let head = direct.send_raw(call()).await.read_until("\r\n\r\n").await;
    assert_eq!(head.matches("x-reply-number").count(), 501, "{head}");
}

fn lines<'a>(reply: &'a Reply, name: &str) -> Vec<&'a str> {
    let values = reply.headers.get_all(name).iter();
    values.map(|value| value.to_str().unwrap()).collect()
}
