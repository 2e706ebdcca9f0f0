//! Connecting to an upstream whose listen backlog is full.
//!
//! Such an upstream drops the SYN, and the kernel tries again only a second later. A few requests would then
//! take seconds while the rest stay quick, which hides the queue from the limit. So once a SYN seems lost,
//! dials take turns and are repeated promptly. The wait is then even, and grows with the number in flight.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

/// A SYN counts as lost after four times the usual time to connect, and at least this.
const LEAST_PATIENCE: Duration = Duration::from_millis(20);
/// Until a connection has been made.
const FIRST_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Redial {
    usual: Cell<Option<Duration>>,
    /// Brief, so that one packet lost on the way to a distant upstream holds up few dials.
    take_turns_until: Cell<Option<Instant>>,
    turn: Mutex<()>,
}

impl Redial {
    /// Tries until there is an answer, so the caller must bound it.
    pub async fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let mut turn = None;
        if self.is_crowded() {
            turn = Some(self.turn.lock().await).filter(|_| self.is_crowded());
        }
        let mut patience = self.patience();
        loop {
            let began = Instant::now();
            if let Ok(answer) = timeout(patience, TcpStream::connect(address)).await {
                let took = began.elapsed();
                return answer.inspect(|_| {
                    self.usual.set(Some(self.usual.get().map_or(took, |usual| (7 * usual + took) / 8)))
                });
            }
            self.take_turns_until.set(Some(Instant::now() + 2 * patience));
            if turn.is_some() {
                // The upstream may also have moved further away.
                patience += patience / 2;
            } else {
                turn = Some(self.turn.lock().await);
                patience = self.patience();
            }
        }
    }

    fn is_crowded(&self) -> bool {
        self.take_turns_until.get().is_some_and(|until| Instant::now() < until)
    }

    fn patience(&self) -> Duration {
        self.usual.get().map_or(FIRST_PATIENCE, |usual| LEAST_PATIENCE.max(4 * usual))
    }
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use tokio::net::TcpSocket;
    use tokio::task::{JoinSet, LocalSet};

    use super::super::dial::in_time;
    use super::*;

    /// Left to the kernel, about two would get through each second, and the rest would time out.
    #[tokio::test]
    async fn many_dials_get_through_a_backlog_of_one() {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let listener = socket.listen(1).unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while listener.accept().await.is_ok() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        });
        let (redial, local, mut dials) = (Rc::new(Redial::default()), LocalSet::new(), JoinSet::new());
        for redial in std::iter::repeat_n(redial, 30) {
            dials.spawn_local_on(async move { in_time(redial.connect(address)).await.is_ok() }, &local);
        }
        assert_eq!(local.run_until(dials.join_all()).await, [true; 30]);
    }
}
