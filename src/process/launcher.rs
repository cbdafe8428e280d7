//! Starts one backend's CLI: which file, with which environment, and when.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs::File,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use wildmatch::WildMatch;

use super::{Launch, Preset, Program, Scratch, Search, locate::stamp, private};
use crate::{
    config::{self, Section},
    seam::{Code, Failure, Report},
};

const START_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// Starts may overlap for this long after one has succeeded. Later, the login may need refreshing again.
const LOGIN_FRESH: Duration = Duration::from_secs(60);

pub type Variables = BTreeMap<OsString, OsString>;

pub struct Launcher {
    pub preset: Preset,
    pub section: Section,
    /// The user's environment, before the preset and the config have had their say.
    inherited: Arc<Variables>,
    pub scratch: Arc<Scratch>,
    first_start: tokio::sync::Mutex<()>,
    starts: Mutex<Starts>,
}

#[derive(Default)]
struct Starts {
    last_success: Option<Instant>,
    failures: u32,
    /// Until then, this failure is given again without a new attempt.
    backoff: Option<(Instant, Failure)>,
}

impl Launcher {
    pub fn new(
        preset: Preset,
        section: Section,
        inherited: Arc<Variables>,
        scratch: Arc<Scratch>,
    ) -> Self {
        Self {
            preset,
            section,
            inherited,
            scratch,
            first_start: Default::default(),
            starts: Default::default(),
        }
    }

    pub fn search(&self) -> Search {
        Search::new(
            &self.preset.places_first,
            self.variable("PATH"),
            &self.preset.places,
        )
    }

    /// A variable as the user has set it, in the config or else in their environment. A blank one counts as unset.
    pub fn variable(&self, name: &str) -> Option<OsString> {
        let is_named =
            |other: &OsStr| other == name || (cfg!(windows) && other.eq_ignore_ascii_case(name));
        let configured = self
            .section
            .cli
            .env()
            .find(|(other, _)| is_named(other.as_ref()))
            .map(|(_, value)| value);
        let inherited = || {
            self.inherited
                .iter()
                .find(|(other, _)| is_named(other))
                .map(|(_, value)| value.clone())
        };
        configured
            .or_else(inherited)
            .filter(|value| !value.is_empty())
    }

    /// The vendor's API key variables that the user has set, but that the CLI does not get.
    pub fn withheld_keys(&self) -> impl Iterator<Item = &String> {
        let is_configured = |key: &str| self.section.cli.env().any(|(name, _)| name == key);
        let keys = self
            .preset
            .api_keys
            .iter()
            .filter(|_| !self.section.cli.use_api_key);
        keys.filter(move |key| !is_configured(key) && self.variable(key).is_some())
    }

    /// The folder of each `setup` entry of the preset.
    pub fn setup_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.preset.setup.iter().map(|setup| {
            self.variable(&setup.variable)
                .map_or_else(|| config::user_path(&setup.default), PathBuf::from)
        })
    }

    /// The files in which the CLI keeps its login and its settings, whether they exist or not.
    pub fn setup_files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        for (setup, folder) in self.preset.setup.iter().zip(self.setup_folders()) {
            files.extend(setup.files.iter().map(|file| folder.join(file)));
        }
        files
    }

    /// Changes when the user logs in or out, or edits the CLI's settings. The files are never opened.
    pub fn setup_stamp(&self) -> String {
        self.setup_files().iter().map(|file| stamp(file)).collect()
    }

    /// Every path at which the executable is, or could appear.
    pub fn executable_places(&self) -> Vec<PathBuf> {
        let named = self
            .section
            .cli
            .cli_path
            .iter()
            .map(|path| config::user_path(path));
        let names: Vec<_> = named
            .chain(self.preset.names.iter().map(PathBuf::from))
            .collect();
        let mut places = self.search().places(&names);
        places.extend(
            self.locate()
                .ok()
                .and_then(|program| program.path.canonicalize().ok()),
        );
        places
    }

    /// Looks afresh each time, so a CLI that is installed while DSH runs is found.
    pub fn locate(&self) -> Result<Program, Failure> {
        let (
            Preset {
                title,
                names,
                install,
                ..
            },
            section,
        ) = (&self.preset, self.section.name);
        match self
            .section
            .cli
            .cli_path
            .as_deref()
            .filter(|path| !path.trim().is_empty())
        {
            Some(path) => self.search().named(path).ok_or_else(|| {
                self.section.invalid(
                    "cliPath",
                    &format!(
                        "{:?} is not an executable; give its absolute path",
                        config::user_path(path)
                    ),
                )
            }),
            None => self.search().find(names).ok_or_else(|| {
                Failure::new(
                    Code::CliNotFound,
                    format!(
                        "{title} is not installed. Run `{install}`, or set `{section}.cliPath`."
                    ),
                )
            }),
        }
    }

    /// The CLI in its private directory, with its environment and no arguments yet.
    pub fn launch(&self) -> Result<Launch, Failure> {
        let program = self.locate()?;
        let env = self.environment(&program);
        Ok(Launch::new(
            &self.preset.title,
            program,
            env,
            self.scratch.dir(self.section.name)?,
        ))
    }

    /// Ours, less what the preset removes, plus the config's `env` and the preset's.
    pub fn environment(&self, program: &Program) -> Variables {
        let cli = &self.section.cli;
        let keys = self.preset.api_keys.iter().filter(|_| !cli.use_api_key);
        let removed: Vec<_> = self
            .preset
            .env_remove
            .iter()
            .chain(keys)
            .map(|pattern| WildMatch::new_case_insensitive(pattern))
            .collect();
        let inherited = self
            .inherited
            .iter()
            .map(|(name, value)| (name.clone(), value.clone()))
            .filter(|(name, _)| {
                !removed
                    .iter()
                    .any(|pattern| pattern.matches(&name.to_string_lossy()))
            });
        let configured = cli.env().map(|(name, value)| (name.into(), value));
        let fixed = self
            .preset
            .env
            .iter()
            .map(|(name, value)| (name.into(), value.into()));
        // Windows ignores case in names, and spells this one `Path`.
        let canonical = |(name, value): (OsString, OsString)| {
            (
                if cfg!(windows) {
                    name.to_ascii_uppercase()
                } else {
                    name
                },
                value,
            )
        };
        let mut all: BTreeMap<_, _> = inherited
            .chain(configured)
            .chain(fixed)
            .map(canonical)
            .collect();
        let path = all.entry("PATH".into()).or_default();
        *path = program.path_with_node(std::mem::take(path));
        all
    }

    /// The failure for what the CLI reported.
    pub fn failure(&self, report: Report) -> Failure {
        report.into_failure(&self.preset.title, &self.login_remedy())
    }

    pub fn login_remedy(&self) -> String {
        let (login, section) = (&self.preset.login, self.section.name);
        match self
            .preset
            .api_keys
            .first()
            .filter(|_| !self.section.cli.use_api_key)
        {
            Some(key) => {
                format!(
                    "Run `{login}` in a terminal, or set `{section}.useApiKey: true` to pay by use with {key}."
                )
            }
            None => format!("Run `{login}` in a terminal."),
        }
    }

    /// Runs `start`, which spawns the CLI and waits until it is ready, within a time limit.
    ///
    /// A first start runs alone, also among daemons: two CLIs that refresh one login at once can log the user out.
    /// After repeated failures, attempts are spaced out.
    pub async fn start<T>(
        &self,
        start: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let mut alone = None;
        if !self.started_lately() {
            let turn = self.first_start.lock().await;
            if !self.started_lately() {
                alone = Some((turn, self.lock_among_daemons().await));
            }
        }
        if let Some((_, failure)) = self
            .starts
            .lock()
            .backoff
            .as_ref()
            .filter(|(until, _)| Instant::now() < *until)
        {
            return Err(failure.clone());
        }
        let outcome = timeout(START_TIMEOUT, start).await.unwrap_or_else(|_| {
            Err(Failure::new(
                Code::Timeout,
                format!(
                    "{} did not start within 60 s. Run `dsh-llmd doctor`.",
                    self.preset.title
                ),
            ))
        });
        self.starts.lock().record(outcome.as_ref().err());
        drop(alone);
        outcome
    }

    fn started_lately(&self) -> bool {
        self.starts
            .lock()
            .last_success
            .is_some_and(|at| at.elapsed() < LOGIN_FRESH)
    }

    /// Gives up after a while: a daemon that is stuck must not stop this one.
    async fn lock_among_daemons(&self) -> Option<File> {
        let file =
            private::append(&self.scratch.beside(&format!("{}.start", self.section.name))).ok()?;
        let locked = async {
            while matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
                sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(Duration::from_secs(10), locked)
            .await
            .ok()
            .map(|()| file)
    }
}

impl Starts {
    fn record(&mut self, failure: Option<&Failure>) {
        match failure {
            None => {
                *self = Self {
                    last_success: Some(Instant::now()),
                    ..Self::default()
                }
            }
            Some(failure)
                if matches!(
                    failure.code,
                    Code::Transport | Code::Timeout | Code::Protocol
                ) =>
            {
                self.failures += 1;
                let wait =
                    (Duration::from_millis(250) * (1 << self.failures.min(8))).min(MAX_BACKOFF);
                self.backoff =
                    (self.failures > 1).then(|| (Instant::now() + wait, failure.clone()));
            }
            // The user can put a login or a setting right at any moment, and will then try at once.
            Some(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use super::*;
    use crate::testing;

    fn launcher(root: &tempfile::TempDir) -> Launcher {
        testing::launcher("", root.path())
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_start_runs_alone_also_among_daemons() {
        let root = tempfile::tempdir().unwrap();
        let (ours, theirs, began) = (launcher(&root), launcher(&root), Instant::now());
        let start = async |launcher: &Launcher| {
            let slow = async {
                let second = began.elapsed().as_secs();
                sleep(Duration::from_secs(1)).await;
                Ok(second)
            };
            launcher.start(slow).await.unwrap()
        };
        assert_eq!(
            tokio::join!(biased; start(&ours), start(&ours), start(&ours), start(&theirs)),
            (0, 1, 1, 1)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn repeated_failures_back_off_and_a_silent_start_times_out() {
        let root = tempfile::tempdir().unwrap();
        let (launcher, attempts) = (launcher(&root), AtomicU32::new(0));
        for _ in 0..100 {
            let crash = async {
                attempts.fetch_add(1, Relaxed);
                Err::<(), _>(Failure::new(Code::Transport, "crashed"))
            };
            assert_eq!(launcher.start(crash).await.unwrap_err().message, "crashed");
            sleep(Duration::from_millis(100)).await;
        }
        assert_eq!(attempts.load(Relaxed), 5);
        sleep(MAX_BACKOFF).await;
        assert_eq!(
            launcher
                .start::<()>(std::future::pending())
                .await
                .unwrap_err()
                .code,
            Code::Timeout
        );
    }
}
