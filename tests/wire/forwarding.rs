//! What an upstream receives.

use super::*;
use crate::support::{MODERN, Setup};

#[tokio::test]
async fn the_body_arrives_byte_for_byte_but_for_its_id() {
    let (upstream, gateway) = guarded().await;
    let arguments = r#"{"z":1.50, "a":1e3,"n":123456789012345678901234567890,"s":"\u00e9é"}"#;
    for request in [Request::call("ok"), Request::legacy_call("ok")] {
        let request = request.param("x-unknown", json!([null])).replace("{}", arguments);
        gateway.send(request.clone()).await.result();
        let seen = upstream.last();
        assert_eq!(seen.text.replace(&seen.id().to_string(), "1"), request.text());
    }
}

#[tokio::test]
async fn headers_that_belong_to_the_first_hop_stop_at_the_gateway() {
    let (upstream, gateway) = guarded().await;
    let stopped = [
        ("origin", "http://localhost"),
        ("cookie", "a=b"),
        ("connection", "x-hop"),
        ("x-hop", "1"),
        ("keep-alive", "timeout=5"),
        ("te", "trailers"),
        ("upgrade", "websocket"),
        ("proxy-authorization", "Basic eA=="),
        ("forwarded", "for=192.0.2.1"),
        ("x-forwarded-for", "192.0.2.1"),
        ("x-forwarded-host", "other.example"),
        ("x-forwarded-proto", "gopher"),
        ("x-real-ip", "192.0.2.1"),
        ("accept-encoding", "gzip"),
        ("mcp-session-id", "stray"),
        ("last-event-id", "stray"),
    ];
    let request = stopped.iter().fold(Request::call("ok"), |r, (n, v)| r.header(n, v));
    gateway.send(request).await.result();
    let seen = upstream.last();
    for (name, value) in stopped {
        assert!(!seen.header(name).unwrap_or_default().contains(value), "{name}");
    }
    assert_eq!(seen.header("host"), Some(&*upstream.addr().to_string()));
    assert_eq!(seen.header("accept-encoding"), Some("identity"));
}

#[tokio::test]
async fn protocol_headers_and_unknown_ones_go_on() {
    let (upstream, gateway) = guarded().await;
    let request = Request::call("ok")
        .header("mcp-param-region", "=?base64?unread")
        .header("x-tenant", "acme");
    gateway.send(request).await.result();
    for (name, value) in [
        ("mcp-protocol-version", MODERN),
        ("mcp-method", "tools/call"),
        ("mcp-name", "ok"),
        ("mcp-param-region", "=?base64?unread"),
        ("x-tenant", "acme"),
        ("content-type", "application/json"),
        ("accept", "application/json, text/event-stream"),
    ] {
        assert_eq!(upstream.last().header(name), Some(value));
    }
}

#[tokio::test]
async fn the_connection_header_cannot_strip_a_mirror_header() {
    let (upstream, gateway) = guarded().await;
    let request = Request::call("ok").header("connection", "mcp-protocol-version, mcp-name");
    gateway.send(request).await.result();
    assert_eq!(upstream.last().header("mcp-protocol-version"), Some(MODERN));
    assert_eq!(upstream.last().header("mcp-name"), Some("ok"));
}

#[tokio::test]
async fn chunked_and_http2_bodies_are_forwarded_with_an_exact_length() {
    let (upstream, gateway) = guarded().await;
    gateway.http2().send(Request::call("ok")).await.result();

    let request = Request::call("ok").header("transfer-encoding", "chunked");
    let mut raw = gateway.raw().await;
    raw.write(request.head()).await;
    for character in request.text().chars() {
        raw.write(format!("1\r\n{character}\r\n")).await;
    }
    raw.write("0\r\n\r\n").await;
    raw.read_until("done").await;

    for seen in [upstream.nth(0).await, upstream.nth(1).await] {
        assert_eq!(seen.header("content-length"), Some(&*seen.text.len().to_string()));
        assert_eq!(seen.header("transfer-encoding"), None);
    }
}

#[tokio::test]
async fn configured_headers_replace_the_clients_and_stay_out_of_the_output() {
    let mock = Mock::good();
    let headers = "headers = { Authorization = { env = 'AUTH' }, X-Key = { file = 'key' }, \
                   Host = 'inner.example' }";
    let setup = Setup::new(config("", &[&mock], headers));
    let setup = setup.env("AUTH", "Bearer hush-1").file("key", "hush-2\r\n");
    let mut gateway = setup.start().await;
    let request = Request::call("ok").bearer("mine").header("x-key", "mine");
    gateway.send(request).await.result();

    let seen = mock.last();
    assert_eq!(seen.header("authorization"), Some("Bearer hush-1"));
    assert_eq!(seen.header("x-key"), Some("hush-2"));
    assert_eq!(seen.header("host"), Some("inner.example"));

    mock.on("tools/call", |_| Answer::empty(401).header("www-authenticate", "Bearer"));
    expect_all(&gateway, "502 upstream_failed", [Request::call("ok")]).await;
    gateway.stop().await;
    let output = gateway.process.stdout.text() + &gateway.process.stderr.text();
    assert!(!output.contains("hush"), "{output}");
}

#[tokio::test]
async fn an_upstream_alone_on_its_path_owns_authentication() {
    const METADATA: &str = "/.well-known/oauth-protected-resource/mcp";
    let (upstream, gateway) = guarded().await;
    let challenge = r#"Bearer error="invalid_token""#;
    upstream.on("tools/call", move |_| Answer::empty(401).header("www-authenticate", challenge));
    upstream.on("GET", |_| Answer::json(r#"{"resource":"x"}"#));

    let reply = gateway.send(Request::call("ok").bearer("mine")).await;
    assert_eq!(upstream.last().header("authorization"), Some("Bearer mine"));
    assert_eq!((reply.status, reply.header("www-authenticate")), (401, Some(challenge)));

    let reply = gateway.send(Request::http("GET").path(METADATA)).await;
    assert_eq!((reply.status, &*reply.text), (200, r#"{"resource":"x"}"#));
    assert_eq!(upstream.last().path, METADATA);
}

#[tokio::test]
async fn replicas_take_turns_over_connections_that_are_kept() {
    let replicas = [&Mock::good(), &Mock::good(), &Mock::good()];
    let config = config("workers = 1", &replicas, "timeouts = { idle = '10m' }");
    let gateway = Gateway::start(config).await;
    expect_all(&gateway, "200", vec![Request::call("ok"); 12]).await;
    for replica in replicas {
        assert_eq!(replica.count("tools/call"), 4);
        assert_eq!(replica.nth(2).await.peer, replica.last().peer);
    }
}

#[tokio::test]
async fn an_idle_connection_is_closed_by_the_gateway() {
    let (upstream, gateway) = guarded_with("", "timeouts = { idle = '100ms' }").await;
    gateway.send(Request::call("ok")).await.result();
    upstream.last().hung_up().await;
}

#[tokio::test]
async fn one_request_id_names_the_call_on_both_sides_and_in_its_tag() {
    let (upstream, gateway) = guarded().await;
    let reply = gateway.send(Request::call("ok").header("x-request-id", "mine")).await;
    let id = reply.header("x-request-id").unwrap();
    assert_eq!(upstream.last().header("x-request-id"), Some(id));
    assert_eq!(text(upstream.last().id()), format!("mg-{id}-n1"));
}

#[tokio::test]
async fn a_query_and_a_name_that_mirrors_nothing_stop_at_the_gateway() {
    let (upstream, gateway) = guarded().await;
    let request = Request::list().path("/mcp?tool=hidden").header("mcp-name", "hidden");
    gateway.send(request).await.result();
    let seen = upstream.last();
    assert_eq!((&*seen.path, seen.header("mcp-name")), ("/mcp", None));
}

#[tokio::test]
async fn an_upstreams_own_error_page_keeps_its_status_content_and_challenge() {
    for page in [r#"{"error":"Unauthorized","method":"POST"}"#, r#"{"Error":"no"}"#, r#"[{"a":1}]"#]
    {
        let mock =
            Mock::new(move |_| Answer::json(page).status(401).header("www-authenticate", "Bearer"));
        let gateway = Gateway::start(super::upstream("a", &[&mock], "", "tools = ['ok']")).await;
        let reply = gateway.send(Request::call("ok")).await;
        assert!(
            reply.status == 401
                && reply.text == page
                && reply.headers.contains_key("www-authenticate"),
            "{reply:?}"
        );
    }
}

#[tokio::test]
async fn a_crowd_that_asks_at_the_same_moment_is_all_answered() {
    let (_upstream, gateway) = guarded_with("workers = 1", "").await;
    let call = |id: &str| Request::call("ok").id(id);
    let mut clients = Vec::new();
    for _ in 0..200 {
        let mut client = gateway.send_raw(call("hello")).await;
        client.read_until("hello").await;
        clients.push(client);
    }
    gateway.process.signal(crate::support::Signal::STOP);
    for (number, client) in clients.iter_mut().enumerate() {
        let both = ["first", "second"].map(|which| call(&format!("{which} of {number}")));
        client.write(both.map(|call| call.head() + call.text()).concat()).await;
    }
    // Those that hang up while they wait must not hold up the rest.
    let staying = clients.into_iter().enumerate().filter(|(number, _)| number % 3 == 0);
    let staying: Vec<_> = staying.collect();
    gateway.process.signal(crate::support::Signal::CONT);
    for (number, mut client) in staying {
        let replies = client.read_until(&format!("second of {number}")).await;
        assert!(replies.contains(&format!("first of {number}")), "{replies}");
    }
}
