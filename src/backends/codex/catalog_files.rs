//! The patched catalogs that threads run on, one file for each model. They are kept, since Codex is slow to print its own.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use tokio::time::timeout;
use xxhash_rust::xxh3::xxh3_64;

use super::catalog::Entries;
use crate::{
    dsh::Failure,
    process::{self, Launch, Program, blocking, private},
};

/// Offline, Codex takes 5 s to give up on the vendor's catalog.
const LIVE_TIMEOUT: Duration = Duration::from_secs(7);

/// The account's cache folder.
pub struct CatalogFiles(pub PathBuf);

/// Codex's catalog as the vendor serves it to this account, or else as it ships.
pub async fn entries(launch: &Launch) -> Result<Entries, Failure> {
    let dump = launch.clone().args(["debug", "models"]);
    if let Ok(Ok(text)) = timeout(LIVE_TIMEOUT, dump.output()).await
        && let Ok(entries) = Entries::parse(&text)
    {
        return Ok(entries);
    }
    Entries::parse(&dump.args(["--bundled"]).output().await?)
}

impl CatalogFiles {
    /// The file for the model `id`.
    pub async fn get(&self, launch: &Launch, id: &str) -> Result<PathBuf, Failure> {
        let file = self.file(&launch.program, id);
        if !tokio::fs::try_exists(&file).await.unwrap_or_default() {
            self.store(&launch.program, &entries(launch).await?, [id])
                .await?;
        }
        Ok(file)
    }

    /// Writes the files of these models, and removes those of other versions of Codex.
    pub async fn store(
        &self,
        program: &Program,
        entries: &Entries,
        ids: impl IntoIterator<Item = &str>,
    ) -> Result<(), Failure> {
        let files: Vec<_> = ids
            .into_iter()
            .map(|id| (self.file(program, id), entries.patched(id)))
            .collect();
        let folder = self.folder(program);
        let write = move || {
            remove_siblings(&folder);
            let written = files
                .iter()
                .try_for_each(|(file, text)| private::write(file, text.as_bytes()));
            written.map_err(|error| process::Error::Unwritable { folder, error })
        };
        Ok(blocking(write).await?)
    }

    fn folder(&self, program: &Program) -> PathBuf {
        self.0
            .join(format!("{:016x}", xxh3_64(program.fingerprint.as_bytes())))
    }

    fn file(&self, program: &Program, id: &str) -> PathBuf {
        self.folder(program)
            .join(format!("{:016x}.json", xxh3_64(id.as_bytes())))
    }
}

fn remove_siblings(folder: &Path) {
    let siblings = folder.parent().and_then(|parent| parent.read_dir().ok());
    for sibling in siblings.into_iter().flatten().flatten() {
        if sibling.path() != folder {
            let _ = fs::remove_dir_all(sibling.path());
        }
    }
}
