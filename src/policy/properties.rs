//! The indexes give what a plain scan gives, on seeded random policies.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::*;
use crate::mcp::json::{Field, Raw};

const TOOLS: [&str; 6] = ["a", "b", "ab", "ba", "aab", "abab"];
const TOOL_PATTERNS: [&str; 9] = ["*", "a", "ab", "a*", "*b", "*a*", "a*b", "*b*a*", "*ab*ab"];
const URI_PATTERNS: [&str; 9] = [
    "*",
    "file:///a/*",
    "*.md",
    "file:///a b/*",
    "file:///a/k",
    "*/a/*",
    "file:///*?v=*",
    "FILE:*",
    "*/k*",
];
const URI_STARTS: [&str; 5] = ["file:///a/", "FILE:///a/", "file:///a b/", "file:///%61/", "x:"];
const URI_PARTS: [&str; 9] = ["k", ".md", "?v=1", "#", "/", "%6b", "%3F", "./", "../"];
const CALLERS: [&str; 4] = ["corp:ada", "corp:bob", "key:ci", "key:cd"];
const CALLER_PATTERNS: [&str; 8] =
    ["corp:ada", "corp:bob", "key:ci", "corp:*", "*:c*", "*d*", "*i", "k*d"];
const KEYS: [&str; 7] = ["k", "/k", "s", "/o/k", "/o/0", "/o/01", "S"];
const NAMES: [&str; 8] = ["k", "k", "s", "o", "o", "K", "ſ", r"\u006b"];
const VALUES: [&str; 12] = [
    "1",
    "1.0",
    "7",
    "true",
    "null",
    r#""ab""#,
    r#""\u0061""#,
    r#""/d/x""#,
    r#""/d/..""#,
    r#""http://ab/""#,
    r#"["ab","a"]"#,
    "[1,7]",
];

#[test]
fn a_set_matches_what_its_patterns_match_one_by_one() {
    let (mut rng, mut hits) = (Rng::with_seed(1), 0);
    for _ in 0..300 {
        let mut pattern = || Pattern::new(&joined(&mut rng, &["a", "b", "é", "ab", "*", "*"], 8));
        let set: PatternSet = (0..40).map(|_| pattern()).collect();
        for padding in [0, 0, 0, 300, 300] {
            let [start, end] = [(); 2].map(|()| joined(&mut rng, &["a", "b", "é"], 6));
            let name = start + &"-".repeat(padding) + &end;
            let matches = |number: &usize| plain_scan::matches(&set.get(*number).0, &name);
            let expected: Vec<_> = (0..set.iter().len()).filter(matches).collect();
            assert_eq!(set.matching(&name).to_vec(), expected, "{name} in {:?}", set.iter());
            hits += expected.len();
        }
    }
    assert!(hits > 3_000, "{hits}");
}

#[test]
fn every_decision_is_that_of_a_plain_scan() {
    let (mut rng, mut seen) = (Rng::with_seed(2), BTreeMap::<_, usize>::new());
    for _ in 0..200 {
        let policy = policy(&mut rng);
        let changed = policy.pins.as_ref().map(|pins| ChangedTools::new(pins, None));
        changed.iter().for_each(|changed| assert!(changed.insert("ab")));
        let in_force = PolicyInForce { policy: &policy, changed_tools: changed.as_deref() };
        for _ in 0..4 {
            let (caller, text) = (caller(&mut rng), arguments(&mut rng));
            let arguments = (rng.u8(..5) > 0).then(|| Field::Found(Raw::parse(&text).unwrap()));
            // One inquiry for all, so that what it remembers is tested too.
            let mut inquiry = Inquiry::new(caller.as_ref(), arguments);
            for _ in 0..8 {
                let (kind, name) = subject(&mut rng);
                let expected = Subject::new(kind, &name)
                    .and_then(|it| plain_scan::decide(in_force, &it, caller.as_ref(), arguments));
                assert_eq!(route([in_force], kind, &name).is_some(), expected.is_some());
                let expected = format!("{:?}", expected.unwrap_or(Err(Denial::Unselected)));
                let outcome = format!("{:?}", inquiry.decide([in_force], kind, &name).outcome);
                assert_eq!(outcome, expected, "{name} for {caller:?} with {text:.200}");
                let words = expected.split(|letter: char| !letter.is_alphabetic());
                words.for_each(|word| *seen.entry(word.to_owned()).or_default() += 1);
            }
        }
    }
    for outcome in
        ["Ok", "Unselected", "Denied", "Unmet", "Failed", "Unreadable", "Scopes", "Unpinned"]
    {
        assert!(seen.get(outcome) > Some(&10), "{outcome}: {:?}", seen.get(outcome));
    }
}

#[test]
fn a_reader_finds_what_each_key_finds_alone() {
    let (mut rng, keys) = (Rng::with_seed(3), KEYS.map(ArgumentKey::new));
    for _ in 0..1_000 {
        let text = arguments(&mut rng);
        let arguments = Field::Found(Raw::parse(&text).unwrap());
        let mut reader = ArgumentReader::new(arguments, || Wanted::keys(&keys).into());
        for key in &keys {
            let [found, expected] = [reader.find(key), key.find(arguments)]
                .map(|found| format!("{:?}", found.map(|value| value.map(Raw::range))));
            assert_eq!(found, expected, "{key} in {text:.200}");
        }
    }
}

#[test]
fn the_broader_block_is_the_one_that_a_plain_scan_finds() {
    let (mut rng, mut found) = (Rng::with_seed(4), 0);
    for _ in 0..100 {
        let policy = policy(&mut rng);
        let broad = BroadBlocks::of(&policy);
        for (_, allow) in policy.allow.iter() {
            let subject = Subject::new(SubjectKind::Tool, pick(&mut rng, &TOOL_PATTERNS)).unwrap();
            let expected = plain_scan::covering(&policy, &subject).into_iter().find(|other| {
                !std::ptr::eq(*other, allow)
                    && other.arguments.is_empty()
                    && (!other.read_only || allow.read_only)
                    && other.scopes.iter().all(|scope| allow.scopes.contains(scope))
                    && other.audience.contains(&allow.audience)
            });
            let broader = broad.broader_than(allow, &subject);
            assert_eq!(broader.map(|it| &it.rule), expected.map(|it| &it.rule));
            found += usize::from(expected.is_some());
        }
    }
    assert!(found > 100, "{found}");
}

#[test]
fn host_never_passes_a_url_that_the_url_crate_reads_as_another_host() {
    let starts = ["https://", "https://", "HTTP://", "https:", "https:/", " https://", "ws://", ""];
    let ours = ["a.corp.test", "a.corp.test", ".corp.test", "192.0.2.1", "A", "[::1]", ":80", "/"];
    let odd = [
        "other.test",
        "@",
        "\\",
        "#",
        "?",
        ":",
        ".",
        ";",
        "%2f",
        "%40",
        "\t",
        "\n",
        " ",
        "\0",
        "[",
        "]",
        "\u{3002}",
        "\u{ff0f}",
        "\u{ff20}",
        "\u{212a}",
        "\u{ad}",
        "0x",
        "0",
        "xn--",
        "://",
    ];
    let hosts = ["*.corp.test", "192.0.2.1", "[::1]"].map(|it| host::pattern(it).unwrap());
    let tests = vec![ArgumentTest::Host(hosts.into_iter().collect())];
    let rule = ArgumentRule { key: ArgumentKey::new("url"), tests, optional: false };
    let (mut rng, mut passed) = (Rng::with_seed(5), 0);
    for _ in 0..50_000 {
        let mut url = pick(&mut rng, &starts).to_owned();
        for _ in 0..rng.usize(1..6) {
            let parts: &[_] = if rng.bool() { &ours } else { &odd };
            url += pick(&mut rng, parts);
        }
        let text = json!({"url": url}).to_string();
        let arguments = Field::Found(Raw::parse(&text).unwrap());
        if rule.check(&mut ArgumentReader::new(arguments, Default::default), None).is_ok() {
            let parsed = url::Url::parse(&url).unwrap();
            let host = parsed.host_str().unwrap();
            assert!(
                host.ends_with(".corp.test") || ["192.0.2.1", "[::1]"].contains(&host),
                "{url:?}"
            );
            assert!(parsed.scheme().starts_with("http") && parsed.username().is_empty(), "{url:?}");
            passed += 1;
        }
    }
    assert!(passed > 1_000, "{passed}");
}

/// Few patterns make large groups, and many make small ones.
fn policy(rng: &mut Rng) -> Policy {
    let (variety, blocks) = (rng.usize(1..=9), rng.usize(1..60));
    let [tools, uris] = [TOOL_PATTERNS, URI_PATTERNS].map(|all| rng.choose_multiple(all, variety));
    let selector = |rng: &mut Rng| Selector {
        tools: some(rng, &tools, 2).map(String::from).collect(),
        resources: some(rng, &uris, 2).map(String::from).collect(),
        ..Selector::default()
    };
    let allow = |line| {
        let allow = Allow {
            rule: Rule(format!("allow:{line}").into()),
            audience: audience(rng),
            scopes: some(rng, &["r", "w", "x"], 2).map(String::from).collect(),
            arguments: (0..rng.usize(..3)).map(|_| argument_rule(rng)).collect(),
            read_only: rng.u8(..4) == 0,
        };
        (selector(rng), allow)
    };
    let allows = (0..blocks).map(allow).collect();
    let denies = if rng.u8(..4) == 0 { rng.usize(..30) } else { 0 };
    let deny = |line| {
        (selector(rng), Deny { rule: Rule(format!("deny:{line}").into()), audience: audience(rng) })
    };
    let mut policy = Policy::new(allows, (0..denies).map(deny).collect());
    let pin = |name: &&str| json!({"name": name, "annotations": {"readOnlyHint": name.len().is_multiple_of(2)}});
    let file = Pins::render(TOOLS[1..].iter().map(pin).collect());
    policy.pins = rng.bool().then(|| Pins::parse(file.as_bytes()).unwrap());
    policy
}

fn audience(rng: &mut Rng) -> Audience {
    let names = some(rng, &CALLER_PATTERNS, 6).map(Pattern::new).collect::<PatternSet>();
    let keys = some(rng, &["g", "/h"], 1);
    let claims =
        keys.map(|key| (key.into(), (0..rng.u8(1..9)).map(|_| json!(rng.u8(..12))).collect()));
    let claims = claims.collect();
    Audience { callers: Some(names).filter(|names| names.iter().len() > 0), claims }
}

fn argument_rule(rng: &mut Rng) -> ArgumentRule {
    let tests = vec![argument_test(rng)];
    ArgumentRule { key: ArgumentKey::new(pick(rng, &KEYS)), tests, optional: rng.bool() }
}

fn argument_test(rng: &mut Rng) -> ArgumentTest {
    let number = Number::parse("2").unwrap();
    match rng.u8(..11) {
        0 => {
            let values = some(rng, &VALUES, 5).map(|text| serde_json::from_str(text).unwrap());
            ArgumentTest::OneOf(Options::new(values.collect()))
        }
        1 => ArgumentTest::Like(some(rng, &TOOL_PATTERNS, 2).map(Pattern::new).collect()),
        2 => ArgumentTest::Min(number),
        3 => ArgumentTest::Max(number),
        4 => ArgumentTest::Under(vec!["/d".into()]),
        5 => ArgumentTest::NotLike(Exclusions::new(
            some(rng, &TOOL_PATTERNS, 2).map(String::from).collect(),
        )),
        6 => ArgumentTest::Host(some(rng, &TOOL_PATTERNS, 2).map(Pattern::new).collect()),
        7 | 8 => ArgumentTest::Each(vec![argument_test(rng)]),
        9 => ArgumentTest::Absent,
        _ => ArgumentTest::Claim("g".into()),
    }
}

fn caller(rng: &mut Rng) -> Option<Caller> {
    let groups: Value = (0..rng.u8(..4)).map(|_| rng.u8(..12)).collect();
    let caller = Caller {
        name: pick(rng, &CALLERS).into(),
        claims: [("g".into(), groups), ("h".into(), rng.u8(..12).into())].into_iter().collect(),
        scopes: some(rng, &["r", "w"], 2).map(String::from).collect(),
        expires: None,
    };
    (rng.u8(..8) > 0).then_some(caller)
}

fn subject(rng: &mut Rng) -> (SubjectKind, String) {
    let uri = pick(rng, &URI_STARTS).to_owned() + &joined(rng, &URI_PARTS, 3);
    match rng.u8(..8) {
        0 => (SubjectKind::Template, uri),
        1..4 => (SubjectKind::Resource, uri),
        _ => (SubjectKind::Tool, pick(rng, &TOOLS).into()),
    }
}

/// Half are large enough for a reader to remember them.
fn arguments(rng: &mut Rng) -> String {
    let members = members(rng, true);
    format!(r#"{{{members}"padding":"{}"}}"#, "-".repeat(if rng.bool() { 9_000 } else { 0 }))
}

fn members(rng: &mut Rng, may_nest: bool) -> String {
    let count = rng.usize(..4);
    let member = |_| {
        let name = if rng.u8(..30) == 0 { r"\ud800" } else { pick(rng, &NAMES) };
        let value = match rng.u8(..3) {
            0 if may_nest && name == "o" => format!(r#"{{{}"0":1}}"#, members(rng, false)),
            1 if name == "o" => format!("[{}]", Vec::from_iter(some(rng, &VALUES, 3)).join(",")),
            _ => pick(rng, &VALUES).into(),
        };
        format!(r#""{name}":{value},"#)
    };
    (0..count).map(member).collect()
}

fn pick(rng: &mut Rng, options: &[&'static str]) -> &'static str {
    options[rng.usize(..options.len())]
}

fn some(rng: &mut Rng, options: &[&'static str], most: usize) -> std::vec::IntoIter<&'static str> {
    (0..rng.usize(..=most)).map(|_| pick(rng, options)).collect::<Vec<_>>().into_iter()
}

fn joined(rng: &mut Rng, parts: &[&'static str], most: usize) -> String {
    some(rng, parts, most).collect()
}
