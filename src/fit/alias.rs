//! Stand-ins for names that a CLI or a model API would refuse or drop.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64;

use crate::dsh::Tool;

const PREFIX: &str = "t_";
/// An underscore and twelve hex digits.
const SUFFIX_LEN: usize = 13;

/// Which tool names a backend passes on as they are, within `[A-Za-z0-9_-]{1,64}`.
#[derive(Clone, Copy, Debug)]
pub struct NameRules {
    /// Less than 64 where the CLI adds a prefix of its own.
    pub max_len: usize,
    pub reserved: fn(&str) -> bool,
}

impl NameRules {
    /// What every model API takes, for names and for call ids.
    pub const PLAIN: Self = Self {
        max_len: 64,
        reserved: |_| false,
    };

    /// The name that the model sees. It depends on `name` alone, so it holds across steps, tool sets and restarts.
    pub fn alias<'a>(&self, name: &'a str) -> Cow<'a, str> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
        let passes = (1..=self.max_len).contains(&name.len())
            && name.chars().all(allowed)
            && !(self.reserved)(name);
        // A name shaped like an alias gets one too, so it cannot collide with another tool's.
        if passes && !is_alias(name) {
            return name.into();
        }
        let room = self.max_len - PREFIX.len() - SUFFIX_LEN;
        let hint: String = name
            .chars()
            .map(|c| if allowed(c) { c } else { '_' })
            .take(room)
            .collect();
        format!("{PREFIX}{hint}_{:012x}", xxh3_64(name.as_bytes()) >> 16).into()
    }

    /// The host's name for what the model called. An unknown name stays as it is, for DSH to reject.
    pub fn original<'a>(&self, called: &'a str, tools: &'a [Tool]) -> &'a str {
        if !is_alias(called) {
            return called;
        }
        tools
            .iter()
            .map(|tool| tool.name.as_str())
            .find(|name| self.alias(name) == called)
            .unwrap_or(called)
    }
}

fn is_alias(name: &str) -> bool {
    let hash = name
        .strip_prefix(PREFIX)
        .and_then(|rest| rest.rsplit_once('_'));
    hash.is_some_and(|(_, hash)| {
        hash.len() == SUFFIX_LEN - 1 && hash.bytes().all(|digit| digit.is_ascii_hexdigit())
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const RULES: NameRules = NameRules {
        max_len: 49,
        reserved: |name| name.starts_with("mcp"),
    };

    #[test]
    fn only_names_that_need_it_change() {
        assert_eq!(RULES.alias("read_image"), "read_image");
        assert!(
            RULES
                .alias("mcp__github__get.issue")
                .starts_with("t_mcp__github__get_issue_")
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn aliases_are_valid_and_reversible(names in prop::collection::vec("(mcp)?[a._ 工]{0,3}x{0,100}", 1..6)) {
            let with_lookalikes = names.iter().flat_map(|name| [name.clone(), RULES.alias(name).into_owned()]);
            let tools: Vec<_> = with_lookalikes.map(|name| Tool { name, description: String::new(), schema_json: String::new() }).collect();
            let valid = regex_lite::Regex::new("^[A-Za-z0-9_-]{1,49}$").unwrap();
            for tool in &tools {
                let alias = RULES.alias(&tool.name);
                prop_assert!(valid.is_match(&alias) && !(RULES.reserved)(&alias));
                prop_assert_eq!(RULES.original(&alias, &tools), &tool.name);
            }
        }
    }
}
