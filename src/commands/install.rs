//! `dsh-llmd install` and `uninstall`. DSH's own `dsh plugin` makes each change to a profile.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use super::{
    Result, exit_code,
    host::{self, Dsh, Profile},
    package::{self, NAME, VERSION},
    terminal::{self, say},
};
use crate::{config, process::private};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  dsh-llmd install
  dsh-llmd install --profile web --profile headless
  dsh-llmd install --out plugin && npm pack ./plugin")]
pub struct InstallArgs {
    /// A DSH profile; may be repeated [default: all that exist, or `web`]
    #[arg(long = "profile", short, value_name = "NAME", value_parser = Profile::parse)]
    profiles: Vec<Profile>,
    /// Only write the plugin package, for `npm pack` or `dsh plugin add`
    #[arg(long, value_name = "DIR", conflicts_with = "profiles")]
    out: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(after_help = "Examples:
  dsh-llmd uninstall
  dsh-llmd uninstall --profile desktop")]
pub struct UninstallArgs {
    /// A DSH profile; may be repeated [default: all that have the plugin]
    #[arg(long = "profile", short, value_name = "NAME", value_parser = Profile::existing)]
    profiles: Vec<Profile>,
}

pub async fn install(InstallArgs { mut profiles, out }: InstallArgs) -> Result<ExitCode> {
    if let Some(dir) = out {
        return write_out(&dir);
    }
    if profiles.is_empty() {
        profiles = Profile::all();
    }
    if profiles.is_empty() {
        profiles.push(Profile::default());
    }
    let store = Store::open()?;
    let add = async |profile: &Profile| {
        let dsh = Dsh::for_profile(profile)?;
        let before = profile.plugin_version();
        let package = store
            .add_this_build()
            .map_err(|error| unwritable(&store.dir, &error))?;
        dsh.plugin(
            profile,
            &["add", "--prefer-offline", &specifier(&package, profile)],
        )
        .await?;
        Ok(match before {
            Some(before) if before == VERSION => {
                format!("Reinstalled {NAME} {VERSION} in the profile {profile}.")
            }
            Some(before) => {
                format!("Replaced {NAME} {before} with {VERSION} in the profile {profile}.")
            }
            None => format!("Added {NAME} {VERSION} to the profile {profile}."),
        })
    };
    let changed = change_each(&profiles, add).await?;
    if changed > 0 {
        say(
            "Quit and relaunch DSH, then pick a model. `dsh-llmd doctor` shows which CLIs are ready.",
        )?;
    }
    Ok(exit_code(changed == profiles.len()))
}

pub async fn uninstall(UninstallArgs { mut profiles }: UninstallArgs) -> Result<ExitCode> {
    if profiles.is_empty() {
        profiles = Profile::all();
    }
    profiles.retain(|profile| profile.plugin_source().is_some());
    if profiles.is_empty() {
        say(format_args!(
            "{NAME} is not installed there, so there is nothing to remove."
        ))?;
        return Ok(ExitCode::SUCCESS);
    }
    let _store = Store::open()?;
    let remove = async |profile: &Profile| {
        Dsh::for_profile(profile)?
            .plugin(profile, &["remove", NAME])
            .await?;
        Ok(format!("Removed {NAME} from the profile {profile}."))
    };
    let changed = change_each(&profiles, remove).await?;
    if changed > 0 {
        say("Quit and relaunch DSH, and pick another model if one of these was selected.")?;
        say(format_args!(
            "Your config is kept, and so are logs and caches in {}.",
            config::cache_dir().display()
        ))?;
    }
    Ok(exit_code(changed == profiles.len()))
}

/// Goes on after a failure, and returns the number of profiles that it changed.
async fn change_each(
    profiles: &[Profile],
    change: impl AsyncFn(&Profile) -> Result<String>,
) -> Result<usize> {
    let mut changed = 0;
    for profile in profiles {
        let spinner = terminal::spinner(format!("Changing the profile {profile}"));
        let outcome = change(profile).await;
        drop(spinner);
        match outcome {
            Ok(report) => {
                changed += 1;
                say(terminal::printable(&report))?;
            }
            Err(error) => terminal::error(&format!(
                "The profile {profile} could not be changed. {error}"
            )),
        }
    }
    Ok(changed)
}

fn write_out(dir: &Path) -> Result<ExitCode> {
    let occupied = dir
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_some());
    if occupied && !(host::manifest(dir).name == NAME && dir.join("bin").is_dir()) {
        return Err(format!(
            "{} holds other files. Name a new or empty folder.",
            dir.display()
        )
        .into());
    }
    package::write(dir).map_err(|error| unwritable(dir, &error))?;
    let dir = std::path::absolute(dir)?;
    say(format_args!(
        "Wrote the plugin package for {} on {}. Next, one of:",
        env::consts::OS,
        env::consts::ARCH
    ))?;
    say(format_args!(
        "  dsh plugin --profile web add \"file:{0}\"\n  npm pack \"{0}\"",
        dir.display()
    ))?;
    Ok(ExitCode::SUCCESS)
}

/// How pnpm is told where the package is.
///
/// On Windows, DSH hands its arguments to a shell unquoted, so a space in the home's path would split this one. A path
/// from the profile has none, and with the name in front DSH does not make it absolute again.
fn specifier(package: &Path, profile: &Profile) -> String {
    let plain = package
        .to_string_lossy()
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/\\:._-".contains(c));
    let linked = profile.dir().ancestors().take(2).any(Path::is_symlink);
    match package.file_name().filter(|_| !plain && !linked) {
        Some(build) => format!("{NAME}@file:../../{}/{}", Store::FOLDER, build.display()),
        None => format!("file:{}", package.display()),
    }
}

fn unwritable(dir: &Path, error: &io::Error) -> String {
    format!(
        "Cannot write to {}: {error}. Check its permissions and free space.",
        dir.display()
    )
}

/// The packages that profiles were installed from, which pnpm reads again whenever a profile changes. Each is in a
/// folder named by its build, since pnpm would not notice new content at a path that it knows.
struct Store {
    dir: PathBuf,
    _lock: fs::File,
}

impl Store {
    const FOLDER: &str = "llmd";

    fn open() -> Result<Self> {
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

    fn add_this_build(&self) -> io::Result<PathBuf> {
        let dir = self.dir.join(package::build_id(&env::current_exe()?)?);
        if !package::binary(&dir).exists() {
            package::write(&dir)?;
        }
        Ok(dir)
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
