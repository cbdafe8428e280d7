//! A conversation on version 2, where each step is imported as a session and deleted after one response.
//!
//! `plugin.js` holds the messages of the last step, so the next one imports only what is new.

use std::sync::{Arc, Weak};

use async_trait::async_trait;

use super::{
    chat,
    connection::Connection,
    failure, ids,
    shared::{Outcome, Shared},
    v2::{
        self, Host,
        import::{self, SessionModel},
    },
};
use crate::{
    driver::{Ending, Model, Refusal, Session, Step},
    dsh::{Code, Failure, Message},
    fit::Api,
    hub::{Seat, Server},
};

/// What `plugin.js` throws, before any model request.
const NOT_HELD: &str = "dsh-llmd: the history is not held";

pub struct StepSession {
    shared: Arc<Shared>,
    /// Between steps it keeps no process alive: a rebuild costs no tokens.
    server: Weak<Server<Connection>>,
    /// The id of the last prompt, under which the plugin holds that step's messages.
    mark: String,
    /// There from a step's prompt to its answer.
    seat: Option<Seat<Connection>>,
}

/// The messages that an import leaves to the plugin.
struct Held<'a> {
    mark: &'a str,
    count: usize,
}

impl StepSession {
    pub async fn open(
        shared: Arc<Shared>,
        server: &Arc<Server<Connection>>,
        step: &Step,
    ) -> Result<Self, Failure> {
        let mut session = Self {
            shared,
            server: Arc::downgrade(server),
            mark: String::new(),
            seat: None,
        };
        session.ask(server, step, None).await?;
        Ok(session)
    }

    async fn ask(
        &mut self,
        server: &Arc<Server<Connection>>,
        step: &Step,
        held: Option<Held<'_>>,
    ) -> Result<(), Failure> {
        let temperature = self.shared.temperature(step);
        let mark = v2::new_prompt_id();
        let fenced;
        let (mut host, messages) = if is_fenced(step) {
            fenced = chat::fenced(step);
            (Host::with_fence(step, temperature), fenced.as_slice())
        } else {
            let new = &step.request.messages[held.as_ref().map_or(0, |held| held.count)..];
            (Host::with_tools(step, new, temperature), new)
        };
        host.after = held.map(|held| held.mark);
        host.hold = can_go_on(step).then_some(&mark);

        let connection = server.protocol();
        let mut seat = server.seat(&connection.ids.claim(&step.request).await);
        let turns = import::turns(messages, step);
        v2::import(connection, &seat.id, SessionModel::of(step), host, turns).await?;
        v2::prompt(connection, &seat.id, Some(&mark), Vec::new()).await?;
        // Events of the last session with this id may still be on their way.
        while !v2::confirms(&seat.next().await?, &mark)? {}
        self.mark = mark;
        self.seat = Some(seat);
        Ok(())
    }

    /// Whether the step has to be asked again, whole, in a way that mends `outcome`.
    fn can_mend(&self, outcome: &Outcome, step: &Step) -> bool {
        let Err(report) = outcome else { return false };
        // OpenCode knows which models take a temperature only for the providers in its catalog. Any other is found out.
        if self.shared.temperature(step).is_some() && failure::is_about_temperature(report) {
            self.shared
                .refuse_temperature
                .lock()
                .insert(step.model.id.clone());
            return true;
        }
        report.text.contains(NOT_HELD)
    }

    async fn read(&mut self, step: &Step) -> Result<(Seat<Connection>, Outcome), Failure> {
        let mut seat = self.seat.take().ok_or_else(replaced)?;
        let outcome = self.shared.read(&mut seat, step, is_fenced(step)).await?;
        Ok((seat, outcome))
    }
}

#[async_trait]
impl Session for StepSession {
    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure> {
        let (mut seat, mut outcome) = self.read(step).await?;
        if self.can_mend(&outcome, step) {
            let server = seat.server.clone();
            drop(seat);
            server.wait(self.ask(&server, step, None)).await?;
            (seat, outcome) = self.read(step).await?;
        }
        match outcome {
            Ok(Ending::MaxTokens) => Ok(Ending::MaxTokens),
            Ok(_) if can_go_on(step) => Ok(Ending::Warm),
            Ok(_) => Ok(Ending::Spent),
            Err(report) => Err(self.shared.fail(&seat, report, step)),
        }
    }

    async fn resume(&mut self, step: &Step, tail: &[Arc<Message>]) -> Result<(), Refusal> {
        let server = self.shared.starter.server().await?;
        if !self.server.ptr_eq(&Arc::downgrade(&server)) {
            // Until the rebuild has a seat on it.
            server.keep();
            return Err(replaced().into());
        }
        let mark = self.mark.clone();
        // The last answer is imported like any other.
        let count = step.request.messages.len() - tail.len() - 1;
        let held = Held { mark: &mark, count };
        Ok(server.wait(self.ask(&server, step, Some(held))).await?)
    }
}

/// Runs a step as far as `plugin.js`, which stops it for want of a held history, before any model request.
pub async fn rehearse(server: &Arc<Server<Connection>>, model: &Model) -> Result<(), Failure> {
    let connection = server.protocol();
    let mut seat = server.seat(&ids::random());
    let mut host = Host::default();
    host.after = Some("no mark");
    v2::import(
        connection,
        &seat.id,
        SessionModel::named(model),
        host,
        import::sample(),
    )
    .await?;
    v2::prompt(connection, &seat.id, Some(&v2::new_prompt_id()), Vec::new()).await?;
    while seat.next().await?.kind != v2::FAILED {}
    Ok(())
}

fn is_fenced(step: &Step) -> bool {
    step.model.takes.api == Some(Api::Text) || step.request.tools.len() > v2::SLOTS
}

fn can_go_on(step: &Step) -> bool {
    step.request.conversation().is_some() && !is_fenced(step)
}

fn replaced() -> Failure {
    Failure::caused(Code::Transport, "OpenCode was started again", "Try again.")
}
