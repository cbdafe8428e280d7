//! Kills, stalls, sloppy output and leaks.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::{
    client::{Daemon, Home, eventually, kill},
    conversation::Conversation,
};

/// A CLI that ignores SIGTERM and has grandchildren, one of them in a session of its own.
const STUBBORN: &str = "trap '' TERM; sleep 600 & (setsid sleep 600 &)";

#[test]
fn nothing_outlives_a_killed_daemon_or_host_in_any_state() {
    std::thread::scope(|scope| {
        for sigkill in [true, false] {
            scope.spawn(move || {
                let home =
                    Home::wrapping(&format!("{STUBBORN}; [ -e \"$HOME/stuck\" ] && sleep 600"));
                let mut daemon = home.daemon(Value::Null);
                Conversation::new("idle").tell("#deaf").step(&daemon);
                Conversation::new("parked")
                    .tell("#calls=1 #deaf")
                    .step(&daemon);
                Conversation::new("streaming")
                    .tell("#hang")
                    .start(&daemon)
                    .begun();
                fs::write(home.path("stuck"), "").unwrap();
                let starting: Vec<_> = ["1", "2", "3"]
                    .map(|id| Conversation::new(id).tell("#hang").start(&daemon))
                    .into();
                eventually("every request has begun", || {
                    daemon.status()["streaming"] == starting.len() + 1
                });
                let litter = home.path(".cache/dsh-llmd/run/0/claudeCode/litter");
                fs::write(&litter, "").unwrap();
                if sigkill {
                    kill(daemon.child.id());
                }
                daemon.close();
                home.assert_nothing_left();

                fs::remove_file(home.path("stuck")).unwrap();
                let next = home.daemon(Value::Null);
                Conversation::new("next").tell("hello").step(&next);
                assert!(!litter.exists());
            });
        }
    });
}

#[test]
fn a_killed_cli_costs_a_rebuild_or_a_retry_and_takes_its_children_along() {
    let home = Home::wrapping(STUBBORN);
    let mut daemon = home.daemon(Value::Null);
    let mut chat = Conversation::new("a");
    for prompt in ["idle", "#calls=2", "results", "next"] {
        let answer = chat.tell(prompt).with_retries(&daemon);
        chat.accept(&answer);
        kill(answer.pid());
    }
    let streaming = Conversation::new("b").tell("#hang").start(&daemon).begun();
    kill(streaming.pid());
    assert_eq!(streaming.finish().code(), "TRANSPORT");
    daemon.close();
    home.assert_nothing_left();
}

#[test]
fn a_cli_that_goes_silent_floods_stderr_or_stops_reading_times_out() {
    let home = Home::wrapping("trap '' TERM");
    let patient = home.daemon(Value::Null);
    patient.request("listModels", json!({"provider": "claude-code"}));
    let daemon = home.daemon(json!({"stallTimeoutSeconds": 2}));
    let mut deaf = Conversation::new("deaf");
    let mut parked = Conversation::new("parked");
    deaf.tell("#deaf").step(&daemon);
    let parked_on = parked.tell("#calls=1").step(&daemon).pid();
    let stalled = [
        deaf.tell(&"more than a pipe holds ".repeat(100_000))
            .start(&daemon),
        Conversation::new("silent").tell("#hang").start(&daemon),
        Conversation::new("flood").tell("#flood").start(&daemon),
    ];
    Conversation::new("healthy").tell("hello").step(&daemon);
    for answer in stalled {
        assert_eq!(answer.finish().code(), "TIMEOUT");
    }
    assert!(daemon.memory("VmHWM") < 60 << 10);
    assert_eq!(parked.tell("a late result").step(&daemon).pid(), parked_on);
    drop(daemon);
    home.assert_nothing_left();
}

#[test]
fn a_cli_that_dies_while_starting_gives_its_reason_and_is_not_started_in_a_loop() {
    let home = Home::wrapping(
        "echo start >>\"$HOME/starts\"; printf '\\033[31mlibfoo.so is missing\\n' >&2; exit 9",
    );
    let daemon = home.daemon(Value::Null);
    for _ in 0..20 {
        let failure = Conversation::new("a")
            .tell("hello")
            .start(&daemon)
            .finish()
            .reason["failure"]
            .to_string();
        assert!(
            failure.contains("exit status: 9") && failure.contains("It said: libfoo.so is missing"),
            "{failure}"
        );
    }
    assert!(
        fs::read_to_string(home.path("starts"))
            .unwrap()
            .lines()
            .count()
            < 8
    );
}

#[test]
fn sloppy_output_reads_as_clean_output_does() {
    let home = Home::new();
    let sloppy = json!({"env": {"FAKE_SLOPPY": 1}});
    let daemon = home.daemon(json!({"claudeCode": sloppy, "codex": sloppy}));
    for route in ["claude-code", "codex"] {
        let mut chat = Conversation::on(route, route);
        assert!(
            chat.tell("#calls=1 #say=中😀")
                .step(&daemon)
                .text
                .ends_with(" 中😀")
        );
        assert!(chat.tell("result").step(&daemon).reason["kind"] == "stop");
        assert!(
            chat.tell("#say=LONE_SURROGATE")
                .step(&daemon)
                .text
                .ends_with(" \u{fffd}")
        );
    }
}

#[test]
fn two_daemons_do_not_disturb_each_other() {
    let home = Home::new();
    let survivor = home.daemon(Value::Null);
    let mut chat = Conversation::new("same");
    let pid = chat.tell("#calls=1").step(&survivor).pid();
    for sigkill in [true, false] {
        let other = home.daemon(Value::Null);
        Conversation::new("same").tell("#calls=1").step(&other);
        sigkill.then(|| kill(other.child.id()));
    }
    assert_eq!(chat.tell("result").step(&survivor).pid(), pid);
    assert!(fs::read_link(format!("/proc/{pid}/cwd")).unwrap().exists());
}

#[test]
fn the_cli_gets_proxy_settings_but_an_api_key_only_on_request() {
    let home = Home::new();
    let seen = |config: Value, name: &str| {
        let mut command = home.command();
        command.env(name, "set");
        Conversation::new("a")
            .tell(&format!("#env={name}"))
            .step(&Daemon::start(command, config))
            .text
            .ends_with("Some(\"set\")")
    };
    for name in ["HTTPS_PROXY", "https_proxy", "NODE_EXTRA_CA_CERTS", "USER"] {
        assert!(seen(Value::Null, name), "{name}");
    }
    for name in ["ANTHROPIC_API_KEY", "CLAUDECODE", "CLAUDE_CODE_MAX_RETRIES"] {
        assert!(!seen(Value::Null, name), "{name}");
    }
    assert!(seen(
        json!({"claudeCode": {"useApiKey": true}}),
        "ANTHROPIC_API_KEY"
    ));
}

#[test]
fn canaries_reach_no_log_cache_argv_or_error_and_files_are_private() {
    let home = Home::new();
    let daemon = home.daemon(
        json!({"logLevel": "trace", "claudeCode": {"env": {"ANTHROPIC_AUTH_TOKEN": "CANARY"}}}),
    );
    let mut chat = Conversation::new("a");
    chat.request["system"] = "CANARY".into();
    chat.tell("CANARY #calls=1 #say=CANARY").step(&daemon);
    for pid in home.processes() {
        assert!(
            !String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default())
                .contains("CANARY")
        );
    }
    let crashed = chat.tell("CANARY #crash").start(&daemon).finish();
    assert!(crashed.code() == "TRANSPORT" && !crashed.reason.to_string().contains("CANARY"));
    let files = home.files();
    assert!(
        files.iter().any(|file| file.ends_with("dsh-llmd.log"))
            && files
                .iter()
                .any(|file| file.parent().unwrap().ends_with("models"))
    );
    for file in files {
        assert!(
            !fs::read_to_string(&file).unwrap().contains("CANARY"),
            "{file:?}"
        );
        assert_eq!(
            file.metadata().unwrap().permissions().mode() & 0o777,
            0o600,
            "{file:?}"
        );
    }
}

#[test]
fn the_log_says_why_a_warm_session_was_not_used() {
    let home = Home::new();
    let daemon = home.daemon(Value::Null);
    let mut chat = Conversation::new("a");
    let pid = chat.tell("hello").step(&daemon).pid();
    kill(pid);
    eventually("the CLI is gone", || !home.processes().contains(&pid));
    chat.tell("again").with_retries(&daemon);
    let log = fs::read_to_string(home.path(".cache/dsh-llmd/logs/dsh-llmd.log")).unwrap();
    assert!(log.contains(r#"cause="Claude Code "#), "{log}");
}
