//! Runs `dsh` and the programs that it needs.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use serde_json::json;
use tokio::{process::Command, time::timeout};

use super::{
    home::{home, named_home},
    profile::Profile,
};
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

/// Where `npx @deepseek-ai/dsh` leaves it.
const NPX_PLACES: [&str; 2] = [
    "~/.npm/_npx/*/node_modules/.bin",
    "$LOCALAPPDATA/npm-cache/_npx/*/node_modules/.bin",
];

pub struct Dsh {
    program: Program,
    /// What `program` has to run, if it is Node.
    script: Option<PathBuf>,
    pub(super) from_desktop_app: bool,
}

impl Dsh {
    pub const INSTALL: &str = "pip install --pre deepseek-harness-runtime-bin";
    pub const INSTALL_WITH_NPM: &str = "npm install -g @deepseek-ai/dsh";
    pub const NEEDS_HOME: &str =
        "This dsh starts only with DSH_HOME set. Set it now, and in your shell's profile too.";

    pub fn find() -> Option<Self> {
        let among = |search: Search| {
            search.find(&["dsh"]).map(|program| Self {
                program,
                script: None,
                from_desktop_app: false,
            })
        };
        among(Search::usual())
            .or_else(|| among(beside_us()?))
            .or_else(Self::last_booted)
            .or_else(|| among(Search::only(&NPX_PLACES)))
            .or_else(Self::of_desktop_app)
    }

    /// The desktop app lets only its own `dsh` change its profile.
    pub fn for_profile(profile: &Profile) -> Result<Self> {
        let dsh = profile
            .is_desktop()
            .then(Self::of_desktop_app)
            .flatten()
            .or_else(Self::find);
        Ok(dsh.ok_or_else(|| {
            let pip = Self::INSTALL;
            let npm = Self::INSTALL_WITH_NPM;
            format!("No `dsh` was found. Activate the Python environment that has it, or run `{pip}` or `{npm}`.")
        })?)
    }

    fn of_desktop_app() -> Option<Self> {
        let program = Search::only(&DESKTOP_PLACES).find(&["dsh"])?;
        Some(Self {
            program,
            script: None,
            from_desktop_app: true,
        })
    }

    /// Before 0.2, the DSH from npm links itself into its home when it boots.
    fn last_booted() -> Option<Self> {
        let script = Some(home().join("profiles/node_modules/@deepseek-ai/dsh/lib/bin.js"))
            .filter(|file| file.is_file())?;
        Some(Self {
            program: Search::usual().find(&["node"])?,
            script: Some(script),
            from_desktop_app: false,
        })
    }

    pub fn path(&self) -> &PathBuf {
        self.script.as_ref().unwrap_or(&self.program.path)
    }

    /// The DSH from PyPI has no default home, so it is always told ours.
    pub fn command(&self) -> Command {
        let mut command = command(&self.program);
        command.args(&self.script).env("DSH_HOME", home());
        command
    }

    /// The command that sets `DSH_HOME`, if it would refuse to start in the user's shell for want of that.
    pub async fn home_command(&self) -> Option<String> {
        if named_home().is_some() {
            return None;
        }
        let mut command = self.command();
        command.env_remove("DSH_HOME").arg("--version");
        let why = output(command, QUICK).await.err()?;
        let set = if cfg!(windows) {
            "setx DSH_HOME "
        } else {
            "export DSH_HOME="
        };
        why.contains("DSH_HOME")
            .then(|| format!("{set}\"{}\"", home().display()))
    }

    /// The profile's rows as YAML, with no `!!js` value evaluated. This creates a profile that DSH ships.
    pub async fn dump(&self, profile: &Profile, flag: &str) -> Result<String> {
        let mut command = self.command();
        command.arg(format!("--profile={profile}")).arg(flag);
        Ok(output(command, QUICK)
            .await
            .map_err(|why| format!("DSH cannot read the config of the profile {profile}. {why}"))?)
    }

    /// Runs a JavaScript module on DSH's own Node, as the only plugin of a throwaway home, since the DSH from PyPI
    /// comes with no `node` command. The module gets `input` in `DSH_LLMD_INPUT`, and has to exit.
    pub async fn run_module(
        &self,
        source: &str,
        input: &str,
    ) -> std::result::Result<String, String> {
        let prepare = |home: &Path| {
            let profile = home.join("profiles/module");
            fs::create_dir_all(&profile)?;
            fs::write(
                profile.join("package.json"),
                json!({ "dsh": { "profile": { "bundles": [] } } }).to_string(),
            )?;
            fs::write(
                profile.join("cordis.patch.yml"),
                "- insert: [{ id: module, name: ./module.mjs }]",
            )?;
            fs::write(profile.join("module.mjs"), source)
        };
        let home = tempfile::tempdir().and_then(|home| prepare(home.path()).map(|()| home));
        let home = home.map_err(|error| format!("No temporary folder could be made: {error}."))?;
        let mut command = self.command();
        // Elsewhere it would load the `.env` of the project that we are in.
        command.arg("--profile=module").current_dir(home.path());
        command
            .env("DSH_HOME", home.path())
            .env("DSH_LLMD_INPUT", input);
        output(command, QUICK).await
    }

    /// Has DSH create a profile that it ships, or with `any_name` an empty one too.
    pub async fn create(&self, profile: &Profile, any_name: bool) -> Result<()> {
        let mut outcome = self.dump(profile, "--dump-default-config").await.map(drop);
        if any_name && !profile.exists() {
            // Every `dsh plugin` command creates its profile first, and this one needs no pnpm.
            outcome = self.plugin(profile, &["version-exemptions"]).await;
        }
        if profile.exists() { Ok(()) } else { outcome }
    }

    /// Runs `dsh plugin`, which passes most `args` on to pnpm.
    pub async fn plugin(&self, profile: &Profile, args: &[&str]) -> Result<()> {
        let mut command = self.command();
        command
            .arg("plugin")
            .arg(format!("--profile={profile}"))
            .args(args);
        let remedy = if profile.is_desktop() {
            "Quit the desktop app and try again, or add the folder from `dsh-llmd install --out DIR` on its Plugins page."
        } else {
            "Run `dsh-llmd doctor`."
        };
        output(command, PLUGIN_TIMEOUT)
            .await
            .map_err(|why| format!("`dsh plugin` failed. {remedy} {why}"))?;
        Ok(())
    }
}

/// pip puts both programs in one folder, which is not on PATH until its environment is activated.
fn beside_us() -> Option<Search> {
    Some(Search::only(&[env::current_exe()
        .ok()?
        .parent()?
        .to_str()?]))
}

pub fn command(program: &Program) -> Command {
    let mut command = Command::from(program.command());
    command.env(
        "PATH",
        program.path_with_node(env::var_os("PATH").unwrap_or_default()),
    );
    command
}

/// What a program printed, or a sentence on why it failed.
pub async fn output(mut command: Command, limit: Duration) -> std::result::Result<String, String> {
    let output = timeout(
        limit,
        command.stdin(Stdio::null()).kill_on_drop(true).output(),
    )
    .await
    .map_err(|_| format!("It did not end within {limit:?}."))?
    .map_err(|error| format!("It did not start: {error}."))?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if output.status.success() {
        return Ok(stdout.into_owned());
    }
    let printed = anstream::adapter::strip_str(&format!("{stdout}{stderr}")).to_string();
    let without_stack: Vec<_> = printed
        .trim()
        .lines()
        .filter(|line| !line.starts_with("    at "))
        .collect();
    Err(format!(
        "It ended with {}:\n{}",
        output.status,
        without_stack.join("\n")
    ))
}
