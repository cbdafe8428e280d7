//! The plugin rows of a profile, composed from its patch files in DSH's order.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Map, Value};

use super::{Profile, dsh, home, manifest, settings, yaml};
use crate::{commands::Result, process::Search, seam::json::Lenient};

const OUR_ROW: &str = "llmd";

/// Reads the JSON in `DSH_LLMD_ROW` and prints it with its expressions evaluated, or the error of the first that fails.
const EVALUATE: &str = "
const dshHomePath = (...parts) => require('node:path').join(process.env.DSH_HOME, ...parts)
const evaluate = (key, value) => {
  try { return value?.__jsExpr === undefined ? value : eval(value.__jsExpr) }
  catch (error) { console.error(`${key}: ${error}`); process.exit(1) }
}
console.log(JSON.stringify(JSON.parse(process.env.DSH_LLMD_ROW, evaluate) ?? null))";

/// By id. The rows of DSH's own bundles are not among them, and a row is there even if it is only ever patched.
#[derive(Default)]
pub struct Rows(BTreeMap<String, Value>);

impl Rows {
    pub fn read(profile: &Profile) -> Result<Self> {
        let of_bundles = profile.bundles().into_iter().filter_map(|bundle| {
            let dir = profile.package_dir(&bundle);
            Some(dir.join(manifest(&dir)["dsh"]["bundle"]["patch"].as_str()?))
        });
        let mut rows = Self::default();
        for file in of_bundles.chain([profile.patch_file(), home().join("cordis.patch.yml")]) {
            rows.apply(&file, &yaml::read(&file)?)?;
        }
        Ok(rows)
    }

    fn apply(&mut self, file: &Path, patches: &Value) -> Result<()> {
        if !patches.is_null() && !patches.as_array().is_some_and(|list| list.iter().all(Value::is_object)) {
            return Err(format!("{} is not a list of rows. Start each with `- id:`.", file.display()).into());
        }
        for patch in patches.items() {
            if patch["insert"].is_array() {
                patch["insert"].items().iter().for_each(|row| self.insert(row));
            } else if let Some((id, changes)) = patch["id"].non_empty().zip(patch.as_object()) {
                let row = self.0.entry(id).or_insert_with(|| Map::new().into());
                let meant = patch["name"].is_null() || row["name"].is_null() || patch["name"] == row["name"];
                // A patch's `name` is a condition. Any other key replaces the row's, whole.
                if let Some(row) = row.as_object_mut().filter(|_| meant) {
                    row.extend(changes.clone().into_iter().filter(|(key, _)| key != "name"));
                }
            }
        }
        Ok(())
    }

    fn insert(&mut self, row: &Value) {
        if row["group"] == true {
            row["config"].items().iter().for_each(|member| self.insert(member));
        }
        self.0.insert(row["id"].non_empty().unwrap_or_else(|| row["name"].text().into()), row.clone());
    }

    pub fn iter(&self) -> impl Iterator<Item = &Value> {
        self.0.values()
    }

    /// Our row as it is written, or null.
    pub fn ours(&self) -> &Value {
        self.0.get(OUR_ROW).unwrap_or(&Value::Null)
    }

    /// Our config as the plugin hands it to the daemon: each key of our section of `settings.yaml` replaces the row's.
    pub async fn config(&self) -> Result<Value> {
        let mut config = self.evaluated().await?;
        if let Some(saved) = settings()?[OUR_ROW].as_object() {
            let of_row = config.as_object().cloned().unwrap_or_default();
            config = of_row.into_iter().chain(saved.clone()).collect();
        }
        Ok(config)
    }

    /// Our row's config. Node is started only if it has `!!js` expressions.
    async fn evaluated(&self) -> Result<Value> {
        let config = &self.ours()["config"];
        let written = config.to_string();
        if !written.contains(yaml::EXPRESSION) {
            return Ok(config.clone());
        }
        let node = Search::usual().find(&["node"]).ok_or("The config's `!!js` values need Node. Install it.")?;
        let mut command = dsh::command(&node);
        command.args(["-e", EVALUATE]).env("DSH_LLMD_ROW", written).env("DSH_HOME", home());
        let printed = dsh::output(command, dsh::QUICK).await.map_err(|why| {
            format!(
                "A `!!js` value of the `{OUR_ROW}` row fails outside DSH, so write it out or use `process.env`. {why}"
            )
        })?;
        Ok(serde_json::from_str(printed.lines().last().unwrap_or_default())?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_later_config_replaces_an_earlier_one_unless_it_names_another_package() {
        let (mut rows, file) = (Rows::default(), Path::new("patch.yml"));
        let patches = json!([
            {"insert": [{"group": true, "config": [{"id": "llmd", "name": "dsh-llmd", "config": {"a": 1}}]}, 7]},
            {"id": "llmd", "config": {"b": 2}},
            {"id": "llmd", "name": "other", "config": {"c": 3}},
            {"id": "llmd", "name": "dsh-llmd", "disabled": true},
        ]);
        rows.apply(file, &patches).unwrap();
        assert_eq!(*rows.ours(), json!({"id": "llmd", "name": "dsh-llmd", "config": {"b": 2}, "disabled": true}));
        assert!(rows.apply(file, &json!({"id": "llmd"})).unwrap_err().to_string().contains("patch.yml is not a list"));
    }
}
