//! Values that have been checked already, as slices of the text that they were written in.

use std::borrow::Cow;
use std::ops::Range;

use super::error::Error;

/// One valid JSON value.
#[derive(Clone, Copy, Debug)]
pub struct Raw<'a> {
    pub(super) text: &'a str,
    pub(super) start: usize,
    /// Known to be a string of ASCII with no escape.
    pub(super) is_plain: bool,
}

impl<'a> Raw<'a> {
    pub fn text(self) -> &'a str {
        self.text
    }

    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub fn is_null(self) -> bool {
        self.text == "null"
    }

    pub fn is_object(self) -> bool {
        self.text.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.text.starts_with('[')
    }

    pub fn is_number(self) -> bool {
        matches!(self.text.as_bytes(), [b'-' | b'0'..=b'9', ..])
    }

    /// `None` for another type, and for half a surrogate pair, which parsers read differently.
    #[inline(always)]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        if self.is_plain {
            Some(Cow::Borrowed(&self.text[1..self.text.len() - 1]))
        } else {
            unescape(self.text)
        }
    }
}

/// A member that the gateway may read. Ambiguity is an error only once it is read, because which
/// keys matter depends on the method.
#[derive(Clone, Copy, Debug, Default)]
pub enum Field<'a> {
    #[default]
    Absent,
    Found(Raw<'a>),
    Ambiguous(&'static str),
}

impl<'a> Field<'a> {
    pub fn get(self) -> Result<Option<Raw<'a>>, Error> {
        match self {
            Self::Absent => Ok(None),
            Self::Found(raw) => Ok(Some(raw)),
            Self::Ambiguous(key) => Err(Error::Ambiguous(key.into())),
        }
    }

    /// Like `get`, but `null` counts as absent, as it does for the SDKs' optional members.
    #[inline(always)]
    pub fn given(self) -> Result<Option<Raw<'a>>, Error> {
        Ok(self.get()?.filter(|raw| !raw.is_null()))
    }

    /// A required string. `path` names it in the error.
    #[inline(always)]
    pub fn string(self, path: &'static str) -> Result<Text<'a>, Error> {
        let text = self.get()?.and_then(Text::of);
        text.ok_or(Error::Expected(path, "a string"))
    }

    pub fn optional_string(self, path: &'static str) -> Result<Option<Text<'a>>, Error> {
        self.given()?.map(|_| self.string(path)).transpose()
    }
}

/// A string's value, and where it stands.
#[derive(Clone, Debug)]
pub struct Text<'a> {
    pub value: Cow<'a, str>,
    pub raw: Raw<'a>,
}

impl<'a> Text<'a> {
    #[inline(always)]
    pub fn of(raw: Raw<'a>) -> Option<Self> {
        raw.as_str().map(|value| Self { value, raw })
    }
}

pub fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("a string always serializes")
}

#[inline(never)]
fn unescape(text: &str) -> Option<Cow<'_, str>> {
    let inner = text.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') {
        serde_json::from_str(text).ok().map(Cow::Owned)
    } else {
        Some(inner.into())
    }
}
