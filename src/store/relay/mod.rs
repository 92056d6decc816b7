//! Passes letters to whatever holds a translated call: in memory within this process, and sealed
//! through Redis to the others.

mod commands;
mod frame;
mod mailbox;
mod subscriber;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

pub use self::mailbox::{Letter, Mailbox};

use self::mailbox::Mailboxes;
use self::subscriber::Subscriber;
use super::fleet::Fleet;
use crate::buffer::Budget;
use crate::ticket::{MailAddress, Seal};

/// A process that is reconnecting to Redis looks, for a moment, like one that is gone.
const TRIES: usize = 4;
const RETRY_PAUSE: Duration = Duration::from_millis(150);

#[derive(Clone, Default)]
pub struct Relay {
    mailboxes: Arc<Mailboxes>,
    fleet: Option<Arc<Fleet>>,
    is_subscribed: Arc<OnceLock<watch::Receiver<bool>>>,
}

#[derive(Debug)]
pub enum Undelivered {
    /// The mailbox is this process's, and is closed.
    Closed,
    ProcessGone,
    /// It is for another process, and there is no Redis to reach that through.
    NoFleet,
    Store,
}

impl Relay {
    /// Keeps the open mailboxes.
    pub(super) fn with_fleet(&self, fleet: Option<Arc<Fleet>>) -> Self {
        Self { mailboxes: self.mailboxes.clone(), fleet, is_subscribed: Arc::default() }
    }

    pub fn process(&self) -> u64 {
        self.mailboxes.process
    }

    pub fn open(&self, number: u128, seal: &Arc<Seal>, budget: &Arc<Budget>) -> Mailbox {
        self.subscribe();
        self.mailboxes.open(number, seal, budget)
    }

    /// Waits, though not for long, until other processes can reach this one.
    pub async fn reachable(&self) {
        if let Some((fleet, is_subscribed)) = self.fleet.as_ref().zip(self.subscribe()) {
            let mut is_subscribed = is_subscribed.clone();
            let _this_process_still_can =
                timeout(fleet.short_timeout, is_subscribed.wait_for(|&is| is)).await;
        }
    }

    /// Within this process it waits for room, so that a slow client slows its server.
    pub async fn send(
        &self,
        to: MailAddress,
        letter: Letter,
        seal: &Seal,
    ) -> Result<(), Undelivered> {
        if to.process == self.process() {
            let mut outcome = Err(Undelivered::Closed);
            for recipient in self.mailboxes.recipients(to.mailbox) {
                outcome = outcome.or(recipient
                    .sender
                    .send(letter.clone())
                    .await
                    .map_err(|_| Undelivered::Closed));
            }
            return outcome;
        }
        let fleet = self.fleet.as_ref().ok_or(Undelivered::NoFleet)?;
        let command = commands::publish(&commands::channel(to.process), to.mailbox, &letter, seal);
        for _ in 0..TRIES {
            if fleet
                .query::<u64>(command.clone())
                .await
                .map_err(|_already_logged| Undelivered::Store)?
                > 0
            {
                return Ok(());
            }
            sleep(RETRY_PAUSE).await;
        }
        Err(Undelivered::ProcessGone)
    }

    /// Like `send`, for a caller that cannot wait or do anything about a failure.
    pub fn post(&self, to: MailAddress, letter: &Letter, seal: &Seal) {
        if to.process == self.process() {
            self.mailboxes.offer(to.mailbox, letter);
        } else if let Some(fleet) = &self.fleet {
            drop(fleet.query::<u64>(commands::publish(
                &commands::channel(to.process),
                to.mailbox,
                letter,
                seal,
            )));
        }
    }

    /// Posts to the mailboxes with this number in every process.
    pub fn broadcast(&self, number: u128, mut letter: Letter, seal: &Seal) {
        self.mailboxes.offer(number, &letter);
        if let Some(fleet) = &self.fleet {
            letter.from.get_or_insert(MailAddress { process: self.process(), mailbox: 0 });
            drop(fleet.query::<u64>(commands::publish(commands::EVERYONE, number, &letter, seal)));
        }
    }

    fn subscribe(&self) -> Option<&watch::Receiver<bool>> {
        let fleet = self.fleet.as_ref()?;
        let runtime = fleet.runtime().ok()?;
        Some(self.is_subscribed.get_or_init(|| {
            let (is_subscribed, receiver) = watch::channel(false);
            let (client, connection) = (fleet.server.client.clone(), fleet.connection.clone());
            let mailboxes = self.mailboxes.clone();
            runtime.spawn(Subscriber { client, connection, mailboxes, is_subscribed }.run());
            receiver
        }))
    }
}
