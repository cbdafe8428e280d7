//! Any agent, through a bridge: a program of the user's that speaks `agent-virtualization/model-provider/v1`.

mod frames;
mod keys;
mod session;
mod streamed;
mod task;

use std::{path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use schemars::JsonSchema;

use self::{
    keys::{Keys, ROUTE},
    session::BridgeSession,
};
use crate::{
    driver::{
        Backend, Context, Diagnosis, Files, Launcher, LlmAdapter, Model, Route, Row, Session, Step,
    },
    dsh::{Code, Failure, Request},
    process::{Launch, Program, user_path},
};

pub static BACKEND: Backend = Backend {
    section: "agents",
    routes: &[Route {
        id: ROUTE,
        name: "Agent Virtualization",
    }],
    preset: include_str!("../../../presets/agent-virtualization.toml"),
    schema: Keys::json_schema,
    build: |Context { launcher, .. }| {
        Ok(Arc::new(Bridge {
            keys: Keys::read(&launcher.section)?.into(),
            launcher,
        }))
    },
};

struct Bridge {
    launcher: Arc<Launcher>,
    keys: Arc<Keys>,
}

impl Bridge {
    async fn rows(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for model in &self.keys.models {
            rows.push(model.row().await);
        }
        if rows.is_empty() {
            rows.extend(self.launcher.preset.links.iter().cloned().map(Row::Link));
        }
        rows
    }
}

fn program(files: &Files, keys: &Keys) -> Result<Program, Failure> {
    let missing = |name: &str| {
        let message = format!(
            "The bridge {name:?} was not found. Install it, or set `agents.command` to the absolute path of a \
                 program that speaks model-provider/v1. Codex and Claude Code need no bridge: give their rows a \
                 `preset` and no `configPath`."
        );
        Failure::new(Code::CliNotFound, message)
    };
    match &keys.command {
        Some(command) => files
            .search()
            .named(command)
            .ok_or_else(|| missing(command)),
        None => files.locate().map_err(|failure| match failure.code {
            Code::CliNotFound => missing(&files.preset.names.concat()),
            _ => failure,
        }),
    }
}

fn workspace(files: &Files, keys: &Keys, request: &Request) -> Result<PathBuf, Failure> {
    let section = &files.section;
    match (&request.options.cwd, &keys.cwd) {
        (Some(folder), _) if folder.is_dir() => Ok(folder.clone()),
        (Some(folder), _) => Err(Failure::new(
            Code::InvalidRequest,
            format!(
                "The session's directory {folder:?} is gone. Restore it, or start a session in another."
            ),
        )),
        (None, Some(folder)) => (std::path::absolute(user_path(folder))
            .ok()
            .filter(|folder| folder.is_dir()))
        .ok_or_else(|| section.invalid("cwd", &format!("{folder:?} is not a directory"))),
        (None, None) if request.tools.is_empty() => files.working_directory(),
        (None, None) => Err(Failure::new(
            Code::InvalidRequest,
            "A bridge that is given tools needs a workspace. Send the request from a DSH session that has a \
                 directory, or set `agents.cwd`.",
        )),
    }
}

fn launch(files: &Files, keys: &Keys, request: &Request) -> Result<Launch, Failure> {
    let workspace = workspace(files, keys, request)?;
    let program = program(files, keys)?;
    let env = files.environment_for(&program);
    let launch = Launch {
        max_line_bytes: keys.max_protocol_line_bytes.get(),
        max_stderr_bytes: keys.stderr_max_bytes.get(),
        // The session holds on to its process for as long as that has to exit.
        grace: Duration::ZERO,
        ..Launch::new(&files.preset.title, program, env, workspace)
    };
    Ok(launch.args(&keys.args).args(&files.preset.args))
}

#[async_trait]
impl LlmAdapter for Bridge {
    /// Its rows are all in the config.
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
        Ok(Vec::new())
    }

    async fn configured_rows(&self) -> Option<Vec<Row>> {
        Some(self.rows().await)
    }

    /// Starts are not spaced out: the protocol has no handshake, so nothing says when one is over.
    async fn open(&self, step: &Step) -> Result<Box<dyn Session>, Failure> {
        let keys = self.keys.clone();
        let request = step.request.clone();
        let launch = self
            .launcher
            .with_files(move |files| launch(files, &keys, &request))
            .await?;
        let model = self
            .keys
            .models
            .iter()
            .find(|model| model.id == step.model.id);
        let config_path = model.and_then(|model| model.config_path());
        let launch = launch.args(config_path.map(user_path));
        Ok(Box::new(BridgeSession::start(
            &launch,
            self.keys.grace(),
            step,
        )?))
    }

    /// Only a model request would show whether the agent behind a bridge is logged in.
    async fn diagnose(&self) -> Result<Diagnosis, Failure> {
        let keys = self.keys.clone();
        self.launcher
            .with_files(move |files| program(files, &keys))
            .await?;
        Ok(Diagnosis {
            credential: Some("the bridge's own, which cannot be checked".into()),
            ..Diagnosis::default()
        })
    }
}
