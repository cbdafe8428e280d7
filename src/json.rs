//! JSON as other programs write it.
//!
//! A [`Value`] keeps each number's digits (serde_json's `arbitrary_precision`), so arguments and schemas pass through
//! it unchanged; only an exponent is respelled, `1E5` as `1e+5`. The price is paid in tagged, untagged and flattened
//! types, which serde reads through a buffer: there a field needs [`Float`] in place of `f64`.

use serde::{
    Deserialize, Deserializer, Serialize,
    de::{Error as _, IgnoredAny},
};
use serde_json::{Map, Number, Value};

pub type Object = Map<String, Value>;

/// A number with or without a fraction.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Float(pub f64);

impl<'de> Deserialize<'de> for Float {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let float = Number::deserialize(deserializer)?.as_f64().map(Self);
        float.ok_or_else(|| D::Error::custom("a number is out of range"))
    }
}

/// Any value, which is passed over at any depth.
#[derive(Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "Value"))]
pub struct Ignored(IgnoredAny);

/// Why JSON is not a `T`. It names the field but quotes no value, which may be of a conversation or a secret.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Mismatch {
    #[error("no `{0}`")]
    Missing(String),
    #[error("an unexpected value at `{0}`")]
    Unexpected(String),
    #[error("JSON that is nested too deep")]
    TooDeep,
    #[error("broken JSON")]
    Broken,
}

pub fn read<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, Mismatch> {
    let error = match serde_json::from_str(json) {
        Ok(read) => return Ok(read),
        Err(error) => error,
    };
    let cause = error.to_string();
    if cause.starts_with("recursion limit") {
        return Err(Mismatch::TooDeep);
    }
    if !error.is_data() {
        return Err(Mismatch::Broken);
    }
    // Tracking the path is slow, so it is done only now.
    let mut again = serde_json::Deserializer::from_str(json);
    let path = serde_path_to_error::deserialize::<_, T>(&mut again)
        .err()
        .map_or_default(|error| error.path().to_string());
    let missing = cause
        .strip_prefix("missing field `")
        .and_then(|rest| rest.split_once('`'));
    Err(match missing {
        Some((field, _)) if path == "." => Mismatch::Missing(field.into()),
        Some((field, _)) => Mismatch::Missing(format!("{path}.{field}")),
        None => Mismatch::Unexpected(path),
    })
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
        let Tagged::Call { cost, input } = read(&text).unwrap();
        assert_eq!(cost, Float(0.000003));
        assert_eq!(input.to_string(), NUMBERS);
    }

    #[test]
    fn a_mismatch_names_the_field_and_what_is_not_read_may_have_any_depth() {
        #[derive(Debug, PartialEq, Deserialize)]
        struct Frame {
            turn: Turn,
        }
        #[derive(Debug, PartialEq, Deserialize)]
        struct Turn {
            status: u8,
        }
        let deep = "[".repeat(100_000) + &"]".repeat(100_000);
        let whole = format!(r#"{{"novel":{deep},"turn":{{"status":1}}}}"#);
        assert_eq!(
            read(&whole),
            Ok(Frame {
                turn: Turn { status: 1 }
            })
        );
        assert_eq!(read::<Value>(&whole), Err(Mismatch::TooDeep));
        for (text, mismatch) in [
            ("{}", Mismatch::Missing("turn".into())),
            (r#"{"turn":{}}"#, Mismatch::Missing("turn.status".into())),
            (
                r#"{"turn":{"status":"private"}}"#,
                Mismatch::Unexpected("turn.status".into()),
            ),
            (r#"{"turn":"#, Mismatch::Broken),
        ] {
            assert_eq!(read::<Frame>(text), Err(mismatch));
        }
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
