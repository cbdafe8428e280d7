//! The one `qodercli --sdk` process: requests to it, and its frames sorted by session.

use std::{collections::HashMap, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde::Serialize;

use super::{
    failure::Reporter,
    frames::{SessionUpdate, TITLE},
    requests::{CloseSession, OpenSession},
    warden::Warden,
};
use crate::{
    dsh::{Code, Failure},
    hub::{Delivery, Protocol, Seat, Server},
    json::{self, Ignored},
    process::Input,
    protocols::{
        Replies,
        control::{
            Link,
            frames::{
                Answered, Answering, Asked, Asking, INTERRUPT, Line, Rejection, Reply, Request,
            },
        },
    },
};

/// A longer frame makes the CLI close the connection, and with it every session.
const MAX_FRAME_BYTES: usize = 64 << 20;
/// Starts the id of a request whose reply no session reads. A number follows.
const OWN_REQUEST: &str = "daemon-";

pub struct Connection {
    pub reporter: Reporter,
    input: Input,
    replies: Replies<(Option<String>, Reply)>,
    wardens: Mutex<HashMap<String, Warden>>,
}

pub struct Replied<T> {
    /// That of a session which the request has opened.
    session_id: Option<String>,
    pub outcome: Result<T, Rejection>,
}

#[derive(Serialize)]
struct Addressed<'a, F> {
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<&'a str>,
    #[serde(flatten)]
    frame: &'a F,
}

impl Connection {
    pub fn new(input: Input, reporter: Reporter) -> Self {
        Self {
            reporter,
            input,
            replies: Replies::default(),
            wardens: Mutex::default(),
        }
    }

    /// The request is on its way at once, whether or not its reply is awaited.
    pub fn request<R: Request<Reply: 'static>>(
        &self,
        session: Option<&str>,
        request: &R,
    ) -> BoxFuture<'static, Result<Replied<R::Reply>, Failure>> {
        let (number, reply) = self.replies.expect();
        let sent = self.send(
            session,
            &Asking::new(&format!("{OWN_REQUEST}{number}"), request),
        );
        let name = R::NAME;
        Box::pin(async move {
            sent?;
            let (session_id, reply) = reply.await?;
            Ok(Replied {
                session_id,
                outcome: reply.read(TITLE, name)?,
            })
        })
    }

    /// Lets the model answer once more. See [`Warden`].
    pub fn expect_response(&self, session: &str) {
        if let Some(warden) = self.wardens.lock().get_mut(session) {
            warden.expects_response = true;
        }
    }

    fn send(&self, session_id: Option<&str>, frame: &impl Serialize) -> Result<(), Failure> {
        match json::line(&Addressed { session_id, frame }) {
            Ok(line) if line.len() < MAX_FRAME_BYTES => Ok(self.input.send_line(line)?),
            _ => Err(Failure::caused(
                Code::ContextWindowExceeded,
                "Qoder takes at most 64 MiB at a time",
                "Compact the conversation, or send less.",
            )),
        }
    }

    /// Lets the session's warden see a frame first.
    fn watched(&self, session: &str, line: Line) -> Result<Line, Failure> {
        if let Some(warden) = self.wardens.lock().get_mut(session)
            && let Some(reaction) = warden.watch(&line)?
        {
            self.send(Some(session), &reaction)?;
        }
        Ok(line)
    }
}

impl Protocol for Connection {
    const TITLE: &'static str = TITLE;
    type Frame = Line;

    fn route(&self, text: String) -> Result<Option<Delivery<Line>>, Failure> {
        let line = Line::parse(TITLE, text)?;
        match (line.kind.as_str(), line.session_id.clone()) {
            ("control_response", session)
                if let Ok(Answered { response }) = line.read()
                    && let Some(number) = own_number(&response) =>
            {
                self.replies.deliver(number, (session, response));
                Ok(None)
            }
            ("status_event", _) => {
                let failed = line.read().ok().and_then(SessionUpdate::failed_session);
                let lost = Failure::caused(
                    Code::Transport,
                    "Qoder lost this conversation's session",
                    "Try again; if it recurs, run `dsh-llmd doctor`.",
                );
                Ok(failed.map(|session| Delivery {
                    session,
                    frame: Err(lost),
                }))
            }
            (_, Some(session)) => Ok(Some(Delivery {
                frame: self.watched(&session, line),
                session,
            })),
            ("control_request", None) => {
                let asked: Asked<Ignored> = line.read()?;
                self.send(None, &Answering::<()>::refusal(asked.request_id))?;
                Ok(None)
            }
            (_, None) => Ok(None),
        }
    }

    fn close(&self, session: &str) -> BoxFuture<'static, ()> {
        self.wardens.lock().remove(session);
        // A process that takes no input is about to end, which every seat then hears of.
        let _ = self.send(Some(session), &INTERRUPT);
        self.request(Some(session), &CloseSession {})
            .map(drop)
            .boxed()
    }
}

fn own_number(reply: &Reply) -> Option<u64> {
    reply.request_id.strip_prefix(OWN_REQUEST)?.parse().ok()
}

impl Link for Seat<Connection> {
    const TITLE: &'static str = TITLE;

    fn send(&self, frame: &impl Serialize) -> Result<(), Failure> {
        self.protocol().send(Some(&self.id), frame)
    }

    async fn recv(&mut self) -> Result<Line, Failure> {
        self.next().await
    }
}

/// A request to the process as a whole.
pub async fn ask<R: Request<Reply: 'static> + Sync>(
    server: &Server<Connection>,
    request: &R,
) -> Result<R::Reply, Failure> {
    let connection = server.protocol();
    let replied = server.wait(connection.request(None, request)).await?;
    replied
        .outcome
        .map_err(|rejection| noted(server, connection.reporter.rejected(&rejection)))
}

pub async fn open(
    server: &Arc<Server<Connection>>,
    request: &OpenSession<'_>,
    warden: Warden,
) -> Result<Seat<Connection>, Failure> {
    let connection = server.protocol();
    let replied = connection.request(None, request);
    let reporter = connection.reporter.clone();
    let opening = async move {
        let Replied {
            session_id,
            outcome,
        } = replied.await?;
        outcome.map_err(|rejection| reporter.rejected(&rejection))?;
        let nameless = || {
            Failure::caused(
                Code::Protocol,
                "Qoder opened a session with no `session_id`",
                "Run `dsh-llmd doctor`.",
            )
        };
        Ok((session_id.ok_or_else(nameless)?, ()))
    };
    let (seat, ()) = server
        .open(opening)
        .await
        .map_err(|failure| noted(server, failure))?;
    connection.wardens.lock().insert(seat.id.clone(), warden);
    Ok(seat)
}

/// After this failure, the process has read a login that the user is about to replace.
pub fn noted(server: &Server<Connection>, failure: Failure) -> Failure {
    if failure.code == Code::MissingCredential {
        server.retire();
    }
    failure
}
