//! `dsh-llmd usage`: what is left of each plan.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
    time::Duration,
};

use super::{
    Result,
    host::ProfileArg,
    terminal::{self, BOLD, GREEN, RED, YELLOW, printable, say},
};
use crate::routing::PlanUsage;

const BAR_CELLS: usize = 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  dsh-llmd usage
  dsh-llmd usage --json")]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    profile: ProfileArg,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let routes = args.profile.routes().await?;
    let spinner = terminal::spinner("Asking the CLIs about their plans");
    let plans = routes.usage(Some(Duration::ZERO)).await;
    drop(spinner);
    if args.json {
        terminal::json(&plans)?;
    } else {
        plans.iter().try_for_each(print)?;
    }
    if plans.is_empty() {
        return Err("No CLI is installed. `dsh-llmd doctor` says how to get one.".into());
    }
    Ok(ExitCode::SUCCESS)
}

fn print(plan: &PlanUsage) -> io::Result<()> {
    say(format_args!("{BOLD}{}{BOLD:#}", printable(&plan.heading())))?;
    let labels = plan
        .windows
        .iter()
        .map(|window| window.label.chars().count());
    let width = labels.max().unwrap_or_default();
    for window in &plan.windows {
        let bar = if io::stdout().is_terminal() {
            bar(window.used_percent)
        } else {
            String::new()
        };
        say(format_args!(
            "  {:width$}  {bar}{}",
            printable(&window.label),
            window.describe()
        ))?;
    }
    if let Some(warning) = plan.warning() {
        say(format_args!("  {YELLOW}{}{YELLOW:#}", printable(&warning)))?;
    }
    plan.gap()
        .map_or(Ok(()), |gap| say(format_args!("  {}", printable(gap))))
}

fn bar(used_percent: Option<f64>) -> String {
    let Some(used) = used_percent else {
        return " ".repeat(BAR_CELLS + 2);
    };
    let colour = match used {
        100.0.. => RED,
        80.0.. => YELLOW,
        _ => GREEN,
    };
    let full = ((used / 100.0 * BAR_CELLS as f64) as usize).min(BAR_CELLS);
    format!(
        "{colour}{}{colour:#}{}  ",
        "█".repeat(full),
        "░".repeat(BAR_CELLS - full)
    )
}
