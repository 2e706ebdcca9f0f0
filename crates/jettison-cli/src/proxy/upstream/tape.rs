//! A request body that remembers its start, so that a request which the upstream declined can be sent again.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};

use super::Admitted;
use crate::proxy::failure::BoxError;

/// Past either bound the recording is dropped, and the request cannot be sent again.
pub const REPLAY_BYTES: usize = 64 * 1024;
const MAX_CHUNKS: usize = 64;

pub struct Tape {
    reel: Rc<RefCell<Reel>>,
    attempt: u32,
    played: usize,
}

struct Reel {
    body: Admitted,
    recording: Vec<Bytes>,
    /// Everything read from `body` so far is in `recording`.
    complete: bool,
    failed: bool,
    attempt: u32,
}

impl Tape {
    pub fn new(body: Admitted) -> Self {
        let reel = Reel { body, recording: Vec::new(), complete: true, failed: false, attempt: 0 };
        Self { reel: Rc::new(RefCell::new(reel)), attempt: 0, played: 0 }
    }

    /// The body from its start.
    pub fn play(&self) -> Self {
        Self { reel: self.reel.clone(), attempt: self.reel.borrow().attempt, played: 0 }
    }

    /// Cuts off earlier attempts, and says whether another can be played.
    pub fn rewind(&self) -> bool {
        let mut reel = self.reel.borrow_mut();
        reel.attempt += 1;
        reel.complete
    }

    pub fn stop_recording(&self) {
        self.reel.borrow_mut().complete = false;
    }

    pub fn has_failed(&self) -> bool {
        self.reel.borrow().failed
    }
}

impl Body for Tape {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        let reel = &mut *this.reel.borrow_mut();
        if this.attempt != reel.attempt {
            return Poll::Ready(Some(Err("the request moved to another connection".into())));
        }
        if let Some(chunk) = reel.recording.get(this.played) {
            this.played += 1;
            return Poll::Ready(Some(Ok(Frame::data(chunk.clone()))));
        }
        let Some(frame) = ready!(Pin::new(&mut reel.body).poll_frame(cx)) else { return Poll::Ready(None) };
        reel.failed |= frame.is_err();
        let fits = |chunk: &&Bytes| {
            reel.complete
                && reel.recording.len() < MAX_CHUNKS
                && reel.recording.iter().map(Bytes::len).sum::<usize>() + chunk.len() <= REPLAY_BYTES
        };
        if let Some(chunk) = frame.as_ref().ok().and_then(Frame::data_ref).filter(fits) {
            reel.recording.push(chunk.clone());
            this.played += 1;
        } else {
            reel.complete = false;
            reel.recording = Vec::new();
        }
        Poll::Ready(Some(frame))
    }

    fn is_end_stream(&self) -> bool {
        let reel = self.reel.borrow();
        self.attempt == reel.attempt && self.played >= reel.recording.len() && reel.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let reel = self.reel.borrow();
        let recorded: usize = reel.recording.iter().skip(self.played).map(Bytes::len).sum();
        let rest = reel.body.size_hint().exact();
        rest.map_or_else(SizeHint::default, |rest| SizeHint::with_exact(rest + recorded as u64))
    }
}
