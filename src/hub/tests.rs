use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::{
    sync::{mpsc, watch},
    time::sleep,
};

use super::{server::PATIENCE, *};
use crate::dsh::Code;

const IDLE: Duration = Duration::from_secs(100);

/// A frame is `SESSION TEXT`.
struct Fake {
    number: u32,
    output: mpsc::UnboundedSender<String>,
    is_frozen: watch::Sender<bool>,
    closed: Mutex<Vec<String>>,
}

impl Protocol for Fake {
    const TITLE: &'static str = "Fake";
    type Frame = String;

    fn route(&self, text: String) -> Result<Option<Delivery<String>>, Failure> {
        let garbled = Failure::new(Code::Protocol, "garbled");
        let (session, text) = text.split_once(' ').ok_or(garbled.clone())?;
        let frame = if text == "garbled" {
            Err(garbled)
        } else {
            Ok(text.into())
        };
        Ok(Some(Delivery {
            session: session.into(),
            frame,
        }))
    }

    fn close(&self, session: &str) -> BoxFuture<'static, ()> {
        self.closed.lock().push(session.into());
        let mut is_frozen = self.is_frozen.subscribe();
        async move { drop(is_frozen.wait_for(|is_frozen| !is_frozen).await) }.boxed()
    }
}

impl Source for mpsc::UnboundedReceiver<String> {
    async fn next(&mut self) -> Result<String, Failure> {
        Ok(self.recv().await.unwrap())
    }
}

struct Account {
    hub: Hub<Fake>,
    starts: AtomicU32,
}

impl Account {
    fn new() -> Self {
        Self {
            hub: Hub::new(watch::channel(IDLE).1),
            starts: 0.into(),
        }
    }

    async fn server(&self, fingerprint: &str) -> Arc<Server<Fake>> {
        let start = async {
            sleep(Duration::from_secs(1)).await;
            let (output, source) = mpsc::unbounded_channel();
            let fake = Fake {
                number: self.starts.fetch_add(1, Relaxed) + 1,
                output,
                is_frozen: watch::Sender::new(false),
                closed: Mutex::default(),
            };
            Ok(Server::new(fake, source))
        };
        self.hub.server(fingerprint, start).await.unwrap()
    }

    async fn seat(&self, id: &str) -> Seat<Fake> {
        self.server("v1").await.seat(id)
    }

    /// Of the process that a new session gets.
    async fn number(&self) -> u32 {
        self.server("v1").await.protocol().number
    }
}

#[tokio::test(start_paused = true)]
async fn one_start_is_shared_and_kept_for_the_idle_time_only_after_a_session() {
    let account = Account::new();
    assert_eq!([account.number().await, account.number().await], [1, 2]);
    drop(tokio::join!(account.seat("a"), account.seat("b")));
    sleep(IDLE - Duration::from_secs(1)).await;
    assert_eq!(account.number().await, 3);
    sleep(Duration::from_secs(2)).await;
    assert_eq!(account.number().await, 4);
}

#[tokio::test(start_paused = true)]
async fn a_session_that_was_parked_for_long_is_rebuilt_on_the_same_process() {
    let account = Account::new();
    let parked = account.seat("a").await;
    sleep(IDLE * 10).await;
    drop(parked);
    assert_eq!(account.number().await, 1);
}

#[tokio::test(start_paused = true)]
async fn an_upgrade_gives_new_sessions_a_new_process_and_leaves_the_old_ones() {
    let account = Account::new();
    let old = account.seat("a").await;
    assert_eq!(account.server("v2").await.protocol().number, 2);
    assert_eq!(old.health(), Ok(()));
    let output = old.protocol().output.clone();
    drop(old);
    output.closed().await;
}

#[tokio::test(start_paused = true)]
async fn a_garbled_frame_fails_its_own_session_unless_it_names_none() {
    let account = Account::new();
    let (mut sound, mut garbled) = tokio::join!(account.seat("a"), account.seat("b"));
    for frame in ["gone text", "b garbled", "a text", "nameless"] {
        sound.protocol().output.send(frame.into()).unwrap();
    }
    assert_eq!(garbled.next().await.unwrap_err().code, Code::Protocol);
    assert_eq!(sound.next().await.unwrap(), "text");
    assert_eq!(sound.next().await.unwrap_err().code, Code::Protocol);
    assert_eq!(account.number().await, 2);
}

#[tokio::test(start_paused = true)]
async fn after_a_time_out_a_frozen_process_gets_no_step_and_a_healthy_one_stays() {
    let account = Account::new();
    let mut streaming = account.seat("a").await;
    streaming.protocol().is_frozen.send_replace(true);
    account.hub.check();
    assert!(streaming.health().is_err());
    let healthy = account.seat("b").await;
    account.hub.check();
    assert!(
        streaming
            .next()
            .await
            .unwrap_err()
            .message
            .contains("frozen")
    );
    assert_eq!(healthy.health(), Ok(()));
    assert_eq!(account.number().await, 2);
}

#[tokio::test(start_paused = true)]
async fn a_process_that_is_slow_to_confirm_a_close_is_avoided_until_it_does() {
    let account = Account::new();
    let (kept, closed) = tokio::join!(account.seat("a"), account.seat("b"));
    kept.protocol().is_frozen.send_replace(true);
    drop(closed);
    sleep(PATIENCE * 2).await;
    assert!(kept.health().is_err());
    kept.protocol().is_frozen.send_replace(false);
    sleep(Duration::from_millis(1)).await;
    assert_eq!(kept.health(), Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_retired_process_makes_way_once_no_step_waits_for_it() {
    let account = Account::new();
    let (mut streaming, resting) = tokio::join!(account.seat("a"), account.seat("b"));
    account.hub.retire();
    let (frame, ()) = tokio::join!(biased; streaming.next(), async {
        account.hub.end_retired();
        resting.protocol().output.send("a text".into()).unwrap();
    });
    assert_eq!(frame.unwrap(), "text");
    account.hub.end_retired();
    assert!(resting.health().is_err());
}

#[tokio::test(start_paused = true)]
async fn a_session_that_opens_after_its_caller_has_gone_is_closed() {
    let account = Account::new();
    let server = account.server("v1").await;
    let opening = sleep(Duration::from_secs(1)).map(|()| Ok(("late".into(), ())));
    assert!(server.open(opening).now_or_never().is_none());
    sleep(Duration::from_secs(2)).await;
    assert_eq!(*server.protocol().closed.lock(), ["late"]);
}
