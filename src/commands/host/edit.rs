//! Changes one of DSH's files whole or not at all, under the lock that DSH itself takes for it.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::Path,
    process,
};

use tempfile::{NamedTempFile, TempPath};

use crate::commands::Result;

const BOM: &str = "\u{feff}";

/// `change` gets the text with plain line ends and no byte order mark, and the file keeps those that it had.
pub fn edit(file: &Path, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    let _lock = lock(file)?;
    let before = match fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
        Err(error) => {
            let file = file.display();
            return Err(format!(
                "Cannot read {file}: {error}. Check its permissions, and save it as UTF-8."
            )
            .into());
        }
        Ok(text) => text,
    };
    let mut after = change(&before.trim_start_matches(BOM).replace("\r\n", "\n"))?;
    if before.contains("\r\n") {
        after = after.replace('\n', "\r\n");
    }
    if before.starts_with(BOM) {
        after.insert_str(0, BOM);
    }
    if after == before {
        return Ok(());
    }
    Ok(replace(file, &after).map_err(|error| unwritable(file, &error))?)
}

pub fn unwritable(path: &Path, error: &io::Error) -> String {
    format!(
        "Cannot write to {}: {error}. Check its permissions and free space.",
        path.display()
    )
}

/// DSH waits while `FILE.lock` names a process that runs.
fn lock(file: &Path) -> Result<TempPath> {
    let path = file.with_added_extension("lock");
    let take = || {
        let mut lock = fs::File::create_new(&path)?;
        let held = TempPath::try_from_path(&path)?;
        writeln!(lock, "{}", process::id())?;
        Ok(held)
    };
    take().map_err(|error: io::Error| match error.kind() {
        ErrorKind::AlreadyExists => {
            let (file, lock) = (file.display(), path.display());
            format!("DSH is changing {file}. Try again, or delete {lock} if no DSH is running.")
                .into()
        }
        _ => unwritable(file, &error).into(),
    })
}

/// A link stays a link, and a file keeps its permissions.
fn replace(file: &Path, text: &str) -> io::Result<()> {
    let file = fs::canonicalize(file).unwrap_or_else(|_| file.into());
    let mut new = NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
    new.write_all(text.as_bytes())?;
    if let Ok(old) = file.metadata() {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.as_file().sync_all()?;
    new.persist(&file)?;
    Ok(())
}
