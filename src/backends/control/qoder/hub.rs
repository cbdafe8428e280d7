//! The one `qodercli --sdk` process, and each session's share of it.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json, value::to_raw_value};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{failure::TITLE, warden::Warden};
use crate::{
    backends::control::channel::{self, Link},
    process::{Input, Process, mailbox},
    seam::{
        Code, Failure,
        json::{Frame, Lenient},
    },
};

/// A longer frame makes the CLI close the connection, and with it every session.
const MAX_FRAME_BYTES: usize = 64 << 20;
const MAX_UNREAD_BYTES: usize = 256 << 20;
/// A process that says nothing for this long after a session was closed is hung.
const PATIENCE: Duration = Duration::from_secs(3);
/// Starts the id of a request to the process as a whole. The seat's number follows.
const SEAT: &str = "seat-";

pub struct Hub {
    input: Input,
    state: Arc<Mutex<State>>,
    /// Owns the process.
    _reader: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    places: Vec<Place>,
    seats: u64,
    /// Set when the process has ended.
    failure: Option<Failure>,
    retired: bool,
    awaited_since: Option<Instant>,
}

/// The reader's side of a [`Seat`].
struct Place {
    seat: u64,
    session: Option<String>,
    warden: Option<Warden>,
    /// `None` once the seat has been cut off.
    frames: Option<mailbox::Sender<Result<Value, Failure>>>,
}

/// Gets the answer to one request to the process and, if that opens a session, all of the session's frames.
/// Dropping it interrupts and closes the session.
pub struct Seat {
    pub hub: Arc<Hub>,
    number: u64,
    session: Option<String>,
    frames: mailbox::Receiver<Result<Value, Failure>>,
}

impl Hub {
    /// Takes over a process whose handshake is done.
    pub fn new(mut process: Process) -> Self {
        let (input, state) = (
            process.input().clone(),
            Arc::new(Mutex::new(State::default())),
        );
        let shared = state.clone();
        let reader = tokio::spawn(async move {
            let failure = loop {
                match process.shared_frame().await {
                    Ok((frame, bytes)) => shared.lock().route(frame, bytes, process.input()),
                    Err(failure) => break failure,
                }
                // Buffered lines are ready at once, so a flood would otherwise keep every other task waiting.
                tokio::task::coop::consume_budget().await;
            };
            let mut state = shared.lock();
            state.failure = Some(failure);
            state.places.clear();
        });
        Self {
            input,
            state,
            _reader: AbortOnDropHandle::new(reader),
        }
    }

    /// Whether to open more sessions here.
    pub fn is_usable(&self) -> bool {
        let state = self.state.lock();
        state.failure.is_none()
            && !state.retired
            && state
                .awaited_since
                .is_none_or(|since| since.elapsed() < PATIENCE)
    }

    /// Leaves the process to the sessions that it has.
    pub fn retire(&self) {
        self.state.lock().retired = true;
    }

    /// Sends a `daemon.*` request. Returns its payload or its error response, and the seat, which has a session if the
    /// request opened one.
    pub async fn ask(
        self: &Arc<Self>,
        request: Value,
        warden: Option<Warden>,
    ) -> Result<(Result<Value, Value>, Seat), Failure> {
        let (sender, frames) = mailbox::new(MAX_UNREAD_BYTES);
        let number = {
            let mut state = self.state.lock();
            state.failure.clone().map_or(Ok(()), Err)?;
            state.seats += 1;
            let seat = state.seats;
            state.places.push(Place {
                seat,
                session: None,
                warden,
                frames: Some(sender),
            });
            seat
        };
        let (mut seat, id) = (
            Seat {
                hub: self.clone(),
                number,
                session: None,
                frames,
            },
            format!("{SEAT}{number}"),
        );
        self.input.send(&channel::control_request(&id, request))?;
        loop {
            let frame = seat.recv().await?;
            if let Some(answer) = channel::answer_to(&id, &frame) {
                seat.session = frame["session_id"].non_empty();
                return Ok((answer.cloned().map_err(Value::clone), seat));
            }
        }
    }
}

impl State {
    fn route(&mut self, frame: Frame, bytes: usize, input: &Input) {
        let Frame {
            value: frame,
            is_cut,
        } = frame;
        self.awaited_since = None;
        let died = frame["type"] == "status_event" && frame["data"]["state"] == "failed";
        let session = if died {
            frame["data"]["local_session_id"].as_str()
        } else {
            frame["session_id"].as_str()
        };
        let asker = frame["response"]["request_id"]
            .text()
            .strip_prefix(SEAT)
            .and_then(|number| number.parse::<u64>().ok());
        let place = self.places.iter_mut().find(|place| match asker {
            Some(seat) => place.seat == seat,
            None => session.is_some() && place.session.as_deref() == session,
        });
        let Some(place) = place else {
            match (asker, session) {
                // Whoever asked for this session has given up.
                (Some(_), Some(session)) => self.close(session, input),
                (_, None) => channel::refusal(&frame)
                    .into_iter()
                    .for_each(|refusal| drop(input.send(&refusal))),
                _ => {}
            }
            return;
        };
        if asker.is_some() {
            place.session = session.map(str::to_owned);
        }
        if is_cut {
            // The warden must not act on half a frame, so the session ends here.
            if let Some(frames) = place.frames.take() {
                let _ = frames.send(Err(Failure::too_deep(TITLE)), 0);
            }
            place.warden = None;
            if let Some(session) = place.session.take() {
                self.close(&session, input);
            }
            return;
        }
        if let Some((warden, session)) = place.warden.as_mut().zip(place.session.as_deref())
            && let Some(reaction) = warden.watch(&frame)
        {
            // A process that takes no input is about to end, which every seat then hears of.
            let _ = send(input, session, reaction);
        }
        if died
            || place
                .frames
                .as_ref()
                .is_some_and(|frames| frames.send(Ok(frame), bytes).is_err())
        {
            place.frames = None;
        }
    }

    fn close(&mut self, session: &str, input: &Input) {
        let close = channel::control_request("close", json!({ "type": "daemon.close_session" }));
        let _ =
            send(input, session, channel::interrupt()).and_then(|()| send(input, session, close));
        self.awaited_since.get_or_insert_with(Instant::now);
    }
}

fn send(input: &Input, session: &str, mut frame: Value) -> Result<(), Failure> {
    frame["session_id"] = session.into();
    match to_raw_value(&frame) {
        Ok(line) if line.get().len() < MAX_FRAME_BYTES => input.send(&line),
        _ => Err(Failure::new(
            Code::ContextWindowExceeded,
            "Qoder takes at most 64 MiB at a time. Compact the conversation, or send less.",
        )),
    }
}

impl Seat {
    /// Lets the model answer once more. See [`Warden`].
    pub fn expect_response(&self) {
        let mut state = self.hub.state.lock();
        let place = state
            .places
            .iter_mut()
            .find(|place| place.seat == self.number);
        if let Some(warden) = place.and_then(|place| place.warden.as_mut()) {
            warden.expects_response = true;
        }
    }
}

#[async_trait]
impl Link for Seat {
    fn send(&self, frame: Value) -> Result<(), Failure> {
        let session = self.session.as_deref().ok_or_else(|| {
            Failure::new(
                Code::Protocol,
                "Qoder opened a session without giving its id. Run `dsh-llmd doctor`.",
            )
        })?;
        send(&self.hub.input, session, frame)
    }

    async fn recv(&mut self) -> Result<Value, Failure> {
        self.frames.recv().await.ok_or_else(|| {
            let lost = "Qoder lost this conversation's session. Try again; if it recurs, run `dsh-llmd doctor`.";
            self.hub.state.lock().failure.clone().unwrap_or_else(|| Failure::new(Code::Transport, lost))
        })?
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut state = self.hub.state.lock();
        let at = state
            .places
            .iter()
            .position(|place| place.seat == self.number);
        if let Some(session) = at.and_then(|at| state.places.swap_remove(at).session) {
            state.close(&session, &self.hub.input);
        }
    }
}
