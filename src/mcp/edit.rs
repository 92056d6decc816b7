//! Edits to byte ranges of a message. What no edit covers is passed on as it came.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::ops::Range;

use bytes::{Buf, Bytes};
use compact_str::CompactString;
use smallvec::SmallVec;

use super::json::{Error, Field, Raw};

/// Below this size one copy is cheaper than writing several slices.
const MIN_SIZE_TO_SLICE: usize = 4096;
const MAX_EDITS_TO_SLICE: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Edits(SmallVec<[(Range<usize>, CompactString); 1]>);

impl Edits {
    pub fn replace(&mut self, old: Raw<'_>, new: impl Into<CompactString>) {
        self.splice(old.range(), new);
    }

    /// Sets the member `key` of `object`, or adds it if `field` says that it is absent. The caller
    /// must escape `key`, and give `value` as JSON text.
    pub fn set(
        &mut self,
        object: Raw<'_>,
        key: &str,
        field: Field<'_>,
        value: &str,
    ) -> Result<(), Error> {
        match field.get()? {
            Some(old) => self.replace(old, value),
            None if object.is_object() => {
                let end = object.range().end - 1;
                let is_first =
                    inner(object).is_empty() && !self.0.iter().any(|(at, _)| at.start == end);
                let comma = if is_first { "" } else { "," };
                self.splice(end..end, format!("{comma}\"{key}\":{value}"));
            }
            None => return Err(Error::Expected("the message's body", "an object")),
        }
        Ok(())
    }

    pub fn splice(&mut self, range: Range<usize>, new: impl Into<CompactString>) {
        let new = new.into();
        match self.0.last_mut() {
            Some((last, text)) if last.end == range.start && text.is_empty() && new.is_empty() => {
                last.end = range.end;
            }
            _ => self.0.push((range, new)),
        }
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Those inside `range`, as edits to that range alone.
    pub fn within(mut self, range: Range<usize>) -> Self {
        self.0.retain_mut(|(at, _)| range.start <= at.start && at.end <= range.end);
        self.0.iter_mut().for_each(|(at, _)| *at = at.start - range.start..at.end - range.start);
        self
    }

    /// As edits to a text that has `distance` more bytes in front.
    pub fn moved(mut self, distance: usize) -> Self {
        self.0.iter_mut().for_each(|(at, _)| *at = at.start + distance..at.end + distance);
        self
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().map(|(range, _)| range.clone())
    }

    /// The bytes of memory that they take, at most.
    pub fn size(&self) -> usize {
        self.0.iter().map(|edit| size_of_val(edit) + edit.1.len()).sum()
    }

    pub fn apply(mut self, source: &Bytes) -> Pieces {
        if self.0.is_empty() {
            return source.clone().into();
        }
        self.0.sort_by_key(|(range, _)| range.start);
        if source.len() < MIN_SIZE_TO_SLICE || self.0.len() > MAX_EDITS_TO_SLICE {
            let mut length = 0;
            self.walk(source.len(), |kept, new| length += kept.len() + new.len());
            let mut copy = Vec::with_capacity(length);
            self.walk(source.len(), |kept, new| {
                copy.extend_from_slice(&source[kept]);
                copy.extend_from_slice(new.as_bytes());
            });
            return Bytes::from(copy).into();
        }
        let mut pieces = Pieces::default();
        self.walk(source.len(), |kept, new| {
            pieces.push(source.slice(kept));
            pieces.push(std::mem::take(new).into_string().into());
        });
        pieces
    }

    /// Visits each untouched range with the text that follows it.
    fn walk(&mut self, length: usize, mut visit: impl FnMut(Range<usize>, &mut CompactString)) {
        let mut at = 0;
        for (range, new) in &mut self.0 {
            // An edit inside a range that is already gone has nothing to apply to.
            if range.start >= at {
                visit(at..range.start, new);
                at = range.end;
            }
        }
        visit(at..length, &mut CompactString::default());
    }
}

/// What stands between an object's or an array's brackets.
pub fn inner(container: Raw<'_>) -> &str {
    let text = container.text();
    text.get(1..text.len() - 1).unwrap_or_default().trim_ascii()
}

/// A message as slices, so that a large one is edited without being copied.
#[derive(Clone, Debug, Default)]
pub struct Pieces {
    /// Empty only if the whole message is.
    first: Bytes,
    rest: VecDeque<Bytes>,
}

impl Pieces {
    pub fn push(&mut self, piece: Bytes) {
        if self.first.is_empty() {
            self.first = piece;
        } else if !piece.is_empty() {
            self.rest.push_back(piece);
        }
    }

    /// Takes up to `count` bytes off the front.
    pub fn split_to(&mut self, mut count: usize) -> Self {
        let mut front = Self::default();
        while count > 0 && !self.first.is_empty() {
            let piece = self.first.slice(..count.min(self.first.len()));
            count -= piece.len();
            self.advance(piece.len());
            front.push(piece);
        }
        front
    }

    pub fn into_bytes(mut self) -> Bytes {
        if self.rest.is_empty() { self.first } else { self.copy_to_bytes(self.remaining()) }
    }
}

impl From<Bytes> for Pieces {
    fn from(first: Bytes) -> Self {
        Self { first, rest: VecDeque::new() }
    }
}

impl Buf for Pieces {
    fn remaining(&self) -> usize {
        self.first.len() + self.rest.iter().map(Bytes::len).sum::<usize>()
    }

    fn chunk(&self) -> &[u8] {
        &self.first
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let first = self.first.chunks_vectored(slices);
        let free = slices[first..].iter_mut();
        first + free.zip(&self.rest).map(|(slice, piece)| *slice = IoSlice::new(piece)).count()
    }

    fn advance(&mut self, mut count: usize) {
        while count >= self.first.len()
            && let Some(next) = self.rest.pop_front()
        {
            count -= std::mem::replace(&mut self.first, next).len();
        }
        self.first.advance(count);
    }
}
