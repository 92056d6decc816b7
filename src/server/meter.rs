//! Counts the memory that hyper and rustls hold for one client connection. They do not tell, so it
//! is worked out from what the socket has carried.

use std::rc::Rc;

use crate::budget::{Holder, Overhead};

/// How much an HTTP/2 client may send that no request has yet read.
pub const RECEIVE_WINDOW: u32 = 1 << 20;

/// A quiet connection, with the buffers that it starts with.
const CONNECTION_BYTES: usize = 14 << 10;
const TLS_BYTES: usize = 32 << 10;
const HTTP2_BYTES: usize = 48 << 10;
/// What rustls takes in before it stops a writer.
const BLOCKED_WRITE_BYTES: usize = 64 << 10;
/// A read buffer grows only once it has been this full.
const FIRST_READ_BUFFER: usize = 8 << 10;

pub struct Meter {
    overhead: Overhead,
    fixed: usize,
    max_read_buffer: usize,
    /// hyper never shrinks its buffer, so this is the most that it can have held so far.
    read_buffer: usize,
    since_last_request: usize,
    in_window: usize,
}

/// What one poll of the connection did.
pub struct Activity {
    pub bytes_read: usize,
    pub began_request: bool,
    pub is_http2: bool,
    pub has_uploads: bool,
    pub is_write_blocked: bool,
}

impl Meter {
    pub fn new(holder: &Rc<Holder>, has_tls: bool, max_read_buffer: usize) -> Self {
        let fixed = CONNECTION_BYTES + if has_tls { TLS_BYTES } else { 0 };
        Self {
            overhead: holder.hold(fixed),
            fixed,
            max_read_buffer,
            read_buffer: 0,
            since_last_request: 0,
            in_window: 0,
        }
    }

    pub fn note(&mut self, activity: &Activity) {
        let read = self.since_last_request.saturating_add(activity.bytes_read);
        self.since_last_request = if activity.began_request { 0 } else { read };
        if read >= FIRST_READ_BUFFER {
            // It doubles as it grows, and a head or a chunk may still lie in the last one.
            self.read_buffer = self.read_buffer.max((2 * read).min(self.max_read_buffer / 2 * 3));
        }
        let mut bytes = self.fixed + self.read_buffer;
        if activity.is_http2 {
            let unread = (self.in_window + activity.bytes_read).min(RECEIVE_WINDOW as usize);
            self.in_window = if activity.has_uploads { unread.max(activity.bytes_read) } else { 0 };
            bytes += HTTP2_BYTES + self.in_window;
        }
        if activity.is_write_blocked {
            bytes += BLOCKED_WRITE_BYTES;
        }
        self.overhead.resize(bytes);
    }
}
