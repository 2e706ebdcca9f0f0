//! The real binary between raw sockets or hyper and a scripted upstream.

mod connections;
mod dependencies;
mod drill;
mod failures;
mod forwarding;
mod harness;
mod http2;
mod operations;
mod simulate;
mod slots;
mod timeouts;
mod upstream;
