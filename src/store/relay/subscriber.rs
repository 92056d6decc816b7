//! Takes other processes' letters from Redis, and puts them in this one's mailboxes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use redis::{Client, RedisResult};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::commands::{self, EVERYONE, PARCEL};
use super::frame::Frame;
use super::mailbox::{Letter, Mailboxes};
use crate::buffer::Collector;
use crate::store::fleet::TIMEOUT;
use crate::store::redis_connection::RedisConnection;

const RECONNECT_PAUSE: Duration = Duration::from_millis(200);
/// A connection that died silently would otherwise never be noticed, since it only listens.
const PING_AFTER: Duration = Duration::from_secs(10);

pub struct Subscriber {
    pub client: Arc<Client>,
    pub connection: Arc<RedisConnection>,
    pub mailboxes: Arc<Mailboxes>,
    pub is_subscribed: watch::Sender<bool>,
}

impl Subscriber {
    pub async fn run(self) {
        loop {
            let _senders_report_it = self.listen().await;
            self.is_subscribed.send_replace(false);
            sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn listen(&self) -> Option<()> {
        let subscribe = async {
            let (mut sink, stream) = self.client.get_async_pubsub().await?.split();
            sink.subscribe(commands::channel(self.mailboxes.process)).await?;
            sink.subscribe(EVERYONE).await?;
            RedisResult::Ok((sink, stream))
        };
        let (mut sink, mut stream) = timeout(TIMEOUT, subscribe).await.ok()?.ok()?;
        self.is_subscribed.send_replace(true);
        loop {
            let Ok(message) = timeout(PING_AFTER, stream.next()).await else {
                timeout(TIMEOUT, sink.ping::<redis::Value>()).await.ok()?.ok()?;
                continue;
            };
            let message = message?;
            let mut text = message.get_payload::<String>().unwrap_or_default();
            if text.starts_with(PARCEL) {
                let parcel =
                    self.connection.query::<Option<String>>(&commands::collect(&text)).await;
                text = parcel.ok().flatten().unwrap_or_default();
            }
            if let Some(frame) = Frame::parse(&text) {
                self.deliver(&frame, message.get_channel_name() == EVERYONE).await;
            }
        }
    }

    async fn deliver(&self, frame: &Frame<'_>, is_broadcast: bool) {
        if frame.closes() {
            return self.mailboxes.close(frame.mailbox);
        }
        // This process's own broadcasts were delivered before they were published.
        if frame.from.is_some_and(|from| from.process == self.mailboxes.process) {
            return;
        }
        let letter = self.mailboxes.recipients(frame.mailbox).first().and_then(|recipient| {
            let sealed = frame.open(&recipient.seal)?;
            let mut body = Collector::new(sealed.body.len());
            body.push(sealed.body.into(), &recipient.budget).ok()?;
            Some(Letter { subject: sealed.subject, from: frame.from, body: body.take() })
        });
        let is_taken = letter.is_some_and(|letter| self.mailboxes.offer(frame.mailbox, &letter));
        if let Some(from) = frame.from.filter(|_| !is_taken && !is_broadcast) {
            let _the_sender_also_times_out =
                self.connection.query::<u64>(&commands::bounce(from)).await;
        }
    }
}
