//! The app-server process: JSON-RPC with it, and its frames sorted by thread.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};

use super::{
    frames::{self, Notice, TITLE, TOOL_CALL},
    plan,
    requests::{
        Capabilities, ClientInfo, Initialize, Interrupt, OnThread, StartThread, ThreadStarted,
        Unsubscribe,
    },
};
use crate::{
    driver::Gauge,
    dsh::Failure,
    hub::{Delivery, Protocol, Seat, Server},
    process::Launch,
    protocols::{
        self,
        json_rpc::{Peer, Pending, Request, Response},
    },
};

/// Notifications that come with every step and tell us nothing.
const UNWANTED: &[&str] = &[
    "item/completed",
    "thread/started",
    "thread/status/changed",
    "thread/settings/updated",
    "thread/tokenUsage/updated",
    "serverRequest/resolved",
];

pub struct Connection {
    pub peer: Peer,
    gauge: Arc<Gauge>,
    version: OnceLock<String>,
    avoids_websocket: AtomicBool,
}

impl Connection {
    pub async fn start(launch: &Launch, gauge: Arc<Gauge>) -> Result<Server<Self>, Failure> {
        let process = launch.spawn()?;
        let stderr = process.stderr().clone();
        let connection = Self {
            peer: Peer::new(TITLE, process.input().clone()),
            gauge,
            version: OnceLock::new(),
            avoids_websocket: false.into(),
        };
        let server = Server::new(connection, process);
        let params = Initialize {
            client_info: ClientInfo {
                name: env!("CARGO_PKG_NAME"),
                version: env!("CARGO_PKG_VERSION"),
            },
            capabilities: Capabilities {
                experimental_api: true,
                request_attestation: false,
                opt_out_notification_methods: UNWANTED,
            },
        };
        let greeting = ask(&server, &params)
            .await
            .map_err(|failure| failure.and_said(&stderr.text()))?;
        let connection = server.protocol();
        connection.version.get_or_init(|| greeting.version().into());
        connection.peer.notify("initialized")?;
        Ok(server)
    }

    pub fn version(&self) -> &str {
        self.version.get().map_or("", String::as_str)
    }

    pub fn avoid_websocket(&self) {
        self.avoids_websocket.store(true, Relaxed);
    }

    pub fn avoids_websocket(&self) -> bool {
        self.avoids_websocket.load(Relaxed)
    }

    /// Codex serves a thread's requests in order.
    pub fn request_on<R: Request<Reply: 'static>>(
        &self,
        thread_id: &str,
        request: &R,
    ) -> Pending<R::Reply> {
        self.peer.request(&OnThread { thread_id, request })
    }
}

impl Protocol for Connection {
    const TITLE: &'static str = TITLE;
    type Frame = Notice;

    fn route(&self, text: String) -> Result<Option<Delivery<Notice>>, Failure> {
        let Some(message) = self.peer.receive(&text)? else {
            return Ok(None);
        };
        if let Some(id) = &message.id
            && message.method.as_deref() != Some(TOOL_CALL)
        {
            self.peer
                .respond(&Response::<()>::unknown_method(id.clone()))?;
            return Ok(None);
        }
        if message.method.as_deref() == Some(plan::UPDATED) {
            match protocols::read::<plan::Updated>(TITLE, plan::UPDATED, message.params().get()) {
                Ok(updated) => self.gauge.record(updated.rate_limits.reading()),
                Err(failure) => {
                    tracing::warn!(cause = failure.cause, "a plan's usage was not read")
                }
            }
            return Ok(None);
        }
        // A call from a thread that we have dropped gets no answer, which would lead to a model request.
        Ok(frames::thread_id(&message).map(|session| Delivery {
            session,
            frame: Notice::parse(&message),
        }))
    }

    fn close(&self, thread_id: &str) -> BoxFuture<'static, ()> {
        drop(self.request_on(thread_id, &Interrupt { turn_id: "" }));
        self.request_on(thread_id, &Unsubscribe {})
            .map(drop)
            .boxed()
    }
}

pub async fn ask<R: Request<Reply: 'static> + Sync>(
    server: &Server<Connection>,
    params: &R,
) -> Result<R::Reply, Failure> {
    server.wait(server.protocol().peer.request(params)).await
}

pub async fn start_thread(
    server: &Arc<Server<Connection>>,
    params: &StartThread<'_>,
) -> Result<(Seat<Connection>, ThreadStarted), Failure> {
    let started = server.protocol().peer.request(params);
    server
        .open(started.map_ok(|started| (started.thread.id.clone(), started)))
        .await
}
