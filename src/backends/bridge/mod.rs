//! Any agent, through a bridge: a program of the user's that speaks `agent-virtualization/model-provider/v1`.

mod frames;
mod keys;
mod session;
mod streamed;
mod task;

use std::{path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;
use schemars::JsonSchema;

use self::{keys::Keys, session::Run};
use crate::{
    adapter::{Backend, Context, Diagnosis, LlmAdapter, Route, Session, Step},
    config::user_path,
    process::{Launch, Launcher, Program},
    seam::{Code, Failure, Model, Request, json::Lenient},
};

const ROUTE: &str = "agent-virtualization";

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
            keys: Keys::read(&launcher.section)?,
            launcher,
        }))
    },
};

struct Bridge {
    launcher: Arc<Launcher>,
    keys: Keys,
}

impl Bridge {
    fn program(&self) -> Result<Program, Failure> {
        let missing = |name: &str| {
            let message = format!(
                "The bridge {name:?} was not found. Install it, or set `agents.command` to the absolute path of a \
                 program that speaks model-provider/v1. Codex and Claude Code need no bridge: give their rows a \
                 `preset` and no `configPath`."
            );
            Failure::new(Code::CliNotFound, message)
        };
        match &self.keys.command {
            Some(command) => self
                .launcher
                .search()
                .named(command)
                .ok_or_else(|| missing(command)),
            None => self
                .launcher
                .locate()
                .map_err(|failure| match failure.code {
                    Code::CliNotFound => missing(&self.launcher.preset.names.concat()),
                    _ => failure,
                }),
        }
    }

    fn workspace(&self, request: &Request) -> Result<PathBuf, Failure> {
        let section = &self.launcher.section;
        match (&request.options.cwd, &self.keys.cwd) {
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
            (None, None) if request.tools.is_empty() => self.launcher.scratch.dir(section.name),
            (None, None) => Err(Failure::new(
                Code::InvalidRequest,
                "A bridge that is given tools needs a workspace. Send the request from a DSH session that has a \
                 directory, or set `agents.cwd`.",
            )),
        }
    }

    fn models(&self) -> Vec<Model> {
        match &self.keys.models[..] {
            [] => self.launcher.preset.models.clone(),
            rows => rows.iter().map(keys::Row::model).collect(),
        }
    }
}

#[async_trait]
impl LlmAdapter for Bridge {
    async fn fetch_models(&self) -> Result<Vec<Model>, Failure> {
        Ok(self.models())
    }

    fn configured_models(&self) -> Option<Vec<Model>> {
        Some(self.models())
    }

    /// Does not go through [`Launcher::start`]: the protocol has no handshake, so nothing says when a start is over.
    async fn open(&self, step: &Step) -> Result<Box<dyn Session>, Failure> {
        let (Self { launcher, keys }, preset) = (self, &self.launcher.preset);
        let (workspace, program) = (self.workspace(&step.request)?, self.program()?);
        let env = launcher.environment(&program);
        let launch = Launch {
            max_line_bytes: keys.max_protocol_line_bytes.get(),
            max_stderr_bytes: keys.stderr_max_bytes.get(),
            // The run holds on to its process for as long as that has to exit.
            grace: Duration::ZERO,
            ..Launch::new(&preset.title, program, env, workspace)
        };
        let launch = launch
            .args(&keys.args)
            .args(&preset.args)
            .args([user_path(step.model.extra.text())]);
        Ok(Box::new(Run::start(&launch, keys.grace(), step)?))
    }

    /// Only a model request would show whether the agent behind a bridge is logged in.
    async fn diagnose(&self) -> Result<Diagnosis, Failure> {
        let credential = if self.models().iter().all(|model| model.delegate.is_some()) {
            "that of the CLI which each row's preset names"
        } else {
            self.program()?;
            "the bridge's own, which cannot be checked"
        };
        Ok(Diagnosis {
            version: None,
            credential: Some(credential.into()),
            ..Diagnosis::default()
        })
    }
}
