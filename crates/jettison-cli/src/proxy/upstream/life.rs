//! How long an idle connection may be kept for a request that cannot be sent twice.
//!
//! A request written just as the upstream closes cannot be told from one that it began. So connections are given
//! up at half the idle time that the upstream has been seen to allow.

use std::cell::Cell;
use std::time::Duration;

#[derive(Default)]
pub struct KnownLife(Cell<Duration>);

impl KnownLife {
    /// A connection is still open after being `idle`.
    pub fn learn(&self, idle: Duration) {
        self.0.set(self.0.get().max(idle));
    }

    /// A connection has closed, and the upstream may have restarted with a shorter timeout.
    pub fn forget(&self) {
        self.0.take();
    }

    pub fn allows(&self, idle: Duration) -> bool {
        idle <= self.0.get() / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_of_the_longest_life_seen_is_allowed_until_a_connection_closes() {
        let life = KnownLife::default();
        let allowed = || (1..=10).filter(|&seconds| life.allows(Duration::from_secs(seconds))).count();
        assert_eq!(allowed(), 0);
        life.learn(Duration::from_secs(8));
        life.learn(Duration::from_secs(2));
        assert_eq!(allowed(), 4);
        life.forget();
        assert_eq!(allowed(), 0);
    }
}
