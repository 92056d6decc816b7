//! The story that `once` exists for, with a server on the Python SDK.

use serde_json::{Value, json};

use super::kit::{BY_ID, Backing, is_replay, order, shop};
use crate::interop::peers::Server;
use crate::support::{Client, Gateway, Reply, Request, eventually};

async fn guarding(server: &Server, store: &Backing) -> Gateway {
    let once = format!("[[upstream.shop.once]]\ntools = ['*order']\n{BY_ID}");
    Gateway::start(store.table() + &shop(&server.url, "") + &once).await
}

fn text(reply: &Reply) -> Value {
    reply.result()["content"][0]["text"].take()
}

async fn tally(server: &Server) -> Value {
    text(&Client::new(&server.url).send(Request::call("tally")).await)
}

/// The client gives up while its order is under way, and sends it again with a new id.
async fn impatient(client: &Client, server: &Server, request: Request) -> Reply {
    let raw = client.send_raw(request.clone()).await;
    eventually("the order to begin", async || tally(server).await == "1 begun, 0 written").await;
    drop(raw);
    let direct = Client::new(&server.url);
    let pay = direct.send(Request::call("open_payments"));
    tokio::join!(client.send(request.id(2)), pay).0
}

#[tokio::test]
async fn directly_a_retry_writes_a_second_order() {
    let server = Server::start("once/orders.py").await;
    impatient(&Client::new(&server.url), &server, order("a")).await.result();
    eventually("two orders", async || tally(&server).await == "2 begun, 2 written").await;
}

#[tokio::test]
async fn through_the_gateway_a_retry_gets_the_first_order() {
    for in_session in [false, true] {
        let (server, store) = (Server::start("once/orders.py").await, Backing::sqlite());
        let gateway = guarding(&server, &store).await;
        let request = match in_session {
            true => super::kit::legacy_order("a").session(&gateway.session().await),
            false => order("a"),
        };
        let retry = impatient(&gateway, &server, request).await;
        assert!(is_replay(&retry));
        assert_eq!(text(&retry), "order number 1");
        assert_eq!(tally(&server).await, "1 begun, 1 written");
    }
}

#[tokio::test]
async fn an_exchange_completes_and_repeating_its_last_step_writes_nothing() {
    let (server, store) = (Server::start("once/orders.py").await, Backing::sqlite());
    let gateway = guarding(&server, &store).await;
    let opening = Request::call("confirmed_order")
        .arguments(json!({"order_id": "a"}))
        .meta("io.modelcontextprotocol/clientCapabilities", json!({"elicitation": {"form": {}}}));
    let question = gateway.send(opening.clone()).await.result();
    let (name, _) = question["inputRequests"].as_object().unwrap().iter().next().unwrap();
    let last = opening
        .param("requestState", question["requestState"].clone())
        .param("inputResponses", json!({name: {"action": "accept", "content": {"sure": true}}}));
    for replayed in [false, true] {
        let reply = gateway.send(last.clone()).await;
        assert_eq!((text(&reply), is_replay(&reply)), (json!("order number 1"), replayed));
    }
    assert_eq!(tally(&server).await, "0 begun, 1 written");
}
