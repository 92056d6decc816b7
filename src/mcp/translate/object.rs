//! One level of a JSON object, for adding and removing members. The others keep their text.

use std::borrow::Cow;
use std::fmt::{self, Display};

use crate::mcp::json::{Error, Raw, Reader, quote};

/// Only envelopes are opened, never arguments or content, so no honest object comes near this.
const MAX_MEMBERS: usize = 4096;
const USUAL_MEMBERS: usize = 6;
/// Each is inside the one before. Translation looks into them again and again.
const READ_AT_ONCE: [&str; 2] = ["params", "_meta"];

#[derive(Clone, Debug, Default)]
pub struct Object<'a>(Vec<Member<'a>>);

#[derive(Clone, Debug)]
struct Member<'a> {
    key: Cow<'a, str>,
    /// The key and its colon, if they were written by someone else.
    lead: Option<&'a str>,
    value: Cow<'a, str>,
    /// The value's own members, if they were read in the same pass.
    inner: Option<Object<'a>>,
}

impl<'a> Object<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let start = text.len() - text.trim_ascii_start().strip_prefix('{')?.len();
        let mut object = Self(Vec::with_capacity(USUAL_MEMBERS));
        Raw::parse_with(text, |reader| object.read(text, start, reader, &READ_AT_ONCE)).ok()?;
        Some(object)
    }

    pub fn from_bytes(bytes: &'a [u8]) -> Option<Self> {
        Self::parse(str::from_utf8(bytes).ok()?)
    }

    /// The JSON text of a member, unless that is `null`.
    pub fn get(&self, key: &str) -> Option<&str> {
        Some(&*self.member(key)?.value).filter(|value| *value != "null")
    }

    pub fn string(&self, key: &str) -> Option<String> {
        serde_json::from_str(self.get(key)?).ok()
    }

    /// Empty if the member is anything but an object.
    pub fn object(&self, key: &str) -> Object<'_> {
        self.view(key).into_owned()
    }

    /// Like `object`, for one that is only read.
    pub fn view(&self, key: &str) -> Cow<'_, Object<'_>> {
        match self.member(key) {
            Some(Member { inner: Some(inner), .. }) => Cow::Borrowed(inner),
            member => {
                Cow::Owned(member.and_then(|it| Object::parse(&it.value)).unwrap_or_default())
            }
        }
    }

    pub fn members(&self) -> impl ExactSizeIterator<Item = (&str, &str)> {
        self.0.iter().map(|member| (&*member.key, &*member.value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `value` is JSON text. It also replaces what a lenient parser would take for the same key.
    pub fn set(&mut self, key: impl Into<Cow<'a, str>>, value: impl Into<String>) {
        let member =
            Member { key: key.into(), lead: None, value: value.into().into(), inner: None };
        let is_same = |other: &Member<'_>| other.key.eq_ignore_ascii_case(&member.key);
        let Some(first) = self.0.iter().position(is_same) else {
            return self.0.push(member);
        };
        self.0.extract_if(first + 1.., |other| is_same(other)).for_each(drop);
        let lead = self.0[first].lead.filter(|_| self.0[first].key == member.key);
        self.0[first] = Member { lead, ..member };
    }

    pub fn remove(&mut self, key: &str) {
        self.0.retain(|member| !member.key.eq_ignore_ascii_case(key));
    }

    /// Changes the object under `key`, which is made if it is absent.
    pub fn edit(&mut self, key: &'static str, change: impl FnOnce(&mut Object<'_>)) {
        let mut inner = self.object(key);
        change(&mut inner);
        let text = inner.text();
        self.set(key, text);
    }

    /// Takes `keys` out of `_meta`, and `_meta` itself if nothing else is in it.
    pub fn remove_meta(&mut self, keys: &[&str]) {
        let mut meta = self.object("_meta");
        if keys.iter().any(|key| meta.get(key).is_some()) {
            keys.iter().for_each(|key| meta.remove(key));
            match (!meta.is_empty()).then(|| meta.text()) {
                Some(rest) => self.set("_meta", rest),
                None => self.remove("_meta"),
            }
        }
    }

    pub fn text(&self) -> String {
        let length = |it: &Member<'_>| it.lead.unwrap_or(&it.key).len() + it.value.len() + 4;
        let mut text = String::with_capacity(self.0.iter().map(length).sum::<usize>() + 2);
        text.push('{');
        for (index, Member { key, lead, value, .. }) in self.0.iter().enumerate() {
            text += if index == 0 { "" } else { "," };
            match lead {
                Some(lead) => text += lead,
                None => text.extend([&quote(key), ":"]),
            }
            text += value;
        }
        text + "}"
    }

    fn member(&self, key: &str) -> Option<&Member<'a>> {
        self.0.iter().rfind(|member| member.key == key)
    }

    /// Its members begin at `at` in `text`, and `nested` is the path of those to open too.
    fn read(
        &mut self,
        text: &'a str,
        mut at: usize,
        reader: &mut Reader<'a>,
        mut nested: &[&str],
    ) -> Result<Raw<'a>, Error> {
        reader.object(|reader, key| {
            let (start, mut inner) = (reader.position(), None);
            let value = match nested {
                [next, deeper @ ..] if *next == key && reader.peek() == Some(b'{') => {
                    // Once only, or repeating the key would multiply the bound on members.
                    nested = &[];
                    let inner = inner.insert(Self(Vec::with_capacity(USUAL_MEMBERS)));
                    inner.read(text, start + 1, reader, deeper)?
                }
                _ => reader.value()?,
            };
            let lead = &text[at..start];
            let lead = Some(lead.trim_ascii_start().strip_prefix(',').unwrap_or(lead));
            self.0.push(Member { key, lead, value: value.text().into(), inner });
            at = value.range().end;
            if self.0.len() > MAX_MEMBERS { Err(Error::TooDeep) } else { Ok(()) }
        })
    }
}

impl Display for Object<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text())
    }
}
