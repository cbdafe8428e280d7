//! The wire itself: typed lines, wrong lines and its limits.

use std::io::Write;

use serde_json::{Value, json};

use crate::{
    client::Home,
    conversation::{Answer, Conversation},
    lenient::Lenient,
};

#[test]
fn a_typed_line_is_answered_with_no_handshake() {
    let home = Home::new();
    let mut child = home
        .command()
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let line = r##"{"id":1,"method":"stream","params":{"provider":"claude-code","model":"default","messages":[{"role":"user","content":"#say=你好"}]}}"##;
    child
        .stdin
        .take()
        .unwrap()
        .write_all(format!("\u{feff}\r\n{line}\r\n").as_bytes())
        .unwrap();
    let output = child.wait_with_output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(
        stdout.contains(" 你好")
            && stdout.ends_with("{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":null}\n"),
        "{stdout}"
    );
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("rebuilt=Side"),
        "logs go to stderr"
    );
    home.assert_nothing_left();
}

#[test]
fn wrong_lines_are_refused_without_quoting_them_and_the_daemon_serves_on() {
    let home = Home::new();
    let daemon = home.daemon(Value::Null);
    let stream = |rest: &str| {
        format!(
            r#"{{"id":9,"method":"stream","params":{{"provider":"claude-code","model":"default",{rest}}}}}"#
        )
    };
    for (id, line, code, words) in [
        (0, "CANARY".into(), -32700, "one JSON object a line"),
        (9, r#"{"id":9,"method":"nope"}"#.into(), -32601, "no method"),
        (
            9,
            r#"{"id":9,"method":"initialize","params":{"protocolVersion":1}}"#.into(),
            -32600,
            "only once",
        ),
        (
            9,
            stream(r#""messages":"CANARY""#),
            -32602,
            "expected a sequence",
        ),
        (9, stream(r#""messages":[]"#), -32000, "no content"),
        (9, stream(r#""base":1,"messages":[]"#), -32001, "in full"),
        (
            9,
            stream(&format!(
                r#""messages":{}{}"#,
                "[".repeat(100_000),
                "]".repeat(100_000)
            )),
            -32602,
            "127 levels",
        ),
        (
            9,
            stream(&format!(r#""messages":[{}0]"#, "0,".repeat(200_000))),
            -32600,
            "200000 messages",
        ),
    ] {
        let error = &daemon.send_line(id, &line).next()["error"];
        assert_eq!(error["code"], code, "{error}");
        assert!(
            error["message"].text().contains(words) && !error.to_string().contains("CANARY"),
            "{error}"
        );
    }
    Conversation::new("a").tell("hello").step(&daemon);
}

#[test]
fn lines_past_the_limits_are_refused_within_bounded_memory() {
    let home = Home::new();
    let daemon = home.daemon(Value::Null);
    let dense = format!(
        r#"{{"id":9,"method":"stream","params":{{"messages":[[{}0]]}}}}"#,
        "0,".repeat(5_000_000)
    );
    for (line, words) in [
        (dense, "JSON values"),
        ("x".repeat(600 << 20), "268435456 bytes"),
    ] {
        let error = &daemon.send_line(0, &line).next()["error"];
        assert!(error["message"].text().contains(words), "{error}");
    }
    assert!(daemon.memory("VmHWM") < 320 << 10);
    Conversation::new("a").tell("hello").step(&daemon);
    // Not all that is resident, which grows with the executable.
    let held = daemon.memory("RssAnon");
    assert!(held < 20 << 10, "{held} KiB");
}

#[test]
fn open_requests_are_limited_and_each_can_be_cancelled() {
    let home = Home::wrapping("exec sleep 60");
    let daemon = home.daemon(Value::Null);
    let mut chat = Conversation::new("a");
    chat.tell("hello");
    let open: Vec<_> = (0..1024).map(|_| chat.start(&daemon)).collect();
    assert!(
        chat.start(&daemon).call.next()["error"]["message"]
            .text()
            .contains("1024 open requests")
    );
    for answer in open {
        daemon.notify("cancel", json!({"id": answer.call.id}));
        assert_eq!(answer.finish().reason["kind"], "aborted");
    }
}

#[test]
fn the_short_form_continues_a_warm_session() {
    let home = Home::new();
    let daemon = home.daemon(Value::Null);
    let mut chat = Conversation::new("a");
    chat.request["hold"] = true.into();
    let first = chat.tell("one").step(&daemon);
    let tail = chat.tell("two").messages()[1..].to_vec();
    let short = json!({"provider": "claude-code", "model": "default", "reasoningEffort": "low", "sessionId": "a", "base": first.call.id,
        "messages": [{"held": [0, 1]}, tail[0], tail[1]]});
    chat.accept(&Answer::new(daemon.call("stream", short)).finish());
    assert_eq!(daemon.status()["continued"], 1);
}

#[test]
fn a_flood_of_deltas_loses_none() {
    let home = Home::new();
    let daemon = home.daemon(Value::Null);
    let answer = Conversation::new("a").tell("#deltas=50000").step(&daemon);
    assert_eq!(answer.text.matches(" ok").count(), 50_000);
    assert_eq!(answer.blocks[0]["text"], answer.text);
}

#[test]
fn models_come_from_the_cli_through_the_config_and_leave_no_process() {
    let home = Home::new();
    let list = |config: Value| {
        home.daemon(config)
            .request("listModels", json!({"provider": "claude-code"}))
    };
    let ids = |config: Value| {
        list(config)["result"]
            .items()
            .iter()
            .map(|model| model["id"].text().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(ids(Value::Null), ["default", "other"]);
    assert_eq!(
        ids(json!({"claudeCode": {"cliPath": " ~/bin/claude", "exclude": ["DEF*"]}})),
        ["other"]
    );
    assert_eq!(
        list(json!({"claudeCode": {"enabled": false}}))["result"],
        json!([])
    );
    assert!(
        list(json!({"claudeCode": {"cliPth": "x"}}))["error"]["message"]
            .text()
            .contains("`config.claudeCode.cliPth`")
    );
    home.assert_nothing_left();
}
