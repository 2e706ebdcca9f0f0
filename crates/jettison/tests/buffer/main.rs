//! The async buffer, as its users see it.

mod backpressure;
mod endings;
mod items;
mod redis_stream;
mod support;
mod traffic;
