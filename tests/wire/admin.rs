//! The admin port and its metrics.

use super::*;
use crate::support::eventually;

const REQUESTS: &str = "mcpgate_requests_total";

#[tokio::test]
async fn the_admin_port_and_the_mcp_port_serve_nothing_of_each_other() {
    let (upstream, gateway) = guarded_with(ADMIN, "").await;
    for path in ["/healthz", "/readyz", "/metrics"] {
        assert_eq!(gateway.admin(path).await.status, 200);
        assert_eq!(gateway.send(Request::http("GET").path(path)).await.status, 404);
    }
    let admin = Client::new(&gateway.admin_url().await);
    assert!(admin.send(Request::call("ok").path("/mcp")).await.status >= 400);
    upstream.assert_untouched();
}

#[tokio::test]
async fn calls_are_counted_and_timed_by_their_labels_across_a_reload() {
    let (upstream, mut gateway) = guarded_with(ADMIN, "").await;
    gateway.audit(&gateway.send(Request::call("ok")).await).await;
    gateway.reload(config(ADMIN, &[&upstream], "# edited")).await;
    let mut line = Value::Null;
    for name in ["hidden", "ok"] {
        line = gateway.audit(&gateway.send(Request::call(name)).await).await;
    }
    let allowed =
        [r#"upstream="a""#, r#"method="tools/call""#, r#"tool="ok""#, r#"decision="allowed""#];
    assert_eq!(gateway.metric(REQUESTS, &allowed).await, 2.0);
    assert_eq!(gateway.metric("mcpgate_request_duration_seconds_count", &allowed).await, 2.0);
    let refused = [r#"decision="refused""#, r#"reason="denied""#];
    assert_eq!(gateway.metric(REQUESTS, &refused).await, 1.0);

    let hash = format!("hash={}", line["config"]);
    assert_eq!(gateway.metric("mcpgate_config_info", &[&hash]).await, 1.0);
    assert_eq!(gateway.metric("mcpgate_config_info", &[]).await, 1.0);
    gateway.stop().await;
}

#[tokio::test]
async fn a_client_cannot_create_label_values() {
    let mock = Mock::good();
    let allow = upstream("a", &[&mock], "", "tools = ['any_*']\nmethods = ['any/*']");
    let gateway = Gateway::start(format!("{ADMIN}\n{allow}")).await;
    mock.on("tools/call", |seen| seen.error(200, -32602, "no such tool"));
    for request in [
        Request::call("invented"),
        Request::call("any_invented"),
        Request::modern("invented", json!({})),
        Request::modern("any/invented", json!({})),
        Request::list().path("/invented"),
    ] {
        gateway.audit(&gateway.send(request).await).await;
    }
    assert_eq!(gateway.metric(REQUESTS, &[]).await, 5.0);
    assert_eq!(gateway.metric(REQUESTS, &["invented"]).await, 0.0);
}

#[tokio::test]
async fn open_streams_are_counted_while_they_last() {
    let (upstream, gateway) = guarded_with(ADMIN, "").await;
    upstream.on("tools/call", stall);
    let open = async || gateway.metric("mcpgate_open_streams", &[]).await;
    let (stream, _, _feed) = open_stream(&gateway, &upstream, Request::call("ok")).await;
    assert_eq!(open().await, 1.0);
    drop(stream);
    eventually("the stream to be closed", async || open().await == 0.0).await;
}

#[tokio::test]
async fn idle_connections_give_way_to_a_health_check() {
    let (_upstream, gateway) = guarded_with(ADMIN, "").await;
    let (admin, mut idle) = (Client::new(&gateway.admin_url().await), Vec::new());
    for _ in 0..64 {
        idle.push(admin.raw().await);
    }
    assert_eq!(gateway.admin("/healthz").await.status, 200);
    for (index, is_served) in [(0, false), (63, true)] {
        idle[index].write(Request::http("GET").path("/healthz").head()).await;
        assert_eq!(idle[index].read_to_close().await.contains("200 OK"), is_served, "{index}");
    }
}
