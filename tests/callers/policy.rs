//! `callers`, `claims` and `scopes`, and lists that agree with calls.

use serde_json::{Value, json};

use super::issuer::Issuer;
use super::rig::{ALLOW_READ, Rig, TOOLS, api_key, reading, shop};
use crate::support::{Request, Setup};

const BY_CALLER: &str = "
    [[upstream.shop.allow]]
    tools = ['read']
    callers = ['corp:*']

    [[upstream.shop.allow]]
    tools = ['write']
    claims = { groups = 'sales', email_verified = true }

    [[upstream.shop.allow]]
    tools = ['write', 'admin']
    callers = ['corp:root']

    [[upstream.shop.allow]]
    tools = ['admin']
    claims = { '/realm_access/roles' = 'admin' }

    [[upstream.shop.allow]]
    tools = ['hidden']
    callers = []

    [[upstream.shop.deny]]
    tools = ['write', 'admin']
    claims = { groups = 'interns' }
";

#[tokio::test]
async fn a_caller_is_shown_exactly_the_tools_that_it_may_call() {
    let rig = Rig::start(BY_CALLER).await;
    let member = |groups: Value| json!({"groups": groups, "email_verified": true});
    for (claims, expected) in [
        (json!({}), &["read"][..]),
        (json!({"sub": "root"}), &["read", "write", "admin"]),
        (json!({"sub": "Root"}), &["read"]),
        (json!({"sub": "root", "groups": "interns"}), &["read"]),
        (member(json!("sales")), &["read", "write"]),
        (member(json!(["support", "sales"])), &["read", "write"]),
        (member(json!(["sales", "interns"])), &["read"]),
        (member(json!("presales")), &["read"]),
        (json!({"groups": "sales", "email_verified": "true"}), &["read"]),
        (json!({"realm_access": {"roles": ["admin"]}}), &["read", "admin"]),
    ] {
        let token = rig.issuer.token(claims.clone());
        for list in [Request::list(), Request::legacy("tools/list", json!({}))] {
            let list = rig.gateway.send(list.bearer(&token)).await;
            assert_eq!(list.listed("tools"), expected, "{claims}");
        }
        for tool in TOOLS {
            let verdict = rig.gateway.call_as(&token, tool).await.verdict();
            let wanted = if expected.contains(&tool) { "200" } else { "403 denied" };
            assert_eq!(verdict, wanted, "{tool} by {claims}");
        }
    }
}

#[tokio::test]
async fn prompts_and_resources_follow_the_caller_too() {
    let block = "prompts = ['ok']\nresources = ['file:///docs/*']\ncallers = ['corp:ann']";
    let rig = Rig::start(&format!("[[upstream.shop.allow]]\n{block}")).await;
    for (subject, shown, verdict) in [("ann", 1, "200"), ("bob", 0, "403 denied")] {
        let token = rig.issuer.token(json!({"sub": subject}));
        let send = async |method, params| {
            let request = Request::modern(method, params);
            rig.gateway.send(request.bearer(&token)).await
        };
        for (method, key) in [
            ("prompts/list", "prompts"),
            ("resources/list", "resources"),
            ("resources/templates/list", "resourceTemplates"),
        ] {
            assert_eq!(send(method, json!({})).await.listed(key).len(), shown);
        }
        for (method, params) in [
            ("prompts/get", json!({"name": "ok"})),
            ("resources/read", json!({"uri": "file:///docs/ok"})),
            ("completion/complete", json!({"ref": {"type": "ref/prompt", "name": "ok"}})),
        ] {
            assert_eq!(send(method, params).await.verdict(), verdict, "{method}");
        }
    }
}

#[tokio::test]
async fn a_result_that_depends_on_the_caller_may_not_be_cached_for_others() {
    let docs = "[[upstream.shop.allow]]\nresources = ['file:///docs/*']\nscopes = ['docs']";
    let rig = Rig::start(&format!("{BY_CALLER}{docs}")).await;
    rig.upstream.on("resources/read", |seen| {
        seen.result(json!({"contents": [], "ttlMs": 60_000, "cacheScope": "public"}))
    });
    let token = rig.issuer.token(json!({"sub": "root", "scope": "docs"}));
    let read = Request::modern("resources/read", json!({"uri": "file:///docs/ok"}));
    for request in [Request::list(), read] {
        let result = rig.gateway.send(request.bearer(&token)).await.result();
        assert_eq!(result["cacheScope"], "private");
        assert_eq!(result["ttlMs"], 60_000);
    }
}

#[tokio::test]
async fn a_block_needs_all_of_its_scopes_and_any_block_will_do() {
    let block = |scopes| format!("{ALLOW_READ}scopes = {scopes}\n");
    let rig = Rig::start(&(block("['a', 'b']") + &block("['all']"))).await;
    for (claims, status) in [
        (json!({"scope": "b x a"}), 200),
        (json!({"scp": "a b"}), 200),
        (json!({"scp": ["a", "b"]}), 200),
        (json!({"scope": "all"}), 200),
        (json!({"scope": "a"}), 403),
        (json!({"scope": "ab A B all:but"}), 403),
        (json!({}), 403),
    ] {
        let reply = rig.read(&rig.issuer.token(claims.clone())).await;
        assert_eq!(reply.status, status, "{claims}");
    }
}

#[tokio::test]
async fn observing_lets_a_known_caller_through_but_not_an_unknown_one() {
    let rig = Rig::start(&format!("mode = 'observe'\n{BY_CALLER}")).await;
    let reply = rig.gateway.call_as(&rig.issuer.good_token(), "admin").await;
    assert_eq!(reply.verdict(), "200");
    assert_eq!(rig.gateway.audit(&reply).await["decision"], "observed");
    assert_eq!(rig.gateway.send(Request::call("read")).await.status, 401);
}

#[tokio::test]
async fn check_warns_of_a_caller_that_nobody_can_be() {
    let possible = ["corp:ann", "co*", "*:ann", "key:ci", "key:*"];
    let impossible = ["ann", "crop:*", "key:cd", "cert:*"];
    let auth = Issuer::new().config() + &api_key("ci", "the-key");
    let callers = [&possible[..], &impossible].concat();
    let deny = format!("[[upstream.shop.deny]]\ntools = ['*']\ncallers = {callers:?}");
    let outcome = Setup::new(reading(&auth, &shop()) + &deny).run(&["check"]).await;
    assert_eq!(outcome.code, 0);
    for caller in callers {
        let is_warned_of = outcome.stderr.contains(&format!("no caller can be {caller:?}"));
        assert_eq!(is_warned_of, impossible.contains(&caller), "{caller}: {outcome:?}");
    }
}

#[tokio::test]
async fn check_warns_of_an_issuer_whose_tokens_an_earlier_one_takes() {
    let table = |name, issuer, audiences| {
        format!("[auth.jwt.{name}]\nissuer = 'https://{issuer}.invalid'\n{audiences}\n")
    };
    for (first, issuer, second, is_shadowed) in [
        ("", "login", "", true),
        ("audiences = ['a', 'b']", "login", "audiences = ['b', 'c']", true),
        ("audiences = ['a']", "login", "audiences = ['b']", false),
        ("", "login", "audiences = ['b']", false),
        ("", "other", "", false),
    ] {
        let auth = Issuer::new().config()
            + "\n"
            + &table("staff", "login", first)
            + &table("guest", issuer, second);
        let outcome = Setup::new(reading(&auth, &shop())).run(&["check"]).await;
        assert_eq!(outcome.code, 0, "{outcome:?}");
        let is_warned_of = outcome.stderr.contains("[auth.jwt.staff] has the same issuer");
        assert_eq!(is_warned_of, is_shadowed, "{auth}\n{outcome:?}");
    }
}
