//! The gate and the server layer, through the public API. All but `sockets` run on paused time.

mod admin;
mod client;
mod gate;
mod labels;
mod load;
mod outcomes;
mod pressure;
mod refusals;
mod reported;
mod slots;
#[cfg(all(feature = "axum", feature = "tonic"))]
mod sockets;
mod streams;
mod support;
mod tenants;
