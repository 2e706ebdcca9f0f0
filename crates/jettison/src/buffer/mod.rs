//! A bounded async buffer, for work that is not a request: logs, events, prices, jobs.
//!
//! It has any number of [`Sender`]s and [`Receiver`]s, and cannot be built without a [`Bound`] and a
//! [`WhenFull`] policy. Every item is delivered, handed back to its sender, or dropped with a [`DropReason`].
//!
//! ```
//! use jettison::Level;
//! use jettison::buffer::{self, Bound, Item, WhenFull};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (sender, receiver) = buffer::builder::<&str>(Bound::Items(1), WhenFull::Shed)
//!     .on_drop(|line, reason| eprintln!("dropped {:?}: {reason}", *line))
//!     .build()?;
//! sender.send(Item::new("cache miss").with_level(Level::Sheddable)).await?;
//! sender.send("payment failed").await?;
//! assert_eq!(receiver.recv().await.as_deref(), Some(&"payment failed"));
//! # Ok(())
//! # }
//! ```

mod builder;
mod claim;
mod item;
#[cfg(all(test, jettison_loom))]
mod races;
mod receiver;
mod sender;
mod sending;
mod shared;
mod tenant;
mod waiters;

pub use jettison_core::buffer::{
    Bound, BufferSnapshot, Counts, DropReason, Drops, InvalidBound, Load, Rejection, WhenFull,
};

pub use self::builder::{Builder, builder};
pub use self::claim::Claim;
pub use self::item::Item;
pub use self::receiver::Receiver;
pub use self::sender::{SendError, Sender};
pub use self::tenant::Tenant;
