//! Which sessions stay warm.

use serde_json::{Value, json};

use crate::{
    client::{Home, eventually},
    conversation::Conversation,
};

#[test]
fn eviction_spares_the_streaming_and_prefers_the_idle_and_an_evicted_session_rebuilds() {
    let home = Home::new();
    let daemon = home.daemon(json!({"maxSessions": 3}));
    let [mut streaming, mut parked, mut idle, mut new] =
        ["streaming", "parked", "idle", "new"].map(Conversation::new);
    let hanging = streaming.tell("#hang").start(&daemon).begun();
    let parked_on = parked.tell("#calls=2").step(&daemon).pid();
    let idle_on = idle.tell("hello").step(&daemon).pid();
    new.tell("hello").step(&daemon);

    assert_eq!(parked.tell("results").step(&daemon).pid(), parked_on);
    assert_ne!(idle.tell("again").step(&daemon).pid(), idle_on);
    assert!(home.processes().contains(&hanging.pid()));
    assert_eq!(daemon.status()["rebuilt"], json!({"New": 3, "Evicted": 1}));
}

#[test]
fn idle_sessions_and_spares_expire_but_no_clock_runs_for_a_parked_one() {
    let home = Home::new();
    let daemon = home.daemon(json!({"idleTimeoutSeconds": 0.2}));
    let [mut parked, mut idle] = ["parked", "idle"].map(Conversation::new);
    let parked_on = parked.tell("#calls=1").step(&daemon).pid();
    idle.tell("hello").step(&daemon);
    eventually("only the parked CLI and its supervisor are left", || {
        home.processes().len() == 2
    });
    assert_eq!(parked.tell("result").step(&daemon).pid(), parked_on);
    idle.tell("again").step(&daemon);
    assert_eq!(daemon.status()["rebuilt"]["Expired"], 1);
    home.assert_nothing_left();
}

#[test]
fn side_requests_leave_a_session_of_the_same_id_alone() {
    let home = Home::new();
    let daemon = home.daemon(json!({"maxSessions": 1}));
    let [mut chat, mut side] = ["same", "same"].map(Conversation::new);
    side.request["purpose"] = "compaction".into();
    side.request["model"] = "other".into();
    let pid = chat.tell("#calls=1").step(&daemon).pid();
    let running = side.tell("summarise").start(&daemon);
    assert_eq!(chat.tell("result").step(&daemon).pid(), pid);
    side.accept(&running.finish());
    assert_eq!(chat.tell("again").step(&daemon).pid(), pid);
}

#[test]
fn the_end_of_a_turn_leaves_no_session_parked_and_the_end_of_a_session_releases_it() {
    let home = Home::new();
    let daemon = home.daemon(Value::Null);
    Conversation::new("parked").tell("#calls=1").step(&daemon);
    Conversation::on("codex", "kept")
        .tell("#calls=1")
        .step(&daemon);
    Conversation::new("idle").tell("hello").step(&daemon);
    let after = |notice: &str| {
        ["parked", "kept", "idle"]
            .iter()
            .for_each(|id| daemon.notify(notice, json!({"sessionId": id})));
        ["parked", "idle"].map(|state| daemon.status()[state].clone())
    };
    assert_eq!(after("turnEnded"), [0, 2]);
    assert_eq!(after("sessionEnded"), [0, 0]);
}

#[test]
fn a_result_that_the_cli_would_cut_causes_a_rebuild() {
    let home = Home::new();
    let daemon = home.daemon(Value::Null);
    let mut chat = Conversation::new("a");
    chat.tell("#calls=1").step(&daemon);
    chat.tell(&"long ".repeat(3000))
        .messages()
        .last_mut()
        .unwrap()["isError"] = true.into();
    chat.step(&daemon);
    assert_eq!(daemon.status()["rebuilt"]["Inexact"], 1);
}

#[test]
fn many_conversations_that_take_turns_stay_warm_by_default() {
    for (route, count) in [("claude-code", 16), ("codex", 128)] {
        let home = Home::new();
        let daemon = home.daemon(Value::Null);
        let mut chats: Vec<_> = (0..count)
            .map(|at| Conversation::on(route, &at.to_string()))
            .collect();
        for _ in 0..2 {
            for chat in &mut chats {
                chat.tell("hello").step(&daemon);
            }
        }
        assert_eq!(daemon.status()["rebuilt"], json!({"New": count}));
    }
}

#[test]
fn a_prepared_model_runs_its_first_step_on_a_process_that_is_there() {
    for route in ["claude-code", "codex"] {
        let home = Home::new();
        let daemon = home.daemon(Value::Null);
        daemon.request("listModels", json!({"provider": route}));
        home.assert_nothing_left();
        daemon.notify("prepare", json!({"provider": route, "model": "default"}));
        // Each has a supervisor, and Claude Code a second spare.
        let wanted = if route == "codex" { 2 } else { 4 };
        eventually("the CLI runs", || home.processes().len() == wanted);
        let running = home.processes();
        let pid = Conversation::on(route, "first")
            .tell("hello")
            .step(&daemon)
            .pid();
        assert!(running.contains(&pid));
    }
}
