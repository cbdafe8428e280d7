//! 32 conversations at once, half with a process each and half sharing one, with random tool rounds, steering, edits, aborts, evictions and kills.
//! `CHAOS_STEPS` and `CHAOS_SEED` change the run; `scripts/test chaos` is the long one.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
};

use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    client::{Daemon, Home, kill},
    conversation::{Answer, Conversation},
    lenient::Lenient,
};

const CONVERSATIONS: u64 = 32;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

struct Actor<'a> {
    daemon: &'a Daemon,
    home: &'a Home,
    chat: Conversation,
    random: Rng,
}

impl Actor<'_> {
    /// One of DSH's steps, with whatever may happen before and during it.
    fn step(&mut self, serial: u64) {
        let orders = format!(
            "step {serial} #calls={} #deltas={}",
            self.random.u8(..8).saturating_sub(4),
            self.random.u8(..20)
        );
        self.chat.tell(&orders);
        match self.random.u8(..100) {
            0..6 => self.chat.add("user", &format!("steering at {orders}")),
            6..8 => self.chat.request["system"] = format!("Prompt {}.", serial % 3).into(),
            8 => self.chat.request["model"] = ["default", "other"][self.random.usize(..2)].into(),
            9 => {
                self.chat.request["reasoningEffort"] =
                    ["low", "high"][self.random.usize(..2)].into()
            }
            10 => self.chat.request["tools"][0]["description"] = format!("Asks {serial}.").into(),
            11..14 => self
                .chat
                .messages()
                .iter_mut()
                .filter(|message| message["role"] == "tool")
                .take(1)
                .for_each(|old| old["content"] = "pruned".into()),
            14..17 => return self.abort(),
            // The answer is discarded, and the step sent again.
            17..19 => drop(self.chat.with_retries(self.daemon)),
            19..21 => {
                let mut side = Conversation {
                    request: self.chat.request.clone(),
                };
                side.request["purpose"] = "compaction".into();
                drop(side.start(self.daemon).finish());
            }
            // A fork. The session that it leaves behind crowds the pool.
            21..24 => {
                self.end_turn();
                self.chat.request["sessionId"] = format!("fork {serial}").into();
            }
            _ => {}
        }
        if self.chat.messages().len() > 60 {
            self.chat.messages().clear();
            self.chat.add("user", &format!("a summary at {orders}"));
        }
        let answer = self.chat.with_retries(self.daemon);
        self.chat.accept(&answer);
        match self.random.u16(..300) {
            0..3 => _ = self.kill(&answer),
            3..9 => self.end_turn(),
            _ => {}
        }
    }

    /// Kills the CLI that gave `answer`, but a shared one only now and then, as that hits 16 conversations.
    fn kill(&mut self, answer: &Answer) -> bool {
        let spared = self.chat.request["provider"] == "codex" && self.random.u8(..8) > 0;
        (!spared && self.home.processes().contains(&answer.pid()))
            .then(|| kill(answer.pid()))
            .is_some()
    }

    fn end_turn(&self) {
        self.daemon.notify(
            "turnEnded",
            json!({"sessionId": self.chat.request["sessionId"]}),
        );
    }

    fn abort(&mut self) {
        self.chat.add("user", "#hang");
        let mut answer = self.chat.start(self.daemon);
        if self.random.bool() {
            answer = answer.begun();
        }
        if !(answer.text.contains("pid=") && self.random.u8(..5) == 0 && self.kill(&answer)) {
            self.daemon.notify("cancel", json!({"id": answer.call.id}));
        }
        let answer = answer.finish();
        assert!(
            ["ABORTED", "TRANSPORT"].contains(&answer.code()),
            "{}",
            answer.reason
        );
        if !answer.text.is_empty() {
            self.chat.add("assistant", &answer.text);
        }
    }
}

#[test]
fn chaos_gives_no_wrong_view_hang_or_leak() {
    let steps = setting("CHAOS_STEPS", 2000);
    let seed = setting("CHAOS_SEED", 1);
    let taken = AtomicU64::new(0);
    let home = Home::new();
    let mut daemon = home.daemon(json!({"maxSessions": CONVERSATIONS}));
    let samples = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for number in 0..CONVERSATIONS {
            let chat = Conversation::on(
                ["claude-code", "codex"][number as usize % 2],
                &number.to_string(),
            );
            let mut actor = Actor {
                daemon: &daemon,
                home: &home,
                chat,
                random: Rng::with_seed(seed * CONVERSATIONS + number),
            };
            let taken = &taken;
            let samples = &samples;
            scope.spawn(move || {
                for serial in std::iter::repeat_with(|| taken.fetch_add(1, Relaxed))
                    .take_while(|&serial| serial < steps)
                {
                    actor.step(serial);
                    if serial % (steps / 100) == 0 {
                        samples.lock().push((
                            actor.daemon.memory("VmRSS"),
                            actor.daemon.descriptors() as u64,
                        ));
                    }
                }
            });
        }
    });

    let status = daemon.status();
    let samples = samples.into_inner();
    let mean = |part: &[(u64, u64)]| {
        part.iter()
            .fold((0, 0), |sum, sample| (sum.0 + sample.0, sum.1 + sample.1))
    };
    let [early, late] = [&samples[25..50], &samples[75..100]]
        .map(mean)
        .map(|(memory, descriptors)| (memory / 25, descriptors / 25));
    println!(
        "{steps} steps; {status}; (KiB, descriptors) in the second quarter {early:?}, in the last {late:?}"
    );
    assert!(late.0 < early.0 * 3 / 2 && late.1 < early.1 * 3 / 2);
    assert!(
        status["continued"].count() > steps / 4
            && status["rebuilt"]["Evicted"].count() > 0
            && status["streaming"] == 0
    );

    daemon.close();
    home.assert_nothing_left();
}
