//! `dsh-llmd ask`: streams one answer, without DSH.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Result, exchange, host::ProfileArg, terminal};
use crate::{
    dsh::{Block, Code, Failure, Options, Request},
    logging,
    routing::{Account, Need, Routes},
    session::Manager,
};

/// Far more than any model's window holds.
const MAX_STDIN_BYTES: u64 = 64 << 20;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  dsh-llmd ask 'What is a monad?'
  dsh-llmd ask --model claude-code/sonnet --effort low 'Say hello.'
  git diff | dsh-llmd ask --model codex 'Review this:' -")]
pub struct Args {
    /// The question; `-` stands for stdin [default: stdin]
    prompt: Vec<String>,
    /// A route and a model from `dsh-llmd models`, or a route alone [default: the first CLI that is logged in]
    #[arg(long, short, value_name = "ROUTE/ID")]
    model: Option<String>,
    /// One of the model's reasoning efforts
    #[arg(long, short)]
    effort: Option<String>,
    /// The system prompt
    #[arg(
        long,
        default_value = "You are a helpful assistant. You have no tools."
    )]
    system: String,
    #[command(flatten)]
    profile: ProfileArg,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let manager = Manager::new(args.profile.routes().await?);
    logging::to_files(&manager.routes().config.log);
    let prompt = read_prompt(&args.prompt).await?;

    let spinner = terminal::spinner("Looking for a model");
    let (provider, model) = choose(&manager.routes(), args.model.as_deref().map(str::trim)).await?;
    let routes = manager.routes();
    let efforts = routes
        .resolve(&provider, &model, Need::Current)
        .await?
        .model
        .efforts;
    if let Some(effort) = args
        .effort
        .as_ref()
        .filter(|effort| !efforts.contains(effort))
    {
        let remedy = if efforts.is_empty() {
            "Leave out --effort".into()
        } else {
            format!("Use one of: {}", efforts.join(", "))
        };
        return Err(format!("{provider}/{model} has no effort {effort:?}. {remedy}.").into());
    }
    spinner.set_message(terminal::printable(&format!("Asking {provider}/{model}")));

    let cwd = std::env::current_dir().ok();
    let options = Options {
        provider,
        model,
        reasoning_effort: args.effort,
        cwd,
        ..Options::default()
    };
    let request = Request::new(
        options,
        args.system.into(),
        [].into(),
        &[exchange::user_message(Block::Text(prompt))],
    )?;
    let mut spinner = Some(spinner);
    let mut stdout = tokio::io::stdout();
    let mut line_open = false;
    let mut print = async |text: &str| {
        stdout
            .write_all(terminal::printable(text).as_bytes())
            .await?;
        stdout.flush().await
    };
    let on_text = async |text: &str| {
        spinner.take();
        line_open = !text.ends_with('\n');
        print(text).await
    };
    let reply = exchange::step(&manager, request, on_text).await;
    if line_open {
        print("\n").await?;
    }
    let reply = reply?;
    if reply.cut {
        return Err(
            "The answer was cut off at the model's output limit. Ask for less at a time.".into(),
        );
    }
    if reply.message.calls().next().is_some() {
        return Err("The model called a tool, and `ask` has none. Give this task to DSH.".into());
    }
    Ok(ExitCode::SUCCESS)
}

async fn read_prompt(words: &[String]) -> Result<String> {
    let is_stdin = |word: &String| word == "-";
    let mut input = Vec::new();
    if words.iter().any(is_stdin) || (words.is_empty() && !io::stdin().is_terminal()) {
        tokio::io::stdin()
            .take(MAX_STDIN_BYTES + 1)
            .read_to_end(&mut input)
            .await?;
    }
    if input.len() as u64 > MAX_STDIN_BYTES {
        return Err(format!(
            "stdin is past the limit of {} MiB. Send less.",
            MAX_STDIN_BYTES >> 20
        )
        .into());
    }
    let input = String::from_utf8(input)
        .map_err(|_| "stdin is not UTF-8 text. Convert it first, as with `iconv`.")?;
    let input = input.trim_start_matches('\u{feff}');
    let parts: Vec<_> = words.split(is_stdin).map(|words| words.join(" ")).collect();
    let prompt = if words.is_empty() {
        input.into()
    } else {
        parts.join(&format!("\n\n{input}\n\n"))
    };
    match prompt.trim_matches(['\r', '\n']) {
        blank if blank.trim().is_empty() => {
            Err("There is no prompt. Give one as an argument, or on stdin.".into())
        }
        prompt => Ok(prompt.into()),
    }
}

/// The route and the model id.
async fn choose(routes: &Routes, named: Option<&str>) -> Result<(String, String)> {
    if let Some(name) = named {
        let (route, id) = name.split_once('/').unwrap_or((name, ""));
        let id = if id.is_empty() {
            exchange::usual_model(routes, route).await?.id
        } else {
            id.into()
        };
        return Ok((route.into(), id));
    }
    let mut reasons = String::new();
    for account in routes.enabled_accounts() {
        // A further account is billed only when it is named.
        if account.name.is_some() || account.only_links().await {
            continue;
        }
        match usual_model_if_logged_in(routes, account).await {
            Ok(chosen) => return Ok(chosen),
            Err(failure) if matches!(failure.code, Code::CliNotFound | Code::MissingCredential) => {
                reasons += &format!("\n  {failure}");
            }
            // This CLI may be the one that the user expects, and the next would bill another account.
            Err(failure) => {
                return Err(format!("{failure} To use another CLI, give --model.").into());
            }
        }
    }
    if reasons.is_empty() {
        return Err("The config switches every CLI off. Remove `enabled: false` from one.".into());
    }
    Err(format!("No CLI is installed and logged in. Any one of these will do:{reasons}").into())
}

async fn usual_model_if_logged_in(
    routes: &Routes,
    account: &Account,
) -> std::result::Result<(String, String), Failure> {
    let route = account.first_route();
    let driver = account.driver()?;
    if driver.adapter.diagnose().await?.credential.is_none() {
        let message = format!(
            "{} is not logged in. {}",
            driver.launcher.preset.title,
            driver.launcher.login_remedy()
        );
        return Err(Failure::new(Code::MissingCredential, message));
    }
    Ok((route.into(), exchange::usual_model(routes, route).await?.id))
}
