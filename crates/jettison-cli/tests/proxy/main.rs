//! The real binary between raw sockets or hyper and a scripted upstream.

mod connections;
mod dependencies;
mod forwarding;
mod harness;
mod http2;
mod operations;
mod slots;
mod upstream;
