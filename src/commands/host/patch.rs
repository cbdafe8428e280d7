//! Gives one row another config in the text of a YAML file, and keeps the rest of that text, comments too. Pure.
//!
//! A patch file is a list of `{id, config}`, in which the last config of a row counts. The settings.yaml of a DSH before
//! 0.2 has each row's config under its id.

use serde_json::{Map, Value, json};
use yaml_edit::{Document, Mapping, ScalarValue, Sequence, YamlFile};

use super::yaml;

pub type Config = Map<String, Value>;

/// The config that a file gives a row.
pub fn config_in<'a>(file: &'a Value, row: &str) -> Option<&'a Value> {
    match file {
        Value::Array(patches) => patches[position(patches, row)?].get("config"),
        settings => settings.get(row),
    }
}

fn position(patches: &[Value], row: &str) -> Option<usize> {
    patches
        .iter()
        .rposition(|patch| patch["id"] == row && patch.get("config").is_some())
}

/// The text with `config` for `row`, or with none. Values that are new have to be strings, unless the whole row is.
///
/// `None` if the edited text would not read back as exactly that, as when the row is an alias of another.
pub fn with_config(text: &str, row: &str, config: Option<&Config>) -> Option<String> {
    let before = yaml::parse(text).ok()?;
    let tree: YamlFile = text.parse().ok()?;
    let mut wanted = if before.is_null() {
        json!([])
    } else {
        before.clone()
    };
    let edited = match (config_in(&before, row), config) {
        (None, None) => return Some(text.into()),
        (None, Some(config)) => {
            wanted
                .as_array_mut()?
                .push(json!({ "id": row, "config": config }));
            add(text, &tree, row, config)?
        }
        (Some(old), Some(config)) => {
            let (parent, node, key) = holder(&mut wanted, &tree, row)?;
            update(&node.get_mapping(key)?, old.as_object()?, config)?;
            parent.insert(key.into(), config.clone().into());
            tree.to_string()
        }
        (Some(_), None) => remove(&mut wanted, &tree, row)?,
    };
    (yaml::parse(&edited).ok()? == wanted).then_some(edited)
}

/// The mapping that holds the row's config, as data and in the text, and the config's key in it.
fn holder<'a, 'k>(
    file: &'a mut Value,
    tree: &YamlFile,
    row: &'k str,
) -> Option<(&'a mut Config, Mapping, &'k str)> {
    match file {
        Value::Array(patches) => {
            let at = position(patches, row)?;
            let node = list(tree)?.get(at)?.as_mapping()?.clone();
            Some((patches[at].as_object_mut()?, node, "config"))
        }
        settings => Some((
            settings.as_object_mut()?,
            tree.document()?.as_mapping()?,
            row,
        )),
    }
}

fn list(tree: &YamlFile) -> Option<Sequence> {
    tree.document()?.as_sequence()
}

fn update(node: &Mapping, old: &Config, new: &Config) -> Option<()> {
    for (key, value) in new
        .iter()
        .filter(|&(key, value)| old.get(key) != Some(value))
    {
        node.set(key.as_str(), ScalarValue::double_quoted(value.as_str()?));
    }
    for key in old.keys().filter(|&key| !new.contains_key(key)) {
        node.remove(key.as_str());
    }
    Some(())
}

fn add(text: &str, tree: &YamlFile, row: &str, config: &Config) -> Option<String> {
    let keys = config
        .iter()
        .map(|(key, value)| format!("  {key}: {value}"));
    let lines: Vec<_> = [format!("id: {row}"), "config:".into()]
        .into_iter()
        .chain(keys)
        .collect();
    let Some(list) = list(tree) else {
        return Some(appended(text, &lines, ""));
    };
    let range = list.byte_range();
    let (before, after) = (
        text.get(..range.start as usize)?,
        text.get(range.end as usize..)?,
    );
    if list.is_empty() {
        return Some(appended(
            &format!("{before}{}", after.trim_start()),
            &lines,
            "",
        ));
    }
    if !list.is_flow_style() {
        let first = text
            .lines()
            .find(|line| line.trim_start().starts_with("- "))?;
        return Some(appended(text, &lines, first.split('-').next()?));
    }
    let patch: Document = json!({ "id": row, "config": config })
        .to_string()
        .parse()
        .ok()?;
    list.push(patch.as_mapping()?);
    Some(tree.to_string())
}

/// `text` with one more item of a block list.
fn appended(text: &str, lines: &[String], indent: &str) -> String {
    let gap = if text.is_empty() || text.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    format!(
        "{text}{gap}{indent}- {}\n",
        lines.join(&format!("\n{indent}  "))
    )
}

/// A patch that has nothing but its config goes whole.
fn remove(file: &mut Value, tree: &YamlFile, row: &str) -> Option<String> {
    if let Value::Array(patches) = file
        && let Some(at) = position(patches, row)
        && patches[at].as_object()?.len() == 2
    {
        patches.remove(at);
        list(tree)?.remove(at);
    } else {
        let (parent, node, key) = holder(file, tree, row)?;
        parent.shift_remove(key);
        node.remove(key);
    }
    let text = tree.to_string();
    if !yaml::parse(&text).ok()?.is_null() {
        return Some(text);
    }
    // DSH wants a list or a mapping, even an empty one.
    let comments = text.trim_end();
    let gap = if comments.is_empty() { "" } else { "\n" };
    Some(format!("{comments}{gap}{file}\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(model: &str) -> Config {
        [
            ("provider".into(), "codex".into()),
            ("model".into(), model.into()),
        ]
        .into_iter()
        .collect()
    }

    const ROW: &str = "- id: row\n  config:\n    provider: \"codex\"\n    model: \"a\"\n";

    #[test]
    fn a_row_that_is_added_and_removed_leaves_the_file_as_it_was() {
        for text in [
            "# DSH's words\n[]\n",
            "# 注释\n- id: other # why\n  config:\n    key: !!js process.env.KEY\n",
            "- id: row\n  disabled: false\n\n# the end\n",
            "  - id: indented\n    disabled: true\n",
        ] {
            let added = with_config(text, "row", Some(&chosen("a"))).expect(text);
            assert!(added.starts_with(text.trim_end_matches("[]\n")), "{added}");
            assert_eq!(with_config(&added, "row", None).expect(&added), text);
        }
        for text in ["", "[]", "# only a comment"] {
            assert!(
                with_config(text, "row", Some(&chosen("a")))
                    .expect(text)
                    .ends_with(ROW)
            );
        }
    }

    #[test]
    fn a_change_keeps_the_comments_in_and_around_its_row() {
        let text = "# top\n- id: row\n  config:\n    # mine\n    provider: codex # paid\n    model: old # fast\n    reasoningEffort: max\n\n# next\n- id: other\n";
        let expected = text
            .replace("old", "\"a\"")
            .replace("    reasoningEffort: max\n", "");
        assert_eq!(
            with_config(text, "row", Some(&chosen("a"))).unwrap(),
            expected
        );
        let removed = with_config(text, "row", None).unwrap();
        assert!(
            removed.contains("# top\n") && removed.ends_with("# next\n- id: other\n"),
            "{removed}"
        );
    }

    #[test]
    fn every_style_takes_every_model_id() {
        for text in [
            r#"[{"id":"llmd","config":{}}]"#,
            r#"[{"id":"row","config":{"provider":"x","model":"y","reasoningEffort":"z"}}]"#,
            "[\n  {id: a, disabled: true}, # why\n]\n",
            "- {id: row, config: {model: y}}\n- id: b\n",
            "- id: row\n  config: {}\n",
            "- config:\n    model: y\n  id: row\n  disabled: false",
            "---\n- id: row\n  config:\n    model: 1\n- id: row\n  config:\n    model: 2\n",
            "theme: dark\nrow:\n  provider: x\n  model: y\n",
            "row:\n  model: y\n",
        ] {
            for model in ["opus[1m]", "a: b #c", "5.5", "模型\"\\", "null"] {
                let edited = with_config(text, "row", Some(&chosen(model))).expect(text);
                let read = yaml::parse(&edited).unwrap();
                assert_eq!(config_in(&read, "row"), Some(&chosen(model).into()));
                assert!(with_config(&edited, "row", None).is_some(), "{edited}");
            }
        }
    }

    #[test]
    fn an_edit_that_would_change_another_row_is_refused() {
        let text = "- id: row\n  config: &both\n    model: y\n- id: other\n  config: *both\n";
        assert_eq!(with_config(text, "row", Some(&chosen("a"))), None);
    }
}
