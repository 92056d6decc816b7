//! Chooses the translation that a request needs, and keeps what outlives a request and a reload.

use std::mem::take;
use std::sync::Arc;

use super::call_limit::CallLimit;
use super::error::TranslateError;
use super::hop::{Hop, Outbound};
use super::respond::with_modern_status;
use super::to_legacy::{Registry, ToLegacy};
use super::to_modern::{Catalog, Shortcut, ToModern, changes_session};
use crate::config::Upstream;
use crate::mcp::Era;
use crate::mcp::translate::Object;
use crate::ticket::QuestionId;
use crate::upstream::answer::{Answer, Fate};
use crate::upstream::downstream::Downstream;
use crate::upstream::failure::Failure;
use crate::upstream::request::{Forwarded, Request, RequestKind, Route, Sender};

#[derive(Clone, Default)]
pub struct Translator {
    sessions: Arc<Registry>,
    call_limit: Arc<CallLimit>,
    catalog: Arc<Catalog>,
}

#[derive(Clone, Copy)]
pub enum Direction {
    ToLegacy,
    ToModern,
    /// A legacy client that has no session of its own with a legacy server joins a held one.
    Both,
    /// It has one, and joins a held one only if the server has lost that.
    BothIfLost,
}

impl Translator {
    /// `None` if the request goes as it is.
    pub fn direction(upstream: &Upstream, request: &Request<'_>) -> Option<Direction> {
        let Sender::Client(Forwarded { route, client: Some(client), .. }) = &request.sender else {
            return None;
        };
        match (client.era, upstream.era, route.client.is_some(), route.session.is_some()) {
            (Era::Modern, Some(Era::Legacy), ..) => Some(Direction::ToLegacy),
            (Era::Modern, ..) => None,
            // A session that began before the key was set goes on as it began.
            (_, Some(Era::Modern), _, false) => Some(Direction::ToModern),
            (_, _, true, false) => Some(Direction::Both),
            (_, Some(Era::Legacy), true, true) => Some(Direction::BothIfLost),
            _ => None,
        }
    }

    /// For a request that has a [`Direction`]. `transport` leads to the server, and `as_it_is` sends a
    /// request there untranslated.
    pub async fn send(
        &self,
        direction: Direction,
        transport: Arc<dyn Hop>,
        request: &mut Request<'_>,
        as_it_is: impl AsyncFnOnce(&mut Request<'_>) -> Result<Box<Answer>, Failure>,
    ) -> Result<Box<Answer>, Failure> {
        let hop: Arc<dyn Hop> = match direction {
            Direction::ToLegacy => self.to_legacy(transport),
            Direction::ToModern => self.to_modern(transport),
            Direction::Both => self.both(transport),
            Direction::BothIfLost if is_answer_to_gateway(request) => self.both(transport),
            Direction::BothIfLost => {
                let spare = (request.body.clone(), request.headers.clone());
                let outcome = match as_it_is(request).await {
                    Ok(answer) if answer.fate == Fate::SessionLost => {
                        Err(TranslateError::Page(answer))
                    }
                    outcome => outcome.map_err(TranslateError::from),
                };
                (request.body, *request.headers) = spare;
                match outcome {
                    Err(error) if error.is_lost_session() => self.both(transport),
                    Ok(answer) if answer.fate.is_success() && changes_session(request.kind) => {
                        let (downstream, request) = owned(request);
                        Box::pin(self.both(transport).remember(&downstream, request)).await;
                        return Ok(answer);
                    }
                    outcome => return outcome.or_else(TranslateError::into_answer),
                }
            }
        };
        let (downstream, request) = owned(request);
        hop.send(downstream.into(), request).await
    }

    /// For a client's request to a server that has no session or headers of its own for that client,
    /// so that the gateway always speaks for it.
    pub async fn speak_for(
        &self,
        client: Era,
        server: Era,
        transport: Arc<dyn Hop>,
        request: &mut Request<'_>,
    ) -> Result<Box<Answer>, Failure> {
        let hop: Arc<dyn Hop> = match (client, server) {
            (Era::Modern, Era::Modern) => transport,
            (Era::Modern, Era::Legacy) => self.to_legacy(transport),
            (Era::Legacy, Era::Modern) => self.to_modern(transport),
            (Era::Legacy, Era::Legacy) => {
                let shortcut =
                    Shortcut { transport: transport.clone(), call_limit: self.call_limit.clone() };
                Arc::new(ToModern { shortcut: Some(shortcut), ..self.round_trip(transport) })
            }
        };
        let (downstream, request) = owned(request);
        let answer = hop.send(downstream.into(), request).await?;
        Ok(if (client, server) == (Era::Modern, Era::Modern) {
            with_modern_status(answer)
        } else {
            answer
        })
    }

    pub fn held_sessions(&self) -> usize {
        self.sessions.count()
    }

    pub fn waiting_calls(&self) -> usize {
        self.call_limit.taken()
    }

    fn to_legacy(&self, next: Arc<dyn Hop>) -> Arc<ToLegacy> {
        Arc::new(ToLegacy {
            next,
            sessions: self.sessions.clone(),
            call_limit: self.call_limit.clone(),
        })
    }

    fn to_modern(&self, next: Arc<dyn Hop>) -> Arc<ToModern> {
        Arc::new(ToModern {
            next,
            catalog: self.catalog.clone(),
            call_limit: self.call_limit.clone(),
            shortcut: None,
        })
    }

    fn both(&self, next: Arc<dyn Hop>) -> Arc<ToModern> {
        self.round_trip(next).into()
    }

    /// A call that waits in both is counted only by the one that keeps it open upstream.
    fn round_trip(&self, next: Arc<dyn Hop>) -> ToModern {
        let next = self.to_legacy(next);
        ToModern { next, catalog: self.catalog.clone(), call_limit: Arc::default(), shortcut: None }
    }
}

fn owned(request: &mut Request<'_>) -> (Downstream, Outbound) {
    let Sender::Client(Forwarded { route, client: Some(client), .. }) = &request.sender else {
        unreachable!("only a client's request is translated");
    };
    let (body, headers) = (take(&mut request.body).join(), take(request.headers));
    let (kind, has_id, route) = (request.kind, request.has_id, Route::clone(route));
    ((client.downstream)(), Outbound { kind, has_id, body, headers, route })
}

fn is_answer_to_gateway(request: &Request<'_>) -> bool {
    let id = || Object::from_bytes(&request.body.clone().join().bytes)?.string("id");
    request.kind == RequestKind::Response && id().is_some_and(|id| QuestionId::parse(&id).is_some())
}
