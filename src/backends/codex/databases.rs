//! A private folder for the app-server's SQLite files.
//!
//! Codex logs every error of the vendor's to one of them, and an error may quote the conversation. No setting stops
//! that, so they lie in the daemon's own folder, which is removed when it exits, or after a crash by the next one.

use xxhash_rust::xxh3::xxh3_64;

use crate::{
    process::{Launch, Scratch},
    seam::Failure,
};

const READY: &str = "ready";

/// `app_server` with the private folder in place of the user's.
pub async fn make_private(app_server: Launch, scratch: &Scratch) -> Result<Launch, Failure> {
    // Another version may have other databases.
    let version = xxh3_64(app_server.program.fingerprint().as_bytes());
    let name = format!("codex-databases-{version:016x}");
    let folder = scratch.dir(&name)?;
    let setting = toml::Value::from(folder.to_string_lossy().as_ref());
    let app_server = app_server.args([format!("--config=sqlite_home={setting}")]);
    if !folder.join(READY).exists() {
        // Codex fills new databases from all the sessions in its home before it serves a request. That would copy
        // the user's own, and take long, so they are made by a Codex whose home has none.
        app_server
            .clone()
            .env("CODEX_HOME", &folder)
            .output()
            .await?;
        scratch.write(&name, READY, b"")?;
    }
    Ok(app_server)
}
