//! Runs `dsh` and the programs that it needs.

use std::{env, path::PathBuf, process::Stdio, time::Duration};

use tokio::{process::Command, time::timeout};

use super::{Profile, home};
use crate::{
    commands::Result,
    process::{Program, Search},
};

pub const QUICK: Duration = Duration::from_secs(20);
/// pnpm may have to fetch a profile's other plugins again.
const PLUGIN_TIMEOUT: Duration = Duration::from_secs(300);

/// Where the desktop app keeps its own `dsh`, which brings Node and pnpm with it.
const DESKTOP_PLACES: [&str; 5] = [
    "/Applications/DeepSeek Harness.app/Contents/Resources/runtime/cli/bin",
    "~/Applications/DeepSeek Harness.app/Contents/Resources/runtime/cli/bin",
    "/opt/DeepSeek Harness/resources/runtime/cli/bin",
    "$LOCALAPPDATA/Programs/DeepSeek Harness/resources/runtime/cli/bin",
    "$ProgramFiles/DeepSeek Harness/resources/runtime/cli/bin",
];

pub struct Dsh {
    program: Program,
    /// What `program` has to run, if it is Node.
    script: Option<PathBuf>,
    pub from_desktop_app: bool,
}

impl Dsh {
    pub const INSTALL: &str = "npm install -g @deepseek-ai/dsh pnpm";

    pub fn find() -> Option<Self> {
        let of_user =
            Search::usual().find(&["dsh"]).map(|program| Self { program, script: None, from_desktop_app: false });
        of_user.or_else(Self::last_booted).or_else(Self::of_desktop_app)
    }

    /// The desktop app lets only its own `dsh` change its profile.
    pub fn for_profile(profile: &Profile) -> Result<Self> {
        let dsh = profile.is_desktop().then(Self::of_desktop_app).flatten().or_else(Self::find);
        Ok(dsh.ok_or_else(|| format!("DSH is not installed. Run `{}`.", Self::INSTALL))?)
    }

    fn of_desktop_app() -> Option<Self> {
        let program = Search::only(&DESKTOP_PLACES).find(&["dsh"])?;
        Some(Self { program, script: None, from_desktop_app: true })
    }

    /// DSH links itself into its home when it boots, which is the only trace of `npx @deepseek-ai/dsh`.
    fn last_booted() -> Option<Self> {
        let script =
            Some(home().join("profiles/node_modules/@deepseek-ai/dsh/lib/bin.js")).filter(|file| file.is_file())?;
        Some(Self { program: Search::usual().find(&["node"])?, script: Some(script), from_desktop_app: false })
    }

    pub fn path(&self) -> &PathBuf {
        self.script.as_ref().unwrap_or(&self.program.path)
    }

    pub fn command(&self) -> Command {
        let mut command = command(&self.program);
        command.args(&self.script);
        command
    }

    /// Runs `dsh plugin`, which passes `args` on to pnpm.
    pub async fn plugin(&self, profile: &Profile, args: &[&str]) -> Result<()> {
        let mut command = self.command();
        command.arg("plugin").arg(format!("--profile={profile}")).args(args);
        if let Some(pnpm) = Search::usual().find(&["pnpm"]) {
            let path = self.program.path_with_node(env::var_os("PATH").unwrap_or_default());
            command.env("PATH", env::join_paths(env::split_paths(&path).chain(pnpm.path.parent().map(Into::into)))?);
        }
        let remedy = if profile.is_desktop() {
            "Quit the desktop app and try again, or add the folder from `dsh-llmd install --out DIR` on its Plugins page."
        } else {
            "It needs Node 22 or newer and pnpm (`npm install -g pnpm`); `dsh-llmd doctor` checks both."
        };
        output(command, PLUGIN_TIMEOUT).await.map_err(|why| format!("`dsh plugin` failed. {remedy} {why}"))?;
        Ok(())
    }
}

pub fn command(program: &Program) -> Command {
    let mut command = Command::from(program.command());
    command.env("PATH", program.path_with_node(env::var_os("PATH").unwrap_or_default()));
    command
}

/// What a program printed, or a sentence on why it failed.
pub async fn output(mut command: Command, limit: Duration) -> std::result::Result<String, String> {
    let output = timeout(limit, command.stdin(Stdio::null()).kill_on_drop(true).output())
        .await
        .map_err(|_| format!("It did not end within {limit:?}."))?
        .map_err(|error| format!("It did not start: {error}."))?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if output.status.success() {
        return Ok(stdout.into_owned());
    }
    Err(format!(
        "It ended with {}:\n{}",
        output.status,
        anstream::adapter::strip_str(format!("{stdout}{stderr}").trim())
    ))
}
