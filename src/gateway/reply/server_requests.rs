//! Each request that a server makes of a client gets an audit line, and is counted.

use std::time::{Duration, Instant};

use super::source::Source;
use crate::gateway::record::{Decision, Entries, MessageKind};
use crate::gateway::refusal::{Explanation, Reason};
use crate::gateway::report::Report;
use crate::mcp::json::Raw;
use crate::mcp::method::Topic;
use crate::mcp::question::{self, Question};
use crate::policy::Rule;
use crate::telemetry::counter::SERVER_REQUESTS;
use crate::text::truncated;

impl Source {
    pub fn report_request(&self, method: &str, is_denied: bool) {
        let (context, exchange) = (&self.call.context, &self.call.context.exchange);
        if !exchange.record.is_wanted() {
            return;
        }
        let (worker, upstream) = (exchange.worker(), self.instance.upstream());
        let mut entries = Entries {
            kind: MessageKind::ServerRequest,
            path: context.mount.path.as_str().into(),
            caller: context.caller.clone(),
            session: self.call.session.as_ref().map(|open| open.session.tag),
            extension: Some(truncated(method)),
            name: self.call.name.as_deref().filter(|_| self.has_public_name()).map(truncated),
            upstream: Some(upstream.clone()),
            instance: Some(self.instance.clone()),
            decision: Decision::Allowed,
            ..Entries::default()
        };
        if is_denied {
            let text = "the server's own request: a `deny` block selects it".into();
            (entries.decision, entries.reason) = (Decision::Refused, Some(Reason::Denied));
            entries.explanation = Some(Explanation { text, is_about_arguments: false }.into());
            entries.rule = self.denying_rule(method);
        }
        let mut known = Question::ALL.map(Question::method).into_iter().chain(["ping"]);
        let label = known.find(|known| *known == method).unwrap_or("other");
        worker.shared.metrics.count(
            &SERVER_REQUESTS,
            upstream,
            &[label, entries.decision.as_str()],
        );
        let report = Report {
            worker,
            config: &exchange.config,
            id: &worker.new_tag(),
            client_ip: exchange.client_ip,
            ended: Instant::now(),
            duration: Duration::ZERO,
            entries: &mut entries,
        };
        report.send_for_server();
    }

    /// A modern server asks in a `result` of the type `input_required`.
    pub fn report_input_requests(&self, result: Raw<'_>) {
        let Ok(Some(requests)) = result.get("inputRequests") else {
            return;
        };
        let _the_client_judges_their_form = question::each_value(requests, |request| {
            let method = request.get("method")?.and_then(Raw::as_str);
            method.inspect(|method| self.report_request(method, false));
            Ok(())
        });
    }

    /// A task's name is its ticket, which is a credential.
    fn has_public_name(&self) -> bool {
        self.call.topic() != Some(Topic::Task)
    }

    fn denying_rule(&self, method: &str) -> Option<Rule> {
        self.with_current_policy(|current| {
            let (endpoint, member) = current?;
            let policy = &endpoint.members[member].config.policy;
            policy.screen_method(method, self.call.context.caller()).err()?.rule().cloned()
        })
    }
}
