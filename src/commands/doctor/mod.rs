//! `dsh-llmd doctor`: what works, what does not, and the command that fixes it.

mod cli;
mod defaults;
mod live;
mod old_plugins;
mod profiles;
mod programs;
mod proxies;
mod report;
mod usage;

use std::{env, process::ExitCode};

use futures_util::future::join_all;
use serde_json::json;

use self::report::{Level, Section};
use super::{
    Result, exit_code,
    host::{Profile, ProfileArg, Rows, Setup},
    package::{NAME, VERSION},
    terminal,
};
use crate::{logging::LogFiles, session::Manager};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  dsh-llmd doctor
  dsh-llmd doctor --profile headless --json
  dsh-llmd doctor --live > report.txt")]
pub struct Args {
    /// Also run one tiny tool round (two model requests) on each CLI, and make the report safe to paste in public
    #[arg(long)]
    live: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    profile: ProfileArg,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let spinner = terminal::spinner(if args.live {
        "Running a tool round on each CLI"
    } else {
        "Checking DSH and the CLIs"
    });
    let mut sections = examine(&args).await;
    drop(spinner);
    if args.live {
        sections
            .iter_mut()
            .for_each(|section| section.anonymize(env::home_dir().as_deref()));
    }
    let ok = !sections.iter().any(Section::has_problem);
    if args.json {
        terminal::json(&json!({ "ok": ok, "sections": sections }))?;
    } else {
        sections.iter().try_for_each(Section::print)?;
        terminal::say(if !ok {
            "Problems were found: see the lines marked FAIL."
        } else if sections.iter().any(Section::has_warning) {
            "dsh-llmd can run, but see the lines marked warn."
        } else {
            "No problems found."
        })?;
    }
    Ok(exit_code(ok))
}

async fn examine(args: &Args) -> Vec<Section> {
    let profile = args.profile.profile();
    let mut ours = Section::new(NAME, NAME);
    let platform = format!("{} {}", env::consts::OS, env::consts::ARCH);
    ours.add(Level::Ok, format!("{VERSION} on {platform}"));
    ours.add(
        Level::Note,
        format!(
            "Config: the `llmd` row of the profile {profile} ({})",
            profile.patch_file().display()
        ),
    );
    ours.fact("version", VERSION);
    ours.fact("platform", platform);
    ours.fact("profile", &profile.name);

    let mut profiles = Profile::all();
    if !profile.exists() {
        profiles.push(profile.clone());
    }
    let rows = join_all(profiles.iter().map(Rows::read));
    let (programs, rows) = tokio::join!(programs::examine(), rows);
    let profiles: Vec<_> = profiles.into_iter().zip(rows).collect();

    let setup = match profiles.iter().find(|(known, _)| *known == profile) {
        Some((_, Ok(rows))) => Setup::read(rows).await.map_err(|error| error.to_string()),
        Some((_, Err(error))) => Err(error.to_string()),
        None => Ok(Setup::default()),
    };
    let live = args.live && setup.is_ok();
    let setup = setup.unwrap_or_else(|error| {
        ours.add(
            Level::Problem,
            format!("{error}\nThe checks below use the default config, and make no model request."),
        );
        Setup::default()
    });
    let manager = Manager::new(setup.into_routes());

    let routes = manager.routes();
    let accounts = routes.accounts().iter();
    let clis = join_all(accounts.map(|account| cli::examine(&manager, account, live)));
    let (clis, proxies) = tokio::join!(clis, proxies::examine(&routes));
    let accounts = routes.accounts().iter().zip(&clis);
    let ready: Vec<_> = accounts
        .filter(|(_, (_, is_ready))| *is_ready)
        .map(|(account, _)| account.first_route())
        .collect();
    if ready.is_empty() {
        ours.add(
            Level::Problem,
            "No CLI is installed and logged in. Any one of those below will do.",
        );
    }
    let mut sections = vec![
        ours,
        programs,
        profiles::examine(&profiles),
        defaults::examine(&profiles, &ready).await,
        proxies,
    ];
    sections.extend(clis.into_iter().map(|(section, _)| section));
    sections.push(old_plugins::examine(&profiles, !args.live));
    sections.push(usage::examine(&LogFiles::new(&manager.routes().config.log)));
    sections.retain(|section| !section.is_empty());
    sections
}
