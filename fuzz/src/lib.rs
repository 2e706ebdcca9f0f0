//! What must hold of each parser, whatever its input. The test here tries seeded inputs, and `fuzz/run`
//! lets libFuzzer search for more.

mod arrivals;
mod baggage;
mod fleet;
mod labels;
mod paths;
mod policy;
mod timeouts;

/// Every parser's properties.
pub const TARGETS: [Target; 9] = [
    labels::TARGET,
    timeouts::TARGET,
    baggage::TARGET,
    policy::RATES,
    policy::FILE,
    paths::TARGET,
    fleet::TARGET,
    arrivals::ANY_TEXT,
    arrivals::KNOWN_TIMES,
];

/// One parser's properties.
#[derive(Clone, Copy)]
pub struct Target {
    /// Its name in `fuzz/run`.
    pub name: &'static str,
    /// Pieces of the parser's language, with which even random input gets far into it.
    words: &'static [&'static str],
    /// Panics if a property fails. Returns whether the parser made anything of the input.
    properties: fn(&[u8]) -> bool,
}

/// The bytes of an input that stand for words. Those above stay as they are, and are not UTF-8.
const WORD_BYTES: std::ops::Range<u8> = 0x80..0xf8;

impl Target {
    /// Panics if a property fails for `input`. Returns whether the parser made anything of it.
    pub fn check(&self, input: &[u8]) -> bool {
        let mut text = Vec::new();
        for &byte in input {
            match WORD_BYTES.contains(&byte) && !self.words.is_empty() {
                true => text.extend(self.words[usize::from(byte) % self.words.len()].bytes()),
                false => text.push(byte),
            }
        }
        let checked = std::panic::catch_unwind(|| (self.properties)(&text));
        checked.unwrap_or_else(|_| panic!("{} fails on \"{}\"", self.name, text.escape_ascii()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn input(target: &Target, random: &mut fastrand::Rng) -> Vec<u8> {
        let most = random.usize(1..=if target.words.is_empty() { 64 } else { 16 });
        let length = random.usize(..=most);
        let byte = |_| match target.words {
            [] if random.bool() => 0,
            [_, ..] if random.u8(..20) > 0 => random.u8(WORD_BYTES),
            _ => random.u8(..),
        };
        (0..length).map(byte).collect()
    }

    #[test]
    fn the_properties_hold_for_seeded_inputs() {
        let try_out = |target: Target| {
            let mut random = fastrand::Rng::with_seed(1);
            let understood = (0..50_000).filter(|_| target.check(&input(&target, &mut random)));
            assert_eq!(understood.take(100).count(), 100, "too few inputs of {} mean anything", target.name);
        };
        std::thread::scope(|scope| TARGETS.map(|target| _ = scope.spawn(move || try_out(target))));
    }

    #[test]
    fn the_script_runs_every_target() {
        let names = TARGETS.map(|target| target.name).join(" ");
        assert!(include_str!("../run").contains(&format!("targets=({names})")));
    }
}
