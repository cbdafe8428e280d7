//! What the plugin would give the daemon under DSH: its config and its environment.

use std::{collections::BTreeMap, env};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    dsh::Dsh,
    home::home,
    profile::Profile,
    rows::{OUR_ROW, Rows},
    yaml,
};
use crate::{backends, commands::Result, config, routing::Routes};

#[derive(Default, Deserialize)]
pub struct Setup {
    config: Value,
    /// From the `.env` in DSH's home.
    variables: BTreeMap<String, String>,
}

impl Setup {
    pub async fn routes(rows: &Rows) -> Result<Routes> {
        Ok(Self::read(rows).await?.into_routes())
    }

    pub async fn read(rows: &Rows) -> Result<Self> {
        let mut setup = Self::evaluate(&rows.profile, rows.config_of(OUR_ROW)?).await?;
        if rows.has_settings_file()
            && let Some(saved) = settings("settings.yaml")?[OUR_ROW].as_object()
        {
            // Each of its keys replaces the row's.
            let of_row = setup.config.as_object().cloned().unwrap_or_default();
            setup.config = of_row.into_iter().chain(saved.clone()).collect();
        }
        Ok(setup)
    }

    /// Starts DSH only if there is a `.env` or a `!!js` value.
    async fn evaluate(profile: &Profile, config: Value) -> Result<Self> {
        let env_file = home().join(".env");
        if !env_file.is_file() && !config.to_string().contains(yaml::EXPRESSION) {
            return Ok(Self {
                config,
                ..Self::default()
            });
        }
        let what = format!(
            "{} or a `!!js` value of the `{OUR_ROW}` row",
            env_file.display()
        );
        let dsh =
            Dsh::for_profile(profile).map_err(|why| format!("Reading {what} needs DSH. {why}"))?;
        let input = json!({ "home": home().to_string_lossy(), "config": config });
        let printed = dsh.run_module(include_str!("evaluate.mjs"), &input.to_string()).await.map_err(|why| {
            format!("Cannot read {what}. Outside DSH, such a value can use only `process` and `dshHomePath`. {why}")
        })?;
        let last_line = printed.lines().last().unwrap_or_default();
        // The parser's own message could quote a secret.
        Ok(serde_json::from_str(last_line)
            .map_err(|_| format!("DSH gave no answer on {what}. Upgrade dsh-llmd."))?)
    }

    pub fn into_routes(self) -> Routes {
        let of_file = self
            .variables
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        // What is already set wins.
        let variables = of_file.chain(env::vars_os()).collect();
        Routes::new(backends::ALL, self.config, variables, config::cache_dir())
    }
}

/// What the Settings pages of a DSH before 0.2 have saved in this file of its home, by section.
pub fn settings(file: &str) -> std::result::Result<Value, String> {
    yaml::read(&home().join(file))
}
