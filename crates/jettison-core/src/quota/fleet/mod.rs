//! Quotas that hold over many instances.
//!
//! In each exchange an instance posts a [`Tally`] of what its tenants asked for and used, and reads the
//! board. One instance at a time leads: it adds the tallies up in a ledger and writes the board, which
//! gives, for each tenant over quota, the fraction of each level to admit.
//!
//! A fraction, unlike a rate, is the same on every instance. It stays right when traffic moves, and it
//! works on an instance that sees the tenant once a minute. Tenants within quota are not on the board, so
//! no move can get them refused. The store only carries bytes, and no message holds a moment in time.

mod board;
mod follower;
mod ledger;
mod rations;
mod tally;
mod varint;

use std::time::Duration;

use self::board::Board;
pub(crate) use self::follower::Follower;
pub use self::follower::{FleetSnapshot, FleetState};
use self::ledger::Ledger;
use self::rations::{Habits, Rations};
pub(super) use self::tally::Line;
pub use self::tally::Tally;
use super::plans::Plans;
use crate::{Policy, Time};

/// The version of the messages. Instances share a store's keys only with those of the same version.
pub const FORMAT: u32 = 1;

/// What the store answers in one exchange.
#[derive(Clone, Debug, Default)]
pub struct Answer<B> {
    /// The latest board, unless it has expired.
    pub board: Option<B>,
    /// If this instance leads, the reports posted since they were last collected.
    pub reports: Option<Vec<B>>,
    /// If the lead was vacant, what an earlier leader saved and how long ago.
    pub saved: Option<(B, Duration)>,
}

/// What a leader has to write to the store.
#[derive(Clone, Debug)]
pub struct Post {
    /// The new board.
    pub board: Vec<u8>,
    /// Now and then, the usage that must outlive this leader.
    pub saved: Option<Vec<u8>>,
}

/// One instance's part in the exchange. It does its work outside the gate's lock.
///
/// After each [`pause`](Self::pause): post the [`report`](Self::report), give the answer to
/// [`hear`](Self::hear), write what that returns, and let the gate [`follow`](crate::Gate::follow).
#[derive(Debug)]
pub struct Member {
    id: u64,
    plans: Plans,
    board: Board,
    has_news: bool,
    /// When the board last changed.
    heard: Time,
    reported: Time,
    /// Whether the store has answered the last report.
    is_answered: bool,
    habits: Habits,
    ledger: Option<Ledger>,
    random: fastrand::Rng,
}

impl Member {
    /// `id` tells this instance from the others. Draw it at random.
    pub fn new(policy: &Policy, id: u64) -> Self {
        Self {
            id,
            plans: Plans::new(policy),
            board: Board::default(),
            has_news: false,
            heard: Time::ZERO,
            reported: Time::NEVER,
            is_answered: false,
            habits: Habits::new(id),
            ledger: None,
            random: fastrand::Rng::with_seed(id),
        }
    }

    /// Applies a new policy and keeps what tenants have used.
    pub fn reconfigure(&mut self, now: Time, policy: &Policy) {
        let plans = Plans::new(policy);
        if let Some(ledger) = self.ledger.as_mut().filter(|_| plans != self.plans) {
            ledger.carry_over(now, &plans, &self.plans);
        }
        self.plans = plans;
    }

    /// What tells this instance from the others.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The time until the next exchange. It grows with the fleet, and varies so that instances that
    /// started together drift apart.
    pub fn pause(&mut self) -> Duration {
        self.board.interval().mul_f64(0.95 + 0.1 * self.random.f64())
    }

    /// How long the lead, a board and a report last in the store.
    pub fn lease(&self) -> Duration {
        self.board.patience()
    }

    /// The message that reports `tally`.
    pub fn report(&mut self, now: Time, tally: &Tally) -> Vec<u8> {
        let (interval, covered) = (self.board.interval(), now - std::mem::replace(&mut self.reported, now));
        // What is admitted while nobody adds it up earns no share. A slow store stretches every exchange.
        if std::mem::take(&mut self.is_answered) && now - self.heard < 4 * interval.max(covered) {
            self.habits.note(now, interval.as_secs_f64(), tally);
        }
        tally.encode(self.id, covered)
    }

    /// Takes in the store's answer. Messages that cannot be read are left out.
    pub fn hear(&mut self, now: Time, answer: &Answer<impl AsRef<[u8]>>) -> Option<Post> {
        self.is_answered = true;
        if let Some(board) = answer.board.as_ref().and_then(|bytes| Board::decode(bytes.as_ref()))
            && board.serial != self.board.serial
        {
            (self.board, self.has_news, self.heard) = (board, true, now);
        }
        let Some(reports) = &answer.reports else {
            self.ledger = None;
            return None;
        };
        let ledger = self.ledger.get_or_insert_with(|| Ledger::new(self.id));
        if let Some((saved, age)) = &answer.saved {
            ledger.restore(now, &self.plans, saved.as_ref(), *age);
        }
        let board = ledger.review(now, &self.plans, &self.board, reports.iter().map(AsRef::as_ref))?;
        let post = Post { board: board.encode(), saved: ledger.save_if_due(now, &self.plans) };
        (self.board, self.has_news, self.heard) = (board, true, now);
        Some(post)
    }

    /// The board, if it has changed since this was last asked.
    fn news(&mut self) -> Option<&Board> {
        std::mem::take(&mut self.has_news).then_some(&self.board)
    }

    fn rations(&mut self) -> Rations {
        Rations::new(std::mem::replace(&mut self.habits, Habits::new(self.id)), self.board.instances, self.id)
    }
}
