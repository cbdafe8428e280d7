//! Foresees which results the CLI may mask. Pure.
//!
//! It errs towards yes, which only costs time. A wrong no is noticed too, but can cost a model request.

/// In any case.
const KEYWORDS: [&str; 3] = ["bearer", "password=", "pwd="];
/// Below the length of each kind of token that the CLI masks.
const TOKEN_LENGTH: usize = 30;

pub fn may_be_masked(text: &str) -> bool {
    has_keyword(text) || has_login_in_url(text) || has_token(text)
}

fn has_keyword(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    KEYWORDS.iter().any(|keyword| lower.contains(keyword))
}

fn has_login_in_url(text: &str) -> bool {
    text.split("://").skip(1).any(|rest| {
        let url = rest.split_ascii_whitespace().next().unwrap_or_default();
        url.split_once(':')
            .is_some_and(|(_, after)| after.contains('@'))
    })
}

/// A long word that looks random, or begins as GitHub's tokens do. A digest in hex is neither.
fn has_token(text: &str) -> bool {
    let is_inside = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-~".contains(byte);
    let is_mixed = |word: &[u8]| {
        word.iter().any(u8::is_ascii_uppercase)
            && word.iter().any(u8::is_ascii_lowercase)
            && word.iter().any(u8::is_ascii_digit)
    };
    text.as_bytes()
        .split(|byte| !is_inside(byte))
        .filter(|word| word.len() >= TOKEN_LENGTH)
        .any(|word| is_mixed(word) || word.starts_with(b"gh"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `tests/e2e/copilot-own.test.mjs` has what the real CLI masks.
    #[test]
    fn everyday_output_is_not_suspected() {
        for text in [
            "",
            "commit 2475e6caae74b322ab051278c22738a29767be2b",
            "let token = read_key(&password)?;",
            "https://example.com:8080/a and ann@example.com",
            "https://example.com/@scope/package",
            "test a_transcript_is_there_for_its_own_session ... ok",
            "----------------------------------------",
            "家族の写真",
        ] {
            assert!(!may_be_masked(text), "{text}");
        }
    }
}
