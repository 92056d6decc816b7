//! `check`, `run` and `key --seal`.

use super::*;
use crate::support::{Outcome, Process, Setup, mcpgate};

async fn check(config: impl AsRef<[u8]>) -> Outcome {
    Setup::empty().file("mcpgate.toml", config).run(&["check"]).await
}

#[tokio::test]
async fn check_takes_a_good_file_however_it_was_saved_and_touches_nothing() {
    let mock = Mock::good();
    let good = config(&format!("listen = '{}'\n{SEAL_KEYS}", mock.addr()), &[&mock], "");
    for file in [good.replace('\n', " \r\n"), format!("\u{feff}{good}"), good] {
        let outcome = check(file).await;
        assert!(outcome.code == 0 && !outcome.stderr.contains("warning"), "{outcome:?}");
    }
    mock.assert_untouched();
    assert_eq!(mock.probes().len(), 0);
}

#[tokio::test]
async fn an_error_gives_its_place_and_its_cause() {
    let mock = Mock::good();
    let top = |line| config(line, &[&mock], "");
    let key = |line| config("", &[&mock], line);
    for (file, place, cause) in [
        (top("orgins = []"), ":1:1: ", "origins"),
        (top("listen = 'nowhere'"), ":1:10: ", "address"),
        (top("listen = "), ":1:", "quoted"),
        (top("workers = 0"), ":1:11: ", "nonzero"),
        (top("seal_keys = ['short']"), ":1:14: ", "32"),
        (top("seal_keys = [{ env = 'NOT_SET' }]"), ":1:", "NOT_SET"),
        (top("trusted_proxies = ['10.0.0.0/33']"), ":1:", "range"),
        (top("[limits]\nrequest_body = 'big'"), ":2:16: ", "size"),
        (top("[audit]\nwhen_full = 'panic'"), ":2:13: ", "drop"),
        (top("[tls]\ncert = 'absent.pem'\nkey = 'absent.pem'"), ":2:8: ", "absent.pem"),
        (key("prefx = 'a'"), ":4:1: ", "prefix"),
        (key("path = 'mcp'"), ":4:8: ", "/"),
        (key("timeouts = { conect = '1s' }"), ":4:14: ", "connect"),
        (key("timeouts = { reply = 'soon' }"), ":4:22: ", "duration"),
        (key("headers = { 'a b' = 'c' }"), ":4:", "header"),
        (key("").replace("http://", "ftp://"), ":3:13: ", "http"),
        (key("").replace("tools =", "tool ="), ":6:1: ", "tools"),
        (key("").replace("['ok']", "'ok'"), ":6:9: ", "a list"),
        (config("", &[], ""), ":3:12: ", "replica"),
        (String::new(), "", "upstream"),
    ] {
        let outcome = check(&file).await;
        let placed = outcome.stderr.contains(&format!("mcpgate.toml{place}"));
        assert!(
            outcome.code == 1 && placed && outcome.stderr.contains(cause),
            "{file}\n{outcome:?}"
        );
    }
}

#[tokio::test]
async fn every_error_is_reported_in_one_run_and_no_secret_is_quoted() {
    let mock = Mock::good();
    let file = config("seal_keys = ['hush']", &[&mock], "headers = { X-Key = \"hush\\nhush\" }");
    let stderr = check(file).await.stderr;
    assert!(stderr.contains("toml:1:") && stderr.contains("toml:4:"), "{stderr}");
    assert!(!stderr.contains("hush"), "{stderr}");
}

#[tokio::test]
async fn check_warns_of_a_selector_that_an_earlier_upstream_shadows() {
    let mock = Mock::good();
    let broad = upstream("a", &[&mock], "", "tools = ['get_*']");
    let outcome = check(broad + &upstream("b", &[&mock], "", "tools = ['get_x']")).await;
    let warned = |line: &str| line.contains("warning") && line.contains("get_x");
    assert!(outcome.code == 0 && outcome.stderr.lines().any(warned), "{outcome:?}");
}

#[tokio::test]
async fn check_warns_of_a_broader_block_even_on_the_same_line() {
    let allow = "allow = [{ tools = ['*'] }, { tools = ['a'], arguments.n = { max = 1 } }]";
    let replicas = format!("replicas = ['{}']", Mock::good().url());
    let outcome = check(format!("[upstream.a]\n{replicas}\n{allow}")).await;
    assert!(outcome.code == 0 && outcome.stderr.contains("broader block"), "{outcome:?}");
}

#[tokio::test]
async fn run_fails_with_the_cause_when_it_cannot_serve() {
    let mock = Mock::good();
    let taken = mock.addr().to_string();
    let setup =
        Setup::empty().file("busy.toml", config(&format!("listen = '{taken}'"), &[&mock], ""));
    for (file, cause) in [("absent.toml", "absent.toml"), ("busy.toml", &taken)] {
        let outcome = setup.run(&["run", "--config", file]).await;
        assert!(outcome.code == 1 && outcome.stderr.contains(cause), "{outcome:?}");
    }
}

#[tokio::test]
async fn files_are_found_beside_the_config_wherever_the_command_runs() {
    let mock = Mock::good();
    let setup = Setup::empty()
        .file("etc/gate.toml", config("seal_keys = [{ file = 'key' }]", &[&mock], ""))
        .file("etc/key", "k".repeat(32));
    assert_eq!(setup.run(&["check", "--config", "etc/gate.toml"]).await.code, 0);
}

#[tokio::test]
async fn usage_errors_exit_2() {
    for args in [&["frobnicate"][..], &["check", "--frob"], &["run", "--allow", "ok"], &["key"]] {
        assert_eq!(mcpgate(args).await.code, 2, "{args:?}");
    }
}

#[tokio::test]
async fn flags_alone_serve_the_named_tools_and_nothing_else() {
    let (a, b, setup) = (Mock::good(), Mock::good(), Setup::empty());
    let mut command = setup.command(&["run", "--upstream", &a.url(), &b.url()]);
    command.args(["--allow", "ok,read_*", "--listen", "127.0.0.1:0"]);
    let gateway = setup.adopt(Process::spawn(&mut command)).await;
    gateway.log("read_*").await;

    let prompt = Request::modern("prompts/get", json!({"name": "ok"}));
    expect_all(&gateway, "403 denied", [Request::call("hidden"), prompt]).await;
    for _ in 0..200 {
        expect_all(&gateway, "200", ["ok", "read_x"].map(Request::call)).await;
        if a.count("tools/call") > 0 && b.count("tools/call") > 0 {
            return;
        }
    }
    panic!("one replica got no call");
}

#[tokio::test]
async fn key_seal_prints_a_new_key_that_a_config_takes() {
    let mock = Mock::good();
    let key = mcpgate(&["key", "--seal"]).await.stdout;
    assert_ne!(key, mcpgate(&["key", "--seal"]).await.stdout);
    assert_eq!(key.lines().count(), 1);
    let setup = Setup::new(config("seal_keys = [{ env = 'KEY' }]", &[&mock], ""));
    assert_eq!(setup.env("KEY", key.trim()).run(&["check"]).await.code, 0);
}

#[tokio::test]
async fn a_secret_that_is_misplaced_or_inside_a_url_is_not_printed() {
    let mock = Mock::good();
    let plain = config("", &[&mock], "");
    for (file, code) in [
        (config("seal_keys = 'hush'", &[&mock], ""), 1),
        (config("seal_keys = ['hush", &[&mock], ""), 1),
        (config("", &[&mock], "headers = 'Authorization: hush'"), 1),
        (config("", &[&mock], "headers = { X-Key = ['hush'] }"), 1),
        (plain.replace("http://", "http://user:hush@"), 1),
        (plain.replace("/mcp", "/mcp?key=hush"), 0),
    ] {
        let outcome = check(&file).await;
        assert_eq!(outcome.code, code, "{file}\n{outcome:?}");
        assert!(!format!("{outcome:?}").contains("hush"), "{file}\n{outcome:?}");
    }
}

#[tokio::test]
async fn a_duration_too_long_for_the_clock_is_an_error() {
    let mock = Mock::good();
    let outcome = check(config("limits.read_timeout = '500000000000y'", &[&mock], "")).await;
    assert!(outcome.code == 1 && outcome.stderr.contains("toml:1:"), "{outcome:?}");
}

#[tokio::test]
async fn every_example_config_passes_check_without_a_warning() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/config");
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let examples: Vec<_> = files.filter(|path| path.extension() == Some("toml".as_ref())).collect();
    assert!(examples.len() >= 2, "{examples:?}");
    for example in examples {
        let setup = Setup::empty()
            .file("mcpgate.toml", std::fs::read(&example).unwrap())
            .env("MCPGATE_SEAL_KEY", &"k".repeat(32))
            .env("SHOP_AUTH", "Bearer x");
        let outcome = setup.run(&["check"]).await;
        assert!(
            outcome.code == 0 && !outcome.stderr.contains("warning"),
            "{example:?}: {outcome:?}"
        );
    }
}

#[tokio::test]
async fn check_warns_of_a_guard_that_misses_its_tool() {
    let shop = upstream("a", &[&Mock::good()], "prefix = 'shop_'", "tools = ['get_*']");
    for (guard, advice) in [
        ("[[upstream.a.deny]]\ntools = ['shop_get_card']", "own names"),
        ("[[upstream.a.limit]]\ntools = ['gte_order']\nrate = '1/s'", "spelling"),
    ] {
        let outcome = check(format!("{shop}\n{guard}")).await;
        assert!(outcome.code == 0 && outcome.stderr.contains(advice), "{outcome:?}");
    }
}
