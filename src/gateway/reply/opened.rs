//! One upstream's answer, on its way to becoming the client's reply or a part of it.

use std::rc::Rc;
use std::sync::Arc;

use http::HeaderValue;

use super::editor::Editor;
use super::exit::Outgoing;
use super::feed::Feed;
use super::other_era;
use super::source::Source;
use crate::gateway::call::Call;
use crate::gateway::refusal::Refusal;
use crate::mcp::Era;
use crate::mcp::method::Topic;
use crate::ticket::SessionMember;
use crate::upstream::{Answer, Backend, Content, Fate, ReplyHead};

pub struct Opened {
    pub fate: Fate,
    pub head: Option<ReplyHead>,
    /// The session's ticket, where the upstream repeated its own id.
    pub session: Option<HeaderValue>,
    /// Its part in the session, if this is the answer to a handshake.
    pub membership: Option<Box<SessionMember>>,
    pub body: OpenedBody,
}

pub enum OpenedBody {
    Empty,
    One(Outgoing),
    Stream(Box<Feed>),
}

impl Opened {
    #[expect(clippy::boxed_local, reason = "it comes boxed, and is taken apart where it lies")]
    pub fn new(
        call: &Rc<Call>,
        backend: Arc<Backend>,
        answer: Box<Answer>,
    ) -> Result<Self, Refusal> {
        let Answer { instance, fate, session, cookies, head, content } = *answer;
        if !fate.is_success() {
            call.record().upstream_status(head.as_ref().map(ReplyHead::code));
        }
        if fate == Fate::SessionLost && !is_passed_on(call, head.as_ref()) {
            return Err(Refusal::session_forgotten());
        }
        let membership = (call.topic() == Some(Topic::Handshake)).then(|| {
            Box::new(SessionMember {
                upstream: instance.upstream().to_string(),
                state: session.as_ref().map(|id| (id.to_string(), instance.value("").replica)),
                version: None,
                client: match backend.config.era {
                    // The gateway has answered in its place, and will open a session with it later.
                    _ if head.is_none() && backend.config.connects_accounts() => {
                        call.profile_for(instance.upstream())
                    }
                    Some(Era::Legacy) if session.is_none() => None,
                    _ if backend.config.is_translated() => call.profile_for(instance.upstream()),
                    _ => None,
                },
                cookies: cookies.map(Into::into),
            })
        });
        let session = call.session.as_ref().zip(session).map(|(open, _)| open.ticket.clone());
        let mut editor = Editor::new(Source { call: call.clone(), backend, instance }, fate);
        editor.is_challenge = call.context.mount.passes_authorization
            && head.as_ref().is_some_and(ReplyHead::is_challenge);
        let body = match content {
            Content::Empty => OpenedBody::Empty,
            Content::One(message) => {
                let response = Outgoing::whole(&editor, message).map_err(|refusal| {
                    if fate == Fate::SessionLost { Refusal::session_forgotten() } else { refusal }
                })?;
                other_era::warn_if_shown(
                    call,
                    &editor.source.backend,
                    fate,
                    head.as_ref(),
                    &response,
                );
                OpenedBody::One(response)
            }
            Content::Stream(messages) => OpenedBody::Stream(Box::new(Feed::new(editor, messages))),
        };
        Ok(Self { fate, head, session, membership, body })
    }
}

/// A lost session goes to the client as it came only if that is a 404 from the path's one upstream.
fn is_passed_on(call: &Call, head: Option<&ReplyHead>) -> bool {
    !call.context.mount.is_shared && head.is_some_and(ReplyHead::is_not_found)
}
