//! Under `fuzz/run` this is libFuzzer, on the target that `FUZZ_TARGET` names. In any other build it
//! replays saved inputs.
//!
//! It is an example and not a binary, since `cargo install --git` wants only one package to have those.

#![cfg_attr(fuzzing, no_main)]

use std::sync::LazyLock;

use jettison_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").unwrap_or_default();
    let target = TARGETS.iter().find(|target| target.name == name);
    target.unwrap_or_else(|| panic!("set FUZZ_TARGET to one of {:?}", TARGETS.map(|target| target.name)))
});

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    TARGET.check(input);
});

#[cfg(not(fuzzing))]
fn main() -> std::io::Result<()> {
    for file in std::env::args_os().skip(1) {
        TARGET.check(&std::fs::read(file)?);
    }
    Ok(())
}
