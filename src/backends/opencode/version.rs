//! Which OpenCode is installed.

pub const TITLE: &str = "OpenCode";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Major {
    One,
    Two,
}

impl Major {
    pub fn of(version: &str) -> Self {
        if version.starts_with("1.") {
            Self::One
        } else {
            Self::Two
        }
    }
}

/// The first word like `1.19.5` or `v2.2.5`.
pub fn version_in(printed: &str) -> Option<String> {
    let is_version = |word: &&str| {
        word.split_once('.')
            .is_some_and(|(major, _)| major.parse::<u32>().is_ok())
    };
    printed
        .split_whitespace()
        .map(|word| word.trim_start_matches('v'))
        .find(is_version)
        .map(str::to_owned)
}
