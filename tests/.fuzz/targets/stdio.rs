//! However a process's output is cut into reads, each line comes whole, or is skipped for its size.

#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../../src/budget/mod.rs"]
mod budget;
#[path = "../../../src/buffer.rs"]
mod buffer;
#[path = "../../../src/upstream/stdio/output.rs"]
mod output;
#[path = "../../../src/sync.rs"]
mod sync;

mod upstream {
    pub mod failure {
        pub type Fault = crate::buffer::Error;
    }
}

use std::sync::Arc;

use futures_util::FutureExt;
use mcpgate_fuzz::mcp;
use tokio::io::{AsyncRead, AsyncReadExt, empty};

use output::{Line, Output, ids_in};

const MAX_READS: usize = 64;
/// A line that comes in one read is held to the limit only by the call that it answers.
const ONE_READ: usize = 32 << 10;

libfuzzer_sys::fuzz_target!(|input: ([u8; 3], u16, &[u8])| {
    let (sizes, limit, written) = input;
    let (budget, limit) = (Arc::<buffer::Budget>::default(), usize::from(limit));
    budget.set_limit(1 << 20);
    let mut output = Output::new(in_reads(written, sizes));
    let mut next = || output.next(|| (budget.clone(), limit)).now_or_never().expect("none waits");

    for expected in written.split_inclusive(|&byte| byte == b'\n') {
        let expected = expected.strip_suffix(b"\n").unwrap_or(expected);
        match next().expect("no line is lost") {
            Line::Whole(line) => {
                assert_eq!(line.bytes, expected);
                assert!(expected.len() <= limit.max(ONE_READ));
            }
            Line::Skipped { edges, .. } => {
                let (start, end) = edges.split_at(edges.len() / 2);
                assert!(expected.len() > limit && edges.len() == expected.len().min(1024));
                assert!(expected.starts_with(start) && expected.ends_with(end));
                if expected.starts_with(br#"{"id":7,"#) {
                    assert_eq!(ids_in(&edges).next().map(|id| id.text()), Some("7"));
                }
                ids_in(&edges).for_each(drop);
            }
        }
    }
    assert!(next().is_none());
});

fn in_reads(mut rest: &[u8], sizes: [u8; 3]) -> impl AsyncRead + Unpin {
    let mut reads: Box<dyn AsyncRead + Unpin> = Box::new(empty());
    for size in sizes.into_iter().cycle().take(MAX_READS) {
        let Some(read) = rest.split_off(..usize::from(size) + 1) else { break };
        reads = Box::new(reads.chain(read));
    }
    reads.chain(rest)
}
