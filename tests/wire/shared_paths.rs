//! Several upstreams behind one endpoint, for modern clients.

use super::*;
use crate::support::MODERN;

/// `a` under `POLICY`, and `b` with everything allowed under the prefix `b_`.
pub(super) async fn sharing(a: &Mock, b: &Mock, keys: &str) -> Gateway {
    let allow = "tools = ['*']\nprompts = ['*']\nresources = ['b://*']";
    let second = upstream("b", &[b], &format!("prefix = 'b_'\n{keys}"), allow);
    Gateway::start(config(SEAL_KEYS, &[a], "") + &second).await
}

async fn pair() -> (Mock, Mock, Gateway) {
    let (a, b) = (Mock::good(), Mock::good());
    let gateway = sharing(&a, &b, "timeouts = { list = '1m' }").await;
    (a, b, gateway)
}

fn discover() -> Request {
    Request::modern("server/discover", json!({}))
}

#[tokio::test]
async fn a_prefix_is_taken_off_the_body_and_the_header() {
    let (a, b, gateway) = pair().await;
    let encoded = Request::call("b_é").header("mcp-name", "=?base64?Yl/DqQ==?=");
    for (request, name, header) in [
        (Request::call("b_x"), "x", "x"),
        (Request::call("b_b_x"), "b_x", "b_x"),
        (Request::modern("prompts/get", json!({"name": "b_ok"})), "ok", "ok"),
        (encoded, "é", "=?base64?w6k=?="),
    ] {
        gateway.send(request).await.result();
        assert_eq!(b.last().params()["name"], name);
        assert_eq!(b.last().header("mcp-name"), Some(header));
    }
    let reference = json!({"ref": {"type": "ref/prompt", "name": "b_ok"}});
    gateway.send(Request::modern("completion/complete", reference)).await.result();
    assert_eq!(b.last().params()["ref"]["name"], "ok");
    expect_all(&gateway, "403 denied", [Request::call("x")]).await;
    a.assert_untouched();
}

#[tokio::test]
async fn a_name_belongs_to_the_first_upstream_in_the_file_that_selects_it() {
    let (first, second) = (Mock::good(), Mock::good());
    second.on("tools/list", |seen| seen.result(json!({"tools": tools(&["hidden", "ok", "more"])})));
    let config = upstream("z", &[&first], "", "tools = ['ok', 'hidden']")
        + "[[upstream.z.deny]]\ntools = ['hidden']\n"
        + &upstream("a", &[&second], "", "tools = ['*']");
    let gateway = Gateway::start(config).await;

    assert_eq!(gateway.send(Request::list()).await.listed("tools"), ["ok", "more"]);
    expect_all(&gateway, "403 denied", [Request::call("hidden")]).await;
    for (name, home) in [("ok", &first), ("more", &second)] {
        gateway.send(Request::call(name)).await.result();
        assert_eq!(home.count("tools/call"), 1);
        assert_eq!(home.last().params()["name"], name);
    }
}

#[tokio::test]
async fn a_clients_credentials_reach_no_member() {
    let (a, b, gateway) = pair().await;
    gateway.send(Request::list().bearer("mine")).await.result();
    gateway.send(Request::call("ok").bearer("mine")).await.result();
    for seen in [a.nth(0).await, a.nth(1).await, b.last()] {
        assert_eq!(seen.header("authorization"), None);
    }
    a.on("tools/call", |_| Answer::empty(401));
    expect_all(&gateway, "502 upstream_failed", [Request::call("ok")]).await;
}

#[tokio::test]
async fn members_are_asked_at_once_and_the_merged_list_is_as_cautious_as_any() {
    let (a, b, gateway) = pair().await;
    a.on("tools/list", stall);
    b.on("tools/list", |seen| {
        let page = json!({"tools": tools(&["x"]), "ttlMs": 10, "cacheScope": "private"});
        Answer::sse([log_message("listing"), seen.response(page)])
    });
    let (reply, _) = tokio::join!(gateway.send(Request::list()), async {
        b.nth(0).await;
        a.answer(Seen::good).await
    });
    assert_eq!(reply.listed("tools"), ["ok", "b_x"]);
    let result = reply.result();
    assert_eq!((&result["ttlMs"], &result["cacheScope"]), (&json!(10), &json!("private")));
    assert_eq!(result["resultType"], "complete");
}

#[tokio::test]
async fn a_merged_cursor_continues_each_member_that_has_more() {
    let (a, b, gateway) = pair().await;
    b.on("tools/list", |seen| match seen.params()["cursor"].as_str() {
        None => seen.result(json!({"tools": tools(&["1"]), "nextCursor": "two"})),
        Some("two") => seen.result(json!({"tools": [], "nextCursor": "three"})),
        Some(_) => seen.result(json!({"tools": tools(&["3"])})),
    });
    let mut request = Request::list();
    for page in [&["ok", "b_1"][..], &[]] {
        let reply = gateway.send(request).await;
        assert_eq!(reply.listed("tools"), page);
        request = Request::list().param("cursor", text(&reply.result()["nextCursor"]));
    }
    let last = gateway.send(request.clone()).await;
    assert_eq!(last.listed("tools"), ["b_3"]);
    assert_eq!(last.result().get("nextCursor"), None);

    let other_list = request.clone().replace("tools/list", "prompts/list");
    let wrong = [
        Request::list().param("cursor", "two"),
        request.replace("mg1.", "mg1.AAAA"),
        other_list.header("mcp-method", "prompts/list"),
    ];
    expect_all(&gateway, "400 bad_ticket", wrong).await;
    assert_eq!((a.received().len(), b.received().len()), (1, 3));
}

#[tokio::test]
async fn a_member_that_fails_or_hangs_is_left_out_of_a_list_that_is_not_cached() {
    let scripts: [Script; 5] = [
        stall,
        |_| Answer::close(),
        |_| Answer::json("{"),
        |_| Answer::json(json!({"jsonrpc": "2.0", "id": 1, "result": {"tools": tools(&["x"])}})),
        |seen| seen.error(500, -32603, "broken"),
    ];
    for script in scripts {
        let (a, b) = (Mock::good(), Mock::new(script));
        let gateway = sharing(&a, &b, "timeouts = { list = '500ms' }").await;
        let reply = gateway.send(Request::list()).await;
        assert_eq!(reply.listed("tools"), ["ok"]);
        assert_eq!(reply.result()["ttlMs"], 0);
        gateway.warning("left out").await;
        expect_all(&gateway, "200", [discover(), Request::call("ok")]).await;
    }
}

#[tokio::test]
async fn a_list_that_no_member_gives_is_an_error() {
    let (mut a, mut b, gateway) = pair().await;
    tokio::join!(a.stop(), b.stop());
    assert!(gateway.send(Request::list()).await.status >= 502);
}

#[tokio::test]
async fn discovery_unites_capabilities_and_intersects_versions() {
    let (a, b, gateway) = pair().await;
    b.on("server/discover", |seen| {
        let capabilities = json!({"tools": {"listChanged": true}, "completions": {}});
        seen.result(
            json!({"supportedVersions": ["2027-01-01", MODERN], "capabilities": capabilities}),
        )
    });
    let result = gateway.send(discover()).await.result();
    assert_eq!(result["supportedVersions"], json!([MODERN]));
    let united =
        json!({"tools": {"listChanged": true}, "prompts": {}, "resources": {}, "completions": {}});
    assert_eq!(result["capabilities"], united);
    assert_eq!(a.count("server/discover"), 1);
}

#[tokio::test]
async fn a_legacy_only_member_makes_clients_fall_back_for_the_whole_path() {
    let (_a, b, gateway) = pair().await;
    b.on("server/discover", |_| {
        let error = json!({"code": -32600, "message": "Missing session ID"});
        Answer::json(json!({"jsonrpc": "2.0", "id": "server-error", "error": error})).status(400)
    });
    let reply = gateway.send(discover()).await;
    assert!([400, 404, 405].contains(&reply.status), "{reply:?}");
}

#[tokio::test]
async fn a_subscription_is_split_between_members_and_acknowledged_once() {
    let (a, b) = (Mock::new(stall), Mock::new(stall));
    let gateway = sharing(&a, &b, "timeouts = { list = '1m' }").await;
    let uris = ["file:///docs/a", "b://x"];
    let accept = async |member: &Mock, uri| {
        let (seen, feed) = member.feed().await;
        assert_eq!(seen.params()["notifications"]["resourceSubscriptions"], json!([uri]));
        feed.send(acknowledgement(&seen));
        feed.send(subscribed(&seen, "resources/updated", json!({"uri": uri})));
        (seen, feed)
    };
    let (mut stream, from_a, from_b) =
        tokio::join!(gateway.open(listen(&uris).id(4)), accept(&a, uris[0]), accept(&b, uris[1]));

    let first = stream.message().await;
    assert_eq!(first["method"], "notifications/subscriptions/acknowledged");
    let filter = json!({"toolsListChanged": true, "resourceSubscriptions": uris});
    assert_eq!(first["params"], json!({"notifications": filter, "_meta": {SUBSCRIPTION: 4}}));
    let mut updated = [stream.message().await, stream.message().await].map(|update| {
        assert_eq!(update["params"]["_meta"][SUBSCRIPTION], 4);
        text(&update["params"]["uri"])
    });
    updated.sort();
    assert_eq!(updated, ["b://x", "file:///docs/a"]);

    drop(stream);
    tokio::join!(from_a.0.hung_up(), from_b.0.hung_up());
}

#[tokio::test]
async fn a_member_whose_discovery_cannot_be_merged_is_left_out() {
    let (_a, b, gateway) = pair().await;
    b.on("server/discover", |seen| seen.result(Value::Null));
    let result = gateway.send(discover()).await.result();
    assert_eq!(result["supportedVersions"], json!([MODERN]));
}

#[tokio::test]
async fn a_member_that_agrees_to_nothing_does_not_hold_a_subscription_open() {
    let (a, b) = (Mock::new(stall), Mock::new(stall));
    let gateway = sharing(&a, &b, "timeouts = { list = '1m' }").await;
    let accept = async |member: &Mock, agreed: Value| {
        let (seen, feed) = member.feed().await;
        feed.send(subscribed(
            &seen,
            "subscriptions/acknowledged",
            json!({"notifications": agreed}),
        ));
        (seen, feed)
    };
    let (stream, (_, useful), (idle, _feed)) = tokio::join!(
        gateway.open(listen(&[])),
        accept(&a, json!({"toolsListChanged": true})),
        accept(&b, json!({}))
    );
    idle.hung_up().await;
    useful.cut();
    assert_eq!(stream.finish().await.verdict(), "200 upstream_failed");
}
