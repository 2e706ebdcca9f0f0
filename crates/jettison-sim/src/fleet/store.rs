use std::rc::Rc;
use std::time::Duration;

use jettison_core::Time;
use jettison_core::fleet::{Answer, Member, Tally};

type Bytes = Rc<[u8]>;

/// What the store has had to do.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// Round trips.
    pub calls: u64,
    /// Bytes of messages received.
    pub bytes_in: u64,
    /// Bytes of messages sent.
    pub bytes_out: u64,
}

/// A model of the store's four keys.
#[derive(Debug, Default)]
pub struct Store {
    /// While this is set, every exchange fails.
    pub is_down: bool,
    /// How long each call keeps its instance waiting.
    pub delay: Duration,
    /// What it has done so far.
    pub load: Load,
    reports: Vec<Bytes>,
    /// With the time at which each expires.
    leader: Option<(u64, Duration)>,
    board: Option<(Bytes, Duration)>,
    /// With the time at which it was written.
    saved: Option<(Bytes, Duration)>,
}

impl Store {
    /// Forgets every key.
    pub fn flush(&mut self) {
        *self = Self { is_down: self.is_down, delay: self.delay, load: self.load, ..Self::default() };
    }

    /// Says how many calls the instance made.
    pub(super) fn exchange(
        &mut self,
        now: Duration,
        members_now: Time,
        member: &mut Member,
        tally: &Tally,
    ) -> u32 {
        let report = member.report(members_now, tally);
        if self.is_down {
            return 1;
        }
        let report = self.receive(report);
        self.reports.push(report);
        self.load.calls += 1;
        let board = self.board.clone().filter(|(_, expires)| *expires > now).map(|(board, _)| board);
        let mut answer = Answer { board, reports: None, saved: None };
        let leader = self.leader.filter(|&(_, expires)| expires > now).map(|(id, _)| id);
        if leader.is_none_or(|id| id == member.id()) {
            self.leader = Some((member.id(), now + member.lease()));
            answer.reports = Some(std::mem::take(&mut self.reports));
            answer.saved =
                self.saved.clone().filter(|_| leader.is_none()).map(|(saved, at)| (saved, now - at));
        }
        let sent = answer.board.iter().chain(answer.reports.iter().flatten());
        self.load.bytes_out += sent.map(|bytes| bytes.len() as u64).sum::<u64>();
        let Some(post) = member.hear(members_now, &answer) else { return 1 };
        self.load.calls += 1;
        self.board = Some((self.receive(post.board), now + member.lease()));
        if let Some(saved) = post.saved {
            self.saved = Some((self.receive(saved), now));
        }
        2
    }

    fn receive(&mut self, message: Vec<u8>) -> Bytes {
        self.load.bytes_in += message.len() as u64;
        message.into()
    }
}
