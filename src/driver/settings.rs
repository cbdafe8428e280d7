//! Reads the few keys of a CLI's settings file that the CLI cannot be made to apply itself.

use std::{fs, path::Path};

use serde::de::DeserializeOwned;

/// Keeps only the keys that `T` names. A file that is missing or broken has no say, as in the CLI.
pub fn read<T: DeserializeOwned + Default>(file: &Path) -> T {
    let text = fs::read_to_string(file).unwrap_or_default();
    let text = text.trim_start_matches('\u{feff}');
    jsonc_parser::parse_to_serde_value(text, &Default::default()).unwrap_or_default()
}
