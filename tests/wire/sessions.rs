//! Legacy sessions with one upstream.

use super::*;

async fn in_session() -> (Mock, Gateway, String) {
    let upstream = Mock::with_session("inner");
    let gateway = Gateway::start(config("", &[&upstream], "")).await;
    let session = gateway.session().await;
    (upstream, gateway, session)
}

#[tokio::test]
async fn every_message_of_a_session_reaches_its_replica_through_any_process() {
    // Base64 has no colon, so a ticket cannot contain `on:` by chance.
    let (a, b) = (Mock::with_session("on:a"), Mock::with_session("on:b"));
    let first = Gateway::start(config(SEAL_KEYS, &[&a, &b], "")).await;
    let second = first.setup.start().await;
    let session = first.session().await;
    assert!(session.starts_with("mg1.") && !session.contains("on:"));
    let (home, other) = if a.count("initialize") == 1 { (a, b) } else { (b, a) };

    let response = json!({"jsonrpc": "2.0", "id": 7, "result": {}});
    for gateway in [&first, &second] {
        expect_all(gateway, "200", [Request::legacy_call("ok").session(&session)]).await;
        expect_all(gateway, "202", [Request::message(response.clone()).session(&session)]).await;
        assert_eq!(home.last().json["result"], json!({}));
    }
    expect_all(&second, "200", [Request::http("DELETE").session(&session)]).await;
    assert_eq!(home.last().verb, "DELETE");
    assert!(home.last().header("mcp-session-id").unwrap().starts_with("on:"));
    other.assert_untouched();
}

#[tokio::test]
async fn a_session_does_not_loosen_policy() {
    let (upstream, gateway, session) = in_session().await;
    expect_all(&gateway, "200 denied", [Request::legacy_call("hidden").session(&session)]).await;
    assert_eq!(upstream.count("tools/call"), 0);
}

#[tokio::test]
async fn the_upstreams_own_session_id_never_reaches_the_client() {
    let (upstream, gateway, session) = in_session().await;
    upstream.on("ping", |seen| seen.good().header("mcp-session-id", "inner"));
    let reply = gateway.send(Request::legacy("ping", json!({})).session(&session)).await;
    assert_ne!(reply.header("mcp-session-id"), Some("inner"));

    upstream.on("initialize", |seen| seen.error(400, -32602, "no").header("mcp-session-id", "x"));
    assert_eq!(gateway.send(Request::initialize()).await.header("mcp-session-id"), None);
}

#[tokio::test]
async fn a_session_whose_replica_is_gone_gets_404() {
    let (mut upstream, gateway, session) = in_session().await;
    let call = Request::legacy_call("ok").session(&session);
    upstream.stop().await;
    // The first try may meet a pooled connection that is not yet known to be closed.
    gateway.send(call.clone()).await;
    assert_eq!(gateway.send(call.clone()).await.status, 404);

    upstream.restart();
    let successor = Mock::with_session("inner");
    gateway.reload(config("", &[&successor], "")).await;
    expect_all(&gateway, "404 bad_ticket", [call]).await;
    successor.assert_untouched();
    assert_eq!(upstream.count("tools/call"), 0);
}

#[tokio::test]
async fn bodiless_answers_are_relayed_as_they_are() {
    let (upstream, gateway, session) = in_session().await;
    for (method, status, request) in [
        ("GET", 405, Request::get_stream()),
        ("DELETE", 204, Request::http("DELETE")),
        ("tools/call", 404, Request::legacy_call("ok")),
    ] {
        upstream.on(method, move |_| Answer::empty(status));
        let reply = gateway.send(request.session(&session)).await;
        assert_eq!((reply.status, &*reply.text), (status, ""));
    }
}

#[tokio::test]
async fn a_cancellation_names_the_call_as_the_upstream_knows_it() {
    let (upstream, gateway, session) = in_session().await;
    let other = gateway.session().await;
    gateway.send(Request::legacy_call("ok").id(7).session(&session)).await;
    let call = upstream.last();
    let cancel = Request::message(notification("cancelled", json!({"requestId": 7})));

    expect_all(&gateway, "202", [cancel.clone().session(&session)]).await;
    assert_eq!(&upstream.last().params()["requestId"], call.id());
    expect_all(&gateway, "202", [cancel.session(&other)]).await;
    assert_ne!(&upstream.last().params()["requestId"], call.id());
}

#[tokio::test]
async fn a_servers_request_may_reuse_the_clients_id() {
    let (upstream, gateway, session) = in_session().await;
    upstream.on("tools/call", stall);
    let call = Request::legacy_call("ok").session(&session);
    let (mut stream, seen, feed) = open_stream(&gateway, &upstream, call).await;

    feed.send(json!({"jsonrpc": "2.0", "id": 1, "method": "elicitation/create", "params": {}}));
    let asked = stream.message().await;
    let answer = json!({"jsonrpc": "2.0", "id": asked["id"], "result": {"action": "accept"}});
    expect_all(&gateway, "202", [Request::message(answer).session(&session)]).await;
    assert_eq!(upstream.last().id(), 1);

    feed.send(seen.response(json!({"n": 1})));
    assert_eq!(stream.message().await["result"]["n"], 1);
}

#[tokio::test]
async fn the_get_stream_carries_only_what_belongs_to_its_session() {
    let (upstream, gateway, session) = in_session().await;
    let call = Request::legacy_call("ok").meta("progressToken", "p");
    gateway.send(call.clone().session(&gateway.session().await)).await;
    let theirs = upstream.last();
    gateway.send(call.session(&session)).await;
    let ours = upstream.last();

    let get = Request::get_stream().session(&session);
    let (mut stream, _, feed) = open_stream(&gateway, &upstream, get).await;
    feed.send(theirs.progress(1));
    feed.send(theirs.response(json!({})));
    feed.send(notification("resources/updated", json!({"uri": "file:///hidden"})));
    feed.send(ours.progress(2));
    let params = json!({"progressToken": "p", "progress": 2});
    assert_eq!(stream.message().await["params"], params);
}

#[tokio::test]
async fn a_broken_stream_can_be_resumed_and_its_list_is_still_filtered() {
    let (upstream, gateway, session) = in_session().await;
    upstream.on("tools/list", |_| Answer::chunks(["id: e1\nretry: 500\ndata:\n\n"]));
    let broken =
        gateway.send(Request::legacy("tools/list", json!({})).id(9).session(&session)).await;
    assert!(broken.messages().is_empty() && broken.text.contains("retry: 500"), "{broken:?}");
    let response = upstream.last().response(json!({"tools": tools(&["hidden", "ok"])}));

    let last_id = broken.events().remove(0).id.unwrap();
    let resume = Request::get_stream().session(&session).header("last-event-id", &last_id);
    let (reply, seen) =
        tokio::join!(gateway.send(resume), upstream.answer(|_| Answer::sse([response])));
    assert_eq!(seen.header("last-event-id"), Some("e1"));
    assert_eq!(reply.json()["id"], 9);
    assert_eq!(reply.listed("tools"), ["ok"]);
}

/// A server keeps one stream for each id, so a second request with that id takes the first's reply.
#[tokio::test]
async fn reusing_a_lists_id_for_another_request_does_not_get_it_unfiltered() {
    let (upstream, gateway, session) = in_session().await;
    let send =
        async |method| gateway.send(Request::legacy(method, json!({})).session(&session)).await;
    send("tools/list").await;
    let list = upstream.last().response(json!({"tools": tools(&["hidden", "ok"])}));
    upstream.on("ping", move |_| Answer::sse([list.clone()]));
    let reply = send("ping").await;
    assert!(!reply.text.contains("hidden"), "{reply:?}");
}

#[tokio::test]
async fn a_result_that_only_looks_like_a_list_is_left_alone() {
    let (upstream, gateway, session) = in_session().await;
    let result = json!({"resources": [{"uri": "skill://x"}], "tools": ["a"]});
    let answer = result.clone();
    upstream.on("ping", move |seen| seen.result(answer.clone()));
    let reply = gateway.send(Request::legacy("ping", json!({})).session(&session)).await;
    assert_eq!(reply.json()["result"], result);
}
