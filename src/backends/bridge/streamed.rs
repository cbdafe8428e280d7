//! Reconciles the text that a run has streamed with the `output` of its result.
//!
//! Bridges differ in what they put there: all their deltas, only the last message, or an answer that they never
//! streamed. Some trim it or put blank lines between messages, so comparisons skip white space.

use std::borrow::Cow;

#[derive(Default)]
pub struct Streamed {
    all: String,
    /// Where the text of the latest step that had any begins.
    latest: usize,
    /// Whether that step is the current one.
    current: bool,
}

impl Streamed {
    pub fn push(&mut self, delta: &str) {
        if !self.current && !delta.trim().is_empty() {
            (self.latest, self.current) = (self.all.len(), true);
        }
        self.all += delta;
    }

    pub fn end_step(&mut self) {
        self.current = false;
    }

    /// What has to be added to the current step so that `output` is neither lost nor doubled.
    pub fn missing<'a>(&self, output: &'a str) -> Cow<'a, str> {
        let latest = &self.all[self.latest..];
        // A new answer may well begin with the words of an earlier step.
        let after_latest =
            || after(output, latest).filter(|rest| self.current || rest.trim().is_empty());
        let same_end = || {
            visible(output)
                .rev()
                .zip(visible(latest).rev())
                .all(|(a, b)| a == b)
        };
        match after(output, &self.all).or_else(after_latest) {
            Some(rest) if rest.trim().is_empty() => "".into(),
            Some(rest) => rest.into(),
            None if !self.current => output.into(),
            None if same_end() || after(latest, output).is_some() => "".into(),
            None => format!("\n\n{output}").into(),
        }
    }
}

fn visible(text: &str) -> impl DoubleEndedIterator<Item = char> {
    text.chars().filter(|c| !c.is_whitespace())
}

/// What follows `start` in `text`, if `text` begins with it.
fn after<'a>(text: &'a str, start: &str) -> Option<&'a str> {
    text.strip_prefix(start)
        .or_else(|| visible(start).try_fold(text, |rest, c| rest.trim_start().strip_prefix(c)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn missing(steps: &[impl AsRef<str>], output: &str) -> String {
        let mut streamed = Streamed::default();
        for step in steps {
            streamed.end_step();
            streamed.push(step.as_ref());
        }
        streamed.missing(output).into()
    }

    #[test]
    fn output_is_neither_lost_nor_doubled() {
        for (steps, output, expected) in [
            (&[""][..], " Only here.", " Only here."),
            (&["Half "], "Half of it.", "of it."),
            (&["Looking.", "Found."], "Looking.\n\nFound.\n", ""),
            (&["Looking.", "Found"], "Found it.", " it."),
            (&["Looking.", ""], "Looking.Found.", "Found."),
            (&["Looking.", ""], "Found.", "Found."),
            (&["One.", "Two.", ""], "Two.", ""),
            (&["One.", "Done", ""], "Done at last.", "Done at last."),
            (&["Thinking aloud. The answer.\n"], "The answer.", ""),
            (
                &["", "The answer."],
                "Unstreamed narration. The answer.",
                "",
            ),
            (&["A long answer."], "A long", ""),
            (&["Streamed."], "", ""),
            (&["Working on it."], "42", "\n\n42"),
        ] {
            assert_eq!(missing(steps, output), expected, "{steps:?} {output:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn all_deltas_joined_add_only_what_follows_them(steps in prop::collection::vec("[ab中 \n]{0,4}", 1..4), rest in "(x[ab ]{0,3})?") {
            prop_assert_eq!(missing(&steps, &(steps.concat() + &rest)), rest);
            prop_assert_eq!(missing(&steps, steps.join("\n\n").trim()), "");
        }
    }
}
