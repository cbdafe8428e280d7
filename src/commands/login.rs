//! `dsh-llmd login`: hands the terminal to a CLI's own login, for one account.

use std::process::ExitCode;

use tokio::process::Command;

use super::{Result, exit_code, host::ProfileArg};
use crate::process::private;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  dsh-llmd login claude-code
  dsh-llmd login claude-code-work
  dsh-llmd login codex -- --device-auth")]
pub struct Args {
    /// A route from `dsh-llmd doctor`
    route: String,
    /// Further arguments for the CLI's login
    #[arg(last = true)]
    arguments: Vec<String>,
    #[command(flatten)]
    profile: ProfileArg,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let routes = args.profile.routes().await?;
    let driver = routes.account(args.route.trim())?.driver()?;
    let launcher = &driver.launcher;
    // The first word is the program's name.
    let Some((_, words)) = launcher.preset.login.split_once(' ') else {
        return Err(format!(
            "{} has no login of its own. Log in to the program behind it.",
            launcher.route
        )
        .into());
    };
    launcher.locate().await?;
    if let Some(home) = launcher.home() {
        private::create_dir(&home).map_err(|error| {
            format!(
                "Cannot create {}: {error}. Correct the account's `home`.",
                home.display()
            )
        })?;
    }
    let flags = driver.adapter.login_flags().await?;
    let launch = launcher.launch().await?;
    let status = Command::from(launch.program.command())
        .args(words.split(' '))
        .args(flags)
        .args(args.arguments)
        .env_clear()
        .envs(launch.env)
        .current_dir(launch.cwd)
        .status()
        .await
        .map_err(|error| {
            format!(
                "{} did not start: {error}. Run `dsh-llmd doctor`.",
                launch.title
            )
        })?;
    Ok(exit_code(status.success()))
}
