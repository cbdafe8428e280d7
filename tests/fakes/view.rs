//! A digest of what a model has seen, which a test can work out from its request as well.

use xxhash_rust::xxh3::xxh3_64_with_seed;

#[derive(Clone, Copy, Default)]
pub struct View(u64);

impl View {
    pub fn new<'a>(
        model: &str,
        effort: &str,
        system: &str,
        tools: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let mut view = Self::default();
        view.see(&[model, effort, system]);
        tools.into_iter().for_each(|tool| view.see(&[tool]));
        view
    }

    /// An item is `[role, text]`, `["call", name]` or `["result", text]`.
    pub fn see(&mut self, item: &[&str]) {
        self.0 = item.iter().fold(self.0, |digest, part| {
            xxh3_64_with_seed(part.as_bytes(), digest)
        });
    }

    pub fn report(self) -> String {
        format!("view={:016x}", self.0)
    }
}
