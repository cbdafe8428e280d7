//! One session in the server: a single step, or a chat that lasts.

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    Cli, Major,
    answer::Answer,
    failure, history,
    models::{About, variant},
    server::{Remote, Server},
    v1, v2,
};
use crate::{
    adapter::{Ending, Session, Step},
    seam::{Code, Failure, Message, Report, json::Float},
    session::Reason,
    tools::{
        fence,
        transcript::{self, Part},
    },
};

pub struct Conversation {
    cli: Arc<Cli>,
    remote: Remote,
    mode: Mode,
}

enum Mode {
    /// Imported for one request.
    Step { fenced: bool, has_temperature: bool },
    /// Version 1 wants the system prompt with every message.
    Chat { system: String },
}

impl Conversation {
    pub async fn open(cli: Arc<Cli>, server: Arc<Server>, step: &Step) -> Result<Self, Failure> {
        let (remote, mode) = if server.takes_steps() {
            open_step(&cli, &server, step).await?
        } else {
            open_chat(&server, step).await?
        };
        Ok(Self { cli, remote, mode })
    }

    async fn read(&mut self, step: &Step) -> Result<Result<Ending, Report>, Failure> {
        let fenced = !matches!(self.mode, Mode::Step { fenced: false, .. });
        let mut answer = Answer::new(
            step,
            fenced,
            self.cli.keys.native_tool_bridge != Some(false),
        );
        let read = if self.remote.server.major == Major::One {
            v1::read
        } else {
            v2::read
        };
        loop {
            let event = self.remote.next().await?;
            step.alive();
            match answer.check_size().and_then(|()| read(&mut answer, &event)) {
                Ok(None) => {}
                Ok(Some(reason)) => return Ok(answer.finish(&reason)),
                Err(report) => return Ok(Err(report)),
            }
        }
    }

    /// OpenCode knows which models take a temperature only for the providers in its catalog. Any other is found out.
    async fn read_with_any_temperature(
        &mut self,
        step: &Step,
    ) -> Result<Result<Ending, Report>, Failure> {
        let outcome = self.read(step).await?;
        let has_temperature = matches!(
            self.mode,
            Mode::Step {
                has_temperature: true,
                ..
            }
        );
        if !(has_temperature && outcome.as_ref().is_err_and(failure::is_about_temperature)) {
            return Ok(outcome);
        }
        self.cli
            .refuse_temperature
            .lock()
            .insert(step.model.id.clone());
        (self.remote, self.mode) = open_step(&self.cli, &self.remote.server, step).await?;
        self.read(step).await
    }

    async fn go_on(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Failure> {
        let idle = if self.remote.server.major == Major::One {
            v1::IDLE
        } else {
            v2::IDLE
        };
        while self.remote.next().await?.kind != idle {}
        let system = if let Mode::Chat { system } = &self.mode {
            system.as_str()
        } else {
            ""
        };
        prompt(&self.remote, step, system, history::parts(tail)).await
    }
}

async fn open_step(
    cli: &Cli,
    server: &Arc<Server>,
    step: &Step,
) -> Result<(Remote, Mode), Failure> {
    let about = About::of(&step.model);
    let fenced = !about.tools || step.request.tools.len() > v2::SLOTS;
    let takes_temperature = about.takes_temperature(variant(step))
        && !cli.refuse_temperature.lock().contains(&step.model.id);
    let temperature = step
        .request
        .options
        .temperature
        .filter(|_| takes_temperature)
        .map(|Float(temperature)| temperature);
    let messages = if fenced {
        history::import(&history::fenced(step), step)
    } else {
        history::import(&step.request.messages, step)
    };
    let remote = server.adopt(&v2::new_id());
    v2::import(
        server,
        &remote.id,
        v2::model(step),
        history::host(step, fenced, temperature),
        messages,
    )
    .await?;
    v2::prompt(&remote, Vec::new()).await?;
    Ok((
        remote,
        Mode::Step {
            fenced,
            has_temperature: temperature.is_some(),
        },
    ))
}

async fn open_chat(server: &Arc<Server>, step: &Step) -> Result<(Remote, Mode), Failure> {
    let messages = history::fenced(step);
    let mut parts = if transcript::is_plain(&messages) {
        history::parts(&messages)
    } else {
        transcript::render(&messages, &step.names)
    };
    let mut system = fence::system_prompt(&step.request.system, &step.request.tools, &step.names);
    let remote = match server.major {
        Major::One => server.adopt(&v1::create(server).await?),
        Major::Two => {
            // Its stable interface has no place for a system prompt.
            parts.splice(
                ..0,
                (!system.is_empty()).then(|| Part::Text(std::mem::take(&mut system))),
            );
            let remote = server.adopt(&v2::new_id());
            v2::create(&remote, step).await?;
            remote
        }
    };
    prompt(&remote, step, &system, parts).await?;
    Ok((remote, Mode::Chat { system }))
}

async fn prompt(
    remote: &Remote,
    step: &Step,
    system: &str,
    parts: Vec<Part<'_>>,
) -> Result<(), Failure> {
    match remote.server.major {
        Major::One => v1::prompt(remote, step, system, parts).await,
        Major::Two => v2::prompt(remote, parts).await,
    }
}

#[async_trait]
impl Session for Conversation {
    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure> {
        let outcome = self
            .read_with_any_temperature(step)
            .await?
            .map_err(|report| failure::explain(report, &self.cli.launcher, &step.model));
        let server = &self.remote.server;
        // Version 1 reads logins and providers once, and the user is about to change them.
        let is_setup = |failure: &Failure| {
            matches!(failure.code, Code::MissingCredential | Code::UnknownModel)
        };
        if server.major == Major::One
            && self.cli.keys.port == 0
            && outcome.as_ref().is_err_and(is_setup)
        {
            server.retire();
        }
        if server.is_usable() {
            self.cli.server.linger(server);
        }
        outcome.map(|ending| match self.mode {
            Mode::Step { .. } if ending == Ending::Warm => Ending::Spent,
            _ => ending,
        })
    }

    async fn resume(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Reason> {
        if !self.remote.server.is_usable() {
            return Err(Reason::Lost);
        }
        self.go_on(step, tail).await.map_err(|_| Reason::Lost)
    }
}
