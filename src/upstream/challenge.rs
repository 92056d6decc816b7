//! Reads a server's `WWW-Authenticate`.

use std::sync::LazyLock;

use http::{HeaderMap, header};
use regex::Regex;

static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]+))"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// The values of `name` in all challenges. Escapes are left in, since no URL or scope has one.
pub fn parameters<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = &'a str> {
    let lines = headers.get_all(header::WWW_AUTHENTICATE).iter().filter_map(|it| it.to_str().ok());
    let all = lines.flat_map(|line| PARAMETER.captures_iter(line));
    let named = all.filter(move |it| it[1].eq_ignore_ascii_case(name));
    named.filter_map(|it| Some(it.get(2).or(it.get(3))?.as_str()))
}
