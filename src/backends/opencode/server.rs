//! One running `opencode serve`, and the sessions that listen to its one event stream.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Major,
    event::Event,
    http::{self, Client},
    recipe::Recipe,
};
use crate::{
    process::{self, Process, mailbox},
    seam::Failure,
};

/// A server that takes longer than this to delete a session has hung.
const HUNG: Duration = Duration::from_secs(20);

pub struct Server {
    pub major: Major,
    pub http: Client,
    /// Its empty working directory.
    pub directory: String,
    /// The files that are this server's alone.
    pub folder: PathBuf,
    state: Arc<Mutex<State>>,
    /// Owns the process, its port and its folder.
    reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    listeners: HashMap<String, mailbox::Sender<Event>>,
    ended: Option<Failure>,
    retired: bool,
    steps: bool,
}

impl State {
    fn end(&mut self, failure: Failure) {
        self.ended = Some(failure);
        self.listeners.clear();
    }
}

impl Server {
    pub async fn start(recipe: Recipe) -> Result<Self, Failure> {
        let major = recipe.major;
        let mut process = recipe.launch.spawn()?;
        let connect = async {
            let http = Client::new(announced_port(&mut process).await?, &recipe.password);
            let path = match major {
                Major::One => "/global/event",
                Major::Two => "/api/event",
            };
            let mut events = http.events(path).await?;
            // Its greeting shows that no later event will be missed.
            events
                .next()
                .await
                .ok_or_else(|| http::lost("it sent no events"))??;
            Ok((http, events))
        };
        let (http, events) = connect
            .await
            .map_err(|failure| process.with_stderr(failure))?;
        let state = Arc::<Mutex<State>>::default();
        let directory = recipe.launch.cwd.to_string_lossy().into();
        let folder = recipe.folder.path().into();
        let dispatching = dispatch(process, events, major, state.clone());
        let reader = AbortOnDropHandle::new(tokio::spawn(async move {
            dispatching.await;
            drop(recipe);
        }));
        Ok(Self {
            major,
            http,
            directory,
            folder,
            state,
            reader,
        })
    }

    pub fn is_usable(&self) -> bool {
        let state = self.state.lock();
        state.ended.is_none() && !state.retired
    }

    /// Has new sessions start another server. This one ends with its last session.
    pub fn retire(&self) {
        self.state.lock().retired = true;
    }

    /// Ends the process now. Its sessions fail in a way that DSH retries.
    pub fn end(&self) {
        self.reader.abort();
        self.state
            .lock()
            .end(http::lost("it was stopped after a time-out"));
    }

    /// Whether it takes a whole history and real tools for each step.
    pub fn takes_steps(&self) -> bool {
        self.state.lock().steps
    }

    pub fn allow_steps(&self) {
        self.state.lock().steps = true;
    }

    /// Takes charge of the session `id`, which need not exist yet.
    pub fn adopt(self: &Arc<Self>, id: &str) -> Remote {
        let (sender, events) = mailbox::new(http::MAX_BYTES);
        let mut state = self.state.lock();
        if state.ended.is_none() {
            state.listeners.insert(id.into(), sender);
        }
        Remote {
            server: self.clone(),
            id: id.into(),
            events,
        }
    }

    pub async fn remove_session(&self, id: &str) {
        let (path, stop) = match self.major {
            Major::One => (format!("/session/{id}"), "abort"),
            Major::Two => (format!("/api/session/{id}"), "interrupt"),
        };
        let remove = async {
            let _ = self.http.tell(&format!("{path}/{stop}"), json!({})).await;
            self.http.delete(&path).await
        };
        match timeout(HUNG, remove).await {
            Ok(Ok(())) => {}
            Ok(Err(failure)) => {
                tracing::debug!(code = ?failure.code, "an OpenCode session was not deleted")
            }
            Err(_) => self.retire(),
        }
    }
}

/// A session inside the server. Dropping this interrupts and deletes it.
pub struct Remote {
    pub server: Arc<Server>,
    pub id: String,
    events: mailbox::Receiver<Event>,
}

impl Remote {
    pub async fn next(&mut self) -> Result<Event, Failure> {
        let event = self.events.recv().await;
        event.ok_or_else(|| {
            self.server
                .state
                .lock()
                .ended
                .clone()
                .unwrap_or_else(|| http::lost("too many events"))
        })
    }
}

impl Drop for Remote {
    fn drop(&mut self) {
        let (server, id) = (self.server.clone(), std::mem::take(&mut self.id));
        server.state.lock().listeners.remove(&id);
        process::clean_up(async move { server.remove_session(&id).await });
    }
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
    Err(process.ended().await)
}

/// Hands each event to its session until the stream or the process ends, and then ends the other.
async fn dispatch(
    mut process: Process,
    mut events: impl Stream<Item = Result<Vec<u8>, Failure>> + Unpin,
    major: Major,
    state: Arc<Mutex<State>>,
) {
    let failure = loop {
        let frame = tokio::select! {
            biased;
            event = events.next() => match event {
                Some(Ok(event)) => event,
                Some(Err(failure)) => break failure,
                None => break http::lost("it closed its event stream"),
            },
            line = process.line() => match line {
                Ok(Some(_)) => continue,
                _ => break process.ended().await,
            },
        };
        let Some((id, event)) = Event::addressed(&frame, major) else {
            continue;
        };
        let listeners = &mut state.lock().listeners;
        if listeners
            .get(&id)
            .is_some_and(|listener| listener.send(event, frame.len()).is_err())
        {
            listeners.remove(&id);
        }
    };
    state.lock().end(failure);
}
