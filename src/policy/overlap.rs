//! Finds the `allow` block that makes another's conditions pointless.

use super::blocks::{Block, Blocks};
use super::caller_index::Conditions;
use super::rules::{Allow, Policy};
use super::selector::Group;
use super::subject::Subject;

/// The blocks that could be broader than another, which are those that test no argument.
pub struct BroadBlocks<'p>(Blocks<Broad<'p>>);

struct Broad<'p>(&'p Allow);

impl<'p> BroadBlocks<'p> {
    pub fn of(policy: &'p Policy) -> Self {
        let broad = policy.allow.iter().filter(|(_, allow)| allow.arguments.is_empty());
        Self(broad.map(|(selector, allow)| (selector.clone(), Broad(allow))).collect())
    }

    /// The first other block that selects `subject`, and plainly passes every call that `allow` does.
    pub fn broader_than(&self, allow: &Allow, subject: &Subject<'_>) -> Option<&'p Allow> {
        let selection = self.0.covering(subject);
        let is_broader = |block: &usize| {
            let Broad(other) = self.0.get(*block);
            asks_less(other, allow) && !std::ptr::eq(*other, allow) && selection.has(*block)
        };
        let lists = selection.groups().flat_map(|group| candidates(group, allow));
        let first = lists.filter_map(|blocks| blocks.iter().copied().find(is_broader)).min()?;
        Some(self.0.get(first).0)
    }
}

impl Allow {
    pub fn is_unconditional(&self) -> bool {
        !self.read_only
            && self.audience.is_everyone()
            && self.scopes.is_empty()
            && self.arguments.is_empty()
    }
}

impl Block for Broad<'_> {
    fn conditions(&self) -> Conditions<'_> {
        Conditions { audience: Some(&self.0.audience), scopes: &self.0.scopes }
    }
}

/// A broader block is for every caller of `allow`, so looking one of those up finds it.
fn candidates<'g>(group: &'g Group, allow: &Allow) -> Vec<&'g [usize]> {
    let Some(index) = &group.callers else {
        return vec![&group.blocks];
    };
    let name = allow.audience.callers.as_ref().and_then(|names| names.iter().next());
    let claim = |key: &str| {
        let claim = allow.audience.claims.iter().find(|(own, _)| own == key);
        claim.and_then(|(_, values)| values.iter().next()).into_iter()
    };
    index.candidates(name.map(|name| &*name.0), claim, &allow.scopes)
}

fn asks_less(broad: &Allow, other: &Allow) -> bool {
    (!broad.read_only || other.read_only)
        && broad.scopes.iter().all(|scope| other.scopes.contains(scope))
        && broad.audience.contains(&other.audience)
}
