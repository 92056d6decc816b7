//! One running copy of an upstream, whatever its transport.

use std::any::Any;
use std::fmt::Display;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytesize::ByteSize;

use super::failure::Fault;
use super::instance_state::InstanceState;
use crate::ticket::ReplicaValue;

/// A replica, or all the processes of a command.
#[derive(Clone)]
pub struct Instance(Arc<dyn InstanceState>);

impl<T: InstanceState> From<Arc<T>> for Instance {
    fn from(state: Arc<T>) -> Self {
        Self(state)
    }
}

impl Deref for Instance {
    type Target = dyn InstanceState;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl Instance {
    /// As its own transport knows it.
    pub(super) fn downcast<T: InstanceState>(&self) -> Option<Arc<T>> {
        (self.0.clone() as Arc<dyn Any + Send + Sync>).downcast().ok()
    }

    /// One of its own values, such as a task id, with what it takes to bring that back to it.
    pub fn value(&self, value: &str) -> ReplicaValue {
        let upstream = self.upstream().to_string();
        ReplicaValue { upstream, replica: self.ticket_address(), value: value.into() }
    }

    /// Says it now and then for each `topic`, since a fault usually recurs with every request.
    pub fn warn(&self, topic: &'static str, message: impl Display) {
        self.log_warning(topic, format_args!("{message}"));
    }

    /// Blames this instance for a reply that is too large. Other faults pass unchanged.
    pub fn report(&self, fault: Fault, max_message: usize) -> Fault {
        let Fault::TooLarge = fault else {
            return fault;
        };
        let limit = ByteSize(max_message as u64);
        let what = format_args!("sent a message larger than limits.reply_message ({limit})");
        self.misbehaved("size", &what)
    }

    pub fn foreign_replies(&self) -> u64 {
        self.foreign_reply_counter().load(Relaxed)
    }

    pub fn count_foreign_reply(&self) {
        self.foreign_reply_counter().fetch_add(1, Relaxed);
    }
}
