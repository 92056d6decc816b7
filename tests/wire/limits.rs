//! Past a limit the answer is a quick refusal that names it.

use super::*;
use crate::support::{Process, Setup, eventually};

async fn limited(limits: &str) -> (Mock, Gateway) {
    guarded_with(&format!("{ADMIN}\n[limits]\n{limits}"), "").await
}

async fn gauge_reaches(gateway: &Gateway, name: &str, test: impl Fn(f64) -> bool) {
    eventually(name, async || test(gateway.metric(name, &[]).await)).await;
}

fn padded(size: usize) -> Request {
    let request = Request::call("ok");
    let body = request.text().to_owned() + &" ".repeat(size - request.text().len());
    request.body(body)
}

#[tokio::test]
async fn a_body_is_taken_up_to_the_limit_however_its_length_is_given() {
    let (upstream, gateway) = limited("request_body = '1KiB'").await;
    let chunked = |size| padded(size).header("transfer-encoding", "chunked");
    for request in [padded(1025), chunked(1025)] {
        let reply = gateway.send(request).await;
        assert_eq!(reply.verdict(), "413 too_large");
        assert!(reply.text.contains("request_body"), "{reply:?}");
    }
    upstream.assert_untouched();
    expect_all(&gateway, "200", [padded(1024), chunked(1024)]).await;
}

#[tokio::test]
async fn an_oversized_head_is_refused() {
    let (upstream, gateway) = limited("header_size = '16KiB'").await;
    let with = |size| Request::call("ok").header("x-big", &"x".repeat(size));
    let mut raw = gateway.raw().await;
    raw.write(with(40_000).head()).await;
    assert!(raw.read_to_close().await.starts_with("HTTP/1.1 431"));
    upstream.assert_untouched();
    expect_all(&gateway, "200", [with(12_000)]).await;
}

#[tokio::test]
async fn a_request_that_never_finishes_arriving_is_dropped() {
    let (upstream, gateway) = limited("read_timeout = '500ms'").await;
    let half_body = Request::call("ok").head() + "{";
    for start in ["", "PRI * HTTP/2.0", "POST /mcp HTTP/1.1\r\nhost: local", &half_body] {
        let mut raw = gateway.raw().await;
        raw.write(start).await;
        assert!(!raw.read_to_close().await.starts_with("HTTP/1.1 2"));
    }
    upstream.assert_untouched();
}

#[tokio::test]
async fn an_http2_connection_that_asks_nothing_is_closed() {
    let (_upstream, gateway) = limited("read_timeout = '500ms'").await;
    let mut raw = gateway.raw().await;
    raw.write(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0").await;
    assert!(!raw.read_to_close().await.is_empty());
}

#[tokio::test]
async fn an_oversized_reply_or_an_endless_event_is_an_error() {
    let (upstream, gateway) = limited("reply_message = '64KiB'").await;
    upstream.on("tools/call", |seen| seen.result(json!({"text": "x".repeat(70_000)})));
    let reply = gateway.send(Request::call("ok")).await;
    assert_eq!(reply.verdict(), "502 upstream_failed");
    assert!(reply.text.contains("reply_message"), "{reply:?}");

    upstream.on("tools/call", stall);
    let (mut stream, seen, feed) = open_stream(&gateway, &upstream, Request::call("ok")).await;
    for _ in 0..3 {
        feed.send(log_message(&"x".repeat(60_000)));
        assert_eq!(stream.message().await["method"], "notifications/message");
    }
    feed.raw("data: x\n".repeat(20_000));
    assert_eq!(stream.finish().await.verdict(), "200 upstream_failed");
    seen.hung_up().await;
}

#[tokio::test]
async fn bodies_held_at_once_are_bounded_and_given_back() {
    let limits = "request_body = '1MiB'\nreply_message = '1MiB'\nbuffered = '1MiB'";
    let (upstream, gateway) = limited(limits).await;
    let large = padded(700_000);
    let mut holder = gateway.raw().await;
    holder.write(large.head() + &large.text()[..699_999]).await;
    gauge_reaches(&gateway, "mcpgate_buffered_bytes", |held| held > 500_000.0).await;

    let reply = gateway.http2().send(large.clone()).await;
    assert_eq!(reply.verdict(), "503 unavailable");
    assert!(reply.text.contains("buffered"), "{reply:?}");
    upstream.assert_untouched();
    expect_all(&gateway, "200", [Request::call("ok")]).await;

    drop(holder);
    gauge_reaches(&gateway, "mcpgate_buffered_bytes", |held| held == 0.0).await;
    expect_all(&gateway, "200", [large]).await;
}

#[tokio::test]
async fn a_call_that_is_waiting_for_its_reply_holds_no_body() {
    let (upstream, gateway) = limited("").await;
    upstream.on("tools/call", stall);
    let mut client = gateway.send_raw(padded(700_000)).await;
    upstream.nth(0).await;
    gauge_reaches(&gateway, "mcpgate_buffered_bytes", |held| held == 0.0).await;
    upstream.answer(Seen::good).await;
    client.read_until("200 OK").await;
}

#[tokio::test]
async fn a_client_that_stops_reading_loses_its_stream() {
    let (upstream, gateway) = limited("write_stall = '500ms'").await;
    upstream.on("tools/call", stall);
    let event = bytes::Bytes::from(crate::support::event(log_message(&"x".repeat(100_000))));
    for client in [(*gateway).clone(), gateway.http2()] {
        let (_unread, seen, feed) = open_stream(&client, &upstream, Request::call("ok")).await;
        (0..1_000).for_each(|_| feed.raw(event.clone()));
        seen.hung_up().await;
    }
}

#[tokio::test]
async fn connections_past_the_limit_are_refused_until_one_closes() {
    let (_upstream, gateway) = limited("connections = 2\nread_timeout = '10m'").await;
    let held = [gateway.raw().await, gateway.raw().await];
    gauge_reaches(&gateway, "mcpgate_open_connections", |open| open == 2.0).await;
    let extra = gateway.try_open(Request::call("ok")).await;
    assert!(extra.map_or(true, |stream| stream.status == 503));
    assert_eq!(gateway.metric("mcpgate_refused_connections_total", &[]).await, 1.0);

    drop(held);
    gauge_reaches(&gateway, "mcpgate_open_connections", |open| open == 0.0).await;
    expect_all(&gateway, "200", [Request::call("ok")]).await;
}

#[tokio::test]
async fn the_reply_timeout_ends_a_silent_call_but_not_an_open_stream() {
    let (upstream, gateway) = guarded_with("", "timeouts = { reply = '2s' }").await;
    upstream.on("tools/call", stall);
    let (mut stream, seen, feed) = open_stream(&gateway, &upstream, Request::call("ok")).await;
    expect_all(&gateway, "504 upstream_timeout", [Request::call("ok")]).await;
    upstream.last().hung_up().await;
    feed.send(seen.response(json!({})));
    assert_eq!(stream.message().await["result"], json!({}));
}

#[tokio::test]
async fn a_reply_that_an_http2_client_makes_no_room_for_is_let_go_and_its_other_calls_go_on() {
    let (upstream, gateway) = limited("write_stall = '1s'").await;
    upstream.on("resources/read", stall);
    upstream.on("tools/call", |seen| seen.result(json!({"text": "x".repeat(200_000)})));
    for window in [0, 1_000] {
        let client = gateway.http2_with_window(window);
        let (mut other, _, feed) = open_stream(&client, &upstream, read("file:///docs/a")).await;
        let unread = client.open(Request::call("ok")).await;
        assert_eq!(unread.status, 200);
        let held = format!("mcpgate_buffered_bytes to fall, with a window of {window}");
        eventually(&held, async || gateway.metric("mcpgate_buffered_bytes", &[]).await == 0.0)
            .await;
        assert!(unread.try_finish().await.is_err(), "the reply was kept");
        if window > 0 {
            feed.send(log_message("still here"));
            assert_eq!(other.message().await, log_message("still here"));
        }
    }
}

#[tokio::test]
async fn even_a_small_reply_that_an_http2_client_makes_no_room_for_is_let_go() {
    let (_upstream, gateway) = limited("write_stall = '1s'\nread_timeout = '1s'").await;
    let client = gateway.http2_with_window(0);
    let unread = client.open(Request::call("hidden")).await;
    assert_eq!(unread.status, 403);
    gauge_reaches(&gateway, "mcpgate_open_connections", |open| open == 0.0).await;
}

#[tokio::test]
async fn a_gateway_with_few_descriptors_says_so_and_recovers() {
    for (limits, warning) in
        [("", "limits.connections"), ("limits.connections = 1000", "descriptor")]
    {
        let mock = Mock::good();
        let setup = Setup::new(config(&format!("workers = 1\n{limits}"), &[&mock], ""));
        let mut command = tokio::process::Command::new("sh");
        command.args(["-c", r#"ulimit -n 64 && exec "$0" run --config "$1""#]);
        command.arg(env!("CARGO_BIN_EXE_mcpgate")).arg(setup.path("mcpgate.toml"));
        let gateway = setup.adopt(Process::spawn(&mut command)).await;

        let crowd = futures_util::future::join_all((0..100).map(|_| gateway.raw())).await;
        gateway.warning(warning).await;
        drop(crowd);
        let call = async || gateway.try_open(Request::call("ok")).await;
        eventually("service", async || call().await.is_ok_and(|reply| reply.status == 200)).await;
    }
}

#[tokio::test]
async fn fixed_limits_are_refused_by_name() {
    let (upstream, gateway) = guarded().await;
    let nested = format!(r#"{{"a":{}{}}}"#, "[".repeat(512), "]".repeat(512));
    for (request, verdict, limit) in [
        (Request::call("ok").replace("{}", &nested), "400 malformed", "512"),
        (Request::call("ok").id("x".repeat(4_097)), "400 malformed", "4 KiB"),
        (listen(&["file:///docs/a"; 10_001]), "413 too_large", "10000"),
    ] {
        let reply = gateway.send(request).await;
        assert!(reply.verdict() == verdict && reply.text.contains(limit), "{reply:?}");
    }
    upstream.assert_untouched();
}
