//! The JSON-RPC envelope, read in one pass, with the members that the gateway may look at.

use super::json::{Error, Field, Members, Raw, Reader, Text, members};
use super::list::List;

pub const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES_KEY: &str = "io.modelcontextprotocol/clientCapabilities";
pub const CLIENT_KEY: &str = "io.modelcontextprotocol/clientInfo";
pub const SUBSCRIPTION_KEY: &str = "io.modelcontextprotocol/subscriptionId";
pub const RELATED_TASK_KEY: &str = "io.modelcontextprotocol/related-task";

/// Ids and progress tokens stay in memory for as long as a stream lasts, so their size is capped.
const MAX_ID: usize = 4096;

#[derive(Debug, Default)]
pub struct Message<'a> {
    pub envelope: Envelope<'a>,
    pub params: Params<'a>,
    pub result: ResultMembers<'a>,
    /// From `params` or `result`, whichever the message has.
    pub meta: Meta<'a>,
    is_object: bool,
}

members! {
    pub struct Envelope {
        jsonrpc: "jsonrpc",
        pub id: "id",
        method: "method",
        pub params: "params",
        pub result: "result",
        error: "error",
    }
}

members! {
    pub struct Params {
        pub meta: "_meta",
        pub name: "name",
        pub uri: "uri",
        pub arguments: "arguments",
        pub reference: "ref",
        pub notifications: "notifications",
        pub cursor: "cursor",
        pub request_state: "requestState",
        pub input_responses: "inputResponses",
        pub request_id: "requestId",
        pub progress_token: "progressToken",
        pub task_id: "taskId",
    }
}

members! {
    pub struct ResultMembers {
        pub meta: "_meta",
        pub result_type: "resultType",
        pub request_state: "requestState",
        pub cache_scope: "cacheScope",
        pub task_id: "taskId",
        pub task: "task",
        is_error: "isError",
        tools: const { List::Tools.key() },
        prompts: const { List::Prompts.key() },
        resources: const { List::Resources.key() },
        templates: const { List::Templates.key() },
        tasks: const { List::Tasks.key() },
    }
}

members! {
    pub struct Meta {
        pub version: VERSION_KEY,
        pub client: CLIENT_KEY,
        pub progress_token: "progressToken",
        pub subscription_id: SUBSCRIPTION_KEY,
        related_task: RELATED_TASK_KEY,
    }
}

#[derive(Debug)]
pub enum Shape<'a> {
    Request {
        method: Text<'a>,
        id: Raw<'a>,
    },
    Notification {
        method: Text<'a>,
    },
    Success {
        result: Raw<'a>,
    },
    Failure {
        error: Raw<'a>,
    },
    /// Valid JSON that no client would take for a message.
    Other,
}

impl<'a> Message<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut message = Self::default();
        message.read(bytes, 0)?;
        Ok(message)
    }

    /// Parses into a default `Message` in place, because it is too large to move cheaply. `offset`
    /// is where `bytes` start in the buffer that edits will apply to.
    pub fn read(&mut self, bytes: &'a [u8], offset: usize) -> Result<(), Error> {
        self.read_knowing(bytes, offset, |_| None)
    }

    /// Like `read`. `known_length` is given the text from each member of the result on, and may say
    /// how long that member is, if an earlier message had the same bytes in such a place.
    pub fn read_knowing(
        &mut self,
        bytes: &'a [u8],
        offset: usize,
        known_length: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<(), Error> {
        let Self { envelope, params, result, meta, .. } = self;
        let mut inner = |value: Reader<'a>, key: &[u8]| match key {
            b"_meta" => value.fill(meta, |value, _| value.skip()),
            _ => value.skip_known(&known_length),
        };
        let outer = |value: Reader<'a>, key: &[u8]| match key {
            b"params" => value.fill(params, &mut inner),
            b"result" => value.fill(result, &mut inner),
            _ => value.skip(),
        };
        let whole = Reader::document(bytes, offset, |message| message.fill(envelope, outer))?;
        self.is_object = whole.is_object();
        Ok(())
    }

    /// Refuses whatever two parsers could classify differently.
    pub fn shape(&self) -> Result<Shape<'a>, Error> {
        if !self.is_object {
            return Err(Error::Expected("the message", "one JSON object, not a batch"));
        }
        let envelope = &self.envelope;
        let (params, result, id) =
            (envelope.params.get()?, envelope.result.get()?, envelope.id.get()?);
        self.params.meta.get()?;
        self.result.meta.get()?;
        let shape = match (envelope.method.get()?, result, envelope.error.given()?) {
            (Some(_), None, None) => {
                let method = envelope.method.string("method")?;
                match id {
                    Some(id) => Shape::Request { method, id },
                    None => Shape::Notification { method },
                }
            }
            (None, Some(result), None) if params.is_none() => Shape::Success { result },
            (None, result, Some(error)) if params.is_none() && result.is_none_or(Raw::is_null) => {
                Shape::Failure { error }
            }
            (None, None, None) => Shape::Other,
            _ => {
                return Err(Error::Expected("the message", "a request or a response, not both"));
            }
        };
        Ok(shape)
    }

    /// Like [`Self::shape`], but as tolerant as clients are of a server that writes `null` for what
    /// it means to leave out.
    pub fn reply_shape(&self) -> Result<Shape<'a>, Error> {
        let strict = self.shape();
        if !self.is_object || matches!(strict, Ok(Shape::Success { .. } | Shape::Failure { .. })) {
            return strict;
        }
        let Envelope { id, method, params, result, error, .. } = &self.envelope;
        self.params.meta.get()?;
        self.result.meta.get()?;
        match (method.given()?, params.given()?, result.given()?, error.given()?) {
            (Some(_), _, None, None) => {
                let method = method.string("method")?;
                Ok(match id.given()? {
                    Some(id) => Shape::Request { method, id },
                    None => Shape::Notification { method },
                })
            }
            (None, None, Some(result), None) => Ok(Shape::Success { result }),
            (None, None, None, Some(error)) => Ok(Shape::Failure { error }),
            _ => strict,
        }
    }

    pub fn is_json_rpc_2(&self) -> Result<bool, Error> {
        Ok(self.envelope.jsonrpc.get()?.and_then(Raw::as_str).as_deref() == Some("2.0"))
    }
}

impl<'a> ResultMembers<'a> {
    pub fn is(&self, result_type: &str) -> Result<bool, Error> {
        Ok(self.result_type.get()?.and_then(Raw::as_str).as_deref() == Some(result_type))
    }

    pub fn is_tool_error(&self) -> bool {
        matches!(self.is_error, Field::Found(flag) if flag.text() == "true")
    }

    pub fn items(&self, list: List) -> Field<'a> {
        match list {
            List::Tools => self.tools,
            List::Prompts => self.prompts,
            List::Resources => self.resources,
            List::Templates => self.templates,
            List::Tasks => self.tasks,
        }
    }
}

impl<'a> Meta<'a> {
    /// The id of the task that this message belongs to.
    pub fn related_task_id(&self) -> Result<Option<Raw<'a>>, Error> {
        self.related_task.get()?.map_or(Ok(None), |task| task.get("taskId"))
    }
}

/// Whether `raw` can be a request id or a progress token.
pub fn is_id(raw: Raw<'_>) -> bool {
    raw.text().len() <= MAX_ID && (raw.is_number() || raw.as_str().is_some())
}

pub fn error_code(error: Raw<'_>) -> Option<i32> {
    error.get("code").ok()??.text().parse().ok()
}

/// `id` and `result` are JSON text.
pub fn success(id: &str, result: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

/// `list` is `tools`, `prompts` or `resources`, and `subscription` the JSON text of a modern one's id.
pub fn list_changed(list: &str, subscription: Option<&str>) -> String {
    let params =
        subscription.map(|id| format!(r#","params":{{"_meta":{{"{SUBSCRIPTION_KEY}":{id}}}}}"#));
    let params = params.unwrap_or_default();
    format!(r#"{{"jsonrpc":"2.0","method":"notifications/{list}/list_changed"{params}}}"#)
}

/// The response with which a server ends a subscription on purpose.
pub fn subscription_closed(id: &str) -> String {
    success(id, &format!(r#"{{"resultType":"complete","_meta":{{"{SUBSCRIPTION_KEY}":{id}}}}}"#))
}
