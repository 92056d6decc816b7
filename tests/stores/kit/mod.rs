//! Stores that can be frozen and crashed, and a guarded tool to call through them.

mod backing;
mod redis;
mod tap;

use serde_json::{Value, json};

pub use self::backing::Backing;
pub use self::redis::Redis;
pub use self::tap::Tap;
use crate::callers::rig::api_key;
use crate::support::{Answer, Client, Mock, Reply, Request, Setup, eventually};

pub const ADMIN: &str = "[admin]\nlisten = '127.0.0.1:0'\n";
pub const BY_ID: &str = "key = 'order_id'";

/// An upstream `shop` that allows every tool. `keys` are more of its own.
pub fn shop(url: &str, keys: &str) -> String {
    format!(
        "[upstream.shop]\nreplicas = [{url:?}]\n{keys}\n[[upstream.shop.allow]]\ntools = ['*']\n"
    )
}

/// A `limit` or `once` block for the tool `order`.
pub fn block(kind: &str, keys: &str) -> String {
    format!("[[upstream.shop.{kind}]]\ntools = ['order']\n{keys}\n")
}

/// The callers `key:ann` and `key:bob`, whose tokens are their names.
pub fn two_callers() -> String {
    api_key("ann", "ann") + &api_key("bob", "bob")
}

pub fn order(id: impl Into<Value>) -> Request {
    Request::call("order").arguments(json!({"order_id": id.into()}))
}

pub fn legacy_order(id: impl Into<Value>) -> Request {
    Request::legacy_call("order").arguments(json!({"order_id": id.into()}))
}

pub fn stalling() -> Mock {
    Mock::new(|_| Answer::stall())
}

/// How many of `count` calls in a row are let through. The rest must be rate limited.
pub async fn admitted(client: &Client, request: Request, count: usize) -> usize {
    let mut admitted = 0;
    for _ in 0..count {
        match client.send(request.clone()).await.verdict().as_str() {
            "200" => admitted += 1,
            other => assert_eq!(other, "429 rate_limited"),
        }
    }
    admitted
}

/// Sends `request`, and hangs up once the upstream has it.
pub async fn hang_up(client: &Client, request: Request, upstream: &Mock) {
    let next = upstream.received().len();
    let _raw = client.send_raw(request).await;
    upstream.nth(next).await;
}

pub fn is_replay(reply: &Reply) -> bool {
    reply.result()["_meta"]["mcpgate/replayed"] == true
}

/// The id and the state of each record, as `once list` prints them.
pub async fn records(setup: &Setup) -> Vec<(String, String)> {
    let listed = setup.run(&["once", "list"]).await;
    assert_eq!(listed.code, 0, "{listed:?}");
    let record = |line: &str| {
        let mut columns = line.split_whitespace().map(String::from);
        (columns.next().unwrap(), columns.next().unwrap())
    };
    listed.stdout.lines().skip(1).map(record).collect()
}

/// Waits for a record in `state`, and returns its id.
pub async fn record_in(setup: &Setup, state: &str) -> String {
    let mut found = None;
    eventually(state, async || {
        found = records(setup).await.into_iter().find(|(_, is)| is == state);
        found.is_some()
    })
    .await;
    found.unwrap().0
}

/// Repeats `request` for as long as its verdict is one of `passing`.
pub async fn after(passing: &[&str], client: &Client, request: Request) -> Reply {
    let mut last = None;
    eventually(&format!("an end to {passing:?}"), async || {
        let reply = last.insert(client.send(request.clone()).await);
        !passing.contains(&reply.verdict().as_str())
    })
    .await;
    last.unwrap()
}
