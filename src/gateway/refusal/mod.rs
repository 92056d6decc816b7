//! Every answer that the gateway gives in an upstream's place.

mod reason;

use std::fmt::{self, Display};
use std::ops::Deref;

use bytesize::ByteSize;
use serde_json::{Map, Value, json};

pub use self::reason::Reason;

use crate::config::{Limits, Refusals};
use crate::mcp::mirror::BadHeader;
use crate::mcp::{Era, code, json};
use crate::policy::Rule;

#[derive(Clone, Debug)]
pub struct Refusal(Box<Details>);

#[derive(Clone, Debug)]
pub struct Details {
    pub reason: Reason,
    pub code: i32,
    message: String,
    data: Map<String, Value>,
    pub remedy: Option<Remedy>,
    pub rule: Option<Rule>,
    explanation: Option<Explanation>,
    pub ran: Ran,
    /// Whether one upstream's refusal must end a merged request too.
    pub is_final: bool,
    is_session_lost: bool,
}

/// Whether the call ran. Only a refusal that says `No` may advise a retry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ran {
    No,
    Maybe,
    Yes,
}

/// How a refusal is written.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Error,
    /// With `isError`, which is the only form that agent frameworks show to the model.
    ToolResult(Era),
    /// A modern request is asked to come again, with answers to the `inputRequests` in the data.
    InputRequired,
}

/// What a client's software can do about a refusal. The front says it in statuses and headers.
#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    NewSession,
    NewConnection,
    SmallerHeaders,
    WaitSeconds(u64),
    /// Have the user open a link, as the client's era has that asked for.
    OpenLink(Era),
    /// Get a token with these scopes for the endpoint at `path`. `problem` is with the last one.
    Token {
        path: String,
        scopes: Vec<String>,
        problem: Option<String>,
    },
}

/// Why policy refused, for the operator. It may name what the client must not learn.
#[derive(Clone, Debug)]
pub struct Explanation {
    pub text: String,
    pub is_about_arguments: bool,
}

impl Reason {
    /// `message` says what to do. It goes to the client, so it names no replica.
    pub fn because(self, message: impl Display) -> Refusal {
        Refusal(Box::new(Details {
            reason: self,
            code: self.code(),
            message: message.to_string(),
            data: Map::new(),
            remedy: None,
            rule: None,
            explanation: None,
            ran: Ran::No,
            is_final: false,
            is_session_lost: false,
        }))
    }
}

impl Refusal {
    pub fn session_over(why: &str) -> Self {
        Reason::BadTicket
            .because(format_args!("this session {why}; start a new one with initialize"))
            .with_code(code::SESSION_NOT_FOUND)
            .with_remedy(Remedy::NewSession)
    }

    /// Over through no doing of its client's.
    pub fn session_lost(why: &str) -> Self {
        let mut refusal = Self::session_over(why);
        refusal.0.is_session_lost = true;
        refusal
    }

    /// Unlike a session whose server cannot be reached, this one will never work again.
    pub fn session_forgotten() -> Self {
        let mut refusal = Self::session_lost("has been forgotten by its server");
        refusal.0.is_final = true;
        refusal
    }

    pub fn budget_spent(limits: &Limits, ran: Ran) -> Self {
        let limit = ByteSize(limits.buffered.0 as u64);
        let advice = match ran {
            Ran::No => "try again shortly",
            Ran::Maybe => "the reply was lost, and the call may have run",
            Ran::Yes => "the call ran, but its reply was lost; do not repeat it",
        };
        let message =
            format_args!("the gateway holds as much as limits.buffered ({limit}) allows; {advice}");
        Reason::Unavailable.because(message).with_ran(ran)
    }

    /// For a result that its client may not have. `why` follows the word "because".
    pub fn result_withheld(why: impl Display) -> Self {
        let message = format_args!(
            "the call did run, but the gateway withheld its result because {why}; do not repeat it"
        );
        Reason::ResultWithheld.because(message).with_ran(Ran::Yes)
    }

    pub fn with_code(mut self, code: i32) -> Self {
        self.0.code = code;
        self
    }

    pub fn with_data(mut self, key: &str, value: Value) -> Self {
        self.0.data.insert(key.into(), value);
        self
    }

    pub fn with_remedy(mut self, remedy: Remedy) -> Self {
        self.0.remedy = Some(remedy);
        self
    }

    pub fn with_rule(mut self, rule: Option<&Rule>) -> Self {
        self.0.rule = rule.cloned();
        self
    }

    pub fn with_explanation(mut self, text: impl Display, is_about_arguments: bool) -> Self {
        self.0.explanation = Some(Explanation { text: text.to_string(), is_about_arguments });
        self
    }

    pub fn with_ran(mut self, ran: Ran) -> Self {
        self.0.ran = ran;
        self
    }

    pub fn is_failure(&self) -> bool {
        self.reason.is_failure() || self.0.is_session_lost
    }

    /// `tool_call` is the era of the request, if that is a call of a tool and has an id.
    pub fn form(&self, setting: Refusals, tool_call: Option<Era>) -> Form {
        if let Some(Remedy::OpenLink(era)) = self.remedy {
            return if era == Era::Modern { Form::InputRequired } else { Form::Error };
        }
        let is_result = setting == Refusals::Result && self.reason.is_for_the_model();
        tool_call.filter(|_| is_result).map_or(Form::Error, Form::ToolResult)
    }

    /// What the client is told, unless there is more to tell the operator.
    pub fn explanation(&self) -> Explanation {
        let told = || Explanation { text: self.to_string(), is_about_arguments: false };
        self.0.explanation.clone().unwrap_or_else(told)
    }

    /// `id` is JSON text. The specification has an id that could not be read left out.
    pub fn into_response(self, id: Option<&str>, form: Form) -> String {
        let Details { reason, code, message, mut data, ran, .. } = *self.0;
        data.insert("reason".into(), reason.as_str().into());
        data.insert("ran".into(), ran.as_str().into());
        let (member, value) = match form {
            Form::Error => ("error", json!({ "code": code, "message": message, "data": data })),
            Form::InputRequired => {
                let questions = &data["inputRequests"];
                ("result", json!({ "resultType": "input_required", "inputRequests": questions }))
            }
            Form::ToolResult(era) => {
                let meta = data.into_iter().map(|(key, value)| (format!("mcpgate/{key}"), value));
                let mut result = json!({
                    "content": [{ "type": "text", "text": message }],
                    "isError": true,
                    "_meta": Map::from_iter(meta),
                });
                if era == Era::Modern {
                    result["resultType"] = "complete".into();
                }
                ("result", result)
            }
        };
        let id = id.map_or(String::new(), |id| format!(r#""id":{id},"#));
        format!(r#"{{"jsonrpc":"2.0",{id}"{member}":{value}}}"#)
    }
}

impl Ran {
    fn as_str(self) -> &'static str {
        match self {
            Self::No => "no",
            Self::Maybe => "maybe",
            Self::Yes => "yes",
        }
    }
}

impl Deref for Refusal {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

/// For a request's JSON. A reply's is the upstream's fault, which `reply` words for itself.
impl From<json::Error> for Refusal {
    fn from(error: json::Error) -> Self {
        let code = match error {
            json::Error::NotUtf8 | json::Error::Syntax(_) | json::Error::TooDeep => {
                code::PARSE_ERROR
            }
            json::Error::Expected(path, _) if path.starts_with("params") => code::INVALID_PARAMS,
            json::Error::Ambiguous(_) | json::Error::Expected(..) => code::INVALID_REQUEST,
        };
        Reason::Malformed
            .because(format_args!("the request body is refused: {error}"))
            .with_code(code)
    }
}

impl From<BadHeader> for Refusal {
    fn from(error: BadHeader) -> Self {
        Reason::HeaderMismatch.because(error)
    }
}
