//! The rows in which DSH keeps its default models, and changes to them.

use std::{fmt, path::PathBuf};

use serde_json::Value;

use super::{
    edit::edit,
    home::{home, read_text},
    patch::{self, Config},
    profile::Profile,
    rows::{OUR_ROW, Rows},
    yaml,
};
use crate::commands::Result;

const MODEL_ROW: &str = "agent-default-model";
/// The `acp` profile reads only this one.
const ACP_ROW: &str = "acp";
const TITLE_ROW: &str = "session-title-llm";
const ROWS: [&str; 4] = [MODEL_ROW, ACP_ROW, TITLE_ROW, "web"];

const PROVIDER: &str = "provider";
const SEARCH_PROVIDER: &str = "searchProvider";
const MODEL: &str = "model";
/// It was chosen for one model, and another may lack it.
const EFFORT: &str = "reasoningEffort";

#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    pub route: String,
    pub model: String,
}

impl Selection {
    pub fn parse(text: &str) -> std::result::Result<Self, &'static str> {
        let (route, model) = crate::config::route_and_model(text)?;
        Ok(Self {
            route: route.into(),
            model: model.into(),
        })
    }

    fn in_config(config: &Value) -> Option<Self> {
        Some(Self {
            route: config[PROVIDER].as_str()?.into(),
            model: config[MODEL].as_str()?.into(),
        })
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.route, self.model)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Conversations,
    Titles,
}

impl Purpose {
    /// `None` if the profile has no such model, as those that make no titles.
    fn row(self, rows: &Rows) -> Option<&'static str> {
        let is_on = |id: &&str| rows.find(id).is_some_and(|row| row["disabled"] != true);
        match self {
            Self::Conversations if !rows.are_known() => Some(MODEL_ROW),
            Self::Conversations => [ACP_ROW, MODEL_ROW].into_iter().find(is_on),
            Self::Titles => Some(TITLE_ROW).filter(is_on),
        }
    }

    pub fn applies_to(self, rows: &Rows) -> bool {
        self.row(rows).is_some()
    }

    pub fn selected(self, rows: &Rows) -> Result<Option<Selection>> {
        let Some(row) = self.row(rows) else {
            return Ok(None);
        };
        Ok(Selection::in_config(&place_of(rows, row)?.1))
    }

    /// What it takes to select a model in this profile. `None` if the profile has no such model.
    pub fn select(self, rows: &Rows, selection: &Selection) -> Result<Option<Change>> {
        let Some(row) = self.row(rows) else {
            return Ok(None);
        };
        let (file, old) = place_of(rows, row)?;
        let before = Selection::in_config(&old);
        let mut config = old.as_object().cloned().unwrap_or_default();
        if before.as_ref() != Some(selection) {
            config.shift_remove(EFFORT);
        }
        config.insert(PROVIDER.into(), selection.route.as_str().into());
        config.insert(MODEL.into(), selection.model.as_str().into());
        let change = Change {
            file,
            row,
            config: Some(config),
            before,
        };
        change.applied_to(
            &read_text(&change.file)
                .unwrap_or_default()
                .replace("\r\n", "\n"),
        )?;
        Ok(Some(change))
    }
}

/// The files that can configure a profile's rows, each beating the next.
fn files(profile: &Profile) -> [PathBuf; 3] {
    [
        home().join("settings.yaml"),
        home().join("cordis.patch.yml"),
        profile.patch_file(),
    ]
}

/// The file that decides a row's config, and that config.
fn place_of(rows: &Rows, row: &str) -> Result<(PathBuf, Value)> {
    for file in files(&rows.profile) {
        if let Some(config) = patch::config_in(&yaml::read(&file)?, row) {
            return Ok((file, config.clone()));
        }
    }
    Ok((rows.profile.patch_file(), rows.config_of(row)?))
}

/// A new config for one row of one file.
pub struct Change {
    pub file: PathBuf,
    row: &'static str,
    config: Option<Config>,
    pub before: Option<Selection>,
}

impl Change {
    pub fn write(&self) -> Result<()> {
        edit(&self.file, |text| self.applied_to(text))
    }

    fn applied_to(&self, text: &str) -> Result<String> {
        patch::with_config(text, self.row, self.config.as_ref()).ok_or_else(|| {
            let (row, file) = (self.row, self.file.display());
            format!("The row `{row}` in {file} cannot be changed without touching something else. Edit it by hand.").into()
        })
    }
}

/// Gives each default that names one of our routes back to DSH, and the choice of a search provider too.
///
/// The files that hold for every profile are changed only if no profile `keeps_plugin`. Returns a line for each default.
pub async fn clear_defaults(
    profile: &Profile,
    is_ours: impl Fn(&str) -> bool,
    keeps_plugin: bool,
) -> Result<Vec<String>> {
    let mut shipped = None;
    let mut lines = Vec::new();
    for (file, row) in files(profile)
        .iter()
        .flat_map(|file| ROWS.map(|row| (file, row)))
    {
        // An earlier patch of the row counts once a later one has gone.
        while let Some(config) = patch::config_in(&yaml::read(file)?, row)
            && let Some(name) = our_choice(config, &is_ours)
        {
            let place = file.display();
            if keeps_plugin && *file != profile.patch_file() {
                lines.push(format!("{place} still sets {name} for every profile. Move its row `{row}` into those that have the plugin."));
                break;
            }
            let shipped = match &shipped {
                Some(rows) => rows,
                None => shipped.insert(Rows::shipped(profile).await?),
            };
            let shipped = shipped.find(row).map_or(&Value::Null, |row| &row["config"]);
            let config = restored(config, shipped);
            let stays = config.is_some();
            Change {
                file: file.clone(),
                row,
                config,
                before: None,
            }
            .write()?;
            lines.push(format!("Took the default {name} out of {place}"));
            if stays {
                break;
            }
        }
    }
    Ok(lines)
}

fn our_choice(config: &Value, is_ours: impl Fn(&str) -> bool) -> Option<String> {
    if config[SEARCH_PROVIDER] == OUR_ROW {
        return Some(format!("`{SEARCH_PROVIDER}: {OUR_ROW}`"));
    }
    let selected = Selection::in_config(config).filter(|selected| is_ours(&selected.route));
    selected.map(|selected| selected.to_string())
}

/// `config` with the choice that DSH ships, or `None` if the user has set nothing else in it.
fn restored(config: &Value, shipped: &Value) -> Option<Config> {
    let mut config = config.as_object()?.clone();
    for key in [PROVIDER, MODEL, EFFORT, SEARCH_PROVIDER] {
        match shipped.get(key) {
            Some(value) => config.insert(key.into(), value.clone()),
            None => config.shift_remove(key),
        };
    }
    let is_as_shipped = config.iter().all(|(key, value)| shipped[key] == *value);
    (!is_as_shipped).then_some(config)
}
