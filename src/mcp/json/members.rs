//! Picking an object's members out by their keys, in the pass that checks it.

use super::reader::Reader;
use super::scan::{self, End};
use super::{Field, Raw, folds_to};

/// The members that are read from one kind of object.
pub trait Members<'a> {
    fn keys(&self) -> &[&'static str];
    fn field(&mut self, key: &[u8]) -> Option<&mut Field<'a>>;
}

/// Declares a struct of [`Field`]s, each beside its key.
macro_rules! members {
    ($visible:vis struct $name:ident { $($open:vis $field:ident: $key:expr,)* }) => {
        #[derive(Debug, Default)]
        $visible struct $name<'a> {
            $($open $field: Field<'a>,)*
        }

        impl<'a> Members<'a> for $name<'a> {
            fn keys(&self) -> &[&'static str] {
                &[$($key),*]
            }

            #[inline(always)]
            fn field(&mut self, key: &[u8]) -> Option<&mut Field<'a>> {
                $(if key == $key.as_bytes() { return Some(&mut self.$field); })*
                None
            }
        }
    };
}
pub(in crate::mcp) use members;

/// For keys that have no struct.
pub struct Picked<'a, const N: usize>(pub [&'static str; N], pub [Field<'a>; N]);

impl<'a> Reader<'a> {
    /// Passes over one value. If it is an object, `members` keeps its own, and `pass` passes over
    /// each member's value that may hold more.
    #[inline]
    pub fn fill(
        self,
        members: &mut impl Members<'a>,
        mut pass: impl FnMut(Self, &[u8]) -> End,
    ) -> End {
        if self.peek() != Some(b'{') {
            return self.skip();
        }
        let bytes = self.text.as_bytes();
        scan::entries(bytes, self.at, self.depth, b'}', |at| {
            let decoded;
            let plain = scan::plain_string(bytes, at);
            let (name, end) = match plain {
                Some(end) => (&bytes[at + 1..end - 1], end),
                None => {
                    decoded = self.inside(at).name()?;
                    (decoded.0.as_bytes(), decoded.1)
                }
            };
            let value = self.inside(scan::colon(bytes, end)?);
            let string = scan::plain_string(bytes, value.at);
            let end = string.map_or_else(|| pass(value, name), Ok)?;
            if let Some(field @ Field::Absent) = members.field(name) {
                *field = Field::Found(Raw { is_plain: string.is_some(), ..value.until(end) });
            } else if plain.is_none() || members.keys().iter().any(|key| resembles(key, name)) {
                note_ambiguity(members, name);
            }
            Ok(end)
        })
    }
}

/// A quick test that `key` passes, and so does every other spelling of it in ASCII.
#[inline(always)]
fn resembles(key: &str, name: &[u8]) -> bool {
    let last = |text: &[u8]| text.last().map(u8::to_ascii_lowercase);
    key.len() == name.len() && last(key.as_bytes()) == last(name)
}

/// For a name that is repeated, or that may be another spelling of a key.
#[cold]
fn note_ambiguity<'a>(members: &mut dyn Members<'a>, name: &[u8]) {
    let name = String::from_utf8_lossy(name);
    if let Some(key) = members.keys().iter().copied().find(|key| folds_to(&name, key))
        && let Some(field) = members.field(key.as_bytes())
    {
        *field = Field::Ambiguous(key);
    }
}

impl<'a, const N: usize> Members<'a> for Picked<'a, N> {
    fn keys(&self) -> &[&'static str] {
        &self.0
    }

    fn field(&mut self, key: &[u8]) -> Option<&mut Field<'a>> {
        self.1.get_mut(self.0.iter().position(|known| known.as_bytes() == key)?)
    }
}
