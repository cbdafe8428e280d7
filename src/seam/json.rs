//! JSON as other programs write it.
//!
//! A [`Value`] keeps each number's digits (serde_json's `arbitrary_precision`), so arguments and schemas pass through
//! it unchanged; only an exponent is respelled, `1E5` as `1e+5`. The price is paid in tagged, untagged and flattened
//! types, which serde reads through a buffer: there a field needs [`Float`] in place of `f64`, and a `Value` becomes
//! such a type through [`typed`].

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{DeserializeOwned, Error as _},
};
use serde_json::{Number, Value};

/// The deepest nesting that serde_json reads.
pub const MAX_DEPTH: usize = 127;

/// A number with or without a fraction.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Float(pub f64);

impl<'de> Deserialize<'de> for Float {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let float = Number::deserialize(deserializer)?.as_f64().map(Self);
        float.ok_or_else(|| D::Error::custom("a number is out of range"))
    }
}

/// Reads a value as a `T`, whatever numbers it holds.
pub fn typed<T: DeserializeOwned>(value: &Value) -> serde_json::Result<T> {
    // serde's buffer refuses an integer of 65 to 128 bits from a `Value`, but takes it from text.
    T::deserialize(value).or_else(|_| serde_json::from_str(&value.to_string()))
}

/// A frame from a process that serves many conversations.
#[derive(Debug)]
pub struct Frame {
    pub value: Value,
    /// What was nested past [`MAX_DEPTH`] reads as null. The frame still says whose it is, and that step has to fail.
    pub is_cut: bool,
}

impl Frame {
    pub fn parse(json: &[u8]) -> serde_json::Result<Self> {
        let whole = serde_json::from_slice(json).map(|value| Self {
            value,
            is_cut: false,
        });
        whole.or_else(|_| {
            Ok(Self {
                value: serde_json::from_slice(&without_depths(json))?,
                is_cut: true,
            })
        })
    }
}

/// The text with `null` for each array or object that is nested past [`MAX_DEPTH`].
fn without_depths(json: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut depth = 0_usize;
    let mut strings = Strings::default();
    for &byte in json {
        let is_syntax = !strings.read(byte.into());
        if is_syntax && matches!(byte, b'[' | b'{') {
            depth += 1;
            if depth == MAX_DEPTH + 1 {
                kept.extend(b"null");
            }
        }
        if depth <= MAX_DEPTH {
            kept.push(byte);
        }
        if is_syntax && matches!(byte, b']' | b'}') {
            depth = depth.saturating_sub(1);
        }
    }
    kept
}

/// How many arrays and objects enclose the innermost part of a value.
pub fn depth(value: &Value) -> usize {
    let inner = match value {
        Value::Array(items) => items.iter().map(depth).max(),
        Value::Object(keys) => keys.values().map(depth).max(),
        _ => return 0,
    };
    1 + inner.unwrap_or_default()
}

/// Follows JSON text, a character at a time, in and out of its strings.
#[derive(Clone, Copy, Default)]
pub struct Strings {
    inside: bool,
    escaped: bool,
}

impl Strings {
    /// Whether a string is open after `c`.
    pub fn read(&mut self, c: char) -> bool {
        self.inside ^= c == '"' && !self.escaped;
        self.escaped = self.inside && c == '\\' && !self.escaped;
        self.inside
    }
}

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

/// One line of JSON, with its line feed.
///
/// Node's `readline` also ends a line at U+2028 and U+2029, so those are escaped.
pub fn line(frame: &impl Serialize) -> serde_json::Result<String> {
    let mut line = serde_json::to_string(frame)?;
    for (separator, escaped) in [("\u{2028}", r"\u2028"), ("\u{2029}", r"\u2029")] {
        if line.contains(separator) {
            line = line.replace(separator, escaped);
        }
    }
    line.push('\n');
    Ok(line)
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

    const NUMBERS: &str = "[943.4820754716981,1.0,1.50,-0,0.000001,1e+400,2.5e-7,9007199254740993,\
                           100000000000000000000,-123456789012345678901234567890123456789012]";

    #[test]
    fn digits_pass_unchanged() {
        assert_eq!(parse(NUMBERS).unwrap().to_string(), NUMBERS);
    }

    #[test]
    fn a_tagged_frame_takes_any_number() {
        #[derive(Deserialize)]
        #[serde(tag = "type")]
        enum Tagged {
            Call { cost: Float, input: Value },
        }
        let text = format!(r#"{{"type":"Call","cost":0.000003,"input":{NUMBERS}}}"#);
        let Tagged::Call { cost, input } = typed(&parse(&text).unwrap()).unwrap();
        assert_eq!(cost, Float(0.000003));
        assert_eq!(input.to_string(), NUMBERS);
    }

    #[test]
    fn a_frame_that_is_too_deep_still_says_whose_it_is() {
        for (levels, is_cut) in [(MAX_DEPTH - 1, false), (MAX_DEPTH, true), (100_000, true)] {
            let nested = format!(r#"{}"]\"{{",1.5{}"#, "[".repeat(levels), "]".repeat(levels));
            let text = format!(r#"{{"input":{nested},"thread":"a"}}"#);
            let frame = Frame::parse(text.as_bytes()).unwrap();
            assert_eq!(frame.is_cut, is_cut);
            assert_eq!(frame.value["thread"], "a");
            assert_eq!(depth(&frame.value), MAX_DEPTH);
        }
        assert!(Frame::parse(br#"{"a":"#).is_err());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_number_keeps_its_digits(number in r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?(e[+-][0-9]{1,3})?") {
            prop_assert_eq!(parse(&number).unwrap().to_string(), number);
        }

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
