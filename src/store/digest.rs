//! Fixed-size keys for values that a client can make as long as it likes.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest([u8; 16]);

/// Stored records are found by what this makes, so it must never change.
pub struct Hasher(Context);

impl Digest {
    pub fn of(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut hasher = Hasher::default();
        for part in parts {
            hasher.add(part);
        }
        hasher.finish()
    }

    pub fn number(self) -> u128 {
        u128::from_be_bytes(self.0)
    }

    pub(super) fn random() -> Self {
        Self(crate::random::random())
    }
}

impl Hasher {
    /// Each part is hashed with its length, so that "ab", "c" and "a", "bc" differ.
    pub fn add(&mut self, part: impl AsRef<[u8]>) -> &mut Self {
        self.0.update(&(part.as_ref().len() as u64).to_be_bytes());
        self.0.update(part.as_ref());
        self
    }

    pub fn finish(self) -> Digest {
        let hash = self.0.finish();
        Digest(*hash.as_ref().first_chunk().expect("SHA-256 has 32 bytes"))
    }
}

impl Default for Hasher {
    fn default() -> Self {
        Self(Context::new(&SHA256))
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.number())
    }
}

impl FromStr for Digest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = hex::FromHex::from_hex(text.trim());
        bytes.map(Self).map_err(|_| "expected 32 hex digits")
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_of_any_length_are_hashed_after_their_lengths() {
        let parts = [0, 1, 170, 7, 192, 1000, 3].map(|length| vec![length as u8; length]);
        let framed = |part: &Vec<u8>| [&(part.len() as u64).to_be_bytes(), &part[..]].concat();
        let whole = aws_lc_rs::digest::digest(&SHA256, &parts.each_ref().map(framed).concat());
        assert_eq!(Digest::of(&parts).as_ref(), &whole.as_ref()[..16]);
    }
}
