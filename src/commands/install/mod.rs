//! `dsh-llmd install` and `uninstall`.

mod plugin;
mod store;

use std::{
    env,
    path::{Path, PathBuf},
    process::ExitCode,
};

use futures_util::future::join_all;

use self::store::Store;
use super::{
    Result, choices, exit_code,
    host::{self, Dsh, Profile, Purpose, Rows, Setup, clear_defaults, unwritable},
    package::{self, NAME, VERSION},
    terminal::{self, say},
};
use crate::config;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  dsh-llmd install
  dsh-llmd install --profile web --profile headless
  dsh-llmd install --out plugin && npm pack ./plugin")]
pub struct InstallArgs {
    /// A DSH profile; may be repeated [default: all that exist, and web, headless, acp and sdk]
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
    let store = Store::open()?;
    if profiles.is_empty() {
        profiles = all_and_usual().await?;
    }
    let package = store.add_this_build()?;
    let add = async |profile: &Profile| {
        if !profile.exists() {
            Dsh::for_profile(profile)?.create(profile, true).await?;
        }
        let before = profile.plugin_version();
        plugin::add(profile, &package).await?;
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
    drop(store);
    if let Some(profile) = profiles
        .iter()
        .find(|profile| profile.has_plugin())
        .filter(|_| changed > 0)
    {
        say("If DSH is running, quit and relaunch it.")?;
        let spinner = terminal::spinner("Looking for a CLI that is logged in");
        let home_command = async { Dsh::find()?.home_command().await };
        let (home_command, next) = tokio::join!(home_command, next_step(profile));
        drop(spinner);
        if let Some(command) = home_command {
            say(format_args!(
                "{}\n  {}",
                Dsh::NEEDS_HOME,
                terminal::printable(&command)
            ))?;
        }
        say(next.unwrap_or_else(|_| "Next, see which CLIs are ready:\n  dsh-llmd doctor".into()))?;
    }
    Ok(exit_code(changed == profiles.len()))
}

/// Creates those of the usual profiles that this DSH ships. Old ones have only some.
async fn all_and_usual() -> Result<Vec<Profile>> {
    let _spinner = terminal::spinner("Creating DSH's profiles");
    let create = async |profile: Profile| Dsh::for_profile(&profile)?.create(&profile, false).await;
    let missing = Profile::usual()
        .into_iter()
        .filter(|profile| !profile.exists());
    let outcomes = join_all(missing.map(create)).await;
    let all = Profile::all();
    if all.is_empty() {
        outcomes.into_iter().collect::<Result<()>>()?;
    }
    Ok(all)
}

async fn next_step(profile: &Profile) -> Result<String> {
    let rows = Rows::read(profile).await?;
    let routes = Setup::routes(&rows).await?;
    if let Some(selected) = Purpose::Conversations.selected(&rows)?
        && choices::own_route(&routes, &selected.route).is_some()
    {
        return Ok(terminal::printable(&format!(
            "The default model stays {selected}."
        )));
    }
    let ready = choices::first_ready(&routes)
        .await
        .ok_or("no CLI is ready")?;
    Ok(format!(
        "Next, make a model the default:\n  dsh-llmd use {ready}"
    ))
}

pub async fn uninstall(UninstallArgs { mut profiles }: UninstallArgs) -> Result<ExitCode> {
    if profiles.is_empty() {
        profiles = Profile::all();
    }
    profiles.retain(Profile::has_plugin);
    if profiles.is_empty() {
        say(format_args!(
            "{NAME} is not installed there, so there is nothing to remove."
        ))?;
        return Ok(ExitCode::SUCCESS);
    }
    let _store = Store::open()?;
    let keeps_plugin = Profile::all()
        .iter()
        .any(|other| other.has_plugin() && !profiles.contains(other));
    let changed = change_each(&profiles, async |profile| {
        remove(profile, keeps_plugin).await
    })
    .await?;
    if changed > 0 {
        say("If DSH is running, quit and relaunch it.")?;
        say(format_args!(
            "Your config is kept, and so are logs and caches in {}.",
            config::cache_dir().display()
        ))?;
    }
    Ok(exit_code(changed == profiles.len()))
}

/// `keeps_plugin` says whether any other profile does.
async fn remove(profile: &Profile, keeps_plugin: bool) -> Result<String> {
    // Losing the plugin may be what mends a profile that DSH cannot read.
    let rows = Rows::read(profile)
        .await
        .unwrap_or_else(|_| Rows::unknown(profile));
    let routes = Setup::read(&rows).await.unwrap_or_default().into_routes();
    plugin::remove(profile).await?;
    let is_ours = |route: &str| choices::own_route(&routes, route).is_some();
    let cleared = clear_defaults(profile, is_ours, keeps_plugin).await;
    let cleared = cleared
        .map_err(|why| format!("The plugin is gone, but a default may still name it. {why}"))?;
    let lines: String = cleared.iter().map(|line| format!("\n  {line}")).collect();
    Ok(format!("Removed {NAME} from the profile {profile}.{lines}"))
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
                "The profile {profile} was not changed as asked. {error}"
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
