//! Makes a translation's messages into the answer of an upstream that speaks the client's era.

use std::time::Duration;

use futures_util::stream::LocalBoxStream;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, StatusCode};
use tokio::time::timeout;

use super::error::TranslateError;
use super::hop::Forwarder;
use crate::buffer::Buffer;
use crate::mcp::code;
use crate::mcp::translate::wire;
use crate::upstream::answer::{Answer, Content, Fate, Messages, ReplyHead};
use crate::upstream::failure::{Failure, Fault};
use crate::upstream::message::RawMessage;

/// Dropping one is the client's hang-up.
pub trait Source: 'static {
    /// How long the client's stream is put off, in case the server's holds only a response.
    const HEAD_WAIT: Option<Duration> = None;

    async fn next(&mut self) -> Result<Output, TranslateError>;

    /// The server's own, without content, if it has given one.
    fn take_answer(&mut self) -> Option<Box<Answer>> {
        None
    }
}

pub enum Output {
    /// The server has begun a stream, so the client's begins too, and gets keep-alives.
    StreamBegan,
    Message(Buffer),
    Last(Buffer),
    End,
}

/// One JSON body if the response is the first thing to say, and otherwise a stream.
pub async fn respond<S: Source>(
    forwarder: &Forwarder,
    mut source: S,
) -> Result<Box<Answer>, TranslateError> {
    let mut first = source.next().await?;
    let mut answer = source.take_answer().map_or_else(|| own(forwarder), Ok)?;
    (answer.session, answer.cookies) = (None, None);
    if let Output::Last(response) = first {
        return Ok(whole(answer, response));
    }
    let mut rest = outputs(source);
    if let (Output::StreamBegan, Some(wait)) = (&first, S::HEAD_WAIT)
        && let Ok(Some(next)) = timeout(wait, rest.next()).await
    {
        first = next?;
    }
    let first = match first {
        Output::Last(response) => return Ok(whole(answer, response)),
        first => stream::iter([Ok(first)]),
    };
    let messages = first.chain(rest).filter_map(async |output| match output {
        Ok(Output::Message(message) | Output::Last(message)) => Some(Ok(RawMessage::bare(message))),
        Ok(Output::StreamBegan | Output::End) => None,
        Err(error) => Some(Err(error.into_failure().fault)),
    });
    answer.head.iter_mut().for_each(ReplyHead::label_as_stream);
    answer.fate = Fate::Answered;
    answer.content = Content::Stream(Messages::Local(messages.boxed_local()));
    Ok(answer)
}

fn outputs(source: impl Source) -> LocalBoxStream<'static, Result<Output, TranslateError>> {
    let outputs = stream::unfold(Some(source), async |source| {
        let mut source = source?;
        let output = source.next().await;
        let goes_on = matches!(output, Ok(Output::StreamBegan | Output::Message(_)));
        Some((output, goes_on.then_some(source)))
    });
    outputs.fuse().boxed_local()
}

/// The gateway's own response.
pub fn reply(forwarder: &Forwarder, response: String) -> Result<Box<Answer>, TranslateError> {
    Ok(whole(own(forwarder)?, Buffer::from(response)))
}

/// The TypeScript client opens its session's stream only after a 202.
pub fn accepted(forwarder: &Forwarder) -> Result<Box<Answer>, TranslateError> {
    Ok(with_fate(own(forwarder)?, Fate::Accepted, StatusCode::ACCEPTED))
}

pub fn whole(mut answer: Box<Answer>, response: Buffer) -> Box<Answer> {
    answer.head.iter_mut().for_each(ReplyHead::label_as_json);
    answer.content = Content::One(RawMessage::bare(response));
    answer
}

/// An answer of the gateway's own, as it would come from a server that sent `status`.
pub fn with_fate(mut answer: Box<Answer>, fate: Fate, status: StatusCode) -> Box<Answer> {
    answer.fate = fate;
    with_status(answer, status)
}

pub fn with_status(mut answer: Box<Answer>, status: StatusCode) -> Box<Answer> {
    let head = answer.head.get_or_insert_with(|| ReplyHead::new(status, HeaderMap::new()));
    head.set_status(status);
    if let Content::One(_) = answer.content {
        head.label_as_json();
    }
    answer
}

/// The modern era gives some errors a status of their own.
pub fn with_modern_status(answer: Box<Answer>) -> Box<Answer> {
    /// Larger messages are results, which need not be read again.
    const MAX_ERROR: usize = 4096;
    let response = match &answer.content {
        Content::One(response) if response.size() <= MAX_ERROR => {
            wire::as_error(response.content())
        }
        _ => None,
    };
    match response.as_ref().and_then(wire::error_code) {
        Some(code::METHOD_NOT_FOUND) => with_status(answer, StatusCode::NOT_FOUND),
        Some(code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION) => {
            with_status(answer, StatusCode::BAD_REQUEST)
        }
        _ => answer,
    }
}

fn own(forwarder: &Forwarder) -> Result<Box<Answer>, Failure> {
    let instance =
        forwarder.hop.instance().ok_or(Failure { fault: Fault::NoInstance, maybe_sent: false })?;
    Ok(Box::new(Answer {
        instance,
        fate: Fate::Answered,
        session: None,
        cookies: None,
        head: None,
        content: Content::Empty,
    }))
}
