//! Stop sequences, which no CLI takes: the text is cut here instead.

/// Passes text on up to the first stop sequence, holding back what may be the start of one.
#[derive(Debug)]
pub struct StopFilter {
    sequences: Vec<String>,
    held: String,
    pub hit: bool,
}

impl StopFilter {
    pub fn new(sequences: &[String]) -> Self {
        Self {
            sequences: sequences
                .iter()
                .filter(|text| !text.is_empty())
                .cloned()
                .collect(),
            held: String::new(),
            hit: false,
        }
    }

    /// The text that is now known to come before any stop sequence.
    pub fn push(&mut self, delta: &str) -> String {
        let mut text = self.flush() + delta;
        // The sequence that ends first wins, as it would if the text came a character at a time.
        let first = self
            .sequences
            .iter()
            .filter_map(|stop| text.find(stop).map(|at| (at + stop.len(), at)))
            .min();
        if let Some((_, at)) = first {
            self.hit = true;
            text.truncate(at);
            return text;
        }
        let longest = self
            .sequences
            .iter()
            .map(String::len)
            .max()
            .unwrap_or_default();
        let partial = (text.len().saturating_sub(longest)..text.len()).find(|&at| {
            text.get(at..)
                .is_some_and(|end| self.sequences.iter().any(|stop| stop.starts_with(end)))
        });
        self.held = text.split_off(partial.unwrap_or(text.len()));
        text
    }

    pub fn flush(&mut self) -> String {
        std::mem::take(&mut self.held)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_cut_does_not_depend_on_the_deltas(deltas in prop::collection::vec("[abé]{0,4}", 0..8), stops in prop::collection::vec("[abé]{2,4}", 0..3)) {
            let whole = deltas.concat();
            let expected = stops.iter().filter_map(|stop| whole.find(stop).map(|at| (at + stop.len(), at))).min().map_or(whole.len(), |(_, at)| at);
            let mut filter = StopFilter::new(&stops);
            let mut passed = String::new();
            for delta in &deltas {
                if !filter.hit {
                    passed += &filter.push(delta);
                }
            }
            prop_assert_eq!(passed + &filter.flush(), &whole[..expected]);
        }
    }
}
