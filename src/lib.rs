//! A reverse proxy that speaks MCP. It stands before MCP servers and decides which calls reach them.
//!
//! ```no_run
//! let config = mcpgate::Config::load("mcpgate.toml")?;
//! let gateway = mcpgate::Gateway::start(config)?;
//! println!("serving on {}", gateway.local_addr());
//! gateway.stop();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod auth;
mod buffer;
mod cli;
mod client;
mod config;
mod gateway;
mod keeper;
mod mcp;
mod net;
mod policy;
mod server;
mod store;
mod telemetry;
mod text;
mod throttle;
mod ticket;
mod upstream;

use std::sync::{Mutex, MutexGuard, PoisonError};

#[doc(hidden)]
pub use cli::main;
pub use config::{Config, ConfigError};
pub use server::Gateway;

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

/// Nothing under this crate's locks can be left half done, so a panic elsewhere spoils none.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
