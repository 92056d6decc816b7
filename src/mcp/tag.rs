//! Tags make ids unique on the way to an upstream, and show whose a reply is on the way back.
//!
//! The id `7` travels as `"mg-<tag>-n7"` and `"abc"` as `"mg-<tag>-sabc"`, so that the original can
//! be restored with no table.

use arrayvec::ArrayString;
use compact_str::CompactString;
use http::HeaderValue;
use serde::{Deserialize, Serialize};

use super::json::{self, Raw};

const OPENING: &str = "\"mg-";
const DIGITS: usize = 32;

/// What stands for a tagged id at a server that takes only integers. They fit in 32 signed bits, and
/// are above the ids that a server counts up for its own requests.
pub const INTEGERS: std::ops::Range<u32> = 1 << 20..1 << 31;

/// 128 bits, held as hex digits because that is how they are used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u128", from = "u128")]
pub struct Tag(ArrayString<DIGITS>);

/// Part of a tagged id that the client cannot choose. A session's requests share a tag and the
/// client picks the rest of each id, so this is what keeps ids of different kinds from being equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdSpace {
    Main,
    /// For list requests, so that a list cannot pose as the response to another request and escape
    /// filtering.
    List,
    /// For writes that `once` guards. They must run to their result, so no cancellation may name
    /// them.
    Once,
    /// For calls whose result a hook must see, so that it reaches the client by no other request.
    Hooked,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Owner {
    /// The id has this tag. Holds the JSON text of the client's own id.
    This(CompactString),
    Another,
    Untagged,
}

impl Tag {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn to_header(self) -> HeaderValue {
        HeaderValue::from_str(self.as_str()).expect("hex digits are a valid header value")
    }

    /// The JSON text that goes upstream in place of `id`, a string or a number.
    pub fn wrap(&self, id: Raw<'_>, space: IdSpace) -> String {
        let mut wrapped = String::with_capacity(2 * DIGITS + id.text().len());
        wrapped = wrapped + OPENING + self.as_str() + space.mark();
        match id.text().strip_prefix('"') {
            Some(rest) => wrapped + "-s" + rest,
            None => wrapped + "-n" + id.text() + "\"",
        }
    }

    pub fn owner(&self, id: Raw<'_>) -> Owner {
        let Some(tagged) = id.text().strip_prefix(OPENING) else {
            return Owner::Untagged;
        };
        let original = tagged.strip_prefix(self.as_str()).and_then(|rest| {
            let rest = rest.get(IdSpace::of(id).mark().len()..)?;
            if let Some(string) = rest.strip_prefix("-s") {
                return Some(CompactString::const_new("\"") + string);
            }
            // The upstream wrote this text and it goes to the client unquoted, so it must be
            // checked to be a number.
            let number = rest.strip_prefix("-n")?.strip_suffix('"')?;
            json::is_number(number).then(|| number.into())
        });
        original.map_or(Owner::Another, Owner::This)
    }
}

impl IdSpace {
    pub fn of(id: Raw<'_>) -> Self {
        let rest = id.text().get(OPENING.len() + DIGITS..).unwrap_or_default();
        // Earlier releases began the mark with a dot, and their streams can still be resumed.
        let word = rest.strip_prefix(['_', '.']);
        [Self::List, Self::Once, Self::Hooked]
            .into_iter()
            .find(|space| word.is_some_and(|word| word.starts_with(&space.mark()[1..])))
            .unwrap_or(Self::Main)
    }

    /// The Ruby SDK takes only letters, digits, `_` and `-` in an id.
    fn mark(self) -> &'static str {
        match self {
            Self::Main => "",
            Self::List => "_list",
            Self::Once => "_once",
            Self::Hooked => "_hook",
        }
    }
}

impl From<u128> for Tag {
    fn from(number: u128) -> Self {
        let mut digits = hex::Buffer::<{ DIGITS / 2 }>::new();
        Self(ArrayString::from(digits.format(&number.to_be_bytes())).expect("the digits fit"))
    }
}

impl From<Tag> for u128 {
    fn from(tag: Tag) -> Self {
        Self::from_str_radix(tag.as_str(), 16).expect("a tag is made from a number")
    }
}

/// Whether two ids, as JSON text, are one value. An upstream may escape a string differently.
pub fn same_id(a: &str, b: &str) -> bool {
    let string = |text| Raw::parse(text).ok().and_then(Raw::as_str);
    a == b || string(a).is_some_and(|a| Some(a) == string(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(tag: Tag, text: &str) -> Owner {
        tag.owner(Raw::parse(text).unwrap())
    }

    #[test]
    fn an_id_comes_back_as_it_was_spelled_and_only_to_its_tag() {
        for id in
            ["7", "-0", "1e3", "123456789012345678901234567890", r#""7""#, r#""""#, r#""\u00e9\"""#]
        {
            let wrapped = Tag::from(1).wrap(Raw::parse(id).unwrap(), IdSpace::Once);
            assert_eq!(owner(1.into(), &wrapped), Owner::This(id.into()));
            assert_eq!(owner(2.into(), &wrapped), Owner::Another);
            assert_eq!(owner(1.into(), id), Owner::Untagged);
        }
    }

    #[test]
    fn an_upstream_cannot_put_other_json_where_a_number_was() {
        let tag = Tag::from(1);
        for forged in ["1,2", "{}", "null", ""] {
            assert_eq!(owner(tag, &format!("\"mg-{}-n{forged}\"", tag.as_str())), Owner::Another);
        }
    }
}
