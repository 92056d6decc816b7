//! Who is calling, and whom a block is for.

use std::collections::BTreeSet;
use std::fmt;
use std::time::SystemTime;

use foldhash::HashSet;
use serde_json::{Map, Value};

use super::pattern::Pattern;
use super::pattern_set::PatternSet;

#[derive(Debug, Default, PartialEq)]
pub struct Caller {
    /// `issuer:subject`, `key:name` or `cert:name`.
    pub name: String,
    pub claims: Map<String, Value>,
    pub scopes: Vec<String>,
    pub expires: Option<SystemTime>,
}

#[derive(Default)]
pub struct Audience {
    /// `None` is everyone, and an empty list no one.
    pub callers: Option<PatternSet>,
    /// Each claim, and the values of which it must have one.
    pub claims: Vec<(String, HashSet<Value>)>,
}

impl Caller {
    /// The values of a claim: itself, or its items if it is a list. `key` may be a JSON Pointer.
    pub fn claim(&self, key: &str) -> &[Value] {
        match self.whole_claim(key) {
            None | Some(Value::Null) => &[],
            Some(Value::Array(items)) => items,
            Some(one) => std::slice::from_ref(one),
        }
    }

    pub fn whole_claim(&self, key: &str) -> Option<&Value> {
        match key.strip_prefix('/') {
            None => self.claims.get(key),
            Some(pointer) => {
                let (first, rest) = pointer.split_at(pointer.find('/').unwrap_or(pointer.len()));
                self.claims.get(&unescape_step(first)).and_then(|claim| claim.pointer(rest))
            }
        }
    }
}

impl Audience {
    pub fn is_everyone(&self) -> bool {
        self.callers.is_none() && self.claims.is_empty()
    }

    /// Whether every caller in `other` is in this audience too. May say no where that is true but
    /// not evident from the patterns.
    pub fn contains(&self, other: &Self) -> bool {
        let covers = |ours: &PatternSet| {
            let is_covered = |theirs: &Pattern| ours.matches(&theirs.0);
            other.callers.as_ref().is_some_and(|theirs| theirs.iter().all(is_covered))
        };
        self.callers.as_ref().is_none_or(covers)
            && self.claims.iter().all(|claim| other.claims.contains(claim))
    }

    /// The config key (`callers` or `claims`) whose condition `caller` fails, if any.
    pub fn unmet(&self, caller: Option<&Caller>) -> Option<&'static str> {
        let Some(caller) = caller else {
            return (!self.is_everyone()).then_some("callers");
        };
        let is_named = |names: &PatternSet| names.matches(&caller.name);
        let holds = |(key, wanted): &(String, HashSet<Value>)| {
            caller.claim(key).iter().any(|value| wanted.contains(value))
        };
        if !self.callers.as_ref().is_none_or(is_named) {
            return Some("callers");
        }
        (!self.claims.iter().all(holds)).then_some("claims")
    }
}

/// In a fixed order, so that equal audiences read the same.
impl fmt::Debug for Audience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sorted =
            |values: &HashSet<Value>| BTreeSet::from_iter(values.iter().map(Value::to_string));
        let claims = Vec::from_iter(self.claims.iter().map(|(key, values)| (key, sorted(values))));
        f.debug_struct("Audience").field("callers", &self.callers).field("claims", &claims).finish()
    }
}

/// One step of a JSON Pointer.
pub fn unescape_step(step: &str) -> String {
    step.replace("~1", "/").replace("~0", "~")
}
