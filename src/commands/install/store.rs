//! The folder in DSH's home that holds a package for each installed build.

use std::{env, fs, path::PathBuf};

use crate::{
    commands::{
        Result,
        host::{self, Profile, unwritable},
        package::{self, NAME},
    },
    config,
    process::private,
};

/// The packages that profiles were installed from, which pnpm reads again when the user adds another plugin. Each is in a
/// folder named by its build, since pnpm would not notice new content at a path that it knows.
pub struct Store {
    dir: PathBuf,
    _lock: fs::File,
}

impl Store {
    pub const FOLDER: &str = "llmd";

    pub fn open() -> Result<Self> {
        let path = config::cache_dir().join("install.lock");
        let lock = private::append(&path).map_err(|error| unwritable(&path, &error))?;
        if let Err(fs::TryLockError::WouldBlock) = lock.try_lock() {
            return Err("Another `dsh-llmd install` or `uninstall` is running. Try again when it has ended.".into());
        }
        Ok(Self {
            dir: host::home().join(Self::FOLDER),
            _lock: lock,
        })
    }

    /// The folder of this build's package.
    pub fn add_this_build(&self) -> Result<PathBuf> {
        let add = || {
            let dir = self.dir.join(package::build_id(&env::current_exe()?)?);
            if !package::binary(&dir).exists() {
                package::write(&dir)?;
            }
            Ok(dir)
        };
        Ok(add().map_err(|error| unwritable(&self.dir, &error))?)
    }
}

/// Removes the builds that no profile refers to.
impl Drop for Store {
    fn drop(&mut self) {
        let sources: Vec<_> = Profile::all()
            .iter()
            .filter_map(Profile::plugin_source)
            .collect();
        for entry in self.dir.read_dir().into_iter().flatten().flatten() {
            let build = entry.file_name().to_string_lossy().into_owned();
            let ours = host::manifest(&entry.path()).name == NAME
                && u64::from_str_radix(&build, 16).is_ok();
            if ours && !sources.iter().any(|source| source.contains(&build)) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let _ = fs::remove_dir(&self.dir);
    }
}
