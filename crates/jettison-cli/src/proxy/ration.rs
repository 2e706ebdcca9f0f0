//! How much a connection may read at once.
//!
//! Large reads save system calls, but hyper sizes a connection's buffers by its reads, and keeps them. So a fixed
//! amount is shared among a thread's connections that have carried a large body, and the large responses that are
//! still on their way to callers.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};

use super::transport::BUFFER_BYTES;

const SHARED_BYTES: usize = 16 << 20;

/// Below this, system calls cost more than the memory is worth.
const LEAST_BYTES: usize = 32 << 10;

thread_local! {
    static SHARERS: Cell<usize> = const { Cell::new(0) };
}

/// One share. It must stay on one thread.
#[derive(Default)]
pub struct Ration {
    shares: bool,
}

impl Ration {
    /// Takes a share if a chunk of `length` shows that the body is a large one.
    pub fn hold(&mut self, length: usize) {
        if length >= LEAST_BYTES / 2 && !std::mem::replace(&mut self.shares, true) {
            SHARERS.set(SHARERS.get() + 1);
        }
    }

    pub fn poll_read(
        &mut self,
        source: &mut (impl AsyncRead + Unpin),
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if buf.remaining() < LEAST_BYTES {
            return Pin::new(source).poll_read(cx, buf);
        }
        self.hold(buf.remaining());
        let share = (SHARED_BYTES / SHARERS.get()).clamp(LEAST_BYTES, 2 * BUFFER_BYTES);
        // hyper doubles a buffer, whose size is a power of two, whenever a read fills it.
        let most = (1 << share.ilog2()) - 1;
        Pin::new(&mut source.take(most)).poll_read(cx, buf)
    }
}

impl Drop for Ration {
    fn drop(&mut self) {
        SHARERS.set(SHARERS.get() - usize::from(self.shares));
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;

    fn read(ration: &mut Ration) -> usize {
        let mut space = vec![0; BUFFER_BYTES];
        let (mut buf, mut cx) = (ReadBuf::new(&mut space), Context::from_waker(Waker::noop()));
        assert!(ration.poll_read(&mut tokio::io::repeat(1), &mut cx, &mut buf).is_ready());
        buf.filled().len()
    }

    #[test]
    fn reads_shrink_while_many_large_bodies_are_under_way() {
        let (mut ration, mut crowd) = (Ration::default(), [(); 1000].map(|()| Ration::default()));
        crowd.iter_mut().for_each(|other| other.hold(10));
        assert_eq!(read(&mut ration), BUFFER_BYTES);
        crowd.iter_mut().for_each(|other| other.hold(BUFFER_BYTES));
        assert_eq!(read(&mut ration), LEAST_BYTES - 1);
        drop(crowd);
        assert_eq!(read(&mut ration), BUFFER_BYTES);
    }
}
