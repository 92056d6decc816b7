//! The names that clients see, and the upstream's own.

use std::borrow::Cow;

use super::rules::Policy;
use super::subject::SubjectKind;

impl Policy {
    /// The upstream's name for what a client calls `shown`. `None` if that is no name of this
    /// upstream's: it lacks the `prefix`, or its tool has been renamed.
    pub fn own_name<'n>(&'n self, kind: SubjectKind, shown: &'n str) -> Option<&'n str> {
        if !kind.takes_prefix() {
            return Some(shown);
        }
        let own = shown.strip_prefix(&self.prefix);
        if kind != SubjectKind::Tool || !self.tools.renames_any() {
            return own;
        }
        self.tools.renamed_to(shown).or(own.filter(|own| self.tools.new_name(own).is_none()))
    }

    /// What clients call `own`. `None` if another tool has been given that name.
    pub fn shown_name<'n>(&'n self, kind: SubjectKind, own: &'n str) -> Option<Cow<'n, str>> {
        let is_tool = kind == SubjectKind::Tool;
        if let Some(new) = self.tools.new_name(own).filter(|_| is_tool) {
            return Some(new.into());
        }
        let shown = match kind.takes_prefix() && !self.prefix.is_empty() {
            true => Cow::Owned([&self.prefix, own].concat()),
            false => Cow::Borrowed(own),
        };
        (!is_tool || self.tools.renamed_to(&shown).is_none()).then_some(shown)
    }
}
