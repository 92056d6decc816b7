//! Background work for one upstream: DNS look-ups and health probes.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{join, join_all};
use http::{Request, StatusCode, header};
use tokio::time::{sleep, timeout};

use super::link::{Link, SendError};
use super::{Replica, Replicas};
use crate::buffer::Payload;
use crate::config::Target;
use crate::mcp::{MODERN_VERSION, message, mirror};

const MAX_ADDRESSES: usize = 1024;
/// A reload waits this long for a new name. The look-ups in the background then take over.
const FIRST_LOOKUP: Duration = Duration::from_secs(1);
const LOOKUP: Duration = Duration::from_secs(30);

impl Replicas {
    /// Finds the addresses of the targets that have none yet.
    pub async fn locate(&self) {
        let known = self.all();
        let is_new = |target: &Target| !known.iter().any(|replica| replica.target.is_like(target));
        self.look_up(is_new, FIRST_LOOKUP).await;
    }

    /// Runs until it is dropped.
    pub async fn monitor(self: Arc<Self>) {
        let interval = self.upstream.health.interval.0;
        let lookups = async {
            loop {
                sleep(if self.all().is_empty() { interval.min(FIRST_LOOKUP) } else { interval })
                    .await;
                self.look_up(|_| true, LOOKUP).await;
            }
        };
        let probes = async {
            loop {
                sleep(interval).await;
                join_all(self.all().iter().map(|replica| self.probe(replica))).await;
            }
        };
        join(lookups, probes).await;
    }

    async fn look_up(&self, wanted: impl Fn(&Target) -> bool, patience: Duration) {
        let lookups = self.upstream.targets.iter().map(async |target| match wanted(target) {
            true => self.addresses(target, patience).await,
            false => None,
        });
        self.adopt(join_all(lookups).await);
    }

    /// Takes an answer for each target. One that has none keeps its last.
    fn adopt(&self, answers: Vec<Option<Vec<SocketAddr>>>) {
        let (old, mut new) = (self.all(), Vec::<Arc<Replica>>::new());
        for (target, answer) in self.upstream.targets.iter().zip(answers) {
            if new.iter().any(|replica| replica.target.is_like(target)) {
                continue;
            }
            let old = old.iter().filter(|replica| replica.target.is_like(target));
            let Some(addresses) = answer else {
                new.extend(old.cloned());
                continue;
            };
            new.extend(addresses.into_iter().map(|address| {
                let known = old.clone().find(|replica| replica.address == address).cloned();
                known.unwrap_or_else(|| Replica::new(&self.upstream, target, address).into())
            }));
        }
        self.current.store(Arc::new(new));
    }

    async fn addresses(&self, target: &Target, patience: Duration) -> Option<Vec<SocketAddr>> {
        let lookup =
            timeout(patience, tokio::net::lookup_host((target.host.as_str(), target.port))).await;
        let mut addresses: Vec<_> = lookup
            .unwrap_or_else(|late| Err(late.into()))
            .inspect_err(|error| {
                if self.warnings.admits("look-up") {
                    tracing::warn!(upstream = %self.upstream.name, "cannot look up {}: {error}", target.host);
                }
            })
            .ok()?
            .collect();
        addresses.sort();
        addresses.dedup();
        addresses.truncate(MAX_ADDRESSES);
        Some(addresses).filter(|addresses| !addresses.is_empty())
    }

    async fn probe(&self, replica: &Replica) {
        let upstream = &self.upstream;
        let exchange = async {
            let mut link = Link::open(replica, upstream.timeouts.connect.0, None).await?;
            let response = link.send(&mut Some(self.probe_request(replica))).await;
            response.map(|response| response.status()).map_err(SendError::MaybeSent)
        };
        let patience =
            upstream.health.interval.0.clamp(Duration::from_secs(1), Duration::from_secs(5));
        match timeout(patience, exchange).await {
            Ok(Ok(StatusCode::INTERNAL_SERVER_ERROR)) => {
                replica.failed(upstream, "it answered a probe with 500")
            }
            Ok(Ok(status)) => replica.answered(upstream, status),
            Ok(Err(SendError::Exhausted(_))) => {}
            Ok(Err(error)) => replica.failed(upstream, error),
            Err(_) => replica.failed(upstream, "it did not answer a probe in time"),
        }
    }

    /// A modern server answers this. A legacy one refuses it, which shows life just as well; the
    /// made-up session is there because Python 1.x opens a real one for any request without.
    fn probe_request(&self, replica: &Replica) -> Request<Payload> {
        let meta = serde_json::json!({
            message::VERSION_KEY: MODERN_VERSION,
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let body = serde_json::json!({
            "jsonrpc": "2.0", "id": "mcpgate-health", "method": "server/discover", "params": { "_meta": meta },
        });
        let mut request = Request::post(replica.target.path_and_query.clone())
            .header(header::HOST, replica.target.authority.clone())
            .header(header::USER_AGENT, "mcpgate-health")
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::ACCEPT, "application/json, text/event-stream")
            .header(mirror::VERSION, MODERN_VERSION)
            .header(mirror::METHOD, "server/discover")
            .header(mirror::SESSION, "mcpgate-health")
            .body(Bytes::from(body.to_string()).into())
            .expect("the headers are constants");
        request.headers_mut().extend(self.upstream.headers.clone());
        request
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn replicas_follow_dns_and_a_ticket_outlasts_it() {
        let text = "upstream.a.replicas = ['http://pods.test/mcp']".into();
        let config = Config::from_text("test", text).unwrap();
        let replicas = Replicas::new(config.endpoints[0].upstreams[0].clone(), None);
        let pod = |number| SocketAddr::from(([127, 0, 0, number], 80));
        let addresses = || replicas.all().iter().map(|replica| replica.address).collect::<Vec<_>>();

        replicas.adopt(vec![Some(vec![pod(1), pod(2)])]);
        let before = replicas.all();
        replicas.adopt(vec![None]);
        assert_eq!(addresses(), [pod(1), pod(2)]);

        replicas.adopt(vec![Some(vec![pod(2), pod(3)])]);
        assert_eq!(addresses(), [pod(2), pod(3)]);
        assert!(Arc::ptr_eq(&before[1], &replicas.all()[0]), "health and connections are kept");
        assert_eq!(replicas.find(&before[0].home()).unwrap().address, pod(1));
    }
}
