//! Qoder: one `qodercli --sdk` process for all conversations. `presets/qoder.toml` has the recipe.

mod batch;
mod catalog;
mod edition;
mod failure;
mod hub;
mod logs;
mod preferences;
mod prompt;
mod session;
#[cfg(test)]
mod tests;
mod turn;
mod warden;

use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::{
    catalog::{Selection, Windows},
    edition::Edition,
    failure::Reporter,
    hub::Hub,
    logs::Logs,
    preferences::{Preferences, Settings},
    session::QoderSession,
    warden::Warden,
};
use super::{
    channel::{Channel, answer_to},
    settings,
};
use crate::{
    adapter::{Backend, Context, Diagnosis, Listing, LlmAdapter, Route, Session, Step},
    process::{Launcher, Process, SharedProcess},
    seam::{Code, Failure, Model, json::Lenient},
    tools::NameRules,
};

const BUILT_IN: &str = "qoder";
const OWN: &str = "qoder-byok";
/// The in-band MCP server, which the preset names too.
const SERVER: &str = "dsh-host";
const TOOL_PREFIX: &str = "mcp__dsh-host__";
const PROTOCOL: u64 = 2;
const CAPABILITIES: [&str; 2] = ["multi_session_v2", "daemon_queries_v1"];

pub static BACKEND: Backend = Backend {
    section: "qoder",
    routes: &[
        Route {
            id: BUILT_IN,
            name: "Qoder",
        },
        Route {
            id: OWN,
            name: "Qoder (your models)",
        },
    ],
    preset: include_str!("../../../../presets/qoder.toml"),
    schema: Keys::json_schema,
    build: |Context { launcher, idle }| {
        let Keys {
            context_windows: windows,
        } = launcher.section.own()?;
        Ok(Arc::new(Qoder {
            cli: Arc::new(Cli {
                launcher,
                process: SharedProcess::new(idle),
            }),
            windows,
        }))
    },
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Keys {
    /// The context window to use, in tokens, by model id. It has to be one that the model offers.
    context_windows: Windows,
}

struct Qoder {
    cli: Arc<Cli>,
    windows: Windows,
}

struct Cli {
    launcher: Arc<Launcher>,
    process: SharedProcess<Hub>,
}

/// A process after its handshake.
struct Greeted {
    process: Process,
    version: Option<String>,
    logged_in: bool,
}

/// A host tool's name, with or without the prefix that the CLI has for it.
fn tool_name(called: &str) -> &str {
    called.strip_prefix(TOOL_PREFIX).unwrap_or(called)
}

impl Cli {
    fn reporter(&self) -> Reporter {
        let command = Edition::installed(&self.launcher).command;
        let login = self.launcher.login_remedy();
        Reporter {
            login: login.replace(edition::GLOBAL.command, command),
        }
    }

    fn preferences(&self) -> Preferences {
        let edition = Edition::installed(&self.launcher);
        let file = edition.folder(&self.launcher).join("settings.json");
        let Settings { mut model } = settings::read(&file);
        model.name = edition.variable(&self.launcher, "MODEL").or(model.name);
        model
    }

    async fn hub(&self) -> Result<Arc<Hub>, Failure> {
        let start = async {
            let greeted = self.greet().await?;
            // The process goes, so that the next attempt reads the login afresh.
            let logged_out = || {
                self.reporter()
                    .say(Code::MissingCredential, "Not logged in")
            };
            greeted
                .logged_in
                .then(|| Hub::new(greeted.process))
                .ok_or_else(logged_out)
        };
        self.process.get(Hub::is_usable, start).await
    }

    fn linger(&self, hub: &Arc<Hub>) {
        if hub.is_usable() {
            self.process.linger(hub);
        }
    }

    async fn greet(&self) -> Result<Greeted, Failure> {
        let start = async {
            let launch = self.launcher.launch()?.args(["--sdk"]);
            let folder = Edition::installed(&self.launcher).folder(&self.launcher);
            let logs = Logs(folder.join("logs"));
            logs.block_sessions(&self.launcher, &launch);
            let mut channel = Channel::new(launch.spawn()?, &Value::Null);
            let greeting = self.handshake(&mut channel).await;
            logs.remove_runs(&self.launcher);
            match greeting {
                Ok((version, logged_in)) => Ok(Greeted {
                    process: channel.link,
                    version,
                    logged_in,
                }),
                Err(_) if channel.link.stderr().contains("unknown option") => {
                    Err(self.too_old("it has no `--sdk` mode"))
                }
                Err(failure) => Err(channel.link.with_stderr(failure)),
            }
        };
        self.launcher.start(start).await
    }

    /// Returns the CLI's version, and whether it is logged in.
    async fn handshake(
        &self,
        channel: &mut Channel<Process>,
    ) -> Result<(Option<String>, bool), Failure> {
        // This `auth` holds no secret: it tells the CLI to use its own login.
        let id = channel.post(json!({
            "type": "daemon.initialize", "daemon_protocol_version": PROTOCOL, "capabilities": CAPABILITIES,
            "sdk_version": concat!("dsh-llmd/", env!("CARGO_PKG_VERSION")), "auth": { "type": "qodercli" },
        }))?;
        let greeting = loop {
            let frame = channel.next().await?;
            match answer_to(&id, &frame) {
                Some(Ok(greeting)) => break greeting.clone(),
                Some(Err(error)) if error["code"] == "AUTH_PAYLOAD_MISSING" => {
                    return Err(self.too_old("it cannot use its own login in `--sdk` mode"));
                }
                Some(Err(error)) => {
                    return Err(failure::unsupported(&Failure::quote(error["error"].text())));
                }
                None => channel.decline(&frame)?,
            }
        };
        let (protocol, offered) = (
            greeting["daemon_protocol_version"].count(),
            greeting["capabilities"].strings(),
        );
        if protocol > PROTOCOL {
            return Err(failure::unsupported(&format!(
                "it is too new, with protocol {protocol} in place of {PROTOCOL}"
            )));
        }
        if protocol < PROTOCOL
            || !CAPABILITIES
                .iter()
                .all(|needed| offered.iter().any(|has| has == needed))
        {
            let version = Failure::quote(greeting["daemon_version"].text());
            return Err(self.too_old(&format!(
                "version {version} cannot share one process among conversations"
            )));
        }
        let login = channel
            .request(json!({ "type": "daemon.authenticate" }))
            .await?;
        Ok((
            greeting["daemon_version"].non_empty(),
            login["authenticated"] == true,
        ))
    }

    fn too_old(&self, why: &str) -> Failure {
        Failure::new(
            Code::Unsupported,
            format!(
                "Qoder is too old: {why}. Run `{}`.",
                self.launcher.preset.install
            ),
        )
    }

    /// The failure for an error response from `hub`.
    fn refused(&self, hub: &Hub, error: &Value) -> Failure {
        let failure = self.reporter().refusal(error);
        if failure.code == Code::MissingCredential {
            hub.retire();
        }
        failure
    }
}

#[async_trait]
impl LlmAdapter for Qoder {
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
        let hub = self.cli.hub().await?;
        let (answer, _) = hub
            .ask(
                json!({ "type": "daemon.get_models", "fetchStrategy": "live" }),
                None,
            )
            .await?;
        let answer = answer.map_err(|error| self.cli.refused(&hub, &error))?;
        let entries = answer["models"].items();
        if entries.is_empty() {
            return Err(self
                .cli
                .reporter()
                .say(Code::Server, "The model list is empty"));
        }
        let mut models: Vec<_> = entries.iter().filter_map(catalog::read).collect();
        self.cli.preferences().apply(&mut models);
        Ok(models)
    }

    fn pick(&self, route: &str, id: &str, listing: &Listing) -> Option<Model> {
        catalog::pick(route, id, listing, &self.windows)
    }

    /// The CLI's own tools start with a capital or with `mcp_`, and the rule that denies one would deny its namesake.
    fn name_rules(&self) -> NameRules {
        NameRules {
            max_len: NameRules::PLAIN.max_len - TOOL_PREFIX.len(),
            reserved: |name| {
                name.starts_with("mcp_")
                    || name.starts_with(|first: char| first.is_ascii_uppercase())
            },
        }
    }

    async fn open(&self, step: &Step) -> Result<Box<dyn Session>, Failure> {
        let (cli, launcher) = (&self.cli, &self.cli.launcher);
        let selection = Selection::new(step, &self.windows, |key, why| {
            launcher.section.invalid(key, why)
        })?;
        let mut args = launcher.preset.args.clone();
        args.extend(
            selection
                .output_limit
                .into_iter()
                .flat_map(|limit| ["--max-output-tokens".into(), limit.to_string()]),
        );
        let cwd = launcher.scratch.dir(launcher.section.name)?;
        let request = json!({ "type": "daemon.open_session", "cwd": cwd.to_string_lossy(), "worker_args": args });

        let hub = cli.hub().await?;
        cli.linger(&hub);
        let (answer, seat) = hub
            .ask(request, Some(Warden::new(step, &selection)))
            .await?;
        answer.map_err(|error| cli.refused(&hub, &error))?;
        let mut session = QoderSession::new(cli.clone(), seat, step, selection.window);
        session.begin(step).await?;
        Ok(Box::new(session))
    }

    fn renew(&self) {
        self.cli.process.abandon();
    }

    async fn diagnose(&self) -> Result<Diagnosis, Failure> {
        let Greeted {
            version, logged_in, ..
        } = self.cli.greet().await?;
        Ok(Diagnosis {
            version,
            credential: logged_in.then(|| "Qoder account".into()),
            ..Diagnosis::default()
        })
    }
}
