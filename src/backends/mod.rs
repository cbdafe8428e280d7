//! One folder for each protocol. Backends know neither each other nor the server.

mod bridge;
mod codex;
mod control;
mod opencode;

use crate::adapter::Backend;

/// In the order of the model picker.
pub static ALL: &[&Backend] = &[
    // One line a backend.
    &control::claude::BACKEND,
    &codex::BACKEND,
    &opencode::BACKEND,
    &control::qoder::BACKEND,
    &bridge::BACKEND,
];

#[cfg(test)]
mod tests {
    use crate::process::Preset;

    #[test]
    fn every_preset_parses_and_lists_only_its_own_routes() {
        for backend in super::ALL {
            let preset = Preset::parse(backend.preset);
            assert!(!preset.title.is_empty());
            assert!(
                preset
                    .models
                    .iter()
                    .all(|model| backend.routes.iter().any(|route| route.id == model.route))
            );
        }
    }
}
