//! One running `opencode serve`: requests to it, and its one event stream sorted by session.

use std::{path::PathBuf, sync::Arc};

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};

use super::{
    event::Event,
    http::{self, Client, Empty},
    ids::Ids,
    recipe::Recipe,
    version::{Major, TITLE},
};
use crate::{
    dsh::Failure,
    hub::{Delivery, Protocol, Source},
    process::Process,
};

pub struct Connection {
    pub major: Major,
    pub http: Arc<Client>,
    /// Its empty working directory.
    pub directory: String,
    /// The files that are this server's alone.
    pub folder: PathBuf,
    /// Whether it takes a whole history and real tools for each step.
    pub takes_steps: bool,
    pub ids: Ids,
}

/// Owns the process, its port and its folder.
pub struct Events {
    stream: BoxStream<'static, Result<String, Failure>>,
    process: Process,
    _recipe: Recipe,
}

pub async fn connect(recipe: Recipe) -> Result<(Connection, Events), Failure> {
    let mut process = recipe.launch.spawn()?;
    let subscribe = async {
        let http = Client::new(announced_port(&mut process).await?, &recipe.password);
        let path = match recipe.major {
            Major::One => "/global/event",
            Major::Two => "/api/event",
        };
        let mut stream = http.events(path).await?;
        // Its greeting shows that no later event will be missed.
        let greeting = stream.next().await;
        greeting.ok_or_else(|| http::lost("it sent no events"))??;
        Ok((http, stream))
    };
    let subscribed: Result<_, Failure> = subscribe.await;
    let (http, stream) =
        subscribed.map_err(|failure| failure.and_said(&process.stderr().text()))?;
    let connection = Connection {
        major: recipe.major,
        http: Arc::new(http),
        directory: recipe.launch.cwd.to_string_lossy().into(),
        folder: recipe.folder.clone(),
        takes_steps: false,
        ids: Ids::default(),
    };
    Ok((
        connection,
        Events {
            stream,
            process,
            _recipe: recipe,
        },
    ))
}

async fn announced_port(process: &mut Process) -> Result<u16, Failure> {
    while let Some(line) = process.line().await? {
        let digits = line
            .split_once("http://127.0.0.1:")
            .and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next());
        if let Some(port) = digits.and_then(|digits| digits.parse().ok()) {
            return Ok(port);
        }
    }
    Err(process.ended().await.into())
}

impl Source for Events {
    async fn next(&mut self) -> Result<String, Failure> {
        loop {
            tokio::select! {
                biased;
                event = self.stream.next() => {
                    return event.unwrap_or_else(|| Err(http::lost("it closed its event stream")));
                }
                line = self.process.line() => if !matches!(line, Ok(Some(_))) {
                    return Err(self.process.ended().await.into());
                },
            }
        }
    }
}

impl Protocol for Connection {
    const TITLE: &'static str = TITLE;
    type Frame = Event;

    fn route(&self, text: String) -> Result<Option<Delivery<Event>>, Failure> {
        let addressed = Event::addressed(&text, self.major);
        Ok(addressed.map(|(session, event)| Delivery {
            session,
            frame: Ok(event),
        }))
    }

    fn close(&self, session: &str) -> BoxFuture<'static, ()> {
        let (path, stop) = match self.major {
            Major::One => (format!("/session/{session}"), "abort"),
            Major::Two => (format!("/api/session/{session}"), "interrupt"),
        };
        let http = self.http.clone();
        let closing = self.ids.close(session);
        let remove = async move {
            let _ = http.tell(&format!("{path}/{stop}"), Empty {}).await;
            let _ = http.delete(&path).await;
            drop(closing);
        };
        remove.boxed()
    }
}
