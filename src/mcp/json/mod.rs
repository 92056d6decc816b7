//! JSON read in place. Values stay as the text they were written in, with their position, so that
//! an edit can leave every other byte alone.

mod members;
mod reader;
mod scan;

use std::borrow::Cow;
use std::ops::Range;

pub(super) use members::{Members, members};
pub use reader::Reader;

pub const MAX_DEPTH: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("it is not UTF-8")]
    NotUtf8,
    #[error("it is not valid JSON at byte {0}")]
    Syntax(usize),
    #[error("it is nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the key `{0}` is repeated, or spelled in another case")]
    Ambiguous(Cow<'static, str>),
    #[error("`{0}` must be {1}")]
    Expected(&'static str, &'static str),
}

/// One valid JSON value.
#[derive(Clone, Copy, Debug)]
pub struct Raw<'a> {
    text: &'a str,
    start: usize,
    /// Known to be a string of ASCII with no escape.
    is_plain: bool,
}

impl<'a> Raw<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Error> {
        Reader::document(text.as_bytes(), 0, Reader::skip)
    }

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
    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        if self.is_plain {
            Some(Cow::Borrowed(&self.text[1..self.text.len() - 1]))
        } else {
            unescape(self.text)
        }
    }

    pub fn reader(self) -> Reader<'a> {
        Reader::new(self.text, self.start)
    }

    /// The members named by `keys`. A value that is no object has none.
    pub fn pick<const N: usize>(self, keys: [&'static str; N]) -> Result<[Field<'a>; N], Error> {
        Ok(self.reader().pick(keys)?.1)
    }

    /// The member named `key`, under the same rule as a [`Field`].
    pub fn get(self, key: &str) -> Result<Option<Self>, Error> {
        let mut found = None;
        self.reader().object(|reader, name| {
            let value = reader.value()?;
            if folds_to(&name, key) && (name != key || found.replace(value).is_some()) {
                return Err(Error::Ambiguous(key.to_owned().into()));
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// Visits an array's items. A value that is no array has none.
    pub fn items(self, mut visit: impl FnMut(Self) -> Result<(), Error>) -> Result<(), Error> {
        self.reader().array(|reader| visit(reader.value()?))?;
        Ok(())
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
    pub fn given(self) -> Result<Option<Raw<'a>>, Error> {
        Ok(self.get()?.filter(|raw| !raw.is_null()))
    }

    /// A required string. `path` names it in the error.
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
    pub fn of(raw: Raw<'a>) -> Option<Self> {
        raw.as_str().map(|value| Self { value, raw })
    }
}

pub fn is_number(text: &str) -> bool {
    scan::number(text.as_bytes(), 0).is_ok_and(|end| end == text.len())
}

pub fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("a string always serializes")
}

fn unescape(text: &str) -> Option<Cow<'_, str>> {
    let inner = text.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') {
        serde_json::from_str(text).ok().map(Cow::Owned)
    } else {
        Some(inner.into())
    }
}

/// Whether a parser that ignores case could take one key for the other. Go's reads `ſ` as `s`.
fn folds_to(a: &str, b: &str) -> bool {
    fn fold(text: &str) -> impl Iterator<Item = char> {
        const DOT_LEFT_BY_TURKISH_I: char = '\u{307}';
        text.chars()
            .flat_map(char::to_lowercase)
            .flat_map(char::to_uppercase)
            .filter(|&letter| letter != DOT_LEFT_BY_TURKISH_I)
    }
    if a.is_ascii() && b.is_ascii() { a.eq_ignore_ascii_case(b) } else { fold(a).eq(fold(b)) }
}
