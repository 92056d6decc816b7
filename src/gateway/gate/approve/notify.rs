//! Tells a Slack-style webhook of a call that waits for an operator.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::json;
use tokio::time::timeout;

use crate::gateway::call::Call;
use crate::gateway::gate::arguments::shown_string;
use crate::net::Service;
use crate::store::Approval;
use crate::text::truncated;

const TIMEOUT: Duration = Duration::from_secs(10);
/// Slack splits a message of over 4,000 characters, which would end the code block early.
const MAX_QUOTED: usize = 3000;

/// No call waits for it, and a failure is only logged.
pub fn send(call: &Call, webhook: Arc<Service>, id: &str, approval: &Approval) {
    let body = json!({ "text": text(id, approval), "unfurl_links": false, "unfurl_media": false });
    let (worker, request_id) = (call.context.exchange.shared_worker(), call.context.exchange.id);
    let (upstream, shutdown_waits) = (approval.upstream.clone(), worker.draining.subscribe());
    tokio::task::spawn_local(async move {
        let body = Bytes::from(body.to_string()).into();
        let post = worker.services.post_once(&webhook, request_id.to_header(), body);
        let cause = match timeout(TIMEOUT, post).await {
            Ok(Ok((status, _))) if status.is_success() => return,
            Ok(Ok((status, _))) => format!("it answered {status}"),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {}", humantime::format_duration(TIMEOUT)),
        };
        if worker.shared.warnings.admits("notify") {
            tracing::warn!(%upstream, "`notify` failed, so `mcpgate approval list` has calls that nobody was told of: {cause}");
        }
        drop(shutdown_waits);
    });
}

/// All that the caller chose is JSON inside a code block. It is there whole, or not at all.
fn text(id: &str, Approval { upstream, tool, caller, arguments, .. }: &Approval) -> String {
    let [caller, tool] = [caller, tool].map(|text| shown_string(&truncated(text)));
    let heading = format!("caller: {caller}\ntool: {tool}");
    let choices = [
        (format!("{heading}\narguments: {arguments}"), ""),
        (heading, "Its arguments are too long to show here. "),
    ];
    let mut quoted = choices.into_iter().map(|(text, note)| (escaped(&text), note));
    let quoted = quoted.find(|(text, _)| text.len() <= MAX_QUOTED);
    let quoted = quoted.map(|(text, note)| format!("```\n{text}\n```\n{note}")).unwrap_or_default();
    format!(
        "A call to `{upstream}` waits for approval.\n{quoted}\
         Read it with `mcpgate approval show {id}`, then `grant` or `refuse` it."
    )
}

/// Slack reads `<`, `>` and `&` even in a code block, and a backtick could end the block.
fn escaped(json: &str) -> String {
    json.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('`', "\\u0060")
}
