//! The command line. Knows no protocol.

mod ask;
mod choices;
mod doctor;
mod exchange;
mod host;
mod install;
mod login;
mod models;
mod package;
mod terminal;
mod usage;
mod use_model;

use std::{io, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};

use crate::{backends, process, server};

/// What a shell reports for a program that Ctrl-C ended.
const INTERRUPTED: u8 = 130;

/// Commands only show their errors, so each is a message that names its cause and remedy.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Use the coding CLIs on your machine as models in DeepSeek Harness (DSH).
#[derive(Parser)]
#[command(
    version,
    args_conflicts_with_subcommands = true,
    arg_required_else_help = true
)]
#[command(after_help = "Examples:
  dsh-llmd install             add the plugin to DSH
  dsh-llmd use codex/default   make a model DSH's default
  dsh-llmd doctor              see what works, and how to fix the rest
  dsh-llmd models              list the models of your CLIs
  dsh-llmd usage               see what is left of your plans
  dsh-llmd ask 'Say hello.'    try one without DSH")]
struct Cli {
    /// Serve JSON-RPC on stdin and stdout, as the DSH plugin does
    #[arg(long)]
    stdio: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Add the plugin to DSH, or upgrade it
    Install(install::InstallArgs),
    /// Remove the plugin from DSH
    Uninstall(install::UninstallArgs),
    /// Make a model DSH's default, or show the defaults
    Use(use_model::Args),
    /// Check DSH, each CLI and its login, and say how to fix what is wrong
    Doctor(doctor::Args),
    /// List the models of the CLIs that are installed
    Models(models::Args),
    /// Show what is left of each plan
    Usage(usage::Args),
    /// Log in to a CLI, for one account
    Login(login::Args),
    /// Stream a model's answer, without DSH
    Ask(ask::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Examples:
  dsh-llmd completions bash > ~/.local/share/bash-completion/completions/dsh-llmd
  dsh-llmd completions zsh > \"${fpath[1]}/_dsh-llmd\"
  dsh-llmd completions fish > ~/.config/fish/completions/dsh-llmd.fish
  dsh-llmd completions powershell >> $PROFILE")]
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Some(command) => block_on(async {
            tokio::select! {
                biased;
                Ok(()) = tokio::signal::ctrl_c() => Ok(ExitCode::from(INTERRUPTED)),
                outcome = command.run() => outcome,
            }
        }),
        None => block_on(async {
            server::serve_stdio(backends::ALL).await;
            Ok(ExitCode::SUCCESS)
        }),
    };
    outcome.unwrap_or_else(|error| {
        // The reader has all that it wants, as `head` does.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        terminal::error(&error);
        ExitCode::FAILURE
    })
}

impl Command {
    async fn run(self) -> Result<ExitCode> {
        match self {
            Self::Install(args) => install::install(args).await,
            Self::Uninstall(args) => install::uninstall(args).await,
            Self::Use(args) => use_model::run(args).await,
            Self::Doctor(args) => doctor::run(args).await,
            Self::Models(args) => models::run(args).await,
            Self::Usage(args) => usage::run(args).await,
            Self::Login(args) => login::run(args).await,
            Self::Ask(args) => ask::run(args).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(
                    shell,
                    &mut Cli::command(),
                    env!("CARGO_PKG_NAME"),
                    &mut script,
                );
                io::Write::write_all(&mut io::stdout(), &script)?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

fn exit_code(success: bool) -> ExitCode {
    if success {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Runs `work`, then gives the clean-up that it left behind a moment.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(work);
    runtime.block_on(process::settle());
    // A read of stdin cannot be cancelled, so an orderly shutdown could wait for ever.
    runtime.shutdown_background();
    result
}

#[cfg(test)]
mod tests {
    use clap::error::ErrorKind;

    use super::*;

    #[test]
    fn every_command_has_examples_that_parse() {
        let cli = Cli::command();
        for command in cli.get_subcommands().chain([&cli]) {
            let help = command
                .get_after_help()
                .expect("every command has examples")
                .to_string();
            for line in help.lines().skip(1) {
                let example = line[line.find("dsh-llmd").unwrap()..]
                    .split("  ")
                    .next()
                    .unwrap();
                let words = example
                    .split(' ')
                    .take_while(|word| !word.starts_with(['>', '&', '|']));
                // Whether a profile exists depends on the machine.
                let error = Cli::try_parse_from(words)
                    .err()
                    .filter(|error| error.kind() != ErrorKind::ValueValidation);
                assert!(error.is_none(), "{example}");
            }
        }
    }
}
