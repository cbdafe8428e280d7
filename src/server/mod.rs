//! The JSON-RPC loop on stdio. Knows no CLI.

mod accounts;
#[cfg(test)]
mod generate;
mod held;
mod wire;

use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    sync::mpsc,
    task::{self, JoinSet},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use self::{held::Held, wire::*};
use crate::{
    config::{self, LogKeys},
    driver::{Backend, Sink},
    dsh::{Chunk, Code, Failure, ModelInfo, Request},
    logging,
    process::{LineError, Lines},
    routing::{Changes, Routes, Wait},
    session::Manager,
};

/// Lines that may wait for the client to read them. When it is full, requests are not read and deltas are merged.
const OUTPUT_QUEUE: usize = 64;

struct Server {
    backends: &'static [&'static Backend],
    /// Made by `initialize`, or with the default config by the first request that needs it.
    manager: Option<(Arc<Manager>, AbortOnDropHandle<()>)>,
    shook_hands: bool,
    /// There once the client has asked for it, which it does when it has a picker to keep current.
    changes: Option<Changes>,
    /// Only the model that was picked last is worth a start.
    preparing: Option<AbortOnDropHandle<()>>,
    held: Held,
    output: mpsc::Sender<String>,
    tasks: JoinSet<()>,
    open: HashMap<task::Id, (Value, CancellationToken)>,
}

pub async fn serve_stdio(backends: &'static [&'static Backend]) {
    // Node gives a child sockets, which can be polled. Tokio's own stdio passes every line through another thread.
    #[cfg(unix)]
    if let Ok((input, output)) =
        socket(std::io::stdin()).and_then(|input| Ok((input, socket(std::io::stdout())?)))
    {
        return serve(backends, input, output).await;
    }
    serve(backends, tokio::io::stdin(), tokio::io::stdout()).await;
}

#[cfg(unix)]
fn socket(stdio: impl std::os::fd::AsFd) -> std::io::Result<tokio::net::UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(stdio.as_fd().try_clone_to_owned()?);
    socket.local_addr()?;
    socket.set_nonblocking(true)?;
    tokio::net::UnixStream::from_std(socket)
}

/// Serves until `input` ends or `output` breaks.
///
/// After a handshake, the end of input means that DSH has gone, so open requests are dropped. Without one, a person has
/// piped a line in and waits for its answer.
async fn serve(
    backends: &'static [&'static Backend],
    input: impl AsyncRead + Unpin,
    output: impl AsyncWrite + Unpin,
) {
    let (sender, queue) = mpsc::channel(OUTPUT_QUEUE);
    let server = Server {
        backends,
        manager: None,
        shook_hands: false,
        changes: None,
        preparing: None,
        held: Held::default(),
        output: sender,
        tasks: JoinSet::new(),
        open: HashMap::new(),
    };
    let mut writing = std::pin::pin!(write(queue, output));
    tokio::select! {
        biased;
        patient = server.read(input) => {
            let limit = std::time::Duration::from_millis(if patient { 60_000 } else { 200 });
            let _ = tokio::time::timeout(limit, writing).await;
        }
        _ = &mut writing => {}
    }
}

async fn write(
    mut queue: mpsc::Receiver<String>,
    mut output: impl AsyncWrite + Unpin,
) -> std::io::Result<()> {
    let mut lines = Vec::new();
    while queue.recv_many(&mut lines, OUTPUT_QUEUE).await > 0 {
        output
            .write_all(std::mem::take(&mut lines).concat().as_bytes())
            .await?;
        output.flush().await?;
    }
    Ok(())
}

impl Server {
    /// Returns whether the client still waits for output.
    async fn read(mut self, input: impl AsyncRead + Unpin) -> bool {
        let mut lines = Lines::new(input, MAX_LINE_BYTES);
        let mut reading = true;
        while reading || !(self.shook_hands || self.tasks.is_empty()) {
            let reply = tokio::select! {
                biased;
                Some(done) = self.tasks.join_next_with_id() => self.retire(done),
                line = lines.next(), if reading => match line {
                    Ok(Some(line)) => self.receive(&line),
                    Ok(None) | Err(LineError::Io(_)) => {
                        reading = false;
                        None
                    }
                    Err(error) => Some(response(&Value::Null, Err(error.into()))),
                },
            };
            if let Some(reply) = reply {
                let _ = self.output.send(reply).await;
            }
        }
        !self.shook_hands
    }

    /// A task answers its own request, unless it panics.
    fn retire(&mut self, done: Result<(task::Id, ()), task::JoinError>) -> Option<String> {
        let (id, _) = self.open.remove(
            &done
                .as_ref()
                .map_or_else(task::JoinError::id, |(task, ())| *task),
        )?;
        let bug = Failure::new(
            Code::Transport,
            "dsh-llmd ran into a bug. Try again, and please report it.",
        );
        done.is_err().then(|| response(&id, Err(bug.into())))
    }

    /// The reply, if there is one that is due at once.
    fn receive(&mut self, line: &str) -> Option<String> {
        match serde_json::from_str::<Incoming>(line) {
            Err(error) => Some(response(
                &Value::Null,
                Err(WireError::Parse(describe(&error))),
            )),
            Ok(Incoming { id, method, params }) => {
                let outcome = self
                    .dispatch(id.clone().unwrap_or_default(), &method, params)
                    .transpose()?;
                // A typed request that lacks its id still deserves to hear what is wrong with it.
                (id.is_some() || outcome.is_err() || !self.shook_hands)
                    .then(|| response(&id.unwrap_or_default(), outcome))
            }
        }
    }

    /// The result, or `None` if a task will send it.
    fn dispatch(
        &mut self,
        id: Value,
        method: &str,
        params: Option<&RawValue>,
    ) -> Result<Option<Value>, WireError> {
        match method {
            "initialize" => return self.initialize(parse(params)?).map(Some),
            "configure" => self.configure(parse(params)?),
            "watch" => self.changes = Some(Changes::watch(self.manager().routes())),
            "listProviders" => {
                let routes = self.manager().routes();
                let accounts = routes.enabled_accounts();
                let all: Vec<_> = accounts.flat_map(|account| &account.routes).collect();
                return Ok(Some(json!(all)));
            }
            "status" => return Ok(Some(json!(self.manager().status()))),
            "listModels" => {
                let ListModelsParams { provider, at_once } = parse(params)?;
                let wait = if at_once == Some(true) {
                    Wait::Never
                } else {
                    Wait::ForFirstList
                };
                let routes = self.manager().routes();
                let first_look = self.changes.as_ref().map(Changes::first_look);
                return self.spawn(id, |_| async move {
                    if let Some(first_look) = first_look {
                        first_look.await;
                    }
                    let entries = routes.list(&provider, wait).await?;
                    let models: Vec<_> = entries.into_iter().map(ModelInfo::from).collect();
                    Ok(json!(models))
                });
            }
            "resolveModel" => {
                let ResolveModelParams { provider, model } = parse(params)?;
                let routes = self.manager().routes();
                return self.spawn(id, |_| async move {
                    let entry = routes.describe(&provider, &model).await;
                    Ok(json!(ModelInfo::from(entry)))
                });
            }
            "usage" => {
                let params = parse(params)?;
                let routes = self.manager().routes();
                return self.spawn(id, |_| async move {
                    Ok(json!(accounts::usage(&routes, params).await))
                });
            }
            "logins" => {
                let routes = self.manager().routes();
                return self.spawn(id, |_| async move { Ok(json!(routes.logins().await)) });
            }
            "present" => {
                let routes = self.manager().routes();
                return self.spawn(id, |_| async move { Ok(json!(routes.present().await)) });
            }
            "summary" => {
                let routes = self.manager().routes();
                return self.spawn(id, |_| async move {
                    Ok(json!(accounts::summary(&routes).await))
                });
            }
            "search" => {
                let params: SearchParams = parse(params)?;
                let routes = self.manager().routes();
                return self.spawn(id, |cancel| async move {
                    let conversation = params.provider.as_deref().zip(params.model.as_deref());
                    let search = routes.search(conversation, &params.query);
                    let found = cancel.run_until_cancelled(search).await.transpose()?;
                    Ok(json!(found))
                });
            }
            "prepare" => {
                let ResolveModelParams { provider, model } = parse(params)?;
                let routes = self.manager().routes();
                self.preparing = Some(AbortOnDropHandle::new(tokio::spawn(async move {
                    routes.prepare(&provider, &model).await
                })));
            }
            "stream" => {
                let manager = self.manager();
                let output = self.output.clone();
                let request = self.held.expand(
                    &id,
                    parse(params)?,
                    manager.routes().config.shared.idle_timeout(),
                )?;
                return self.spawn(id.clone(), |cancel| {
                    stream(manager, id, request, cancel, output)
                });
            }
            "cancel" => {
                let CancelParams { id } = parse(params)?;
                self.open
                    .values()
                    .filter(|(open, _)| *open == id)
                    .for_each(|(_, cancel)| cancel.cancel());
            }
            "turnEnded" => self
                .manager()
                .turn_ended(&parse::<SessionParams>(params)?.session_id),
            "sessionEnded" => {
                let SessionParams { session_id } = parse(params)?;
                self.held.forget(&session_id);
                self.manager().session_ended(&session_id);
            }
            _ => return Err(WireError::UnknownMethod(Failure::quote(method))),
        }
        Ok(Some(Value::Null))
    }

    fn initialize(&mut self, params: InitializeParams) -> Result<Value, WireError> {
        if self.manager.is_some() {
            return Err(WireError::Order(
                "`initialize` has to be the first request, and can be sent only once.",
            ));
        }
        if params.protocol_version != PROTOCOL_VERSION {
            return Err(WireError::Version(params.protocol_version));
        }
        self.shook_hands = true;
        self.start(params.config);
        Ok(json!({ "protocolVersion": PROTOCOL_VERSION, "version": env!("CARGO_PKG_VERSION") }))
    }

    fn configure(&mut self, params: ConfigureParams) {
        let manager = self.manager();
        manager.configure(params.config);
        let routes = manager.routes();
        self.start_logging(&routes.config.log);
        if let Some(changes) = &mut self.changes {
            *changes = Changes::watch(routes);
        }
    }

    fn start_logging(&self, keys: &LogKeys) {
        if self.shook_hands {
            logging::to_files(keys)
        } else {
            logging::to_stderr(keys)
        }
    }

    fn manager(&mut self) -> Arc<Manager> {
        match &self.manager {
            Some((manager, _)) => manager.clone(),
            None => self.start(Value::Null),
        }
    }

    fn start(&mut self, row: Value) -> Arc<Manager> {
        let routes = Routes::new(
            self.backends,
            row,
            std::env::vars_os().collect(),
            config::cache_dir(),
        );
        self.start_logging(&routes.config.log);
        let changed = routes.models_changed().clone();
        let output = self.output.clone();
        let announcer = tokio::spawn(async move {
            loop {
                changed.notified().await;
                let _ = output.send(notification("modelsChanged", &json!({}))).await;
            }
        });
        let manager = Arc::new(Manager::new(routes));
        self.manager = Some((manager.clone(), AbortOnDropHandle::new(announcer)));
        manager
    }

    fn spawn<F>(
        &mut self,
        id: Value,
        work: impl FnOnce(CancellationToken) -> F,
    ) -> Result<Option<Value>, WireError>
    where
        F: Future<Output = Result<Value, WireError>> + Send + 'static,
    {
        if self.open.len() >= MAX_OPEN_REQUESTS {
            return Err(WireError::Limit(format!(
                "{MAX_OPEN_REQUESTS} open requests"
            )));
        }
        let cancel = CancellationToken::new();
        let output = self.output.clone();
        let reply_to = id.clone();
        let work = work(cancel.clone());
        let task = self
            .tasks
            .spawn(async move { drop(output.send(response(&reply_to, work.await)).await) });
        self.open.insert(task.id(), (id, cancel));
        Ok(None)
    }
}

fn parse<'a, T: Deserialize<'a>>(params: Option<&'a RawValue>) -> Result<T, WireError> {
    serde_json::from_str(params.map_or("{}", RawValue::get))
        .map_err(|error| WireError::Params(describe(&error)))
}

async fn stream(
    manager: Arc<Manager>,
    id: Value,
    request: Request,
    cancel: CancellationToken,
    output: mpsc::Sender<String>,
) -> Result<Value, WireError> {
    let request = Arc::new(request);
    let sink = Sink::new(request.clone());
    let forward = async {
        loop {
            sink.readable().await;
            // Take the chunks only once there is room, so that all that waited goes as one line.
            let Ok(room) = output.reserve().await else {
                return;
            };
            let chunks = sink.take();
            let over = matches!(chunks.last(), Some(Chunk::Finish { .. }));
            room.send(notification(
                "chunks",
                &ChunksParams {
                    id: id.clone(),
                    chunks,
                },
            ));
            if over {
                return;
            }
        }
    };
    tokio::join!(biased; manager.run(request, sink.clone(), cancel), forward);
    Ok(Value::Null)
}
