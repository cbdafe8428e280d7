//! A call's arguments between the tool's own schema and the one that the model was given.
//!
//! They are edited as text, so numbers keep their digits and strings their escapes.

use std::{collections::BTreeMap, sync::LazyLock};

use regex_lite::{Captures, Regex};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

/// The one argument of a tool whose own schema is not an object's.
pub const WRAPPER_KEY: &str = "value";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ArgumentMap {
    /// The model's key for each of the host's that had to change, at any depth.
    pub(super) keys: BTreeMap<String, String>,
    pub(super) is_wrapped: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wrapper<'a> {
    #[serde(borrow)]
    value: &'a RawValue,
}

impl ArgumentMap {
    pub fn to_model(&self, arguments: &str) -> String {
        let renamed = rename_keys(arguments, |key| self.keys.get(key));
        let is_bare = |value: &RawValue| !value.get().starts_with('{');
        if self.is_wrapped && serde_json::from_str(&renamed).is_ok_and(is_bare) {
            return format!(r#"{{"{WRAPPER_KEY}":{renamed}}}"#);
        }
        renamed
    }

    pub fn to_host(&self, arguments: &str) -> String {
        let wrapper = serde_json::from_str::<Wrapper>(arguments).ok();
        let bare = wrapper
            .filter(|_| self.is_wrapped)
            .map_or(arguments, |wrapper| wrapper.value.get());
        rename_keys(bare, |key| {
            let mut pairs = self.keys.iter();
            pairs.find_map(|(host, model)| (model == key).then_some(host))
        })
    }
}

fn rename_keys<'a>(json: &str, new_name: impl Fn(&str) -> Option<&'a String>) -> String {
    /// Every string, so that no match starts inside one. A key is a string with a colon after it.
    static STRING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"("(?:[^"\\]|\\.)*")(\s*:)?"#).expect("a valid pattern"));
    let renamed = |found: &Captures| {
        let colon = found.get(2)?.as_str();
        let key: String = serde_json::from_str(&found[1]).ok()?;
        let name = Value::from(new_name(&key)?.as_str());
        Some(format!("{name}{colon}"))
    };
    let replacement = |found: &Captures| renamed(found).unwrap_or_else(|| found[0].into());
    STRING.replace_all(json, replacement).into_owned()
}
