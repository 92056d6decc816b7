//! A request goes to a second replica only when that cannot run a write twice.

use super::*;

async fn before(replicas: &[&Mock]) -> Gateway {
    Gateway::start(config("workers = 1", replicas, "health = { failures = 100 }")).await
}

#[tokio::test]
async fn a_call_that_was_never_sent_goes_to_another_replica() {
    let (mut down, up) = (Mock::good(), Mock::good());
    let gateway = before(&[&down, &up]).await;
    down.stop().await;
    expect_all(&gateway, "200", vec![Request::call("ok"); 6]).await;
    assert_eq!(up.count("tools/call"), 6);
}

#[tokio::test]
async fn a_request_that_may_write_is_never_sent_twice() {
    let scripts: [Script; 2] = [|_| Answer::close(), |_| Answer::empty(503)];
    for script in scripts {
        let (a, b) = (Mock::new(script), Mock::new(script));
        let allow = "tools = ['ok']\nmethods = ['x/write']";
        let gateway = Gateway::start(upstream("a", &[&a, &b], "", allow)).await;
        for request in [Request::call("ok"), Request::modern("x/write", json!({}))] {
            assert!(gateway.send(request).await.status >= 502);
        }
        for method in ["tools/call", "x/write"] {
            assert_eq!(a.count(method) + b.count(method), 1, "{method}");
        }
    }
}

#[tokio::test]
async fn a_call_lost_on_a_reused_connection_is_not_sent_again() {
    let upstream = Mock::good();
    let gateway = before(&[&upstream]).await;
    expect_all(&gateway, "200", [Request::list()]).await;
    upstream.on("tools/call", |_| Answer::close());
    expect_all(&gateway, "502 upstream_failed", [Request::call("ok")]).await;
    assert_eq!(upstream.count("tools/call"), 1);
}

#[tokio::test]
async fn a_read_that_got_no_reply_is_tried_on_another_replica() {
    let (broken, good) = (Mock::new(|_| Answer::close()), Mock::good());
    let gateway = before(&[&broken, &good]).await;
    for request in [Request::list(), read("file:///docs/a")] {
        expect_all(&gateway, "200", vec![request; 4]).await;
    }
    assert!(broken.count("tools/list") > 0 && broken.count("resources/read") > 0);
}

#[tokio::test]
async fn a_read_is_not_retried_once_its_reply_has_begun() {
    let upstream = Mock::new(stall);
    let gateway = before(&[&upstream]).await;
    let (mut stream, _, feed) = open_stream(&gateway, &upstream, read("file:///docs/a")).await;
    feed.send(log_message("reading"));
    stream.message().await;
    feed.cut();
    assert_eq!(stream.finish().await.verdict(), "200 upstream_failed");
    assert_eq!(upstream.received().len(), 1);
}

#[tokio::test]
async fn retries_end_when_every_replica_fails() {
    let (a, b) = (Mock::new(|_| Answer::close()), Mock::new(|_| Answer::close()));
    let gateway = before(&[&a, &b]).await;
    expect_all(&gateway, "502 upstream_failed", [Request::list()]).await;
    assert!(a.received().len() + b.received().len() <= 4);
}

#[tokio::test]
async fn a_second_replica_gets_the_same_request_under_its_own_host() {
    let (broken, good) = (Mock::new(|_| Answer::close()), Mock::good());
    let gateway = before(&[&broken, &good]).await;
    expect_all(&gateway, "200", [Request::list().header("x-trace", "kept")]).await;
    let (mut first, mut second) = (broken.last(), good.last());
    for (seen, mock) in [(&mut first, &broken), (&mut second, &good)] {
        assert_eq!(seen.headers.remove("host").unwrap(), mock.addr().to_string());
    }
    assert_eq!(second.header("x-trace"), Some("kept"));
    assert_eq!((first.headers, first.text), (second.headers, second.text));
}

#[tokio::test]
async fn a_replica_that_never_finishes_connecting_is_given_up_with_the_call_unsent() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let gateway = Gateway::start(format!(
        "[upstream.a]\nreplicas = ['https://{}/mcp']\ntimeouts.connect = '100ms'\nallow = [{{ tools = ['ok'] }}]",
        silent.local_addr().unwrap()
    ))
    .await;
    let reply = gateway.send(Request::call("ok")).await;
    assert_eq!(reply.verdict(), "502 upstream_failed");
    assert!(
        reply.text.contains("not sent") && reply.text.contains("timeouts.connect"),
        "{reply:?}"
    );
}
