//! DSH's YAML files, as JSON.

use std::{io::ErrorKind, path::Path};

use saphyr::{LoadableYamlNode, Scalar, ScanError, Yaml, YamlLoader};
use saphyr_parser::Parser;
use serde_json::{Value, json};

use super::home::read_text;

/// The one key of the object that a `!!js` scalar becomes, here as in DSH.
pub const EXPRESSION: &str = "__jsExpr";

/// A file that is missing or empty is null.
pub fn read(file: &Path) -> Result<Value, String> {
    match read_text(file) {
        Ok(text) => parse(&text).map_err(|error| {
            format!(
                "{}, line {}: {}. Correct the YAML there.",
                file.display(),
                error.marker().line(),
                error.info()
            )
        }),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Value::Null),
        Err(error) => Err(format!(
            "Cannot read {}: {error}. Check its permissions.",
            file.display()
        )),
    }
}

pub fn parse(text: &str) -> Result<Value, ScanError> {
    // Only the library's own loading reports a repeated key, and only loading scalars unparsed keeps a `!!js` tag.
    Yaml::load_from_str(text)?;
    let mut loader = YamlLoader::<Yaml>::default();
    loader.early_parse(false);
    Parser::new_from_str(text).load(&mut loader, false)?;
    Ok(loader
        .into_documents()
        .into_iter()
        .next()
        .map(to_json)
        .unwrap_or_default())
}

fn to_json(node: Yaml) -> Value {
    match node {
        Yaml::Representation(text, _, Some(tag)) if tag.suffix == "js" => {
            json!({ EXPRESSION: text })
        }
        Yaml::Representation(text, style, tag) => {
            match Scalar::parse_from_cow_and_metadata(text, style, tag.as_ref()) {
                Some(Scalar::String(text)) => text.into(),
                Some(Scalar::Boolean(flag)) => flag.into(),
                Some(Scalar::Integer(number)) => number.into(),
                Some(Scalar::FloatingPoint(number)) => number.into_inner().into(),
                Some(Scalar::Null) | None => Value::Null,
            }
        }
        Yaml::Sequence(items) => items.into_iter().map(to_json).collect(),
        Yaml::Mapping(pairs) => {
            let name = |key: Value| key.as_str().map_or_else(|| key.to_string(), String::from);
            pairs
                .into_iter()
                .map(|(key, value)| (name(to_json(key)), to_json(value)))
                .collect()
        }
        Yaml::Tagged(_, node) => to_json(*node),
        _ => Value::Null,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_from_a_windows_editor_is_read_with_its_expressions_and_anchors() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "\u{feff}# 注释\n- a: !!js process.env.A\n  b: !!js '1 + 1'\n  c: &c [1, '2', no, true, ~, 0.5]\n  4: *c\n";
        std::fs::write(&file, text.replace('\n', "\r\n")).unwrap();
        let list = json!([1, "2", "no", true, null, 0.5]);
        let row = json!({"a": {"__jsExpr": "process.env.A"}, "b": {"__jsExpr": "1 + 1"}, "c": list, "4": list});
        assert_eq!(read(file.path()), Ok(json!([row])));
    }

    #[test]
    fn a_mistake_is_named_by_its_line() {
        for text in ["a: 1\na: 2\n", "a:\n\tb: 1\n", "a: 1\nb: c: d\n"] {
            assert_eq!(parse(text).unwrap_err().marker().line(), 2, "{text}");
        }
        assert_eq!(parse("# nothing\n"), Ok(Value::Null));
    }
}
