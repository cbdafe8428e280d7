//! Turns a call to one of a CLI's own tools, which its models make from habit, into the same call to DSH's tool.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::{dsh::Tool, json};

/// A CLI's name for a tool, and DSH's.
const TOOLS: [(&str, &str); 10] = [
    ("shell", "bash"),
    ("bash", "bash"),
    ("read", "read"),
    ("write", "write"),
    ("edit", "edit"),
    ("glob", "glob"),
    ("grep", "grep"),
    ("webfetch", "web_fetch"),
    ("websearch", "web_search"),
    ("todowrite", "todo_write"),
];

/// Where an argument goes if the target has none of its name. Both are in the form of [`plain`].
const SYNONYMS: [(&str, &str); 6] = [
    ("path", "filepath"),
    ("filepath", "path"),
    ("query", "queries"),
    ("q", "queries"),
    ("timeout", "timeoutms"),
    ("background", "runinbackground"),
];

/// The host's tool and its arguments. `None` leaves the call as it is: it is already right, or DSH has no equivalent,
/// or a required argument is missing, or an argument that matters has no place.
pub fn bridge<'a>(name: &str, arguments: &str, tools: &'a [Tool]) -> Option<(&'a str, String)> {
    let (_, host_name) = TOOLS
        .iter()
        .find(|(native, _)| native.eq_ignore_ascii_case(name))?;
    let offered = |name: &str| tools.iter().find(|tool| tool.name == name);
    let target = offered(name).or_else(|| offered(host_name))?;
    let schema = target.schema();
    let properties = schema["properties"].as_object()?;
    let Value::Object(given) = json::parse(arguments).ok()? else {
        return None;
    };
    if target.name == name && given.keys().all(|key| properties.contains_key(key)) {
        return None;
    }

    let property = |wanted: &str| properties.iter().find(|(key, _)| plain(key) == wanted);
    let mut mapped = Map::new();
    for (key, value) in given.into_iter().filter(|(_, value)| !value.is_null()) {
        let key = plain(&key);
        // Only a shell counts its time-out in milliseconds.
        let synonym = SYNONYMS
            .iter()
            .find(|(from, _)| *from == key && (key != "timeout" || *host_name == "bash"));
        match property(&key).or_else(|| property(synonym?.1)) {
            Some((key, about)) if !mapped.contains_key(key) => {
                drop(mapped.insert(key.clone(), fit(value, about)?))
            }
            None if changes_nothing(&key, &value) => {}
            _ => return None,
        }
    }
    let required = Vec::<String>::deserialize(&schema["required"]).unwrap_or_default();
    if required.iter().any(|key| key == "description") && !mapped.contains_key("description") {
        let summary: String = mapped
            .get("command")?
            .as_str()?
            .trim()
            .lines()
            .next()?
            .chars()
            .take(120)
            .collect();
        mapped.insert("description".into(), summary.into());
    }
    required
        .iter()
        .all(|key| mapped.contains_key(key))
        .then(|| (target.name.as_str(), Value::Object(mapped).to_string()))
}

fn plain(key: &str) -> String {
    key.chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect()
}

/// The value in the property's type, if that takes no guess.
fn fit(value: Value, property: &Value) -> Option<Value> {
    let fits = match property["type"].as_str().unwrap_or_default() {
        "array" if value.is_string() => return Some(json!([value])),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "number" | "integer" => value.is_number(),
        "boolean" => value.is_boolean(),
        _ => true,
    };
    fits.then_some(value)
}

/// Whether an argument is a label, or only spells out the default.
fn changes_nothing(key: &str, value: &Value) -> bool {
    match key {
        "description" => true,
        "format" => *value == "markdown",
        "casesensitive" => *value == true,
        "background" | "literal" | "hidden" | "replaceall" => *value == false,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::request;

    #[test]
    fn a_call_is_mapped_only_if_it_does_the_same() {
        let tool = |name: &str, required: &[&str], properties: &[(&str, &str)]| {
            let properties: Map<_, _> = properties
                .iter()
                .map(|(key, kind)| ((*key).into(), json!({"type": kind})))
                .collect();
            json!({"name": name, "parameters": {"properties": properties, "required": required}})
        };
        let request = request(
            json!({"messages": [{"role": "user", "content": "hi"}], "tools": [
                tool("bash", &["command", "description"], &[("command", "string"), ("description", "string"), ("timeoutMs", "number")]),
                tool("read", &["file_path"], &[("file_path", "string"), ("limit", "number")]),
                tool("grep", &["pattern"], &[("pattern", "string"), ("path", "string")]),
                tool("web_fetch", &["url"], &[("url", "string"), ("timeoutMs", "number")]),
                tool("web_search", &["queries"], &[("queries", "array")]),
            ]}),
        );
        for (name, arguments, expected) in [
            (
                "shell",
                r#"{"command":"ls\npwd","timeout":5}"#,
                r#"bash {"command":"ls\npwd","timeoutMs":5,"description":"ls"}"#,
            ),
            (
                "read",
                r#"{"path":"a","limit":3}"#,
                r#"read {"file_path":"a","limit":3}"#,
            ),
            (
                "Read",
                r#"{"filePath":"a","offset":null}"#,
                r#"read {"file_path":"a"}"#,
            ),
            (
                "webfetch",
                r#"{"url":"u","format":"markdown"}"#,
                r#"web_fetch {"url":"u"}"#,
            ),
            (
                "websearch",
                r#"{"query":"q"}"#,
                r#"web_search {"queries":["q"]}"#,
            ),
            ("read", r#"{"file_path":"a"}"#, ""),
            ("read", r#"{"path":"a","filePath":"b"}"#, ""),
            ("read", r#"{"path":7}"#, ""),
            (
                "shell",
                r#"{"command":"rm -r x","workdir":"/elsewhere"}"#,
                "",
            ),
            ("shell", r#"{"timeout":5}"#, ""),
            ("shell", "{oops", ""),
            ("grep", r#"{"pattern":"a","caseSensitive":false}"#, ""),
            ("webfetch", r#"{"url":"u","timeout":30}"#, ""),
            ("write", r#"{"path":"a","content":""}"#, ""),
            ("execute", r#"{"code":"1"}"#, ""),
        ] {
            let mapped = bridge(name, arguments, &request.tools)
                .map(|(name, arguments)| format!("{name} {arguments}"));
            assert_eq!(mapped.unwrap_or_default(), expected, "{name} {arguments}");
        }
    }
}
