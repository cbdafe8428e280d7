//! Qoder logs the start of each prompt and the arguments of each call twice: by session, and by run of the process.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use crate::driver::{
    Files,
    traces::{self, PerDirectory},
};

/// Describes a run's folder.
#[derive(Deserialize)]
struct Manifest {
    cwd: PathBuf,
}

/// The `logs` folder in the CLI's own.
#[derive(Clone)]
pub struct Logs(pub PathBuf);

impl Logs {
    /// Call it before the process starts.
    pub fn block_sessions(&self, files: &Files, cwd: &Path) {
        let parent = self.0.join("sessions");
        let sessions = PerDirectory { parent, hash };
        if sessions.block(cwd) {
            sessions.sweep(files);
        }
    }

    /// Call it after the handshake and before the first session. A run's name is random, so it cannot be blocked ahead.
    /// The CLI creates its folder only once, and from now on writes to a file that has no name.
    pub fn remove_runs(&self, files: &Files) {
        let ours = traces::working_directories(files);
        let runs = self.0.join("runs").read_dir();
        for run in runs.into_iter().flatten().flatten() {
            let text = fs::read(run.path().join("manifest.json")).unwrap_or_default();
            if serde_json::from_slice(&text).is_ok_and(|Manifest { cwd }| ours.contains(&cwd)) {
                traces::remove_folder(&run.path());
            }
        }
    }
}

fn hash(units: &[u16]) -> i32 {
    units
        .iter()
        .fold(5381, |hash, &unit| hash.wrapping_mul(33) ^ i32::from(unit))
}
