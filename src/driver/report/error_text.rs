//! What can be read out of an error's text: an HTTP status, a delay, and the message inside a JSON body.

use std::{sync::LazyLock, time::Duration};

use regex_lite::Regex;
use serde_json::Value;

use super::classify::Words;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// The status in `401 invalid token`, `API Error: 429 …` or `unexpected status 503`.
pub fn status(words: &Words) -> Option<u16> {
    static STATUS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?:^\W{0,3}|\b(?:error|status|(?:status ?|error )code|http(?:/[\d.]+)?)\W{1,3})",
            r"(40[0-48]|413|42[29]|50[0234]|529)(?:[^\w.,]|[.,]\D)",
        ))
    });
    STATUS.captures(words.as_str())?[1].parse().ok()
}

/// The delay in `try again in 1m45s`, `resets in 2 hours and 5 minutes` or `Retry-After: 30`.
pub fn delay(words: &Words) -> Option<Duration> {
    static LEAD: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"\b(?:(?:again|retry|retrying|resets?) (?:in|after)|retry ?(?:after|delay)|wait(?: for)?)",
            r#"[\s:="~]+(?:(?:about|approximately) )?"#,
        ))
    });
    let text = words.as_str();
    LEAD.find_iter(text)
        .find_map(|lead| duration(&text[lead.end()..]))
}

/// The duration that `text` starts with.
fn duration(mut text: &str) -> Option<Duration> {
    static TERM: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^(?:(\d+(?:\.\d{1,3})?)\d* ?|(?:an?|one) )([a-z]*),? ?(?:and )?")
    });
    let mut total: Option<Duration> = None;
    while let Some(term) = TERM.captures(text) {
        let number = term.get(1).map_or("1", |number| number.as_str());
        let unit = match &term[2] {
            // As in the header.
            "" if total.is_none() => "s",
            "millisecond" | "milliseconds" => "ms",
            unit => unit,
        };
        let Ok(part) = humantime::parse_duration(&format!("{number}{unit}")) else {
            break;
        };
        total = Some(total.unwrap_or_default().saturating_add(part));
        text = &text[term[0].len()..];
    }
    total
}

/// `text`, with a vendor's JSON error in it replaced by that error's message.
pub fn readable(text: &str) -> String {
    static JSON_START: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(?:\[\s*)?\{\s*""#));
    let unwrapped = JSON_START.find(text).and_then(|start| {
        let (before, rest) = text.split_at(start.start());
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let message = message(&values.next()?.ok()?)?;
        let after = &rest[values.byte_offset()..];
        Some(format!("{before}{message}{after}"))
    });
    unwrapped.unwrap_or_else(|| text.into())
}

fn message(error: &Value) -> Option<String> {
    /// Innermost first: a gateway puts the vendor's error under `metadata.raw`, and its own under `message`.
    const PLACES: [&str; 8] = [
        "/error/metadata/raw",
        "/error/message",
        "/error_description",
        "/message",
        "/detail",
        "/msg",
        "/error",
        "/errors",
    ];
    match error {
        Value::String(text) if !text.trim().is_empty() => Some(readable(text)),
        Value::Array(errors) => message(errors.first()?),
        Value::Object(_) => PLACES
            .iter()
            .find_map(|place| message(error.pointer(place)?)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_are_read_in_any_unit() {
        for (text, millis) in [
            ("Please try again in 250ms.", Some(250)),
            ("try again in 1m45s", Some(105_000)),
            ("Please try again in 7m12.48s. Visit", Some(432_480)),
            ("Please retry in 21.519434981123s.", Some(21_519)),
            ("Retry after 2 minutes", Some(120_000)),
            ("try again in 500 milliseconds", Some(500)),
            ("Try again in 1 month", Some(2_630_016_000)),
            ("try again in 4 days 2 hours 1 minute.", Some(352_860_000)),
            ("Resets in 2 hours and 5 minutes", Some(7_500_000)),
            ("try again in about an hour", Some(3_600_000)),
            ("Please wait 20 seconds before retrying", Some(20_000)),
            ("Retry-After: 30", Some(30_000)),
            (r#"{"retryDelay": "21s"}"#, Some(21_000)),
            ("try again in 5s, 3 attempts left", Some(5000)),
            ("try again in a moment", None),
            ("retry after 3 attempts", None),
            ("try again in 99999999999999999999999999s", None),
        ] {
            let read = delay(&Words::new(&[text]));
            assert_eq!(read, millis.map(Duration::from_millis), "{text}");
        }
    }

    #[test]
    fn a_status_is_read_only_where_it_is_one() {
        for (text, expected) in [
            ("401 invalid token", Some(401)),
            ("Error: 401", Some(401)),
            ("API Error: 529 {}", Some(529)),
            ("Error code: 429 - slow down", Some(429)),
            ("Request failed with status code 503.", Some(503)),
            ("HTTP/1.1 502 Bad Gateway", Some(502)),
            ("failed at line 401 of the file", None),
            ("401,000 tokens are too many", None),
            ("error 4010", None),
        ] {
            assert_eq!(status(&Words::new(&[text])), expected, "{text}");
        }
    }

    #[test]
    fn a_json_error_reads_as_its_message() {
        for (text, expected) in [
            (
                r#"API Error: 400 {"type":"error","error":{"type":"x","message":"No \"b\"."}}"#,
                r#"API Error: 400 No "b"."#,
            ),
            (
                r#"{"detail":"No such model"}, url: x"#,
                "No such model, url: x",
            ),
            (
                "[{\n \"error\": {\"code\": 400, \"message\": \"Bad\"}}]",
                "Bad",
            ),
            (
                r#"{"error":{"message":"{\"message\":\"Inner\"}"}}"#,
                "Inner",
            ),
            (
                r#"{"error":{"message":"Provider returned error","metadata":{"raw":"Busy"}}}"#,
                "Busy",
            ),
            (r#"{"errors":[{"message":"First"}]}"#, "First"),
            (
                r#"Bad schema {"type":"array"}"#,
                r#"Bad schema {"type":"array"}"#,
            ),
            (r#"{"error":{"mess"#, r#"{"error":{"mess"#),
        ] {
            assert_eq!(readable(text), expected);
        }
    }
}
