//! A private folder for the app-server's SQLite files.
//!
//! Codex logs every error of the vendor's to one of them, and an error may quote the conversation. No setting stops
//! that, so they lie in the daemon's own folder, which is removed when it exits, or after a crash by the next one.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::{driver::Launcher, dsh::Failure, process::Launch};

const READY: &str = "ready";

/// `app_server` with the private folder in place of the user's.
pub async fn make_private(app_server: Launch, launcher: &Arc<Launcher>) -> Result<Launch, Failure> {
    // Another version may have other databases.
    let version = xxh3_64(app_server.program.fingerprint.as_bytes());
    let name = format!("{}-databases-{version:016x}", launcher.account);
    let named = name.clone();
    let folder = launcher
        .with_files(move |files| files.scratch().dir(&named))
        .await?;
    let setting = toml::Value::from(folder.to_string_lossy().as_ref());
    let app_server = app_server.args([format!("--config=sqlite_home={setting}")]);
    if !tokio::fs::try_exists(folder.join(READY))
        .await
        .unwrap_or_default()
    {
        // Codex fills new databases from all the sessions in its home before it serves a request. That would copy
        // the user's own, and take long, so they are made by a Codex whose home has none.
        app_server
            .clone()
            .env("CODEX_HOME", &folder)
            .output()
            .await?;
        launcher
            .with_files(move |files| files.scratch().write(&name, READY, b""))
            .await?;
    }
    Ok(app_server)
}
