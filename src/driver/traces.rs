//! Keeps a CLI from logging conversations in the folders that it names after its working directory.
//!
//! No CLI has a switch for those logs, and deleting them afterwards would lose the race with a CLI that is still
//! exiting, or with a crash. So a file takes the folder's place, and the CLI goes on without its log.

use std::{
    collections::HashSet,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use super::files::Files;
use crate::process::private;

const NOTE: &str = "dsh-llmd put this file here, so that the CLI logs no conversation of DSH's.\n";
/// Past this, the CLIs cut a folder's name and add a hash.
const MAX_NAME_CHARS: usize = 200;

/// A folder in which a CLI keeps one folder for each working directory.
pub struct PerDirectory {
    pub parent: PathBuf,
    /// The CLI's hash of a long path, from its UTF-16 units.
    pub hash: fn(&[u16]) -> i32,
}

impl PerDirectory {
    /// Puts a file in the place of the folder for `cwd`. Returns whether it was missing.
    ///
    /// A failure is only logged: where we cannot write, the CLI cannot either.
    pub fn block(&self, cwd: &Path) -> bool {
        let mut was_missing = false;
        for spelling in spellings(cwd) {
            let place = self.parent.join(self.name(&spelling));
            if place.is_file() {
                continue;
            }
            was_missing = true;
            remove_folder(&place);
            if let Err(error) = private::write(&place, NOTE.as_bytes()) {
                tracing::warn!(%error, "a CLI's log folder cannot be blocked");
            }
        }
        was_missing
    }

    /// Removes the folders of all the working directories that any daemon may have given this CLI.
    pub fn sweep(&self, files: &Files) {
        let ours: HashSet<OsString> = working_directories(files)
            .iter()
            .map(|cwd| self.name(cwd).into())
            .collect();
        for entry in self.parent.read_dir().into_iter().flatten().flatten() {
            if ours.contains(&entry.file_name()) {
                remove_folder(&entry.path());
            }
        }
    }

    fn name(&self, cwd: &Path) -> String {
        let units: Vec<u16> = cwd.to_string_lossy().encode_utf16().collect();
        let plain = |&unit: &u16| match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte),
            _ => '-',
        };
        let name: String = units.iter().take(MAX_NAME_CHARS).map(plain).collect();
        if units.len() <= MAX_NAME_CHARS {
            return name;
        }
        format!("{name}-{}", base36((self.hash)(&units).unsigned_abs()))
    }
}

/// Every working directory that a daemon may give this CLI, in each spelling.
pub fn working_directories(files: &Files) -> HashSet<PathBuf> {
    let scratch = files.scratch();
    let inside: Vec<_> = scratch.in_every_slot(files.account.as_str()).collect();
    spellings(scratch.root())
        .iter()
        .flat_map(|root| inside.iter().map(move |path| root.join(path)))
        .collect()
}

/// On Unix, a process sees its working directory with the links resolved.
fn spellings(path: &Path) -> HashSet<PathBuf> {
    let resolved = path.canonicalize().ok().filter(|_| cfg!(unix));
    resolved.into_iter().chain([path.into()]).collect()
}

pub fn remove_folder(path: &Path) {
    if path.is_dir()
        && let Err(error) = fs::remove_dir_all(path)
    {
        tracing::warn!(%error, "a CLI's log folder cannot be removed");
    }
}

fn base36(number: u32) -> String {
    let quotients = std::iter::successors(Some(number), |&rest| (rest >= 36).then_some(rest / 36));
    let digits: Vec<_> = quotients
        .filter_map(|rest| char::from_digit(rest % 36, 36))
        .collect();
    digits.iter().rev().collect()
}
