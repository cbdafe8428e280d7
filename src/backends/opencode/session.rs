//! One session in the server: a single step, or a chat that lasts.

use std::sync::Arc;

use async_trait::async_trait;

use super::{
    Cli, Major,
    answer::Answer,
    failure::Report,
    history,
    server::{Remote, Server},
    v1, v2,
};
use crate::{
    adapter::{Ending, Session, Step},
    seam::{Code, Failure, Message},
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
    Step { fenced: bool },
    /// Version 1 wants the system prompt with every message.
    Chat { system: String },
}

impl Conversation {
    pub async fn open(cli: Arc<Cli>, server: Arc<Server>, step: &Step) -> Result<Self, Failure> {
        let (remote, mode) = if server.takes_steps() {
            open_step(&server, step).await?
        } else {
            open_chat(&server, step).await?
        };
        Ok(Self { cli, remote, mode })
    }

    async fn read(&mut self, step: &Step) -> Result<Result<Ending, Report>, Failure> {
        let fenced = !matches!(self.mode, Mode::Step { fenced: false });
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
            let outcome = read(&mut answer, &self.remote.next().await?);
            step.alive();
            if let Some(outcome) = answer.check_size().err().map(Err).or(outcome) {
                return Ok(outcome.and_then(|reason| answer.finish(&reason)));
            }
        }
    }

    async fn go_on(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Failure> {
        let idle = if self.remote.server.major == Major::One {
            v1::IDLE
        } else {
            v2::IDLE
        };
        while self.remote.next().await?["type"] != idle {}
        let system = if let Mode::Chat { system } = &self.mode {
            system.as_str()
        } else {
            ""
        };
        prompt(&self.remote, step, system, history::parts(tail)).await
    }
}

async fn open_step(server: &Arc<Server>, step: &Step) -> Result<(Remote, Mode), Failure> {
    let fenced = step.model.extra["tools"] == false || step.request.tools.len() > v2::SLOTS;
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
        history::host(step, fenced),
        messages,
    )
    .await?;
    v2::prompt(&remote, Vec::new()).await?;
    Ok((remote, Mode::Step { fenced }))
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
            .read(step)
            .await?
            .map_err(|report| report.into_failure(&self.cli.launcher, &step.model));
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
