//! A balancer in front of an upstream may keep a session on one server by a cookie.

use http::{HeaderMap, header};

/// They travel in the session's ticket, which must fit in a header.
const MAX_COOKIES: usize = 2048;

/// What `reply` sets, as the Cookie header that a browser would send back.
pub fn set_by(reply: &HeaderMap) -> Option<Box<str>> {
    let mut cookies: Vec<(&str, &str)> = Vec::new();
    for line in reply.get_all(header::SET_COOKIE).iter().filter_map(|line| line.to_str().ok()) {
        let mut parts = line.split(';').map(str::trim);
        let Some((name, value)) = parts.next().and_then(|pair| pair.split_once('=')) else {
            continue;
        };
        cookies.retain(|(earlier, _)| *earlier != name);
        let size: usize =
            cookies.iter().map(|(name, value)| name.len() + value.len() + "=; ".len()).sum();
        if !parts.any(is_expired) && size + name.len() + value.len() < MAX_COOKIES {
            cookies.push((name, value));
        }
    }
    let pairs: Vec<_> = cookies.iter().map(|(name, value)| format!("{name}={value}")).collect();
    (!pairs.is_empty()).then(|| pairs.join("; ").into())
}

fn is_expired(attribute: &str) -> bool {
    attribute.split_once('=').is_some_and(|(key, seconds)| {
        key.eq_ignore_ascii_case("max-age") && seconds.parse().is_ok_and(|left: i64| left <= 0)
    })
}
