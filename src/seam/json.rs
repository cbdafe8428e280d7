//! JSON as JavaScript programs write it.

use serde_json::Value;

/// Replaces each escaped lone surrogate in JSON text by `\ufffd`.
///
/// JavaScript writes one whenever a string was cut inside an emoji, and serde_json rejects the whole document.
pub fn repair_surrogates(json: &mut [u8]) {
    let unit = |json: &[u8], at: usize| {
        let hex = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(hex).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        at += match unit(json, at) {
            Some(0xD800..=0xDBFF) if matches!(unit(json, at + 6), Some(0xDC00..=0xDFFF)) => 12,
            Some(0xD800..=0xDFFF) => {
                json[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ => 2,
        };
    }
}

/// Parses JSON text that may hold lone surrogates.
pub fn parse(text: &str) -> serde_json::Result<Value> {
    let mut bytes = text.as_bytes().to_vec();
    repair_surrogates(&mut bytes);
    serde_json::from_slice(&bytes)
}

/// Lenient reads of a CLI's frames: what is absent, or of another type, reads as empty.
pub trait Lenient {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn count(&self) -> u64;
    /// The string, unless it is absent or empty.
    fn non_empty(&self) -> Option<String>;
    /// The strings in an array.
    fn strings(&self) -> Vec<String>;
}

impl Lenient for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn count(&self) -> u64 {
        self.as_u64().unwrap_or_default()
    }

    fn non_empty(&self) -> Option<String> {
        self.as_str()
            .filter(|text| !text.is_empty())
            .map(str::to_owned)
    }

    fn strings(&self) -> Vec<String> {
        self.items().iter().filter_map(Lenient::non_empty).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_escaped_backslash_starts_no_escape() {
        assert_eq!(
            parse(r#""\\ud83d \\\ud83d""#).unwrap(),
            "\\ud83d \\\u{fffd}"
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_utf16_reads_as_its_lossy_decoding(units in prop::collection::vec(prop_oneof![0xD7FEu16..0xE002, 0..128u16], 0..12)) {
            let escaped: String = units.iter().map(|unit| format!("\\u{unit:04x}")).collect();
            prop_assert_eq!(parse(&format!("\"{escaped}\"")).unwrap(), String::from_utf16_lossy(&units));
        }

        #[test]
        fn repair_takes_any_bytes(text in r#"[\\ud8cC0"é]{0,24}"#) {
            let mut once = text.into_bytes();
            repair_surrogates(&mut once);
            let mut twice = once.clone();
            repair_surrogates(&mut twice);
            prop_assert_eq!(once, twice);
        }
    }
}
