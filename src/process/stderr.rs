//! The end of what a process wrote to stderr, with its secrets taken out.

use std::{
    collections::{BTreeMap, VecDeque},
    ffi::OsString,
};

use crate::redact;

/// No more of stderr than this is ever read or shown.
const MAX_SHOWN_BYTES: usize = 4096;
/// What comes before the shown part is kept too, as it tells whether that part starts inside a secret.
const KEPT_BYTES: usize = 3 * MAX_SHOWN_BYTES;

pub struct Tail {
    bytes: VecDeque<u8>,
    is_cut: bool,
    shown_bytes: usize,
    /// The values of the process's own secret variables.
    secrets: Vec<String>,
}

impl Tail {
    pub fn new(limit: usize, env: &BTreeMap<OsString, OsString>) -> Self {
        let secrets = env
            .iter()
            .filter(|(name, _)| redact::is_secret_name(&name.to_string_lossy()))
            .map(|(_, value)| value.to_string_lossy().into_owned());
        Self {
            bytes: VecDeque::new(),
            is_cut: false,
            shown_bytes: limit.min(MAX_SHOWN_BYTES),
            secrets: secrets.collect(),
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
        let excess = self.bytes.len().saturating_sub(KEPT_BYTES);
        self.bytes.drain(..excess);
        self.is_cut |= excess > 0;
    }

    pub fn text(&mut self) -> String {
        let kept = String::from_utf8_lossy(self.bytes.make_contiguous());
        let whole_words = if self.is_cut {
            kept.trim_start_matches(|c: char| !c.is_whitespace() && c != ',')
        } else {
            &kept
        };
        let mut text = redact::redact(&redact::hide_values(whole_words, &self.secrets));
        let start = text.ceil_char_boundary(text.len().saturating_sub(self.shown_bytes));
        text.split_off(start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(limit: usize, written: &str) -> String {
        let env = [("MY_TOKEN".into(), "plainwords".into())].into();
        let mut tail = Tail::new(limit, &env);
        tail.push(written.as_bytes());
        tail.text()
    }

    #[test]
    fn no_cut_parts_a_value_from_its_name() {
        assert_eq!(shown(12, "DB_PASSWORD=opensesame é"), "=[hidden] é");
        let endless = format!("DB_PASSWORD={} failed", "x".repeat(KEPT_BYTES));
        assert_eq!(shown(100, &endless), " failed");
    }

    #[test]
    fn the_process_s_own_secrets_are_hidden_in_any_shape() {
        assert_eq!(shown(100, "plainwords is refused"), "[hidden] is refused");
    }
}
