//! Qoder comes in two editions, which differ only in their names.

use std::path::PathBuf;

use crate::{driver::Launcher, process::Program};

#[derive(Clone, Copy)]
pub struct Edition {
    command: &'static str,
    /// Starts the names of its variables.
    prefix: &'static str,
    /// Its folder's name in the home directory.
    folder: &'static str,
}

const GLOBAL: Edition = Edition {
    command: "qodercli",
    prefix: "QODER_",
    folder: ".qoder",
};
const CHINA: Edition = Edition {
    command: "qoderclicn",
    prefix: "QODERCN_",
    folder: ".qoder-cn",
};

impl Edition {
    pub fn of(program: &Program) -> Self {
        if program.path.file_stem() == Some(CHINA.command.as_ref()) {
            CHINA
        } else {
            GLOBAL
        }
    }

    /// Advice that was written for the global edition.
    pub fn with_own_command(self, advice: &str) -> String {
        advice.replace(GLOBAL.command, self.command)
    }

    /// Where it keeps its login, its settings and its logs.
    pub fn folder(self, launcher: &Launcher) -> PathBuf {
        if let Some(folder) = self.variable(launcher, "CONFIG_DIR") {
            return folder.into();
        }
        let home = self
            .variable(launcher, "CLI_HOME")
            .map(PathBuf::from)
            .or_else(|| {
                launcher
                    .variable("HOME")
                    .filter(|_| cfg!(unix))
                    .map(PathBuf::from)
            })
            .or_else(std::env::home_dir);
        home.unwrap_or_default().join(self.folder)
    }

    pub fn variable(self, launcher: &Launcher, name: &str) -> Option<String> {
        let value = launcher.variable(&format!("{}{name}", self.prefix))?;
        value.into_string().ok()
    }
}
