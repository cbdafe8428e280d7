//! This daemon's private folder.
//!
//! Folders are numbered slots, each held by a file lock that the system releases when its daemon dies. Numbers are
//! reused because CLIs keep state for every directory that they have ever run in. They lie in the user's cache, not in
//! the shared temp folder, because CLIs read config from every folder above their own.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use tempfile::TempPath;

use super::{
    background::{blocking, clean_up},
    error::Error,
    private,
};

const SLOTS: u32 = 1024;

#[derive(Debug)]
pub struct Scratch {
    root: PathBuf,
    slot: Mutex<Option<(PathBuf, File)>>,
}

impl Scratch {
    /// Touches no file until a folder is asked for.
    pub fn new(root: PathBuf) -> Self {
        Self {
            root,
            slot: Mutex::new(None),
        }
    }

    /// The folder `name` in this daemon's slot, which was empty when the daemon first used it.
    pub fn dir(&self, name: &str) -> Result<PathBuf, Error> {
        let create = || {
            let mut slot = self.slot.lock();
            let (path, _) = match &mut *slot {
                Some(held) => held,
                None => slot.insert(self.claim()?),
            };
            let dir = path.join(name);
            private::create_dir(&dir).map(|()| dir)
        };
        create().map_err(|error| self.unwritable(error))
    }

    /// Writes a private file into the folder `name` and returns its path.
    pub fn write(&self, name: &str, file: &str, bytes: &[u8]) -> Result<PathBuf, Error> {
        let path = self.dir(name)?.join(file);
        private::write(&path, bytes)
            .map(|()| path)
            .map_err(|error| self.unwritable(error))
    }

    /// Writes a private file that is deleted when its path is dropped.
    pub fn write_temporary(&self, suffix: &str, bytes: &[u8]) -> Result<TempPath, Error> {
        let path = self.write(
            "temporary",
            &format!("{}{suffix}", uuid::Uuid::new_v4()),
            bytes,
        )?;
        TempPath::try_from_path(path).map_err(|error| self.unwritable(error))
    }

    /// The folder that holds the slots.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The path from the root to the folder `name`, for each slot that there can be.
    pub fn in_every_slot(&self, name: &str) -> impl Iterator<Item = PathBuf> {
        (0..SLOTS).map(move |slot| Path::new(&slot.to_string()).join(name))
    }

    /// The path of a file that all daemons share.
    pub fn beside(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    /// Empties every slot that a dead daemon left, and takes the first free one.
    fn claim(&self) -> io::Result<(PathBuf, File)> {
        for entry in self
            .root
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.path().is_dir())
        {
            if let Some(_held) = lock(&entry.path())? {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        for number in 0..SLOTS {
            let slot = self.root.join(number.to_string());
            if let Some(held) = lock(&slot)? {
                return Ok((slot, held));
            }
        }
        Err(io::Error::other("too many daemons are running"))
    }

    pub fn unwritable(&self, error: io::Error) -> Error {
        Error::Unwritable {
            folder: self.root.clone(),
            error,
        }
    }
}

/// A temporary file or folder that is deleted on another thread when this is dropped.
pub struct Temporary<T: Send + 'static>(Option<T>);

impl<T: Send> From<T> for Temporary<T> {
    fn from(temporary: T) -> Self {
        Self(Some(temporary))
    }
}

impl<T: Send> Drop for Temporary<T> {
    fn drop(&mut self) {
        let temporary = self.0.take();
        clean_up(blocking(move || drop(temporary)));
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some((slot, _held)) = self.slot.get_mut() {
            let _ = fs::remove_dir_all(slot);
        }
    }
}

fn lock(slot: &Path) -> io::Result<Option<File>> {
    let file = private::append(&slot.with_extension("lock"))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_dead_daemon_left_is_removed() {
        let root = tempfile::tempdir().unwrap();
        let [live, dead, next] = [(); 3].map(|()| Scratch::new(root.path().into()));
        let [kept, left] = [&live, &dead].map(|scratch| scratch.write("cli", "file", b"").unwrap());
        dead.slot.lock().take();
        assert_eq!(next.dir("cli").unwrap(), left.parent().unwrap());
        assert!(kept.exists() && !left.exists());
    }
}
