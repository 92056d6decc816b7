//! Whose process takes a request, and how many there are.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::rig::*;
use crate::eras::rig::Session;
use crate::support::{Gateway, Request, Setup};

#[tokio::test]
async fn two_callers_have_a_process_each_and_cannot_see_each_others_state() {
    for era in ERAS {
        let gateway = Gateway::start(ADMIN.to_owned() + &callers() + &scripted(era, "")).await;
        let running = async || gateway.metric("mcpgate_processes", &[r#"upstream="local""#]).await;
        let list =
            async |caller| gateway.send(Request::list().bearer(caller)).await.listed("tools");
        let session = Session::open_as(&gateway, Some("ann")).await;
        let mut changes = gateway.open(session.own(Request::get_stream())).await;
        let filter = json!({"notifications": {"toolsListChanged": true}});
        let listen = Request::modern("subscriptions/listen", filter);
        let mut others = gateway.open(listen.bearer("bob")).await;
        others.message().await;
        assert_eq!(list("ann").await, ["whoami"]);
        assert_eq!(running().await, 1.0, "no list or stream starts a caller's process");

        let note = |text| json!({"text": text});
        assert_eq!(text(&gateway.send(session.call("note", note("a"))).await), "a");
        assert_eq!(text(&gateway.send(call("note", note("b")).bearer("bob")).await), "b");
        assert_eq!(text(&gateway.send(call("note", note("c")).bearer("ann")).await), "a,c");
        assert_ne!(pid(&gateway, "ann").await, pid(&gateway, "bob").await);
        assert_eq!(running().await, 3.0);

        gateway.send(session.call("change", json!({}))).await;
        assert_eq!(changes.message().await["method"], "notifications/tools/list_changed");
        assert_eq!(list("ann").await, ["whoami", "added"]);
        assert_eq!(list("bob").await, ["whoami"]);
        assert_eq!(list("cyd").await, ["whoami"]);

        // Shutdown ends the subscription, so all that it was ever sent can be read.
        gateway.process.signal(crate::support::Signal::TERM);
        assert!(!others.finish().await.text.contains("list_changed"), "{era}");
    }
}

#[tokio::test]
async fn twenty_clients_of_one_process_that_all_use_id_1_each_get_their_own_answer() {
    for era in ERAS {
        let gateway =
            &Gateway::start(format!("workers = 2\n{}", scripted(era, "process.per = 'all'"))).await;
        // The server answers none until it has all twenty.
        join_all((0..20).map(async |number| {
            let arguments = json!({"text": number.to_string()});
            let request = match number % 2 {
                0 => call("together", arguments),
                _ => Session::open(gateway)
                    .await
                    .call("together", arguments)
                    .meta("progressToken", 1),
            };
            let reply = gateway.send(request).await;
            let [progress, response] = &reply.messages()[..] else { panic!("{reply:?}") };
            assert_eq!(progress["params"]["message"], number.to_string());
            assert_eq!(progress["params"]["progressToken"], 1);
            assert_eq!((&response["id"], text(&reply)), (&json!(1), number.to_string()));
        }))
        .await;
    }
}

#[tokio::test]
async fn at_max_the_longest_idle_process_ends_and_with_none_idle_the_call_is_unavailable() {
    let gateway = Gateway::start(callers() + &scripted("modern", "process.max = 2")).await;
    let (ann, bob) = (pid(&gateway, "ann").await, pid(&gateway, "bob").await);
    pid(&gateway, "ann").await;
    pid(&gateway, "cyd").await;
    assert!(is_running(ann) && !is_running(bob));

    let _busy = (hold(&gateway, "ann").await, hold(&gateway, "cyd").await);
    let refused = gateway.send(call("whoami", json!({})).bearer("bob")).await;
    assert_eq!(refused.verdict(), "503 unavailable");
    assert!(refused.text.contains("process.max"), "{refused:?}");
    assert_eq!(gateway.send(Request::list().bearer("bob")).await.listed("tools"), ["whoami"]);
}

#[tokio::test]
async fn a_reload_keeps_unchanged_processes_and_lets_the_calls_of_changed_ones_finish() {
    let gateway = Gateway::start(scripted("legacy", "")).await;
    let first = pid(&gateway, "").await;
    gateway
        .reload(scripted("legacy", "process.max = 3") + "[[upstream.local.deny]]\ntools = ['x']")
        .await;
    assert_eq!(pid(&gateway, "").await, first);

    let ask = call("ask", json!({"text": "lunch"}));
    let asked = gateway.send(ask.clone()).await;
    gateway.reload(scripted("legacy", "env.MODE = 'new'")).await;
    assert_ne!(pid(&gateway, "").await, first);
    assert!(text(&gateway.send(crate::eras::rig::retry(ask, &asked, "Ada")).await).contains("Ada"));
    until_gone(&[first]).await;
}

#[tokio::test]
async fn a_reload_that_changes_a_command_tells_open_streams_to_list_again() {
    for era in ERAS {
        let gateway = Gateway::start(scripted(era, "")).await;
        let session = Session::open(&gateway).await;
        let mut changes = gateway.open(session.own(Request::get_stream())).await;
        gateway.reload(scripted(era, "env.TOOLSETS = 'all'")).await;
        assert_eq!(changes.message().await["method"], "notifications/tools/list_changed", "{era}");
    }
}

#[tokio::test]
async fn a_process_gets_only_the_listed_environment_and_the_configs_folder() {
    let keys = "env = { TOKEN = { env = 'OUTER' }, EMPTY = '', SPACED = ' a ' }";
    let setup = Setup::new(scripted("modern", keys)).env("OUTER", "hunter2-hunter2");
    let gateway = setup.env("LC_TIME", "C").start().await;
    let mut env: Value = text(&gateway.send(call("environment", json!({}))).await).parse().unwrap();
    let usual =
        ["HOME", "LOGNAME", "SHELL", "TERM", "USER", "LANG", "LANGUAGE", "LC_CTYPE", "LC_ALL"];
    env.as_object_mut().unwrap().retain(|name, _| !usual.contains(&&**name));
    let (path, cwd) =
        (std::env::var("PATH").unwrap(), gateway.setup.path("").canonicalize().unwrap());
    let expected = json!({
        "TOKEN": "hunter2-hunter2", "EMPTY": "", "SPACED": " a ", "LC_TIME": "C", "PATH": path, "cwd": cwd,
    });
    assert_eq!(env, expected);

    assert_eq!(text(&gateway.send(call("babble", json!({}))).await), "babbled");
    assert!(gateway.warning("not JSON-RPC").await.contains("Listening on stdio"));
    assert!(gateway.log("stderr: the token is [hidden]").await.contains("upstream=local"));
}
