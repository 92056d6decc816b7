//! A letter as Redis carries it: `MAILBOX FROM CONTENT`. FROM is `-` if there is none. CONTENT is a
//! sealed letter, or `-`, which closes the mailbox.

use crate::ticket::{Binding, MailAddress, Seal, SealedLetter};

const NONE: &str = "-";

pub struct Frame<'a> {
    pub mailbox: u128,
    pub from: Option<MailAddress>,
    /// Absent if it closes the mailbox.
    content: Option<&'a str>,
}

impl<'a> Frame<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (mailbox, rest) = text.split_once(' ')?;
        let (from, content) = rest.split_once(' ')?;
        Some(Self {
            mailbox: u128::from_str_radix(mailbox, 16).ok()?,
            from: MailAddress::parse(from),
            content: Some(content).filter(|content| *content != NONE),
        })
    }

    pub fn closes(&self) -> bool {
        self.content.is_none()
    }

    pub fn open(&self, seal: &Seal) -> Option<SealedLetter> {
        seal.open(binding(&[&head(self.mailbox, self.from)]), self.content?)
    }
}

pub fn sealed(
    mailbox: u128,
    from: Option<MailAddress>,
    letter: &SealedLetter,
    seal: &Seal,
) -> String {
    let head = head(mailbox, from);
    format!("{head} {}", seal.seal(binding(&[&head]), letter))
}

pub fn closing(mailbox: u128) -> String {
    format!("{} {NONE}", head(mailbox, None))
}

fn head(mailbox: u128, from: Option<MailAddress>) -> String {
    format!("{mailbox:x} {}", from.map_or(NONE.into(), |from| from.to_string()))
}

fn binding<'a>(context: &'a [&'a str]) -> Binding<'a> {
    Binding { path: "", caller: "", context }
}
