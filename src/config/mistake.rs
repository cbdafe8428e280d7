//! Says what is wrong with a config value, in the words of someone who writes YAML. Pure.

use crate::dsh::Failure;

/// `error` is serde's. The value itself is left out, since it may be a secret.
pub fn in_plain_words(error: &str) -> String {
    let Some((found, wanted)) = error.rsplit_once(", expected ") else {
        return match error.strip_prefix("missing field ") {
            Some(key) => format!("needs the key {key}"),
            // With exact numbers, serde_json does not tell which type a number has failed to fit.
            None if error == "invalid number" => {
                "must be a whole number above 0, and not too large".into()
            }
            None => Failure::quote(error),
        };
    };
    if found.starts_with("unknown field") {
        return format!(
            "there is no such key, only {}",
            wanted.trim_start_matches("one of ")
        );
    }
    let wanted = match wanted {
        "a nonzero u16" => "a whole number from 1 to 65535",
        "a nonzero u32" | "a nonzero u64" | "a nonzero usize" => "a whole number above 0",
        "u8" => "a whole number up to 255",
        "u16" => "a whole number up to 65535",
        "u32" | "u64" | "usize" => "a whole number",
        "f64" => "a number",
        "a boolean" => "`true` or `false`",
        "a string" | "path string" => "text (put it in quotes)",
        "a sequence" => "a list, as in `[a, b]`",
        "a map" => "keys with values",
        "string or map" => "a single word",
        _ if wanted.starts_with("struct ") => "keys with values",
        _ => wanted,
    };
    format!("must be {wanted}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::config::Config;

    #[test]
    fn a_wrong_value_is_explained_with_no_word_of_rust() {
        for (block, words) in [
            (json!({"maxSessions": 0}), "must be a whole number above 0"),
            (json!({"maxSessions": -1}), "must be a whole number above 0"),
            (
                json!({"maxSessions": 1.5}),
                "must be a whole number above 0",
            ),
            (
                json!({"maxSessions": "sk-secret"}),
                "must be a whole number above 0",
            ),
            (json!({"logMaxFiles": 300}), "must be a whole number"),
            (json!({"modelCacheTtlSeconds": "5m"}), "must be a number"),
            (
                json!({"modelCacheTtlSeconds": 0}),
                "must be a number of seconds above 0",
            ),
            (json!({"useApiKey": "yes"}), "must be `true` or `false`"),
            (json!({"cliPath": 1}), "must be text"),
            (json!({"include": "opus"}), "must be a list"),
            (json!({"env": ["A=1"]}), "must be keys with values"),
            (
                json!({"env": {"A": [1]}}),
                "must be text, a number, `true` or `false`",
            ),
            (json!({"logLevel": "loud"}), "must be one of `"),
            (json!({"logLevel": 3}), "must be a single word"),
            (
                json!({"accounts": {"work": "~/w"}}),
                "must be an account's `home` or `env`",
            ),
            (
                json!({"accounts": {"work": {"hom": "~/w"}}}),
                "there is no such key, only `home` or `env`",
            ),
        ] {
            let config = Config::read(json!({ "a": block }), ["a"]);
            let message = config.section("a").unwrap_err().message;
            assert!(
                message.contains(words) && !message.contains("secret"),
                "{message}"
            );
        }
    }
}
