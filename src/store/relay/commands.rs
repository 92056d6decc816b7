//! The Redis commands that carry frames, on the channel of one process or of all.

use redis::Cmd;

use super::frame;
use super::mailbox::Letter;
use crate::store::redis_connection::script;
use crate::ticket::{MailAddress, Seal, SealedLetter};

pub const EVERYONE: &str = "mcpgate:relay:all";
/// Redis disconnects a subscriber that falls a few megabytes behind. So a larger frame waits under a
/// key that begins like this, and only the key is published.
pub const PARCEL: &str = "mcpgate:relay:parcel:";
const MAX_PUBLISHED: usize = 64 << 10;

pub fn channel(process: u64) -> String {
    format!("mcpgate:relay:{process:x}")
}

/// Its reply is the number of processes that got it.
pub fn publish(channel: &str, mailbox: u128, letter: &Letter, seal: &Seal) -> Cmd {
    let body = String::from_utf8_lossy(&letter.body.bytes).into();
    let sealed = SealedLetter { subject: letter.subject, body };
    let frame = frame::sealed(mailbox, letter.from, &sealed, seal);
    if frame.len() <= MAX_PUBLISHED || channel == EVERYONE {
        return Cmd::publish(channel, frame);
    }
    const SOURCE: &str = "redis.call('SET', KEYS[1], ARGV[2], 'PX', 30000) \
        return redis.call('PUBLISH', ARGV[1], KEYS[1])";
    let key = format!("{PARCEL}{}", hex::encode(crate::random::random::<16>()));
    let mut command = script(SOURCE, &[key]);
    command.arg(channel).arg(frame);
    command
}

pub fn collect(parcel: &str) -> Cmd {
    script(
        "local frame = redis.call('GET', KEYS[1]) redis.call('DEL', KEYS[1]) return frame",
        &[parcel],
    )
}

/// Tells the sender that nobody took its letter.
pub fn bounce(to: MailAddress) -> Cmd {
    Cmd::publish(channel(to.process), frame::closing(to.mailbox))
}
