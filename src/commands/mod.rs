//! The command line. Knows no protocol.

mod install;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::{backends, process, server};

/// Use the coding CLIs on your machine as models in DeepSeek Harness (DSH).
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Cli {
    /// Serve JSON-RPC on stdin and stdout, as the DSH plugin does
    #[arg(long)]
    stdio: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Add the plugin to DSH
    Install(install::Args),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = match cli.command {
        Some(Command::Install(args)) => install::run(&args).map_err(|error| error.to_string()),
        None if cli.stdio => block_on(server::serve(backends::ALL, tokio::io::stdin(), tokio::io::stdout()))
            .map_err(|error| error.to_string()),
        None => Cli::command().print_help().map_err(|error| error.to_string()),
    };
    outcome.inspect_err(|message| eprintln!("dsh-llmd: {message}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Runs `work`, then gives the clean-up that it left behind a moment.
fn block_on<T>(work: impl Future<Output = T>) -> std::io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.block_on(process::settle());
    // A read of stdin cannot be cancelled, so an orderly shutdown could wait for ever.
    runtime.shutdown_background();
    Ok(result)
}
