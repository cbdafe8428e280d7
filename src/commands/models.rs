//! `dsh-llmd models`: what DSH's model picker would show.

use std::process::ExitCode;

use futures_util::future::join_all;
use serde::Serialize;

use super::{Result, exit_code, host::ProfileArg, terminal};
use crate::{
    dsh::{Code, Failure},
    routing::{Entry, Routes, Wait},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  dsh-llmd models
  dsh-llmd models claude-code --json")]
pub struct Args {
    /// List only this route
    route: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    profile: ProfileArg,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    route: String,
    id: String,
    name: String,
    context_window: Option<u64>,
    efforts: Vec<String>,
    images: bool,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let routes = args.profile.routes().await?;
    let wanted: Vec<_> = match &args.route {
        Some(route) => vec![route.as_str()],
        None => routes
            .enabled_accounts()
            .flat_map(|account| &account.routes)
            .map(|route| route.id.as_str())
            .collect(),
    };
    let spinner = terminal::spinner("Asking the CLIs for their models");
    let (lists, failures): (Vec<_>, Vec<_>) =
        join_all(wanted.iter().map(|route| list(&routes, route)))
            .await
            .into_iter()
            .unzip();
    drop(spinner);
    let rows: Vec<_> = lists.into_iter().flatten().collect();
    let mut failures: Vec<_> = failures.into_iter().flatten().collect();
    failures.dedup();

    if args.json {
        terminal::json(&rows)?;
    } else if !rows.is_empty() {
        terminal::table(
            ["ROUTE", "ID", "CONTEXT", "EFFORTS", "IMAGES", "NAME"],
            rows.iter().map(cells),
        )?;
    }
    if rows.is_empty() {
        let reasons: String = failures
            .iter()
            .map(|failure| format!("\n  {failure}"))
            .collect();
        return Err(
            format!("There are no models to list. `dsh-llmd doctor` says more.{reasons}").into(),
        );
    }
    failures.retain(|failure| failure.code != Code::CliNotFound);
    failures.iter().for_each(|failure| terminal::warn(failure));
    Ok(exit_code(
        failures
            .iter()
            .all(|failure| failure.code == Code::MissingCredential),
    ))
}

/// A route's models, and why they may be missing or out of date.
async fn list(routes: &Routes, route: &str) -> (Vec<Row>, Option<Failure>) {
    let refreshed = async { routes.account(route)?.refresh().await }.await;
    let listed = routes.list(route, Wait::ForFirstList).await;
    let failure = refreshed.err().or(listed.as_ref().err().cloned());
    let row = |entry: Entry| Row {
        name: entry.name().into(),
        route: entry.model.route,
        id: entry.model.id,
        context_window: entry.model.context_window,
        efforts: entry.model.efforts,
        images: entry.model.images,
    };
    (
        listed.unwrap_or_default().into_iter().map(row).collect(),
        failure,
    )
}

fn cells(row: &Row) -> [String; 6] {
    [
        row.route.clone(),
        row.id.clone(),
        row.context_window
            .map_or("-".into(), |window| window.to_string()),
        if row.efforts.is_empty() {
            "-".into()
        } else {
            row.efforts.join(",")
        },
        if row.images { "yes" } else { "no" }.into(),
        row.name.clone(),
    ]
}
