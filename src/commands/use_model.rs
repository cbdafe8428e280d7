//! `dsh-llmd use`: DSH's default models.

use std::process::ExitCode;

use futures_util::future::{join_all, try_join_all};

use super::{
    Result, choices,
    host::{Change, Profile, Purpose, Rows, Selection, Setup},
    terminal::{self, printable, say},
};
use crate::routing::{Routes, Wait};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  dsh-llmd use                               show the defaults and the choices
  dsh-llmd use claude-code/default
  dsh-llmd use codex/default --profile headless
  dsh-llmd use --titles claude-code/haiku")]
pub struct Args {
    /// The model for new conversations
    #[arg(value_name = "ROUTE/MODEL", value_parser = Selection::parse)]
    model: Option<Selection>,
    /// The model that gives conversations their titles
    #[arg(long, value_name = "ROUTE/MODEL", value_parser = Selection::parse)]
    titles: Option<Selection>,
    /// A DSH profile; may be repeated [default: all that have the plugin]
    #[arg(long = "profile", short, value_name = "NAME", value_parser = Profile::existing)]
    profiles: Vec<Profile>,
}

/// A change, and the line that reports it.
struct Planned {
    change: Change,
    report: String,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let spinner = terminal::spinner("Asking DSH and the CLIs");
    let all = try_join_all(profiles(&args)?.iter().map(Rows::read)).await?;
    let wanted = [
        (Purpose::Conversations, &args.model),
        (Purpose::Titles, &args.titles),
    ];
    let wanted: Vec<_> = wanted
        .into_iter()
        .filter_map(|(purpose, selection)| Some((purpose, selection.as_ref()?)))
        .collect();
    if wanted.is_empty() {
        let routes = Setup::routes(&all[0]).await?;
        let choices = choices_of(&routes).await;
        drop(spinner);
        return show(&all, &choices);
    }

    // Nothing is written until every profile is known to take its change.
    let mut planned = Vec::new();
    let mut warnings = Vec::new();
    for (at, rows) in all.iter().enumerate() {
        let routes = Setup::routes(rows).await?;
        for &(purpose, selection) in &wanted {
            let Some(change) = purpose.select(rows, selection)? else {
                continue;
            };
            choices::check(&routes, selection)
                .await
                .map_err(|failure| {
                    format!(
                        "Nothing was changed. In the profile {}: {failure}",
                        rows.profile
                    )
                })?;
            if !args.profiles.is_empty() && change.file != rows.profile.patch_file() {
                let file = change.file.display();
                return Err(format!("{file} sets this model for every profile. Leave out `--profile`, or take the row out of that file.").into());
            }
            if at == 0
                && let Ok(account) = routes.account(&selection.route)
            {
                warnings.extend(choices::not_ready(account).await);
            }
            let report = report(&rows.profile, purpose, selection, &change);
            planned.push(Planned { change, report });
        }
    }
    drop(spinner);
    if planned.is_empty() {
        return Err(
            "These profiles have no such default. Name another with `--profile`, such as web."
                .into(),
        );
    }
    for Planned { change, report } in planned {
        change.write()?;
        say(printable(&report))?;
    }
    warnings.dedup();
    warnings.iter().for_each(|warning| terminal::warn(warning));
    Ok(ExitCode::SUCCESS)
}

/// There is at least one.
fn profiles(args: &Args) -> Result<Vec<Profile>> {
    if let Some(lacking) = args.profiles.iter().find(|profile| !profile.has_plugin()) {
        return Err(format!(
            "The profile {lacking} lacks the plugin. Run `dsh-llmd install --profile {lacking}`."
        )
        .into());
    }
    if !args.profiles.is_empty() {
        return Ok(args.profiles.clone());
    }
    let all: Vec<_> = Profile::all()
        .into_iter()
        .filter(Profile::has_plugin)
        .collect();
    if all.is_empty() {
        return Err("No DSH profile has the plugin yet. Run `dsh-llmd install`.".into());
    }
    Ok(all)
}

fn report(profile: &Profile, purpose: Purpose, selection: &Selection, change: &Change) -> String {
    let what = match purpose {
        Purpose::Conversations => "the default model",
        Purpose::Titles => "the model for titles",
    };
    let file = change.file.display();
    match &change.before {
        Some(before) if before == selection => format!("{profile}: {what} is already {selection}."),
        Some(before) => {
            format!("{profile}: {what} is now {selection}, and was {before}. Saved in {file}")
        }
        None => format!("{profile}: {what} is now {selection}. Saved in {file}"),
    }
}

async fn choices_of(routes: &Routes) -> Vec<String> {
    let all = routes
        .enabled_accounts()
        .flat_map(|account| &account.routes);
    let lists = join_all(all.map(|route| routes.list(&route.id, Wait::ForFirstList))).await;
    let entries = lists.into_iter().flatten().flatten();
    entries
        .map(|entry| format!("{}/{}", entry.model.route, entry.model.id))
        .collect()
}

fn show(all: &[Rows], choices: &[String]) -> Result<ExitCode> {
    let mut lines = Vec::new();
    for rows in all {
        let name = |purpose: Purpose, otherwise: &str| -> Result<String> {
            Ok(purpose
                .selected(rows)?
                .map_or(otherwise.into(), |selected| selected.to_string()))
        };
        let unset = if Purpose::Titles.applies_to(rows) {
            "the conversation's model"
        } else {
            "-"
        };
        lines.push([
            rows.profile.name.clone(),
            name(Purpose::Conversations, "-")?,
            name(Purpose::Titles, unset)?,
        ]);
    }
    terminal::table(["PROFILE", "DEFAULT MODEL", "TITLES"], lines.into_iter())?;
    if choices.is_empty() {
        say("\nNo CLI has a model to offer. `dsh-llmd doctor` says why.")?;
    } else {
        say("\nChoose with `dsh-llmd use ROUTE/MODEL`:")?;
        choices
            .iter()
            .try_for_each(|choice| say(format_args!("  {}", printable(choice))))?;
    }
    Ok(ExitCode::SUCCESS)
}
