//! The one `copilot --headless` process: JSON-RPC with it, its hooks, and its events sorted by session.

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, OnceLock},
};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    failure,
    frames::{Addressed, Event, Hook, HookReply, Submitted, TITLE, Transformed},
    requests::{Abort, Connect, Create, Destroy, OnSession, ProvideStorage, Resume, Setup},
    storage::Storage,
};
use crate::{
    driver::Launcher,
    dsh::{Code, Failure},
    hub::{Delivery, Protocol, Seat, Server},
    process::{Framing, Launch},
    protocols::{
        json_rpc::{Peer, Pending, Request, Response},
        read,
    },
};

const PROTOCOL: u64 = 3;
/// After these the CLI would ask the model again by itself. It waits for their answer, which comes when the session is gone.
const HELD_HOOKS: [&str; 2] = ["errorOccurred", "postToolUseFailure"];

pub struct Connection {
    pub peer: Arc<Peer>,
    version: OnceLock<String>,
    sessions: Arc<Mutex<HashMap<String, Kept>>>,
    storage: Storage,
}

/// What a session holds until the CLI has let go of it.
#[derive(Default)]
struct Kept {
    held_hooks: Vec<Value>,
    /// What the model is to see of the next prompt, which the CLI wraps in tags.
    unwrapped: Option<String>,
}

impl Connection {
    pub async fn start(launch: Launch, launcher: Arc<Launcher>) -> Result<Server<Self>, Failure> {
        let provide_storage = ProvideStorage::new(&launch.cwd);
        let launch = launch.args(&launcher.preset.args);
        let process = Launch {
            framing: Framing::Headers,
            ..launch
        }
        .spawn()?;
        let stderr = process.stderr().clone();
        let explain = move |words: &str| Some(launcher.failure(failure::of_command(words)?));
        let connection = Self {
            peer: Arc::new(Peer::new(TITLE, process.input().clone()).explaining(explain)),
            version: OnceLock::new(),
            sessions: Arc::default(),
            storage: Storage::default(),
        };
        let server = Server::new(connection, process);
        let greeting = ask(&server, &Connect {})
            .await
            .map_err(|failure| failure.and_said(&stderr.text()))?;
        if greeting.protocol_version != PROTOCOL {
            let cause = format!(
                "Copilot speaks protocol {}, and dsh-llmd {PROTOCOL}",
                greeting.protocol_version
            );
            return Err(Failure::caused(
                Code::Unsupported,
                cause,
                "Upgrade the older of the two.",
            ));
        }
        if !ask(&server, &provide_storage).await?.success {
            return Err(Failure::caused(
                Code::Unsupported,
                "Copilot would write conversations to the disk",
                "Run `dsh-llmd doctor` to see which version is tested.",
            ));
        }
        server.protocol().version.get_or_init(|| greeting.version);
        Ok(server)
    }

    pub fn version(&self) -> Option<String> {
        self.version.get().cloned()
    }

    pub fn request_on<R: Request<Reply: 'static>>(
        &self,
        session_id: &str,
        request: &R,
    ) -> Pending<R::Reply> {
        self.peer.request(&OnSession {
            session_id,
            request,
        })
    }

    pub fn unwrap_next_prompt(&self, session: &str, text: &str) {
        if let Some(kept) = self.sessions.lock().get_mut(session) {
            kept.unwrapped = Some(text.into());
        }
    }

    fn serve(&self, id: Value, hook: Hook) -> Result<(), Failure> {
        let mut sessions = self.sessions.lock();
        let mut reply = HookReply::default();
        match sessions.get_mut(&hook.session_id) {
            Some(kept) if HELD_HOOKS.contains(&hook.hook_type.as_str()) => {
                kept.held_hooks.push(id);
                return Ok(());
            }
            // Else a prompt gains a time stamp.
            Some(kept) if hook.hook_type == "userPromptTransformed" => {
                let Submitted { prompt } = read(TITLE, &hook.hook_type, hook.input.get())?;
                reply.output = Some(Transformed {
                    modified_transformed_prompt: kept.unwrapped.take().unwrap_or(prompt),
                });
            }
            _ => {}
        }
        self.peer.respond(&Response::result(id, reply))
    }
}

impl Protocol for Connection {
    const TITLE: &'static str = TITLE;
    type Frame = Event;

    fn route(&self, text: String) -> Result<Option<Delivery<Event>>, Failure> {
        let Some(message) = self.peer.receive(&text)? else {
            return Ok(None);
        };
        let method = message.method.as_deref().unwrap_or_default();
        let params = message.params().get();
        match (method, message.id.clone()) {
            ("session.event", _) => {
                let Addressed { session_id, event } = read(TITLE, method, params)?;
                return Ok(event.read().transpose().map(|frame| Delivery {
                    session: session_id,
                    frame,
                }));
            }
            ("hooks.invoke", Some(id)) => self.serve(id, read(TITLE, method, params)?)?,
            (_, Some(id)) if let Some(operation) = method.strip_prefix("sessionFs.") => {
                let response = match self
                    .storage
                    .answer(operation, &read(TITLE, method, params)?)
                {
                    Some(answer) => Response::result(id, answer),
                    None => Response::unknown_method(id),
                };
                self.peer.respond(&response)?;
            }
            (_, Some(id)) => self.peer.respond(&Response::<()>::unknown_method(id))?,
            (_, None) => {}
        }
        Ok(None)
    }

    fn close(&self, session: &str) -> BoxFuture<'static, ()> {
        drop(self.request_on(session, &Abort {}));
        let destroyed = self.request_on(session, &Destroy {});
        let peer = self.peer.clone();
        let sessions = self.sessions.clone();
        let session = session.to_owned();
        let release = move |_| {
            let Some(mut kept) = sessions.lock().remove(&session) else {
                return;
            };
            for id in mem::take(&mut kept.held_hooks) {
                let _ = peer.respond(&Response::result(id, HookReply::default()));
            }
        };
        destroyed.map(release).boxed()
    }
}

pub async fn ask<R: Request<Reply: 'static> + Sync>(
    server: &Server<Connection>,
    params: &R,
) -> Result<R::Reply, Failure> {
    server.wait(server.protocol().peer.request(params)).await
}

/// A seat for a session, which resumes from the `transcript` if there is one.
pub async fn open(
    server: &Arc<Server<Connection>>,
    setup: Setup<'_>,
    transcript: Option<String>,
) -> Result<Seat<Connection>, Failure> {
    let connection = server.protocol();
    let id = setup.session_id.to_owned();
    let offer = transcript.map(|text| connection.storage.offer(&id, text));
    let opened = match offer {
        Some(_) => connection.peer.request(&Resume(setup)),
        None => connection.peer.request(&Create(setup)),
    };
    let sessions = connection.sessions.clone();
    let opening = async move {
        opened.await?;
        drop(offer);
        sessions.lock().insert(id.clone(), Kept::default());
        Ok((id, ()))
    };
    Ok(server.open(opening).await?.0)
}
