mod draft;
mod offer;

use std::process::ExitCode;

use anstream::{eprintln, print};
use clap::Args;
use http::HeaderName;
use url::Url;

use super::remote::{self, Options, Progress, url_parser};
use super::{GOOD, Outcome, warn};
use draft::{Draft, Upstream};
use offer::Offer;

/// Where a config with no `listen` and no `path` serves.
const GATEWAY: &str = "http://127.0.0.1:8080/mcp";

/// Ask live servers what they offer, and print a config that allows their read-only tools
#[derive(Args)]
#[command(after_help = "Examples:
  mcpgate init http://127.0.0.1:9001/mcp > mcpgate.toml
  mcpgate init http://docs.internal/mcp http://shop.internal/mcp > mcpgate.toml
  mcpgate init --replicas http://10.0.0.1:9001/mcp http://10.0.0.2:9001/mcp
  mcpgate init https://shop.internal/mcp --header \"Authorization: Bearer $TOKEN\"")]
pub struct Init {
    /// The servers. Each becomes an upstream
    #[arg(value_name = "URL", required = true, value_parser = url_parser())]
    urls: Vec<Url>,
    /// The URLs are copies of one server, and any of them may take any call
    #[arg(long)]
    replicas: bool,
    #[command(flatten)]
    options: Options,
}

impl Init {
    pub fn run(self) -> Outcome {
        let offers = super::block_on(self.ask())??;
        let draft = Draft {
            upstreams: Upstream::arrange(self.group(offers)?),
            headers: self.headers(),
            ca: self.options.ca.as_ref().map(std::path::absolute).transpose()?,
        };
        print!("{draft}");
        self.advise(&draft);
        Ok(ExitCode::SUCCESS)
    }

    async fn ask(&self) -> Result<Vec<Offer>, String> {
        let mut offers: Vec<Offer> = Vec::new();
        for url in &self.urls {
            if offers.iter().any(|offer| offer.urls.contains(url)) {
                continue;
            }
            let server = self.options.server(url)?;
            let progress = Progress::show(format_args!("asking {server}"));
            let offer = remote::visit(&server, Offer::ask(&server)).await;
            drop(progress);
            let offer = offer.map_err(|error| format!("{server}: {error}"))?;
            offer.warnings.iter().for_each(|warning| warn(format_args!("{server}: {warning}")));
            offers.push(offer);
        }
        Ok(offers)
    }

    /// Equal tools do not make replicas: staging and production have them too, and spreading
    /// calls over those would be far worse than a needless prefix. So only the user can say.
    fn group(&self, mut offers: Vec<Offer>) -> Result<Vec<Offer>, String> {
        if !self.replicas {
            for (index, offer) in offers.iter().enumerate() {
                if let Some(twin) = offers[..index].iter().find(|other| other.is_like(offer)) {
                    warn(format_args!(
                        "{} and {} offer the same tools; if they are copies of one server, add --replicas",
                        twin.label, offer.label
                    ));
                }
            }
            return Ok(offers);
        }
        for other in offers.split_off(1) {
            if !offers[0].is_like(&other) {
                return Err(format!(
                    "{} and {} offer different tools, so they cannot be replicas",
                    offers[0].label, other.label
                ));
            }
            offers[0].urls.extend(other.urls);
        }
        Ok(offers)
    }

    fn headers(&self) -> Vec<draft::Header> {
        let mut names: Vec<&HeaderName> =
            self.options.headers.iter().map(|(name, _)| name).collect();
        names.sort_by_key(|name| name.as_str());
        names.dedup();
        names.into_iter().map(draft::Header::new).collect()
    }

    fn advise(&self, draft: &Draft) {
        for Upstream { name, offer, .. } in &draft.upstreams {
            let allowed = offer.tools.iter().filter(|tool| tool.is_allowed()).count();
            let all = offer.tools.len();
            eprintln!("{GOOD}{name}{GOOD:#}: {allowed} of {all} tools are allowed as read-only");
            if allowed == 0 {
                warn(format_args!("{name} allows nothing until you uncomment what clients need"));
            }
            if offer.urls.iter().any(|url| url.query().is_some()) {
                warn(format_args!(
                    "the config holds the query of {name}'s URL; keep it private if that is a secret"
                ));
            }
        }
        for header in draft.headers.iter().filter(|header| !header.is_set) {
            warn(format_args!(
                "for the gateway to send {}, put its value in {} and uncomment its line",
                header.name, header.variable
            ));
        }
        eprintln!(
            "
Save the config as mcpgate.toml, and start the gateway:
  mcpgate run
Then point a client at {GOOD}{GATEWAY}{GOOD:#} (Streamable HTTP). Many take this:
  {{ \"mcpServers\": {{ \"mcpgate\": {{ \"type\": \"http\", \"url\": \"{GATEWAY}\" }} }} }}"
        );
    }
}
