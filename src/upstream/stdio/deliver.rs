//! Answers what belongs to a session, since a process has one handshake for all its clients, and
//! chooses the process for the rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_util::{StreamExt, stream};
use serde_json::json;

use super::exchange::{Replies, RequestContext, forward};
use super::inbox::{Delivery, Inbox};
use super::pool::{Greeting, Pool};
use super::tenant::{ClientMark, Tenant};
use super::{handshake, supervisor};
use crate::buffer::Buffer;
use crate::config::{Command, Upstream};
use crate::mcp::list::List;
use crate::mcp::method::{Method, Topic};
use crate::mcp::translate::changes::Filter;
use crate::mcp::translate::{Level, Object, wire};
use crate::mcp::{code, message};
use crate::sync::lock;
use crate::upstream::answer::{Answer, Content, Fate, Messages};
use crate::upstream::failure::{Failure, Fault};
use crate::upstream::instance::Instance;
use crate::upstream::message::RawMessage;
use crate::upstream::request::{Request, RequestKind};
use crate::upstream::transports::Transports;

/// A command under one config. Its processes outlive a reload that leaves their settings alone.
pub struct Stdio {
    pub config: Arc<Upstream>,
    pub pool: Arc<Pool>,
    pub command: Arc<Command>,
}

impl Stdio {
    /// Starts nothing.
    pub fn new(config: Arc<Upstream>, command: Arc<Command>, previous: Option<&Self>) -> Self {
        let pool = match previous.map(|previous| &previous.pool) {
            Some(pool) if pool.command.is_like(&command) => pool.clone(),
            other => Pool::new(config.name.clone(), command.clone(), other.map(|it| &**it)).into(),
        };
        Self { config, pool, command }
    }

    /// A request's caller chooses among the processes, and no ticket does.
    pub fn instance(&self) -> Instance {
        self.pool.clone().into()
    }

    /// What the server says of itself, for which it may have to be started.
    pub async fn greeting(&self) -> Result<Arc<Greeting>, Failure> {
        if let Some(greeting) = self.pool.greeting() {
            return Ok(greeting);
        }
        self.start_listing_process().await?;
        self.pool.greeting().ok_or(Failure { fault: Fault::NoInstance, maybe_sent: false })
    }

    /// Returns when the process that gives the lists is ready.
    pub async fn start_listing_process(&self) -> Result<(), Failure> {
        let started = supervisor::acquire(&self.pool, &Tenant::Gateway, false).await;
        started.map(drop).map_err(|fault| Failure { fault, maybe_sent: false })
    }

    /// For the gateway's own client, which finds the era by trying each.
    pub async fn examine(
        &self,
        transports: &Transports,
        request: &mut Request<'_>,
    ) -> Result<Box<Answer>, Failure> {
        let body = std::mem::take(&mut request.body).join();
        let method = Object::from_bytes(&body.bytes).and_then(|message| message.string("method"));
        let context = RequestContext {
            client: Tenant::Gateway,
            mark: ClientMark::default(),
            session: None,
            era: self.greeting().await?.era,
            budget: &transports.budget,
            lasting_budget: &transports.budget,
            max_message: request.max_message,
            reply_timeout: self.config.timeouts.reply.0,
        };
        let kind = method.map_or(request.kind, |name| RequestKind::Method(Method::named(&name)));
        let mut answer = self.deliver(context, kind, body).await?;
        answer.session = None;
        Ok(answer)
    }

    pub async fn deliver(
        &self,
        context: RequestContext<'_>,
        kind: RequestKind,
        body: Buffer,
    ) -> Result<Box<Answer>, Failure> {
        static NEXT_SESSION: AtomicU64 = AtomicU64::new(0);
        let replies = match kind {
            RequestKind::Method(method) => self.request(&context, method, body).await?,
            RequestKind::Response => self.answer_question(&body),
            RequestKind::OpenStream => self.watch(&context, None, Some),
            RequestKind::EndSession => self.unsubscribe(&context, None),
        };
        let (fate, content) = match replies {
            Replies::None => (Fate::Accepted, Content::Empty),
            Replies::One(response) => (Fate::Answered, Content::One(RawMessage::bare(response))),
            Replies::Stream(messages) => {
                (Fate::Answered, Content::Stream(Messages::Local(messages)))
            }
        };
        let session = (kind.topic() == Some(Topic::Handshake))
            .then(|| NEXT_SESSION.fetch_add(1, Relaxed).to_string().into());
        Ok(Box::new(Answer {
            instance: self.instance(),
            fate,
            session,
            cookies: None,
            head: None,
            content,
        }))
    }

    async fn request(
        &self,
        context: &RequestContext<'_>,
        method: &'static Method,
        body: Buffer,
    ) -> Result<Replies, Failure> {
        let (pool, own) = (&self.pool, self.pool.tenant_for(&context.client));
        let request = || Object::from_bytes(&body.bytes).unwrap_or_default();
        let param = |key| request().object("params").string(key);
        let tenant = match (method.topic, method.name) {
            (Topic::Tool, _) => own,
            // A request is cancelled when it is dropped, and the others concern one client's session.
            _ if method.is_notification() => return Ok(Replies::None),
            _ if !method.exists_in(context.era) => {
                let why = format!("the server speaks the {} era", context.era);
                let id = request().get("id").unwrap_or("null").to_owned();
                return Ok(Replies::One(Buffer::from(wire::error(
                    &id,
                    code::METHOD_NOT_FOUND,
                    &why,
                ))));
            }
            (Topic::Handshake, _) => {
                return Ok(success(&request(), &self.greeting().await?.result));
            }
            (_, "logging/setLevel") => {
                self.set_level(param("level").and_then(|name| Level::named(&name)));
                return Ok(success(&request(), "{}"));
            }
            (Topic::Unsubscribe, _) => {
                self.unsubscribe(context, Some(&param("uri").unwrap_or_default()));
                return Ok(success(&request(), "{}"));
            }
            (_, "resources/subscribe") => {
                let subscription = context.session.zip(param("uri"));
                let replies = forward(pool, &own, context, method, body).await?;
                if let Some((session, uri)) = subscription.filter(|_| !is_error(&replies)) {
                    pool.interests.subscribe(own, session, uri);
                }
                return Ok(replies);
            }
            (Topic::Subscription, _) => match lists_only(&request()) {
                Some(filter) => return self.listen(context, &request(), filter).await,
                None => own,
            },
            _ if pool.process_of(&own).is_some() => own,
            (Topic::Discovery | Topic::List(List::Tools | List::Prompts), _) => Tenant::Gateway,
            // Clients ask for these of every server, and it would only start in order to say no.
            (Topic::List(List::Resources | List::Templates), _)
                if !self.greeting().await?.has_capability("resources") =>
            {
                Tenant::Gateway
            }
            _ => own,
        };
        forward(pool, &tenant, context, method, body).await
    }

    /// An answer that comes after its call has ended is dropped.
    fn answer_question(&self, body: &Buffer) -> Replies {
        let response = Object::from_bytes(&body.bytes).unwrap_or_default();
        let alias = response.get("id").and_then(|id| id.parse().ok());
        let asker = self.pool.live().into_iter().find_map(|process| {
            let (question, _) = lock(&process.calls).take_question(|it| Some(it.alias) == alias)?;
            Some((process.clone(), question.id))
        });
        if let Some((process, id)) = asker {
            process.input.tell(wire::with_id(response, &id));
        }
        Replies::None
    }

    fn set_level(&self, level: Option<Level>) {
        if let Some(level) = level.filter(|&level| self.pool.interests.want_level(level)) {
            let ready = self.pool.live().into_iter().filter(|process| process.era().is_some());
            ready.for_each(|process| handshake::set_level(&process, level));
        }
    }

    /// Ends the session's subscription to `uri`, or all of them.
    fn unsubscribe(&self, context: &RequestContext<'_>, uri: Option<&str>) -> Replies {
        let (tenant, session) = (self.pool.tenant_for(&context.client), context.session);
        let unwanted = self.pool.interests.unsubscribe(&tenant, session.unwrap_or_default(), uri);
        if let Some(process) = self.pool.process_of(&tenant).filter(|it| it.era().is_some()) {
            for uri in unwanted {
                process.ask("resources/unsubscribe", &json!({ "uri": uri }).to_string());
            }
        }
        Replies::None
    }

    async fn listen(
        &self,
        context: &RequestContext<'_>,
        request: &Object<'_>,
        mut filter: Filter,
    ) -> Result<Replies, Failure> {
        let (greeting, id) =
            (self.greeting().await?, request.get("id").unwrap_or("null").to_owned());
        filter.narrow(&Object::parse(&greeting.result).unwrap_or_default().object("capabilities"));
        Ok(self.watch(context, Some(Buffer::from(filter.acknowledgement(&id))), move |change| {
            let wanted = filter.to_modern(Object::from_bytes(&change.bytes)?, &id)?;
            Some(change.with_bytes(wanted.into()))
        }))
    }

    /// The changes of whichever process is the client's at the time, each as `fit` makes it.
    fn watch(
        &self,
        context: &RequestContext<'_>,
        first: Option<Buffer>,
        fit: impl Fn(Buffer) -> Option<Buffer> + 'static,
    ) -> Replies {
        let inbox = Inbox::new(context.budget.clone(), context.max_message);
        let watcher = self.pool.interests.watch(context.client.clone(), inbox);
        let changes = stream::unfold(watcher, async |watcher| match watcher.inbox.next().await {
            Delivery::Message(change) => Some((change, watcher)),
            Delivery::Last(_) => None,
        });
        let changes = changes.filter_map(move |change| std::future::ready(fit(change)));
        let messages = stream::iter(first).chain(changes);
        Replies::Stream(messages.map(|message| Ok(RawMessage::bare(message))).boxed_local())
    }
}

/// The filter of a subscription that asks for nothing but changes to lists.
fn lists_only(request: &Object<'_>) -> Option<Filter> {
    let params = request.object("params");
    let is_plain = |(key, value): (&str, &str)| {
        key.ends_with("ListChanged") || matches!(value, "[]" | "null" | "false")
    };
    Filter::of(request).filter(|_| params.object("notifications").members().all(is_plain))
}

fn is_error(replies: &Replies) -> bool {
    matches!(replies, Replies::One(response)
        if Object::from_bytes(&response.bytes).is_none_or(|it| it.get("error").is_some()))
}

fn success(request: &Object<'_>, result: &str) -> Replies {
    Replies::One(Buffer::from(message::success(request.get("id").unwrap_or("null"), result)))
}
