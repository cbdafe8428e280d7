//! One process's frames. They are read at all times, since its word on the plan comes after the answer.

use std::sync::Arc;

use serde::Serialize;
use tokio::{sync::mpsc, task};
use tokio_util::task::AbortOnDropHandle;

use super::{frames::TITLE, plan::RateLimitEvent};
use crate::{
    driver::Gauge,
    dsh::{Code, Failure},
    process::{Input, Process},
    protocols::control::{Link, frames::Line},
};

/// More than the CLI says between two steps. When as many wait, so does the CLI.
const MAX_UNREAD: usize = 64;

/// A process that serves one conversation.
pub struct Pipe {
    input: Input,
    lines: mpsc::Receiver<Line>,
    /// It owns the process, and ends with the reason why that has stopped talking.
    reader: Option<AbortOnDropHandle<Failure>>,
}

impl Pipe {
    pub fn new(process: Process, gauge: Arc<Gauge>) -> Self {
        let (sender, lines) = mpsc::channel(MAX_UNREAD);
        Self {
            input: process.input().clone(),
            lines,
            reader: Some(AbortOnDropHandle::new(task::spawn(read(
                process, sender, gauge,
            )))),
        }
    }

    /// Fails if the process has gone.
    pub async fn health(&mut self) -> Result<(), Failure> {
        if self.lines.is_closed() {
            return Err(self.ending().await);
        }
        Ok(())
    }

    async fn ending(&mut self) -> Failure {
        let Some(reader) = &mut self.reader else {
            return gone();
        };
        let failure = reader.await.unwrap_or_else(|_| gone());
        self.reader = None;
        failure
    }
}

impl Link for Pipe {
    const TITLE: &'static str = TITLE;

    fn send(&self, frame: &impl Serialize) -> Result<(), Failure> {
        Ok(self.input.send(frame)?)
    }

    async fn recv(&mut self) -> Result<Line, Failure> {
        match self.lines.recv().await {
            Some(line) => Ok(line),
            None => Err(self.ending().await),
        }
    }
}

async fn read(mut process: Process, lines: mpsc::Sender<Line>, gauge: Arc<Gauge>) -> Failure {
    loop {
        let frame = process.frame().await.map_err(Failure::from);
        let line = match frame.and_then(|text| Line::parse(TITLE, text)) {
            Ok(line) => line,
            Err(failure) => return failure,
        };
        if line.kind == "rate_limit_event" {
            match line.read::<RateLimitEvent>() {
                Ok(event) => gauge.record(event.reading()),
                Err(failure) => {
                    tracing::warn!(cause = failure.cause, "a plan's usage was not read")
                }
            }
        } else if lines.send(line).await.is_err() {
            return gone();
        }
    }
}

fn gone() -> Failure {
    Failure::caused(Code::Transport, format!("{TITLE} has ended"), "Try again.")
}
