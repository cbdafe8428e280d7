//! What `doctor` found, as text for a person and as JSON.

use std::{io, path::Path};

use regex_lite::Regex;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{
    commands::terminal::{BOLD, GREEN, RED, YELLOW, printable, say},
    redact::redact,
};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    Note,
    /// Part of dsh-llmd will not work, or not as the user expects.
    Warning,
    /// Makes `doctor` fail.
    Problem,
}

#[derive(Serialize)]
pub struct Section {
    id: String,
    title: String,
    /// For programs. The findings say the same in words.
    #[serde(flatten)]
    facts: Map<String, Value>,
    findings: Vec<Finding>,
    /// Whether it is printed as one line.
    #[serde(skip)]
    is_brief: bool,
}

#[derive(Serialize)]
pub struct Finding {
    level: Level,
    text: String,
    /// A command to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

impl Finding {
    pub fn fix(&mut self, command: impl Into<String>) {
        self.fix = Some(command.into()).filter(|command| !command.is_empty());
    }
}

impl Section {
    pub fn new(id: &str, title: &str) -> Self {
        Self {
            id: id.into(),
            title: title.into(),
            facts: Map::new(),
            findings: Vec::new(),
            is_brief: false,
        }
    }

    pub fn fact(&mut self, key: &str, value: impl Serialize) {
        self.facts
            .insert(key.into(), serde_json::to_value(value).unwrap_or_default());
    }

    pub fn add(&mut self, level: Level, text: impl ToString) -> &mut Finding {
        let at = self.findings.len();
        self.findings.push(Finding {
            level,
            text: text.to_string(),
            fix: None,
        });
        &mut self.findings[at]
    }

    pub fn set_brief(&mut self) {
        self.is_brief = true;
    }

    pub fn has_problem(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.level == Level::Problem)
    }

    pub fn has_warning(&self) -> bool {
        self.findings
            .iter()
            .any(|finding| finding.level == Level::Warning)
    }

    pub fn is_empty(&self) -> bool {
        self.findings.is_empty()
    }

    /// Takes out what tells who the user is, and secrets, whichever way they came in.
    pub fn anonymize(&mut self, home: Option<&Path>) {
        let home = home
            .filter(|home| home.parent().is_some())
            .map(Path::to_string_lossy);
        let account =
            Regex::new(r#"[^\s/@`'"(<\]]+@[A-Za-z][\w-]*(\.[\w-]+)+"#).expect("a valid pattern");
        let hide = |text: &mut String| {
            let without_home = home
                .as_ref()
                .map_or(text.clone(), |home| text.replace(&**home, "~"));
            *text = account
                .replace_all(&redact(&without_home), "[hidden]")
                .into_owned();
        };
        self.facts
            .values_mut()
            .for_each(|fact| each_string(fact, &hide));
        for Finding { text, fix, .. } in &mut self.findings {
            [text].into_iter().chain(fix).for_each(&hide);
        }
    }

    pub fn print(&self) -> io::Result<()> {
        if let [
            Finding {
                text,
                fix: Some(fix),
                ..
            },
        ] = &self.findings[..]
            && self.is_brief
        {
            let (title, text) = (printable(&self.title), text.to_lowercase());
            return say(format_args!(
                "{BOLD}{title}{BOLD:#}: {text}. To get it, run `{fix}`.\n"
            ));
        }
        say(format_args!("{BOLD}{}{BOLD:#}", printable(&self.title)))?;
        for Finding { level, text, fix } in &self.findings {
            let (style, mark) = match level {
                Level::Ok => (GREEN, "ok"),
                Level::Note => (anstyle::Style::new(), "-"),
                Level::Warning => (YELLOW, "warn"),
                Level::Problem => (RED, "FAIL"),
            };
            // Further lines start at the margin, so that YAML can be copied from them.
            say(format_args!(
                "  {style}{mark:<4}{style:#}  {}",
                printable(text)
            ))?;
            if let Some(fix) = fix {
                say(format_args!(
                    "        Run: {BOLD}{}{BOLD:#}",
                    printable(fix)
                ))?;
            }
        }
        say("")
    }
}

fn each_string(value: &mut Value, change: &impl Fn(&mut String)) {
    match value {
        Value::String(text) => change(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_string(item, change)),
        Value::Object(keys) => keys.values_mut().for_each(|item| each_string(item, change)),
        _ => {}
    }
}

/// The version number in what a program prints for `--version`.
pub fn version_in(printed: &str) -> Option<String> {
    Some(
        Regex::new(r"\d+\.\d+[\w.+-]*")
            .ok()?
            .find(printed)?
            .as_str()
            .into(),
    )
}

/// Whether the test suite runs `version`, and the words for that.
pub fn tested(version: &str, tested: &[impl AsRef<str>]) -> (bool, String) {
    let tested: Vec<_> = tested.iter().map(AsRef::as_ref).collect();
    match tested.contains(&version) {
        true => (true, format!("{version} (tested)")),
        false if tested.is_empty() => (false, version.into()),
        false => (
            false,
            format!("{version} (not tested; tested: {})", tested.join(", ")),
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_anonymous_report_names_no_home_and_no_account() {
        let mut section = Section::new("cli", "CLI");
        section.fact("searched", ["/home/ann/bin"]);
        section
            .add(
                Level::Problem,
                "ann.b@example.com is blocked at http://ann:pw@10.0.0.1",
            )
            .fix("npm i @a/b@1.2 /home/ann");
        section.anonymize(Some(Path::new("/home/ann")));
        let finding = json!({"level": "problem", "text": "[hidden] is blocked at http://[hidden]@10.0.0.1", "fix": "npm i @a/b@1.2 ~"});
        assert_eq!(
            json!(section),
            json!({"id": "cli", "title": "CLI", "searched": ["~/bin"], "findings": [finding]})
        );
    }
}
