//! Servers that the gateway runs itself, and speaks to a line at a time.
//!
//! A worker writes a request straight to the process's input. One thread supervises every process,
//! reads their output, and puts each message in the inbox of the request that it belongs to.

mod calls;
pub mod deliver;
mod exchange;
mod handshake;
mod inbox;
mod input;
mod interests;
mod management;
mod monitor;
mod output;
pub mod pool;
mod process;
mod roots;
mod router;
mod stderr;
mod supervisor;
mod tenant;
pub mod transport;
