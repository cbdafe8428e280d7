//! One session in the server: a single step, or a chat that lasts.

use std::{collections::HashSet, mem, sync::Arc};

use async_trait::async_trait;
use futures_util::TryFutureExt;
use parking_lot::Mutex;

use super::{
    answer::{Answer, Progress},
    chat,
    connection::Connection,
    failure, models, v1,
    v2::{
        self, Host,
        import::{self, SessionModel},
    },
    version::Major,
};
use crate::{
    driver::{Ending, Launcher, Refusal, Report, Session, Step},
    dsh::{Code, Failure, Message},
    fit::{
        Api, fence,
        transcript::{self, Part},
    },
    hub::{Seat, Server},
};

/// What all the sessions of an account have in common.
pub struct Shared {
    launcher: Arc<Launcher>,
    bridges_native_tools: bool,
    /// The models that have refused a temperature, though OpenCode does not list them as such.
    refuse_temperature: Mutex<HashSet<String>>,
}

pub struct OpenCodeSession {
    shared: Arc<Shared>,
    seat: Seat<Connection>,
    mode: Mode,
}

enum Mode {
    /// Imported for one request.
    Step {
        is_fenced: bool,
        has_temperature: bool,
    },
    /// Version 1 wants the system prompt with every message.
    Chat { system: String },
}

/// How a response ended, or what the provider said.
type Outcome = Result<Ending, Report>;

impl Shared {
    pub fn new(launcher: Arc<Launcher>, bridges_native_tools: bool) -> Self {
        Self {
            launcher,
            bridges_native_tools,
            refuse_temperature: Mutex::default(),
        }
    }

    fn temperature(&self, step: &Step) -> Option<f64> {
        let is_refused =
            models::reasons(step) || self.refuse_temperature.lock().contains(&step.model.id);
        let temperature = step.request.options.temperature?;
        (!is_refused).then_some(temperature.0)
    }
}

impl OpenCodeSession {
    pub async fn open(
        shared: Arc<Shared>,
        server: &Arc<Server<Connection>>,
        step: &Step,
    ) -> Result<Self, Failure> {
        if server.protocol().takes_steps {
            server.wait(Self::open_step(shared, server, step)).await
        } else {
            server.wait(Self::open_chat(shared, server, step)).await
        }
    }

    async fn open_step(
        shared: Arc<Shared>,
        server: &Arc<Server<Connection>>,
        step: &Step,
    ) -> Result<Self, Failure> {
        let is_fenced =
            step.model.takes.api == Some(Api::Text) || step.request.tools.len() > v2::SLOTS;
        let temperature = shared.temperature(step);
        let fenced;
        let (host, messages) = if is_fenced {
            fenced = chat::fenced(step);
            (Host::with_fence(step, temperature), &fenced)
        } else {
            (Host::with_tools(step, temperature), &step.request.messages)
        };
        let connection = server.protocol();
        let seat = server.seat(&v2::new_id());
        v2::import(
            connection,
            &seat.id,
            SessionModel::of(step),
            host,
            import::turns(messages, step),
        )
        .await?;
        v2::prompt(connection, &seat.id, Vec::new()).await?;
        let mode = Mode::Step {
            is_fenced,
            has_temperature: temperature.is_some(),
        };
        Ok(Self { shared, seat, mode })
    }

    async fn open_chat(
        shared: Arc<Shared>,
        server: &Arc<Server<Connection>>,
        step: &Step,
    ) -> Result<Self, Failure> {
        let messages = chat::fenced(step);
        let mut parts = if transcript::is_plain(&messages) {
            chat::parts(&messages)
        } else {
            transcript::render(&messages, &step.names)
        };
        let mut system =
            fence::system_prompt(&step.request.system, &step.request.tools, &step.names);
        let connection = server.protocol();
        let seat = match connection.major {
            Major::One => {
                server
                    .open(v1::create(connection).map_ok(|id| (id, ())))
                    .await?
                    .0
            }
            Major::Two => {
                // Its stable interface has no place for a system prompt.
                if !system.is_empty() {
                    parts.insert(0, Part::Text(mem::take(&mut system)));
                }
                let seat = server.seat(&v2::new_id());
                v2::create(connection, &seat.id, step).await?;
                seat
            }
        };
        let session = Self {
            shared,
            seat,
            mode: Mode::Chat { system },
        };
        session.prompt(step, parts).await?;
        Ok(session)
    }

    async fn prompt(&self, step: &Step, parts: Vec<Part<'_>>) -> Result<(), Failure> {
        let connection = self.seat.protocol();
        match (connection.major, &self.mode) {
            (Major::One, Mode::Chat { system }) => {
                v1::prompt(connection, &self.seat.id, step, system, parts).await
            }
            _ => v2::prompt(connection, &self.seat.id, parts).await,
        }
    }

    async fn read(&mut self, step: &Step) -> Result<Outcome, Failure> {
        let is_fenced = !matches!(
            self.mode,
            Mode::Step {
                is_fenced: false,
                ..
            }
        );
        let mut answer = Answer::new(step, is_fenced, self.shared.bridges_native_tools);
        let read = match self.seat.protocol().major {
            Major::One => v1::read,
            Major::Two => v2::read,
        };
        loop {
            let event = self.seat.next().await?;
            step.alive();
            answer.check_size()?;
            match read(&mut answer, &event)? {
                Progress::More => {}
                Progress::Complete(reason) => return Ok(answer.finish(&reason)),
                Progress::Failed(report) => return Ok(Err(report)),
            }
        }
    }

    /// OpenCode knows which models take a temperature only for the providers in its catalog. Any other is found out.
    async fn read_with_any_temperature(&mut self, step: &Step) -> Result<Outcome, Failure> {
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
        self.shared
            .refuse_temperature
            .lock()
            .insert(step.model.id.clone());
        *self = Self::open(self.shared.clone(), &self.seat.server, step).await?;
        self.read(step).await
    }

    fn fail(&self, report: Report, step: &Step) -> Failure {
        let failure = failure::explain(report, &self.shared.launcher, &step.model);
        // Version 1 reads logins and providers once, and the user is about to change them.
        let is_about_setup = matches!(failure.code, Code::MissingCredential | Code::UnknownModel);
        if is_about_setup && self.seat.protocol().major == Major::One {
            self.seat.server.retire();
        }
        failure
    }
}

#[async_trait]
impl Session for OpenCodeSession {
    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure> {
        match self.read_with_any_temperature(step).await? {
            Ok(Ending::Warm) if matches!(self.mode, Mode::Step { .. }) => Ok(Ending::Spent),
            outcome => outcome.map_err(|report| self.fail(report, step)),
        }
    }

    async fn resume(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Refusal> {
        self.seat.health()?;
        let idle = match self.seat.protocol().major {
            Major::One => v1::IDLE,
            Major::Two => v2::IDLE,
        };
        while self.seat.next().await?.kind != idle {}
        let prompted = self.prompt(step, chat::parts(tail));
        Ok(self.seat.server.wait(prompted).await?)
    }
}
