//! A session that the gateway holds with a legacy server for one client. It outlives its link, which
//! is made again when the server has lost it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, Mutex};

use http::HeaderMap;
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{Instant, timeout};

use super::link::Link;
use crate::buffer::Buffer;
use crate::mcp::tag::{self, Tag};
use crate::mcp::translate::changes::LISTS_CHANGED;
use crate::mcp::translate::{Addressee, ClientProfile, Object};
use crate::store::Letter;
use crate::sync::lock;
use crate::ticket::{MailAddress, Subject};
use crate::upstream::failure::Fault;
use crate::upstream::translate::error::TranslateError;
use crate::upstream::translate::hop::{Forwarder, Hop};

const MAX_JOBS: usize = 1024;
const MAX_QUEUED_FOR_CALL: usize = 256;

pub struct HeldSession {
    /// Also numbers the mailboxes of its client's subscriptions, in every process.
    pub key: u128,
    pub client: u128,
    /// That of the legacy client for which it is held.
    pub legacy_session: Option<Tag>,
    pub profile: ClientProfile,
    pub link: watch::Sender<Option<Arc<Link>>>,
    /// Told when its last user leaves, and when it is to close.
    pub wake: Notify,
    is_authenticated: bool,
    /// Whether several people may be behind it: it has neither a caller nor a legacy session.
    may_be_shared: bool,
    opening: tokio::sync::Mutex<()>,
    state: Mutex<HeldState>,
}

struct HeldState {
    users: usize,
    idle_since: Instant,
    /// Those of its latest request, so that it follows a reload and a refreshed token.
    hop: Arc<dyn Hop>,
    headers: Arc<HeaderMap>,
    /// Oldest first.
    calls: VecDeque<CallInFlight>,
    /// Whether the server may still be running a cancelled call for one of several people.
    has_stray_call: bool,
    is_replaced: bool,
    subscriptions: usize,
    /// How many subscriptions want each.
    uris: BTreeMap<String, usize>,
    /// Gone once it is closing.
    jobs: Option<mpsc::Sender<Job>>,
}

struct CallInFlight {
    id: String,
    can_ask: bool,
    messages: mpsc::Sender<Buffer>,
}

/// Work that must be done even if the request that caused it has gone.
pub enum Job {
    Tell(Arc<Link>, String),
    Resubscribe,
}

/// Keeps a session from closing.
pub struct SessionUse {
    pub session: Arc<HeldSession>,
    call: Option<String>,
    uris: Option<Vec<String>>,
}

impl HeldSession {
    pub fn new(
        key: u128,
        forwarder: &Forwarder,
        profile: ClientProfile,
    ) -> (Arc<Self>, mpsc::Receiver<Job>) {
        let (jobs, receiver) = mpsc::channel(MAX_JOBS);
        let usage = HeldState {
            users: 0,
            idle_since: Instant::now(),
            hop: forwarder.hop.clone(),
            headers: forwarder.headers.clone(),
            calls: VecDeque::new(),
            has_stray_call: false,
            is_replaced: false,
            subscriptions: 0,
            uris: BTreeMap::new(),
            jobs: Some(jobs),
        };
        let session = Self {
            key,
            client: forwarder.client(),
            legacy_session: forwarder.downstream.session,
            profile,
            link: watch::Sender::new(None),
            wake: Notify::new(),
            is_authenticated: forwarder.downstream.caller.is_some(),
            may_be_shared: forwarder.downstream.caller.is_none()
                && forwarder.downstream.session.is_none(),
            opening: tokio::sync::Mutex::default(),
            state: Mutex::new(usage),
        };
        (session.into(), receiver)
    }

    pub fn enter(self: &Arc<Self>, forwarder: &Forwarder) -> SessionUse {
        let mut usage = lock(&self.state);
        usage.users += 1;
        (usage.hop, usage.headers) = (forwarder.hop.clone(), forwarder.headers.clone());
        SessionUse { session: self.clone(), call: None, uris: None }
    }

    /// `earlier`, as the latest request would have made it.
    pub fn forwarder(&self, earlier: &Forwarder) -> Forwarder {
        let usage = lock(&self.state);
        Forwarder {
            hop: usage.hop.clone(),
            headers: usage.headers.clone(),
            downstream: earlier.downstream.clone(),
        }
    }

    pub fn current_link(&self) -> Option<Arc<Link>> {
        self.link.borrow().clone()
    }

    /// However many wait, there is one handshake.
    pub async fn open_link(&self, forwarder: &Forwarder) -> Result<Arc<Link>, TranslateError> {
        let open = async {
            let _one_at_a_time = self.opening.lock().await;
            if let Some(link) = self.current_link() {
                return Ok(link);
            }
            let link = Arc::new(Link::open(forwarder, &self.profile).await?);
            self.link.send_replace(Some(link.clone()));
            Ok(link)
        };
        let limit = forwarder.config().timeouts.reply.0;
        let link = timeout(limit, open)
            .await
            .unwrap_or_else(|_| Err(TranslateError::sent(Fault::Timeout(limit))));
        link.map_err(TranslateError::before_sending)
    }

    /// Also waits for the session's stream, since a server drops what it sends there before.
    pub async fn ready_link(&self, forwarder: &Forwarder) -> Result<Arc<Link>, TranslateError> {
        let link = Box::pin(self.open_link(forwarder)).await?;
        let _the_link_holds_the_sender = link.is_ready.subscribe().wait_for(|&is| is).await.is_ok();
        Ok(link)
    }

    pub fn lose(&self, lost: &Arc<Link>) {
        lost.is_ready.send_replace(true);
        self.link.send_if_modified(|link| link.take_if(|link| Arc::ptr_eq(link, lost)).is_some());
    }

    pub fn add_job(&self, job: Job) {
        if let Some(jobs) = &lock(&self.state).jobs {
            let _the_server_is_not_keeping_up = jobs.try_send(job);
        }
    }

    /// A server may go on with a cancelled call, and what it then asks could be anyone's.
    pub fn note_cancelled_call(&self) {
        lock(&self.state).has_stray_call |= self.may_be_shared;
    }

    /// Whether new calls need another session, since they could not be asked anything in this one.
    pub fn is_spent(&self) -> bool {
        lock(&self.state).has_stray_call && self.profile.answers_any()
    }

    /// It closes as soon as it is unused.
    pub fn set_replaced(&self) {
        lock(&self.state).is_replaced = true;
        self.wake.notify_one();
    }

    pub fn is_replaced(&self) -> bool {
        lock(&self.state).is_replaced
    }

    /// `None` while it is in use.
    pub fn idle_since(&self) -> Option<Instant> {
        let usage = lock(&self.state);
        (usage.users == 0).then_some(usage.idle_since)
    }

    /// The jobs that it has are still done.
    pub fn close(&self) {
        lock(&self.state).jobs = None;
        self.wake.notify_one();
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.state).jobs.is_none()
    }

    pub fn has_subscriptions(&self) -> bool {
        lock(&self.state).subscriptions > 0
    }

    pub fn wanted_uris(&self) -> BTreeSet<String> {
        lock(&self.state).uris.keys().cloned().collect()
    }

    /// Hands on a message from the session's own stream.
    pub fn route(&self, forwarder: &Forwarder, link: &Arc<Link>, message: Buffer) {
        let addressee =
            Object::from_bytes(&message.bytes).map_or(Addressee::Nobody, |it| Addressee::of(&it));
        let deliver = |call: &CallInFlight| call.messages.try_send(message.clone()).is_ok();
        let response = match addressee {
            Addressee::Nobody => None,
            Addressee::Gateway(response) => Some(response),
            Addressee::Subscriptions => return self.announce(forwarder, message),
            Addressee::Call(id) => {
                lock(&self.state)
                    .calls
                    .iter()
                    .find(|call| tag::same_id(&call.id, &id))
                    .map(deliver);
                None
            }
            Addressee::EveryCall => {
                lock(&self.state).calls.iter().for_each(|call| _ = deliver(call));
                None
            }
            Addressee::SomeCall { refusal } => {
                let usage = lock(&self.state);
                // Without a caller, several people may be behind one address.
                let is_one_client =
                    self.is_authenticated || (usage.calls.len() == 1 && !usage.has_stray_call);
                let call = usage.calls.iter().rfind(|call| call.can_ask && is_one_client);
                let is_delivered = call.is_some_and(deliver);
                refusal.filter(|_| !is_delivered)
            }
        };
        response.into_iter().for_each(|response| self.add_job(Job::Tell(link.clone(), response)));
    }

    /// The client may be listening through another process, which holds a session of its own. That
    /// one has its own subscriptions to resources, but does not hear of this one's lists.
    pub fn announce(&self, forwarder: &Forwarder, change: Buffer) {
        let method = Object::from_bytes(&change.bytes).and_then(|change| change.string("method"));
        let letter = Letter::new(Subject::Notification, change);
        if method.is_some_and(|method| LISTS_CHANGED.contains(&&*method)) {
            forwarder.downstream.store.relay.broadcast(
                self.key,
                letter,
                &forwarder.downstream.seal,
            );
        } else {
            self.tell_subscriptions(forwarder, &letter);
        }
    }

    pub fn tell_subscriptions(&self, forwarder: &Forwarder, letter: &Letter) {
        let relay = &forwarder.downstream.store.relay;
        let own = MailAddress { process: relay.process(), mailbox: self.key };
        relay.post(own, letter, &forwarder.downstream.seal);
    }
}

impl SessionUse {
    /// Gives what the server says for this call on the session's own stream.
    pub fn begin_call(&mut self, id: &str, can_ask: bool) -> mpsc::Receiver<Buffer> {
        let (messages, receiver) = mpsc::channel(MAX_QUEUED_FOR_CALL);
        lock(&self.session.state).calls.push_back(CallInFlight {
            id: id.into(),
            can_ask,
            messages,
        });
        self.call = Some(id.into());
        receiver
    }

    pub fn end_call(&mut self) {
        if let Some(id) = self.call.take() {
            let calls = &mut lock(&self.session.state).calls;
            calls.iter().position(|call| call.id == id).map(|index| calls.remove(index));
        }
    }

    pub fn begin_subscription(&mut self, uris: &[String]) {
        let mut usage = lock(&self.session.state);
        usage.subscriptions += 1;
        uris.iter().for_each(|uri| *usage.uris.entry(uri.clone()).or_default() += 1);
        self.uris = Some(uris.into());
    }
}

impl Drop for SessionUse {
    fn drop(&mut self) {
        self.end_call();
        if self.uris.as_ref().is_some_and(|uris| !uris.is_empty()) {
            let mut usage = lock(&self.session.state);
            for uri in self.uris.iter().flatten() {
                if let Some(count) = usage.uris.remove(uri).filter(|&count| count > 1) {
                    usage.uris.insert(uri.clone(), count - 1);
                }
            }
            drop(usage);
            self.session.add_job(Job::Resubscribe);
        }
        let mut usage = lock(&self.session.state);
        usage.subscriptions -= usize::from(self.uris.is_some());
        (usage.users, usage.idle_since) = (usage.users - 1, Instant::now());
        if usage.users == 0 {
            self.session.wake.notify_one();
        }
    }
}
