//! The `jettison` binary.

fn main() {}
