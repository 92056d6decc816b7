//! Batches small writes: they are queued, and sent once every task that is ready has run.
//!
//! A worker under load then makes its system calls in a burst. That wakes each peer once and not
//! once a message, and keeps the kernel's code and the gateway's from evicting each other from the
//! processor's caches. A worker with nothing else to do writes at once.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use futures_util::FutureExt;
use rustix::net::{SendFlags, send};
use tokio::io::{AsyncRead, AsyncWrite, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::Notify;

/// A socket queues no more than this. Copying more would cost more than batching saves.
const MAX_QUEUED_BYTES: usize = 4096;
const MAX_SPARE_BUFFERS: usize = 128;
/// A peer that has gone must not raise SIGPIPE. On Apple's systems the socket itself says so.
const FLAGS: SendFlags = cfg_select! {
    target_vendor = "apple" => SendFlags::empty(),
    _ => SendFlags::NOSIGNAL,
};

/// One for each worker, shared by its client and upstream sockets.
#[derive(Default)]
pub struct WriteBatcher {
    /// Each socket with queued bytes, once, and the waker of the task that wrote them.
    batch: RefCell<Vec<(Rc<SocketState>, Waker)>>,
    /// Empty buffers. The newest is reused first, since it is still in the processor's cache.
    spare_buffers: RefCell<Vec<Vec<u8>>>,
    batch_started: Notify,
    bytes_read: Cell<usize>,
}

/// A TCP stream whose small writes go through the batcher.
pub struct BatchedSocket {
    state: Rc<SocketState>,
    batcher: Rc<WriteBatcher>,
}

/// What a socket's owner can learn of it after giving it to hyper.
pub struct SocketWatch(Rc<SocketState>);

/// Shared with the batcher, so that queued bytes are sent even if the socket is dropped first.
struct SocketState {
    tcp: RefCell<TcpStream>,
    queued: RefCell<Vec<u8>>,
    is_in_batch: Cell<bool>,
    bytes_read: Cell<usize>,
    /// It was readable when it was last looked at, so nothing is waiting to hear of a hang-up.
    has_stopped_reading: Cell<bool>,
    is_write_blocked: Cell<bool>,
    retries_write: Cell<bool>,
}

impl WriteBatcher {
    pub fn socket(self: &Rc<Self>, tcp: TcpStream) -> BatchedSocket {
        let state = SocketState {
            tcp: tcp.into(),
            queued: RefCell::default(),
            is_in_batch: Cell::new(false),
            bytes_read: Cell::new(0),
            has_stopped_reading: Cell::new(false),
            is_write_blocked: Cell::new(false),
            retries_write: Cell::new(false),
        };
        BatchedSocket { state: Rc::new(state), batcher: self.clone() }
    }

    /// A count over all its sockets, which wraps.
    pub fn bytes_read(&self) -> usize {
        self.bytes_read.get()
    }

    /// Never returns. Spawn it as a task of its own, so that it runs after the tasks already ready.
    pub async fn run(self: Rc<Self>) {
        loop {
            self.batch_started.notified().await;
            for (state, writer) in self.batch.borrow_mut().drain(..) {
                state.is_in_batch.set(false);
                let mut queued = state.queued.take();
                if queued.is_empty() {
                    continue;
                }
                // A direct system call: through the C library, a small call costs 5% more.
                let written = send(&*state.tcp.borrow(), &queued, FLAGS).unwrap_or(0);
                // After a short or failed write, the writer sends the rest when it next reads or writes.
                if written < queued.len() {
                    state.queued.replace(queued.split_off(written));
                    writer.wake();
                }
                queued.clear();
                let mut spare_buffers = self.spare_buffers.borrow_mut();
                spare_buffers.truncate(MAX_SPARE_BUFFERS - 1);
                spare_buffers.push(queued);
            }
        }
    }
}

impl BatchedSocket {
    pub fn watch(&self) -> SocketWatch {
        SocketWatch(self.state.clone())
    }
}

impl SocketState {
    /// A flush has already reported these bytes as sent, so its caller may go on only to read.
    fn write_what_the_batch_left(&self, cx: &mut Context<'_>) {
        if !self.is_in_batch.get() {
            let _a_write_will_report_it = self.poll_write_queued(cx);
        }
    }

    fn poll_write_queued(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut queued = self.queued.borrow_mut();
        while !queued.is_empty() {
            let written = ready!(self.poll_send(cx, &[IoSlice::new(&queued)]))?;
            queued.drain(..written);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_send(&self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        let mut tcp = self.tcp.borrow_mut();
        let mut outcome = Pin::new(&mut *tcp).poll_write_vectored(cx, slices);
        if outcome.is_pending() && self.retries_write.get() {
            let first = slices.iter().find(|slice| !slice.is_empty());
            match first.map(|first| send(&*tcp, first, FLAGS)) {
                Some(Ok(written)) => outcome = Poll::Ready(Ok(written)),
                _ => self.retries_write.set(false),
            }
        }
        self.is_write_blocked.set(outcome.is_pending());
        outcome
    }
}

impl SocketWatch {
    /// Since it was last asked.
    pub fn take_bytes_read(&self) -> usize {
        self.0.bytes_read.take()
    }

    pub fn has_stopped_reading(&self) -> bool {
        self.0.has_stopped_reading.get()
    }

    /// Has `cx` woken by the next bytes or a hang-up, without reading.
    pub fn listen(&self, cx: &mut Context<'_>) {
        self.0.write_what_the_batch_left(cx);
        self.0.has_stopped_reading.set(self.0.tcp.borrow().poll_read_ready(cx).is_ready());
    }

    pub fn is_write_blocked(&self) -> bool {
        self.0.is_write_blocked.get()
    }

    /// The kernel reports room only once a third of its buffer is free, which a slow reader may take
    /// many seconds to make. After this, writes take whatever room there is.
    pub fn retry_write(&self) {
        self.0.retries_write.set(true);
    }

    /// Sees a hang-up even behind bytes that nobody has read.
    pub fn has_hung_up(&self) -> bool {
        let ready = self.0.tcp.borrow().ready(Interest::READABLE).now_or_never();
        matches!(ready, Some(Ok(ready)) if ready.is_read_closed())
    }
}

impl AsyncRead for BatchedSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (state, before) = (&self.state, buffer.filled().len());
        state.write_what_the_batch_left(cx);
        let outcome = Pin::new(&mut *state.tcp.borrow_mut()).poll_read(cx, buffer);
        let count = buffer.filled().len() - before;
        state.has_stopped_reading.set(count > 0);
        state.bytes_read.update(|total| total.wrapping_add(count));
        self.batcher.bytes_read.update(|total| total.wrapping_add(count));
        outcome
    }
}

impl AsyncWrite for BatchedSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let length = slices.iter().map(|slice| slice.len()).sum();
        if self.state.queued.borrow().len() + length > MAX_QUEUED_BYTES {
            ready!(self.state.poll_write_queued(cx))?;
            return self.state.poll_send(cx, slices);
        }
        let mut queued = self.state.queued.borrow_mut();
        if queued.capacity() == 0 {
            *queued = self.batcher.spare_buffers.borrow_mut().pop().unwrap_or_default();
        }
        queued.reserve(length);
        slices.iter().for_each(|slice| queued.extend_from_slice(slice));
        if !self.state.is_in_batch.replace(true) {
            let mut batch = self.batcher.batch.borrow_mut();
            if batch.is_empty() {
                self.batcher.batch_started.notify_one();
            }
            batch.push((self.state.clone(), cx.waker().clone()));
        }
        Poll::Ready(Ok(length))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// The batcher writes queued bytes before this worker sleeps, so a flush need not wait.
    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.state.is_in_batch.get() {
            Poll::Ready(Ok(()))
        } else {
            self.state.poll_write_queued(cx)
        }
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.state.poll_write_queued(cx))?;
        Pin::new(&mut *self.state.tcp.borrow_mut()).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;
    use std::time::Duration;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpSocket;
    use tokio::time::Instant;

    use super::*;
    use crate::net::signal::Signal;

    /// A batched socket and its peer, with the smallest buffers that the kernel allows.
    async fn connect(batcher: &Rc<WriteBatcher>) -> (BatchedSocket, TcpStream) {
        let [near, far] = [(); 2].map(|()| TcpSocket::new_v4().unwrap());
        near.set_send_buffer_size(1).unwrap();
        near.set_nodelay(true).unwrap();
        far.set_recv_buffer_size(1).unwrap();
        far.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let listener = far.listen(1).unwrap();
        let tcp = near.connect(listener.local_addr().unwrap()).await.unwrap();
        (batcher.socket(tcp), listener.accept().await.unwrap().0)
    }

    fn send_batch(batcher: &Rc<WriteBatcher>) {
        assert!(batcher.clone().run().now_or_never().is_none());
    }

    fn queued(socket: &BatchedSocket) -> usize {
        socket.state.queued.borrow().len()
    }

    async fn read(peer: &mut TcpStream, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        peer.read_exact(&mut bytes).await.unwrap();
        bytes
    }

    #[tokio::test(flavor = "local")]
    async fn a_reader_is_woken_wherever_its_tasks_budget_ran_out() {
        // tokio gives a task 128 reads a turn.
        for count in 120..136 {
            let (mut socket, mut peer) = connect(&Rc::default()).await;
            peer.write_all(&vec![0; count]).await.unwrap();
            let (caught_up, has_caught_up) = tokio::sync::oneshot::channel();
            let reader = tokio::task::spawn_local(async move {
                for _ in 0..count {
                    socket.read_u8().await.unwrap();
                }
                caught_up.send(()).unwrap();
                socket.read_u8().await.unwrap()
            });
            has_caught_up.await.unwrap();
            peer.write_u8(7).await.unwrap();
            let last = tokio::time::timeout(Duration::from_secs(60), reader).await;
            assert_eq!(last.expect("it was woken").unwrap(), 7);
        }
    }

    #[tokio::test(flavor = "local", start_paused = true)]
    async fn small_writes_wait_for_the_batch_and_not_for_a_timer() {
        let batcher = Rc::default();
        let (mut a, mut a_peer) = connect(&batcher).await;
        let (mut b, mut b_peer) = connect(&batcher).await;
        tokio::task::spawn_local(batcher.clone().run());
        let start = Instant::now();
        for _ in 0..2 {
            a.write_all(b"one ").await.unwrap();
            b.write_all(b"other").await.unwrap();
            a.write_all(b"two").await.unwrap();
            a.flush().await.unwrap();
            assert_eq!((queued(&a), queued(&b), batcher.batch.borrow().len()), (7, 5, 2));
            assert_eq!(read(&mut a_peer, 7).await, b"one two");
            assert_eq!(read(&mut b_peer, 5).await, b"other");
        }
        assert_eq!(Instant::now(), start);
    }

    #[tokio::test(start_paused = true)]
    async fn a_large_write_follows_what_is_queued_without_waiting_for_the_batch() {
        let (mut socket, mut peer) = connect(&Rc::default()).await;
        let large = [b'x'; MAX_QUEUED_BYTES + 1];
        socket.write_all(b"head").await.unwrap();
        let write = async {
            socket.write_all(&large).await.unwrap();
            socket.shutdown().await.unwrap();
        };
        let ((), received) = tokio::join!(write, read(&mut peer, 4 + large.len()));
        assert_eq!(received, [b"head", &large[..]].concat());
    }

    #[tokio::test(start_paused = true)]
    async fn a_short_write_wakes_the_writer_whose_flush_sends_the_rest_in_order() {
        let batcher = Rc::default();
        let (mut socket, mut peer) = connect(&batcher).await;
        let message: Vec<u8> = (0..=250).cycle().take(MAX_QUEUED_BYTES).collect();
        let (writer, mut unread) = (Signal::raised(), Vec::new());
        let mut cx = writer.take().unwrap();
        for _ in 0..1000 {
            assert!(Pin::new(&mut socket).poll_write(&mut cx, &message).is_ready());
            unread.extend_from_slice(&message);
            send_batch(&batcher);
            let unsent = queued(&socket);
            assert_eq!(writer.take().is_some(), unsent > 0);
            if unsent > 0 {
                let (flushed, received) =
                    tokio::join!(socket.flush(), read(&mut peer, unread.len()));
                flushed.unwrap();
                assert_eq!(received, std::mem::take(&mut unread));
            }
            if (1..message.len()).contains(&unsent) {
                return;
            }
        }
        panic!("the kernel never took part of a write");
    }

    #[tokio::test]
    async fn a_writer_that_only_waits_to_read_sends_the_rest_too() {
        for listens in [false, true] {
            let batcher = Rc::default();
            let (mut socket, mut peer) = connect(&batcher).await;
            let mut sent = 0;
            while queued(&socket) == 0 {
                sent += socket.write(&[0; MAX_QUEUED_BYTES]).await.unwrap();
                send_batch(&batcher);
            }
            let watch = socket.watch();
            let listen = std::future::poll_fn(|cx| {
                watch.listen(cx);
                Poll::<()>::Pending
            });
            tokio::select! {
                _ = socket.read_u8(), if !listens => panic!("the peer sent nothing"),
                () = listen, if listens => unreachable!(),
                () = tokio::time::sleep(Duration::from_secs(60)) => panic!("the rest never came"),
                received = read(&mut peer, sent) => assert_eq!(received, vec![0; sent]),
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_failed_write_is_reported_by_the_next_flush() {
        let batcher = Rc::default();
        let (mut socket, peer) = connect(&batcher).await;
        peer.set_zero_linger().unwrap();
        drop(peer);
        socket.read_u8().await.unwrap_err();
        socket.write_all(b"lost").await.unwrap();
        send_batch(&batcher);
        assert_eq!(socket.flush().await.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    }

    #[tokio::test(start_paused = true)]
    async fn queued_bytes_are_sent_before_a_shutdown_and_after_a_drop() {
        for shuts_down in [true, false] {
            let batcher = Rc::default();
            let (mut socket, mut peer) = connect(&batcher).await;
            socket.write_all(b"last").await.unwrap();
            if shuts_down {
                socket.shutdown().await.unwrap();
            }
            drop(socket);
            send_batch(&batcher);
            let mut received = Vec::new();
            peer.read_to_end(&mut received).await.unwrap();
            assert_eq!(received, b"last");
        }
    }
}
