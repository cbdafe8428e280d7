//! One folder for each CLI. Backends know neither each other nor the server.

mod bridge;
mod claude_code;
mod codex;
mod copilot;
mod opencode;
mod qoder;

use crate::driver::Backend;

/// In the order of the model picker.
pub static ALL: &[&Backend] = &[
    &claude_code::BACKEND,
    &codex::BACKEND,
    &copilot::BACKEND,
    &opencode::BACKEND,
    &qoder::BACKEND,
    &bridge::BACKEND,
];

/// Those of every CLI that describes its protocol.
#[cfg(test)]
pub fn contracts() -> impl Iterator<Item = crate::protocols::drift::Contract> {
    [
        codex::contracts::all(),
        copilot::contracts::all(),
        opencode::contracts::all(),
    ]
    .into_iter()
    .flatten()
}

#[cfg(test)]
mod tests {
    use crate::driver::Preset;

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
