//! Where a `$ref` points, and its place under the root's `$defs` in the rewritten schema.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::dialect::is_plain_key;

/// The schema that `reference` means. One in another document is never fetched.
pub fn resolve<'a>(document: &'a Value, reference: &str) -> Option<&'a Value> {
    let pointer = percent_decode_str(reference.strip_prefix('#')?).decode_utf8_lossy();
    let target = document.pointer(&pointer)?;
    (target.is_object() || target.is_boolean()).then_some(target)
}

/// The definitions of the rewritten schema, each with its original.
#[derive(Default)]
pub struct Definitions<'a>(Vec<(String, &'a Value)>);

impl<'a> Definitions<'a> {
    /// The reference to write for `target`. It keeps the last name of its old one where it can.
    pub fn add(&mut self, old_reference: &str, target: &'a Value) -> String {
        let is_known = |(_, known): &&(String, &Value)| std::ptr::eq(*known, target);
        if let Some((name, _)) = self.0.iter().find(is_known) {
            return format!("#/$defs/{name}");
        }
        let last = old_reference.rsplit('/').next();
        let mut name = last
            .filter(|last| is_plain_key(last))
            .unwrap_or("shared")
            .to_owned();
        while self.0.iter().any(|(known, _)| *known == name) {
            name += &self.0.len().to_string();
        }
        let reference = format!("#/$defs/{name}");
        self.0.push((name, target));
        reference
    }

    pub fn get(&self, index: usize) -> Option<(String, &'a Value)> {
        self.0.get(index).cloned()
    }
}
