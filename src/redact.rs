//! Takes secrets out of another program's words. Do this before any cut, which could part a value from its name.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

const HIDDEN: &str = "[hidden]";

/// How the names of secrets end.
const NAME: &str = r"(?:key|token|secret|pass(?:word|wd|phrase)?|credentials?|auth|signature|sig|cookie|[_-](?:pat|pwd))(?:[_-]?(?:id|value|\d+))?";
/// In quotes, which may be escaped or left open, or else up to the next space.
const VALUE: &str = r#"\\"[^"\n]*"?|"(?:\\.|[^"\\\n])*"?|'[^'\n]*'?|[^\s"'&]+"#;

/// Shapes that are secret whatever they hold. Group 1 stays.
const SHAPES: [&str; 7] = [
    r"(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^-]*",
    r"(://)(?:[^\s/:@]*:\d*[^\s\d/@]\S*|[^\s/]+)@",
    r#"(?i)((?:authorization|cookie)\\?["']?\s*[:=]\s*\\?["']?(?:bearer |basic )?)[^"'\\\n]+"#,
    r"(?i)(\bbearer\s+)[\w.~+/=-]*[\d._-][\w.~+/=-]{4,}",
    r"()eyJ[\w-]{8,}(?:\.[\w-]*){0,4}",
    r"()(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"((?:\b|\\n)(?:sk-|[sr]k_live_|gsk_|xai-|hf_|1//)|gh[pousr]_|github_pat_|glpat-|AIza|ya29\.|GOCSPX-|xox[a-z]-)[\w.*-]{8,}",
];

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// The text with no secrets, and no terminal escapes, which could stand between a name and its value.
pub fn redact(text: &str) -> String {
    static SHAPED: LazyLock<[Regex; SHAPES.len()]> = LazyLock::new(|| SHAPES.map(pattern));
    static NAMED: LazyLock<Regex> = LazyLock::new(|| {
        let sign = r#"\\?["']?[ \t]*(?:=>|=|:)\s*"#;
        pattern(&format!(
            r"(?i)(?:(--[\w-]*?{NAME})( +)|([\w-]*?{NAME})({sign}))({VALUE})"
        ))
    });
    static LONG_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w+/-]{32,}=*"));

    let mut text = anstream::adapter::strip_str(text).to_string();
    for shape in &*SHAPED {
        text = shape.replace_all(&text, hide_shape).into_owned();
    }
    let text = hide_named(&NAMED, &text);
    let hide_random = |word: &Captures| match &word[0] {
        word if is_random(word) => HIDDEN.to_owned(),
        word => word.to_owned(),
    };
    LONG_WORD.replace_all(&text, hide_random).into_owned()
}

/// Whether an environment variable of this name holds a secret.
pub fn is_secret_name(name: &str) -> bool {
    static WHOLE: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?i){NAME}$")));
    WHOLE.is_match(name)
}

/// Hides values that are known to be secret, whatever their shape. A short one would also match plain words.
pub fn hide_values(text: &str, values: &[String]) -> String {
    let long = values.iter().filter(|value| value.len() >= 8);
    long.fold(text.into(), |text, value| text.replace(value, HIDDEN))
}

fn hide_shape(found: &Captures) -> String {
    let end = if &found[1] == "://" { "@" } else { "" };
    format!("{}{HIDDEN}{end}", &found[1])
}

fn hide_named(named: &Regex, mut text: &str) -> String {
    let mut kept = String::new();
    while let Some(found) = named.captures(text) {
        let parts: Vec<_> = found.iter().skip(1).flatten().collect();
        let [name, sign, value] = parts[..] else {
            break;
        };
        kept += &text[..value.start()];
        if is_value(name.as_str(), sign.as_str(), value.as_str()) {
            kept += HIDDEN;
            text = &text[value.end()..];
        } else {
            // It may be the next name, as in `Bad token: password: x`.
            text = &text[value.start()..];
        }
    }
    kept + text
}

/// Whether what follows a name is its value, and not the rest of a sentence, as in `Invalid key: please log in`.
fn is_value(name: &str, sign: &str, value: &str) -> bool {
    let is_assigned = sign.contains(['=', '"', '\'']);
    let is_password = name.to_ascii_lowercase().contains("passw");
    let is_identifier = name.contains(['_', '-']) || name.chars().skip(1).any(char::is_uppercase);
    let is_opaque = value.len() >= 8 && (is_identifier || value.contains(char::is_numeric));
    // A structure's own fields are looked at next.
    let is_structure = value.starts_with('{') || value.starts_with(HIDDEN);
    !is_structure && (is_assigned || is_password || is_opaque)
}

/// Whether a long word looks like a key, by how often it changes between digits, small letters and capitals.
fn is_random(word: &str) -> bool {
    let is_change = |pair: &&[u8]| {
        let is_new_hump = pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
        let is_mixed = pair[0].is_ascii_digit() != pair[1].is_ascii_digit();
        is_new_hump || (is_mixed && pair.iter().all(u8::is_ascii_alphanumeric))
    };
    let changes = word.as_bytes().windows(2).filter(is_change).count();
    // Paths and request ids are needed to act on a failure.
    let is_needed =
        word.starts_with('/') || (word.len() == 36 && uuid::Uuid::try_parse(word).is_ok());
    !is_needed && word.contains(char::is_numeric) && changes * 5 >= word.len()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::dsh::Failure;

    /// Made-up keys, each as its public prefix and the rest. They are kept apart so that scanners take none for real.
    const KEYS: [(&str, &str); 12] = [
        (
            "sk-ant-api03-",
            "Zq7vK2mXw9Lp4RtY_b8NcD3f-H6jS1aG5uE0oIiTyWqAA",
        ),
        ("sk-ant-oat01-", "Zq7vK2mXw9Lp4RtY_b8NcD3f"),
        ("sk-proj-", "Zq7vK2mXw9Lp4RtYT3BlbkFJb8NcD3fH6jS1aG5u"),
        ("ghp_", "Zq7vK2mXw9Lp4RtYb8NcD3fH6jS1aG5uE0oI"),
        ("github_pat_", "11AZQ7VK20mXw9Lp4RtY_b8NcD3fH6jS1aG5uE0oI"),
        ("AIza", "SyZq7vK2mXw9Lp4RtY-b8NcD3fH6jS1aG5u"),
        ("ya29.", "a0Zq7vK2mXw9.Lp4RtYb8NcD3f"),
        ("1//", "0gZq7vK2mXw9Lp4RtY"),
        ("AKIA", "ZQ7VK2MXW9LP4RTY"),
        ("eyJ", "hbGciOiJIUzI1NiJ9.eyJzdWIiOiJhIn0.Zq7vK2mXw9Lp4RtY"),
        // AWS's secret key and Azure's have no prefix.
        ("", "Zq7vK2mXw9Lp4/RtYb8Nc+D3fH6jS1aG/5uE0oIi"),
        ("", "9f86d081884c7d659a2feaa0c55ad015"),
    ];

    fn assert_hidden(shown: &str, secret: &str) {
        let mut parts = (0..=secret.len() - 6).map(|at| &secret[at..at + 6]);
        assert!(!parts.any(|part| shown.contains(part)), "{shown}");
    }

    #[test]
    fn keys_are_hidden_by_their_shape() {
        for (prefix, rest) in KEYS {
            for place in ["@", "Bad \x1b[1m@\x1b[0m.", r#"["a\n@"]"#, "('@')"] {
                let text = place.replace('@', &format!("{prefix}{rest}"));
                assert_hidden(&redact(&text), rest);
            }
        }
    }

    #[test]
    fn any_value_is_hidden_by_its_place() {
        for place in [
            "GITHUB_TOKEN=%",
            "export AWS_SECRET_ACCESS_KEY='a %'",
            "\x1b[1mDB_PASS\x1b[0m = %",
            "//host/:_authToken=%",
            r#"{"access_token":"%","a":1}"#,
            r#"{"auth":{"refreshToken": "a \" %"}}"#,
            r#""{\"client_secret\":\"%\"}""#,
            "{ apiKey: '%' }",
            "\"id_token\":\n  \"%",
            "x-api-key: %",
            "Bad token: password: %",
            "Authorization: Basic %",
            "Cookie: a=b; session=%",
            "with Bearer %.1234",
            "cli --api-key % --verbose",
            "https://ann:%@proxy:8080/",
            "postgres://ann:a@%@db/",
            "redis://:a/%@db",
            "https://%@host/a.git",
            "https://host/v1?alt=sse&key=%&b=1",
            "-----BEGIN RSA PRIVATE KEY-----\nabc\n%\n-----END RSA PRIVATE KEY-----",
        ] {
            let shown = redact(&place.replace('%', "opensesame"));
            assert_hidden(&shown, "opensesame");
            assert_eq!(redact(&shown), shown);
        }
    }

    #[test]
    fn what_explains_a_failure_stays() {
        for text in [
            "max_tokens: 100000 > 64000, and input_tokens=250000",
            "Invalid API key: please log in. Unexpected token: }",
            "Missing environment variable: `OPENAI_API_KEY`.",
            "Missing bearer authentication in header",
            "GET http://localhost:4873/@scope/name",
            "Credential: subscription",
            "set `codex.useApiKey: true`",
            "task-runner-failed at https://host/v1/responses for @scope/name@1.2.3",
            "/nix/store/9f86d081884c7d659a2feaa0c55ad015-cli/bin",
            "request 3f2b8c1e-9a4d-4e7b-8c2a-1d5e6f7a8b9c",
            "GenerateContentInputTokensPerModelPerMinute-FreeTier",
            "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        ] {
            assert_eq!(redact(text), text);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn no_cut_shows_part_of_a_key((prefix, rest) in prop::sample::select(&KEYS), before in 730..800usize) {
            let text = format!("{} {prefix}{rest}", ".".repeat(before));
            assert_hidden(&Failure::quote(&text), rest);
        }
    }
}
