//! Counts the messages in a gRPC body, which is how a stream is told from a unary call.

/// Each message starts with a compression flag and a four-byte length.
const PREFIX: u8 = 5;

#[derive(Debug, Default)]
pub(super) struct Messages {
    /// Messages begun. Counting stops at two.
    begun: u8,
    prefix_read: u8,
    /// The length while its prefix is being read, and then the bytes still to come.
    remaining: u32,
}

impl Messages {
    pub(super) fn read(&mut self, mut chunk: &[u8]) {
        while let Some((byte, rest)) = chunk.split_first().filter(|_| !self.several()) {
            if self.prefix_read < PREFIX {
                match self.prefix_read {
                    0 => self.begun += 1,
                    _ => self.remaining = self.remaining << 8 | u32::from(*byte),
                }
                self.prefix_read += 1;
                chunk = rest;
            } else {
                let skipped = chunk.len().min(self.remaining as usize);
                self.remaining -= skipped as u32;
                chunk = &chunk[skipped..];
            }
            if self.prefix_read == PREFIX && self.remaining == 0 {
                self.prefix_read = 0;
            }
        }
    }

    pub(super) fn several(&self) -> bool {
        self.begun > 1
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_count_does_not_depend_on_how_the_body_is_cut(
            lengths in prop::collection::vec(0..600_u32, 0..4),
            cut in 1..700_usize,
        ) {
            let message = |length: &u32| [&[0][..], &length.to_be_bytes(), &vec![1; *length as usize]].concat();
            let body: Vec<u8> = lengths.iter().flat_map(message).collect();
            let mut messages = Messages::default();
            body.chunks(cut).for_each(|chunk| messages.read(chunk));
            prop_assert_eq!(messages.several(), lengths.len() > 1);
        }
    }
}
