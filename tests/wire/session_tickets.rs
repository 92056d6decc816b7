//! What a session keeps for each member, and what happens when a member has lost it.

use super::shared_paths::sharing;
use super::*;

fn list() -> Request {
    Request::legacy("tools/list", json!({}))
}

#[tokio::test]
async fn each_member_gets_the_version_that_it_agreed_to() {
    let (a, b) = (Mock::with_session("on-a"), Mock::good());
    b.on("initialize", |seen| {
        seen.result(json!({"protocolVersion": "2025-03-26", "capabilities": {}}))
    });
    let gateway = sharing(&a, &b, "").await;
    let session = gateway.session().await;
    gateway
        .send(list().session(&session).header("mcp-protocol-version", "2025-03-26"))
        .await
        .result();
    assert_eq!(a.last().header("mcp-protocol-version"), Some("2025-11-25"));
    assert_eq!(b.last().header("mcp-protocol-version"), Some("2025-03-26"));
}

#[tokio::test]
async fn a_handshakes_cookies_go_back_to_their_upstream_alone_and_never_to_the_client() {
    let (a, b) = (Mock::with_session("on-a"), Mock::with_session("on-b"));
    a.on("initialize", |seen| {
        // It takes all the room, until it is replaced.
        let large = format!("lb={}", "0".repeat(2044));
        let cookies =
            [&large, "lb=1; Path=/", "gone=; Max-Age=0", "old=; max-age=-1", "lbcors=2; Secure"];
        let answer = seen.good().header("mcp-session-id", "on-a");
        cookies.iter().fold(answer, |answer, cookie| answer.header("set-cookie", cookie))
    });
    a.on("tools/list", |seen| seen.good().header("set-cookie", "late=3"));
    for mut gateway in [Gateway::start(config("", &[&a], "")).await, sharing(&a, &b, "").await] {
        let opened = gateway.send(Request::initialize()).await;
        let request = list().session(opened.header("mcp-session-id").unwrap());
        let listed = gateway.send(request.header("cookie", "mine=1")).await;
        assert_eq!((opened.header("set-cookie"), listed.header("set-cookie")), (None, None));
        assert_eq!(a.last().header("cookie"), Some("lb=1; lbcors=2"));
        gateway.stop().await;
        assert!(!gateway.process.stderr.text().contains("set-cookie"));
    }
    assert_eq!(b.last().header("cookie"), None);
}

#[tokio::test]
async fn a_session_with_many_members_fits_in_a_header() {
    const ID: &str = "mcp-session-6f9619ff-8b86-d011-b42d-00cf4fc964ff";
    let mock = Mock::with_session(ID);
    for (count, most) in [(25, 2000), (100, 8000)] {
        let member = |n| {
            upstream(
                &format!("a-long-name-for-team-{n}"),
                &[&mock],
                &format!("prefix = 't{n}_'"),
                POLICY,
            )
        };
        let gateway = Gateway::start((0..count).map(member).collect::<String>()).await;
        let session = gateway.session().await;
        assert!(session.len() < most, "{count} members take {} bytes", session.len());
        assert_eq!(gateway.send(list().session(&session)).await.listed("tools").len(), count);
        assert_eq!(mock.last().header("mcp-session-id"), Some(ID));
    }
}

#[tokio::test]
async fn however_a_member_says_that_it_has_lost_the_session_the_client_gets_404() {
    fn without_id(status: u16, code: i32, message: &str) -> Answer {
        let error = json!({"code": code, "message": message});
        Answer::json(json!({"jsonrpc": "2.0", "id": null, "error": error})).status(status)
    }
    let ways: [Script; 11] = [
        |_| Answer::body("text/html", "<h1>Not Found</h1>").status(404),
        |_| Answer::json(r#"{"jsonrpc": broken"#).status(404),
        |_| without_id(404, -32601, "Not Found"),
        |seen| seen.error(404, -32601, "Session not found"),
        |_| without_id(400, -32000, "Bad Request: No valid session ID provided"),
        |_| without_id(400, -32000, "Bad Request: Server not initialized"),
        |_| Answer::body("text/plain", "Invalid session ID").status(400),
        |_| Answer::body("text/plain", "Unauthorized: Session not found").status(401),
        |_| Answer::json(r#"{"error":"Bad Request","message":"Session not found"}"#).status(400),
        |_| Answer::body("text/plain", "Unrecognized session").status(410),
        |_| without_id(400, -32000, &format!("Missing session ID{}", "\n  at serve".repeat(200))),
    ];
    let (a, b) = (Mock::with_session("on-a"), Mock::with_session("on-b"));
    let gateway = sharing(&a, &b, "").await;
    let session = gateway.session().await;
    let is_lost = async |request: Request| {
        let reply = gateway.send(request.session(&session)).await;
        reply.status == 404 && reply.json()["error"]["code"] == -32001
    };
    for (index, way) in ways.into_iter().enumerate() {
        b.on("tools/list", way);
        b.on("tools/call", way);
        assert!(is_lost(list()).await && is_lost(Request::legacy_call("b_x")).await, "{index}");
    }

    // A tool may have sessions of its own, and a client that starts again may repeat its call.
    let in_200: Script = |seen| seen.error(200, -32000, "Session not found");
    b.on("tools/list", in_200);
    b.on("tools/call", in_200);
    assert!(is_lost(list()).await && !is_lost(Request::legacy_call("b_x")).await);
    let about_something_else: [Script; 5] = [
        |seen| seen.error(200, -32000, "Database not initialized"),
        |seen| seen.error(200, -32603, "INVALID_SESSION_ID: Session expired or invalid"),
        |seen| seen.error(400, -32000, "The checkout session is invalid"),
        |_| Answer::body("text/plain", "Too many requests for an unknown session").status(429),
        |_| {
            Answer::body("text/plain", "Session expired")
                .status(401)
                .header("www-authenticate", "Bearer")
        },
    ];
    for (index, way) in about_something_else.into_iter().enumerate() {
        b.on("tools/list", way);
        b.on("tools/call", way);
        assert!(!is_lost(list()).await && !is_lost(Request::legacy_call("b_x")).await, "{index}");
    }
    b.on("tools/list", |seen| seen.error(404, -32601, "Method not found"));
    assert_eq!(gateway.send(list().session(&session)).await.listed("tools"), ["ok"]);
}
