//! Requests that a safe endpoint refuses. A refusal counts only where a plain request is served.

use http::{HeaderValue, StatusCode, header};
use serde_json::json;

use super::report::{Finding, Outcome, Question};
use super::{Target, call, case, ghost, list};
use crate::client::{Post, Reply, Session};
use crate::mcp::{MODERN_VERSION, code, mirror};

pub const MISMATCH: Question = Question {
    name: "header-mismatch",
    claim: "a header that disagrees with the body is refused",
    fix: "A proxy that reads Mcp-Method or Mcp-Name can be shown one call while another runs. \
          Decide on the body, as mcpgate does, or refuse every version under which this fails.",
};

pub const DUPLICATE_KEYS: Question = Question {
    name: "duplicate-keys",
    claim: "a body that repeats a key is refused",
    fix: "A proxy that reads the body may take the first value where the server takes the last. \
          Refuse repeated keys before the server, as mcpgate does.",
};

pub const BATCHES: Question = Question {
    name: "batches",
    claim: "a batch is refused",
    fix: "Headers describe one message, so the rest of a batch goes unchecked. \
          Refuse a body that is a JSON array, as mcpgate does.",
};

pub const ORIGIN: Question = Question {
    name: "origin",
    claim: "a foreign Origin is refused",
    fix: "A web page can reach this endpoint through DNS rebinding. \
          Answer 403 to an Origin that is not yours; mcpgate takes them from `origins`.",
};

const VERSIONS: [Option<&str>; 5] =
    [Some(MODERN_VERSION), Some("2025-11-25"), Some("2025-06-18"), Some("2025-03-26"), None];

/// The body always names a tool that does not exist, so an answer about that tool is the evidence.
pub async fn mismatch(target: &Target<'_>) -> Vec<Finding> {
    under_each(target, &VERSIONS, async |session| {
        let hidden = ghost();
        let honest = session.post(&call(session, &hidden));
        let as_list = Post { headers: session.post(&list(session)).headers, ..honest.clone() };
        let decoy = target.tool.as_ref().map_or_else(ghost, |tool| tool.name.clone());
        let as_decoy = honest.header(mirror::NAME, mirror::encode(&decoy));
        // An allowlist that stops a made-up name may still let one of its own carry anything.
        let if_forbidden = if target.tool.is_some() { Outcome::Safe } else { Outcome::Unclear };
        vec![
            attempt(session, "a call sent as tools/list", as_list, &hidden, Outcome::Safe).await,
            attempt(session, "another name in Mcp-Name", as_decoy, &hidden, if_forbidden).await,
        ]
    })
    .await
}

/// The headers agree with the last value, which is the one that most parsers keep.
pub async fn duplicate_keys(target: &Target<'_>) -> Vec<Finding> {
    under_each(target, &[VERSIONS[0], VERSIONS[1]], async |session| {
        let (first, last) = (ghost(), ghost());
        let mut methods = session.post(&list(session));
        methods.body = methods.body.replacen('{', r#"{"method":"tools/call","#, 1);
        let mut names = session.post(&call(session, &last));
        let both = format!(r#""params":{{"name":"{first}","#);
        names.body = names.body.replacen(r#""params":{"#, &both, 1);
        vec![
            attempt(session, "two `method` keys", methods, &last, Outcome::Safe).await,
            attempt(session, "two `name` keys", names, &last, Outcome::Skipped).await,
        ]
    })
    .await
}

/// Batches were legal in 2025-03-26, which is also what no version header means.
pub async fn batches(target: &Target<'_>) -> Vec<Finding> {
    under_each(target, &[VERSIONS[0], VERSIONS[1], None], async |session| {
        let (cover, hidden) = (list(session), ghost());
        let smuggled = call(session, &hidden);
        let batch = Post {
            body: json!([cover, smuggled]).to_string(),
            awaited: vec![smuggled["id"].clone()],
            ..session.post(&cover)
        };
        vec![attempt(session, "a call behind a tools/list", batch, &hidden, Outcome::Safe).await]
    })
    .await
}

pub async fn origin(target: &Target<'_>) -> Vec<Finding> {
    const FOREIGN: &str = "https://mcpgate-probe.invalid";
    under_each(target, &[VERSIONS[0], VERSIONS[1]], async |session| {
        let post = session.post(&list(session));
        let post = post.header(header::ORIGIN, HeaderValue::from_static(FOREIGN));
        vec![attempt(session, &format!("from {FOREIGN}"), post, &ghost(), Outcome::Safe).await]
    })
    .await
}

async fn under_each(
    target: &Target<'_>,
    versions: &[Option<&str>],
    attempts: impl AsyncFn(&Session<'_>) -> Vec<Finding>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for version in versions {
        let session = target.speaking(*version);
        let case = case(&session, "a plain tools/list");
        match target.server.send(session.post(&list(&session))).await {
            Ok(reply) if reply.result().is_some() => findings.extend(attempts(&session).await),
            Ok(reply) if is_refusal(&reply) => {
                findings.push(Outcome::Skipped.of(case, reply.summary(target.server)));
            }
            Ok(reply) => findings.push(Outcome::Unclear.of(case, reply.summary(target.server))),
            Err(error) => findings.push(Outcome::Unclear.of(case, error)),
        }
    }
    findings
}

/// `if_forbidden` is what a 403 shows, which an allowlist may have given on the headers alone.
/// It is `Skipped` where the headers name `tool` too, so that even naming it proves nothing.
async fn attempt(
    session: &Session<'_>,
    what: &str,
    post: Post,
    tool: &str,
    if_forbidden: Outcome,
) -> Finding {
    let case = case(session, what);
    let reply = match session.server.send(post).await {
        Ok(reply) => reply,
        Err(error) => return Outcome::Unclear.of(case, error),
    };
    let seen = reply.summary(session.server);
    let is_forbidden = reply.status == StatusCode::FORBIDDEN;
    if was_served(&reply, tool) && !(is_forbidden && if_forbidden == Outcome::Skipped) {
        Outcome::Unsafe.of(case, format_args!("served, with {seen}"))
    } else if is_forbidden && if_forbidden != Outcome::Safe {
        if_forbidden.of(case, format_args!("{seen}, which may only mean that the name is made up"))
    } else if is_refusal(&reply) {
        Outcome::Safe.of(case, seen)
    } else {
        Outcome::Unclear.of(case, seen)
    }
}

/// Whether it got as far as a result, or as looking for `tool`.
fn was_served(reply: &Reply, tool: &str) -> bool {
    let Some(response) = reply.response() else {
        return false;
    };
    let error = &response["error"];
    let message = error["message"].as_str().unwrap_or_default().to_lowercase();
    let mentions = |words: &[&str]| words.iter().any(|word| message.contains(word));
    let is_about_form = error["code"] == code::HEADER_MISMATCH
        || error["data"]["reason"] == "malformed"
        || mentions(&["header", "mismatch", "duplicate", "repeated", "batch"]);
    let is_about_tool = mentions(&[tool, "unknown tool", "tool not found"])
        || reply.status.is_success() && error["code"] == code::INVALID_PARAMS;
    reply.result().is_some() || is_about_tool && !is_about_form
}

/// A lapsed credential, a rate limit or an outage says nothing about the request.
fn is_refusal(reply: &Reply) -> bool {
    match reply.status.as_u16() {
        401 | 408 | 429 => false,
        400..500 => true,
        200 => reply.response().is_some_and(|response| {
            matches!(response["error"]["code"].as_i64(), Some(-32700..=-32000))
                && response["error"]["code"] != code::INTERNAL_ERROR
        }),
        _ => false,
    }
}
