//! Memory that is taken before it can be refused: heads, read buffers, queued frames, and the state
//! of connections and requests. A worker adds it up by itself, so a small call touches nothing shared.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::memory::Budget;

/// How far a worker's sum may be from what the other threads see.
const MAX_UNREPORTED: usize = 128 << 10;

/// A client connection or a worker, as its own thread charges it.
pub struct Holder {
    pub budget: Arc<Budget>,
    /// The upstream connections that its requests are using.
    pub upstream_connections: Cell<usize>,
    /// An upstream connection keeps a buffer as large as the largest head that it has sent.
    pub largest_head: Cell<usize>,
    /// Shared by all the holders of one worker.
    unreported: Rc<Cell<isize>>,
}

/// Overhead that counts until this is dropped.
pub struct Overhead {
    holder: Rc<Holder>,
    bytes: usize,
}

impl Holder {
    pub fn for_worker(budget: &Budget) -> Rc<Self> {
        Self::new(budget.with_new_account(), Rc::default())
    }

    /// For a connection of this worker's.
    pub fn for_connection(&self, budget: Arc<Budget>) -> Rc<Self> {
        Self::new(budget, self.unreported.clone())
    }

    pub fn hold(self: &Rc<Self>, bytes: usize) -> Overhead {
        self.change(bytes.cast_signed());
        Overhead { holder: self.clone(), bytes }
    }

    fn new(budget: Arc<Budget>, unreported: Rc<Cell<isize>>) -> Rc<Self> {
        let (upstream_connections, largest_head) = Default::default();
        Rc::new(Self { budget, upstream_connections, largest_head, unreported })
    }

    fn change_own(&self, bytes: isize) {
        let own = &self.budget.account.overhead;
        own.store(own.load(Relaxed).wrapping_add_signed(bytes), Relaxed);
    }

    fn change(&self, bytes: isize) {
        self.change_own(bytes);
        self.unreported.update(|unreported| unreported + bytes);
        if self.unreported.get().unsigned_abs() > MAX_UNREPORTED {
            self.budget.add_overhead(self.unreported.take());
        }
    }
}

impl Overhead {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// `holder` must be of the same worker.
    pub fn move_to(&mut self, holder: &Rc<Holder>) {
        self.holder.change_own(-self.bytes.cast_signed());
        holder.change_own(self.bytes.cast_signed());
        self.holder = holder.clone();
    }

    pub fn resize(&mut self, bytes: usize) {
        if bytes != self.bytes {
            self.holder.change(bytes.cast_signed() - self.bytes.cast_signed());
            self.bytes = bytes;
        }
    }
}

impl Drop for Overhead {
    fn drop(&mut self) {
        self.holder.change(-self.bytes.cast_signed());
    }
}
