//! How many retries there may be, and how long each waits.

use std::time::Duration;

use super::Advice;

/// First attempts that pay for one retry.
const PRICE: i32 = 10;
/// A new caller may spend this much before it has earned it, so that its first call can be retried.
const ADVANCE: i32 = 2 * PRICE;
/// A long healthy spell must not pay for a storm.
const MOST_SAVED: i32 = 10 * PRICE;
const FIRST_BACKOFF: Duration = Duration::from_millis(25);
/// A call with no deadline gives up when it is told to wait longer than this.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The retries that one level has earned.
#[derive(Debug)]
pub(super) struct Budget {
    balance: i32,
    owed: i32,
}

impl Default for Budget {
    fn default() -> Self {
        Self { balance: ADVANCE, owed: ADVANCE }
    }
}

impl Budget {
    pub(super) fn earn(&mut self, first_attempts: u32) {
        let earned = i32::try_from(first_attempts).unwrap_or(i32::MAX);
        let repaid = earned.min(self.owed);
        self.owed -= repaid;
        self.balance = MOST_SAVED.min(self.balance.saturating_add(earned - repaid));
    }

    pub(super) fn spend(&mut self) -> bool {
        let affordable = self.balance >= PRICE;
        if affordable {
            self.balance -= PRICE;
        }
        affordable
    }
}

/// The pause after `attempts` attempts, or `None` if there should be no other.
pub(super) fn pause(
    attempts: u8,
    advice: Advice,
    time_left: Option<Duration>,
    random: &mut fastrand::Rng,
) -> Option<Duration> {
    let backoff = FIRST_BACKOFF * (1 << attempts.saturating_sub(1).min(6));
    let least = match advice {
        Advice::Never => return None,
        Advice::After(asked) => asked.max(backoff),
        Advice::None => backoff,
    };
    // Callers that were all told the same time must not all come back at it.
    let pause = least.saturating_add(backoff.max(least / 5).mul_f64(random.f64()));
    time_left.map_or(least <= LONGEST_PAUSE, |left| pause < left).then_some(pause)
}
