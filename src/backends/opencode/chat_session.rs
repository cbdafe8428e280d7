//! A conversation as one session that lasts, and that calls tools by fence.

use std::{mem, sync::Arc};

use async_trait::async_trait;
use futures_util::TryFutureExt;

use super::{chat, connection::Connection, ids, shared::Shared, v1, v2, version::Major};
use crate::{
    driver::{Ending, Refusal, Session, Step},
    dsh::{Failure, Message},
    fit::{
        fence,
        transcript::{self, Part},
    },
    hub::{Seat, Server},
};

pub struct ChatSession {
    shared: Arc<Shared>,
    seat: Seat<Connection>,
    /// Version 1 wants it with every message.
    system: String,
}

impl ChatSession {
    pub async fn open(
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
                let seat = server.seat(&ids::random());
                v2::create(connection, &seat.id, step).await?;
                seat
            }
        };
        let session = Self {
            shared,
            seat,
            system,
        };
        session.prompt(step, parts).await?;
        Ok(session)
    }

    async fn prompt(&self, step: &Step, parts: Vec<Part<'_>>) -> Result<(), Failure> {
        let connection = self.seat.protocol();
        match connection.major {
            Major::One => v1::prompt(connection, &self.seat.id, step, &self.system, parts).await,
            Major::Two => v2::prompt(connection, &self.seat.id, None, parts).await,
        }
    }
}

#[async_trait]
impl Session for ChatSession {
    async fn answer(&mut self, step: &Step) -> Result<Ending, Failure> {
        let outcome = self.shared.read(&mut self.seat, step, true).await?;
        outcome.map_err(|report| self.shared.fail(&self.seat, report, step))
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
