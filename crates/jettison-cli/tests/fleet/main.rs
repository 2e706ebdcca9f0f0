//! Quotas shared through a real `redis-server`: by gates in this process, and by proxy processes.
#![cfg(unix)]

mod proxies;
mod servers;
mod stores;
