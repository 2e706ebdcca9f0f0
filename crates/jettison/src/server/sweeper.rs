//! Takes slots back from exchanges that have stalled. They cannot do it themselves, because a server does
//! not poll a body whose client has stopped reading.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::exchange::{Exchange, Link};

/// Half of the shortest stall.
const PERIOD: Duration = Duration::from_millis(25);

/// A task runs only while the list holds something. The list is bounded by the slots in flight, plus those
/// that ended since the last sweep.
#[derive(Default)]
pub(super) struct Sweeper(Arc<Mutex<List>>);

#[derive(Default)]
struct List {
    links: Vec<Link>,
    has_task: bool,
}

impl Sweeper {
    pub(super) fn watch(&self, link: Link) {
        let mut list = self.0.lock();
        if list.has_task {
            list.links.push(link);
        } else if let Ok(runtime) = Handle::try_current() {
            list.links.push(link);
            list.has_task = true;
            drop(list);
            runtime.spawn(Task(Some(self.0.clone())).run());
        }
    }
}

/// Holds the list until it is empty. If its runtime shuts down first, the next `watch` starts a new task.
struct Task(Option<Arc<Mutex<List>>>);

impl Task {
    async fn run(mut self) {
        while let Some(list) = &self.0 {
            tokio::time::sleep(PERIOD).await;
            // Exchanges are locked before the list, so the list is not held while they are visited.
            let mut links = mem::take(&mut list.lock().links);
            links.retain(|link| link.report(Exchange::on_sweep).unwrap_or(false));

            let mut list = list.lock();
            links.append(&mut list.links);
            list.has_task = !links.is_empty();
            list.links = links;
            if !list.has_task {
                drop(list);
                self.0 = None;
            }
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        if let Some(list) = &self.0 {
            list.lock().has_task = false;
        }
    }
}
