//! A strict, single-pass reader that copies nothing.

use std::borrow::Cow;

use super::members::Picked;
use super::scan::{self, End, Fault};
use super::{Error, Field, Raw};

/// Stands at the start of a value, or after reading it at its end.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub(super) text: &'a str,
    /// Where `text` stands in the message that edits apply to.
    offset: usize,
    pub(super) at: usize,
    pub(super) depth: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(text: &'a str, offset: usize) -> Self {
        Self { text, offset, at: scan::space(text.as_bytes(), 0), depth: 0 }
    }

    /// The one value that `bytes` must be, which `pass` passes over.
    pub fn document(
        bytes: &'a [u8],
        offset: usize,
        pass: impl FnOnce(Self) -> End,
    ) -> Result<Raw<'a>, Error> {
        let text = simdutf8::basic::from_utf8(bytes).map_err(|_| Error::NotUtf8)?;
        let reader = Self::new(text, offset);
        let end = pass(reader)?;
        let rest = scan::space(bytes, end);
        if rest == bytes.len() { Ok(reader.until(end)) } else { Err(Error::Syntax(rest)) }
    }

    /// The first byte of the value.
    pub fn peek(self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// Passes over one value.
    pub fn skip(self) -> End {
        scan::value(self.text.as_bytes(), self.at, self.depth)
    }

    pub fn value(&mut self) -> Result<Raw<'a>, Error> {
        Ok(self.advance(self.skip()?))
    }

    /// Reads one value, and if it is an object, its members named in `keys`.
    pub fn pick<const N: usize>(
        &mut self,
        keys: [&'static str; N],
    ) -> Result<(Raw<'a>, [Field<'a>; N]), Error> {
        let mut picked = Picked(keys, [Field::Absent; N]);
        let end = self.fill(&mut picked, |value, _| value.skip())?;
        Ok((self.advance(end), picked.1))
    }

    /// Reads one value. If it is an object, `member` must read each member's value.
    pub fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, Cow<'a, str>) -> Result<(), Error>,
    ) -> Result<Raw<'a>, Error> {
        self.container(b'{', b'}', |reader| {
            let (name, end) = reader.name()?;
            reader.at = scan::colon(reader.text.as_bytes(), end)?;
            member(reader, name)
        })
    }

    /// Reads one value. If it is an array, `item` must read each item.
    pub fn array(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<Raw<'a>, Error> {
        self.container(b'[', b']', item)
    }

    fn container(
        &mut self,
        open: u8,
        close: u8,
        mut entry: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<Raw<'a>, Error> {
        if self.peek() != Some(open) {
            return self.value();
        }
        let end = scan::entries(self.text.as_bytes(), self.at, self.depth, close, |at| {
            let mut inner = self.inside(at);
            entry(&mut inner).map(|()| inner.at)
        })?;
        Ok(self.advance(end))
    }

    /// The name of the member that it stands at, and where that ends.
    #[inline(never)]
    pub(super) fn name(self) -> Result<(Cow<'a, str>, usize), Fault> {
        let end = scan::any_string(self.text.as_bytes(), self.at)?;
        Ok((self.until(end).as_str().ok_or(Fault(self.at))?, end))
    }

    /// A reader for an entry of the container that this one stands at.
    pub(super) fn inside(self, at: usize) -> Self {
        Self { at, depth: self.depth + 1, ..self }
    }

    #[inline(always)]
    pub(super) fn until(self, end: usize) -> Raw<'a> {
        Raw { text: &self.text[self.at..end], start: self.offset + self.at, is_plain: false }
    }

    fn advance(&mut self, end: usize) -> Raw<'a> {
        let value = self.until(end);
        self.at = end;
        value
    }
}
