//! What a launcher finds on the disk. Any folder may be on a hung mount, so this is reachable only on another thread.

use std::{ops::Deref, path::PathBuf, sync::Arc};

use super::{launcher::Launcher, report::Report};
use crate::{
    dsh::{Code, Failure},
    process::{Launch, Program, Scratch, Search, Variables, blocking, stamp, user_path},
};

pub struct Files<'a>(&'a Launcher);

impl Launcher {
    pub async fn with_files<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Files) -> T + Send + 'static,
    ) -> T {
        let launcher = self.clone();
        blocking(move || work(&Files(&launcher))).await
    }

    /// See [`Files::locate`].
    pub async fn locate(self: &Arc<Self>) -> Result<Program, Failure> {
        self.with_files(|files| files.locate()).await
    }

    /// See [`Files::launch`].
    pub async fn launch(self: &Arc<Self>) -> Result<Launch, Failure> {
        self.with_files(|files| files.launch()).await
    }
}

impl Deref for Files<'_> {
    type Target = Launcher;

    fn deref(&self) -> &Launcher {
        self.0
    }
}

impl Files<'_> {
    pub fn scratch(&self) -> &Scratch {
        &self.0.scratch
    }

    /// The account's private directory, which stays empty.
    pub fn working_directory(&self) -> Result<PathBuf, Failure> {
        Ok(self.scratch().dir(self.account.as_str())?)
    }

    pub fn search(&self) -> Search {
        Search::new(
            &self.preset.places_first,
            self.variable("PATH"),
            &self.preset.places,
        )
    }

    /// Looks afresh each time, so a CLI that is installed while DSH runs is found.
    pub fn locate(&self) -> Result<Program, Failure> {
        let search = self.search();
        if let Some(path) = self.configured_path() {
            return search.named(path).ok_or_else(|| {
                let why = format!(
                    "{:?} is not an executable; give its absolute path",
                    user_path(path)
                );
                self.section.invalid("cliPath", &why)
            });
        }
        search.find(&self.preset.names).ok_or_else(|| {
            let message = format!(
                "{} is not installed. Run `{}`, or set `{}.cliPath`.",
                self.preset.title, self.preset.install, self.section.key
            );
            Failure::new(Code::CliNotFound, message)
        })
    }

    /// The CLI in its private directory, with its environment and no arguments yet.
    pub fn launch(&self) -> Result<Launch, Failure> {
        let program = self.locate()?;
        if let Some(home) = self.home().filter(|home| !home.is_dir()) {
            let why = format!("Not logged in: there is no folder {}", home.display());
            return Err(self.failure(Report::certain(Code::MissingCredential, why)));
        }
        let env = self.environment_for(&program);
        Ok(Launch::new(
            &self.preset.title,
            program,
            env,
            self.working_directory()?,
        ))
    }

    pub fn environment_for(&self, program: &Program) -> Variables {
        let mut env = self.environment();
        let path = env.entry("PATH".into()).or_default();
        *path = program.path_with_node(std::mem::take(path));
        env
    }

    /// Changes when the user logs in or out, or edits the CLI's settings. The files are never opened.
    pub fn setup_stamp(&self) -> String {
        let rewritten = self.preset.setup.iter().flat_map(|setup| &setup.rewritten);
        let of_file = |file: &PathBuf| {
            if rewritten.clone().any(|name| file.ends_with(name)) {
                return format!("{:?}", file.metadata().ok().map(|about| about.len()));
            }
            stamp(file)
        };
        self.setup_files().iter().map(of_file).collect()
    }

    /// Every path at which the executable is, or could appear.
    pub fn executable_places(&self) -> Vec<PathBuf> {
        let configured = self.configured_path().map(user_path);
        let usual = self.preset.names.iter().map(PathBuf::from);
        let names: Vec<_> = configured.into_iter().chain(usual).collect();
        let mut places = self.search().places(&names);
        if let Ok(program) = self.locate() {
            places.extend(program.path.canonicalize());
        }
        places
    }

    fn configured_path(&self) -> Option<&str> {
        let path = self.section.cli.cli_path.as_deref();
        path.filter(|path| !path.trim().is_empty())
    }
}
