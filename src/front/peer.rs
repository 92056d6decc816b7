//! What a request inherits from its connection.

use std::cell::Cell;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;

use http::HeaderMap;
use tokio::sync::Notify;

use crate::config::Config;
use crate::policy::Caller;
use crate::upstream::Transports;

pub struct Peer {
    pub address: SocketAddr,
    pub certificate: Option<Arc<Caller>>,
    pub reached_loopback_listener: bool,
    /// The limit, if this connection is beyond it and open only to be told so.
    pub beyond_limit: Option<usize>,
    /// The limit on descriptors, if it is that which has no room for this connection.
    pub beyond_descriptors: Option<usize>,
    /// What goes through these is put down to this connection.
    pub transports: Rc<Transports>,
    pub uploads: Rc<Uploads>,
}

/// A connection's requests that have not yet been read to their end.
#[derive(Default)]
pub struct Uploads {
    count: Cell<usize>,
    /// Refuses those that are waiting for their bodies.
    pub evicted: Notify,
}

/// Counts as one of its connection's uploads until it is dropped.
pub struct Upload(Rc<Uploads>);

impl Uploads {
    pub fn begin(self: &Rc<Self>) -> Upload {
        self.count.update(|count| count + 1);
        Upload(self.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.count.get() == 0
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        self.0.count.update(|count| count - 1);
    }
}

impl Peer {
    /// The nearest address, going back along X-Forwarded-For, that is not a trusted proxy's.
    pub fn client_ip(&self, config: &Config, headers: &HeaderMap) -> IpAddr {
        let is_trusted =
            |ip: &IpAddr| config.trusted_proxies.iter().any(|network| network.contains(ip));
        let mut client = self.address.ip().to_canonical();
        if is_trusted(&client) {
            let lines = headers.get_all("x-forwarded-for").iter().rev();
            for hop in
                lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(',').map(str::trim))
            {
                let Ok(ip) = hop.parse().or_else(|_| hop.parse().map(|hop: SocketAddr| hop.ip()))
                else {
                    break;
                };
                client = ip.to_canonical();
                if !is_trusted(&client) {
                    break;
                }
            }
        }
        client
    }
}
