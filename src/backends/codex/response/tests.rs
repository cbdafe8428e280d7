use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{
    driver::Finished,
    dsh::{Block, Message},
    testing,
};

fn frame(method: &str, params: Value) -> Value {
    json!({ "method": method, "params": params })
}

fn raw(item: Value) -> Value {
    frame("rawResponseItem/completed", json!({ "item": item }))
}

fn message(id: &str, text: &str) -> Value {
    let content = json!([{"type": "output_text", "text": text}]);
    raw(json!({"type": "message", "id": id, "role": "assistant", "content": content}))
}

fn reasoning() -> Value {
    let summary = json!([{"text": "One."}, {"text": "Two."}]);
    raw(json!({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "x"}))
}

fn delta(text: &str) -> Value {
    frame("item/agentMessage/delta", json!({ "delta": text }))
}

fn call(name: &str, arguments: &str) -> Value {
    raw(json!({"type": "function_call", "call_id": "c", "name": name, "arguments": arguments}))
}

fn completed() -> Value {
    let usage = json!({"inputTokens": 100, "cachedInputTokens": 30, "cacheWriteInputTokens": 5, "outputTokens": 9});
    frame("rawResponse/completed", json!({ "usage": usage }))
}

fn turn() -> Vec<Value> {
    let summary = |part: u64, text: &str| {
        let params = json!({"summaryIndex": part, "delta": text});
        frame("item/reasoning/summaryTextDelta", params)
    };
    let tools = json!([{"type": "namespace", "tools": [{"name": "read"}]}]);
    vec![
        raw(json!({"type": "additional_tools", "tools": tools})),
        message("msg_0", "An echo of the history."),
        frame("turn/started", json!({})),
        summary(0, "One."),
        summary(1, "Two."),
        reasoning(),
        delta("Hel"),
        message("msg_1", "Hello"),
        call("read", "{}"),
        completed(),
    ]
}

struct Outcome {
    progress: Result<Progress, Failure>,
    response: Response,
    answer: Message,
    usage: Usage,
}

fn read(frames: &[Value], in_turn: bool) -> Outcome {
    let host =
        json!({"tools": [{"name": "read"}], "messages": [{"role": "user", "content": "hi"}]});
    let step = Step {
        request: Arc::new(testing::request(host)),
        ..testing::step()
    };
    let mut response = Response::new(&step, in_turn);
    let mut ids = Ids::default();
    let progress = frames
        .iter()
        .map(|frame| {
            let line = frame.to_string();
            let message = crate::protocols::read("Codex", "a frame", &line)?;
            response.read(Notice::parse(&message)?, &step, &mut ids)
        })
        .find(|progress| !matches!(progress, Ok(Progress::More)))
        .unwrap_or(Ok(Progress::More));
    let Finished { answer, usage, .. } = testing::finish(&step);
    Outcome {
        progress,
        response,
        answer,
        usage,
    }
}

#[test]
fn text_appears_once_and_echoes_never() {
    let outcome = read(&turn(), false);
    assert!(matches!(outcome.progress, Ok(Progress::Complete)));
    assert!(!outcome.response.diverged);
    assert_eq!(outcome.answer.calls().count(), 1);
    assert_eq!(
        outcome.answer.blocks[..2],
        [
            Block::Reasoning("One.\n\nTwo.".into()),
            Block::Text("Hello".into())
        ]
    );
    assert_eq!(outcome.usage.input_tokens, 65);
    assert_eq!(outcome.usage.cache_read_tokens, 30);
    assert_eq!(outcome.usage.cache_write_tokens, 5);
}

#[test]
fn what_the_deltas_hide_is_in_the_answer() {
    let outcome = read(&[delta("ab"), message("msg_1", "a<hidden>b")], true);
    assert_eq!(outcome.answer.text(), "a<hidden>b");
    assert!(!outcome.response.diverged);
}

#[test]
fn reasoning_in_the_clear_is_shown_and_kept() {
    let content = json!([{"type": "reasoning_text", "text": "Hm."}]);
    let item = json!({"type": "reasoning", "id": "rs_1", "summary": [], "content": content, "encrypted_content": null});
    let outcome = read(&[raw(item.clone())], true);
    assert_eq!(outcome.answer.blocks, [Block::Reasoning("Hm.".into())]);
    assert_eq!(json!(outcome.response.replay.items), json!([item]));
}

#[test]
fn what_codex_would_settle_alone_or_the_api_refuse_ends_the_thread() {
    let custom =
        json!({"type": "custom_tool_call", "call_id": "c", "name": "apply_patch", "input": ""});
    for frames in [
        vec![call("exec", "{}")],
        vec![call("read", "")],
        vec![call("read", "{}"), call("read", "{}")],
        vec![raw(custom)],
        vec![message("msg_1", "a"), message("msg_1", "b")],
        vec![message("item_1", "a")],
        vec![message("msg_1", "a"), reasoning(), completed()],
    ] {
        assert!(read(&frames, true).response.diverged, "{frames:?}");
    }
}

#[test]
fn a_foreign_tool_a_compaction_a_silent_retry_and_another_model_fail() {
    let started = |kind: &str| frame("item/started", json!({"item": {"type": kind}}));
    let tools = raw(json!({"type": "additional_tools", "tools": [{"type": "web_search"}]}));
    let again = vec![
        started("agentMessage"),
        delta("Half"),
        started("agentMessage"),
    ];
    let rerouted = frame("model/rerouted", json!({"toModel": "other"}));
    for (frames, code) in [
        (vec![tools], Code::Protocol),
        (
            vec![started("contextCompaction")],
            Code::ContextWindowExceeded,
        ),
        (again, Code::Transport),
        (vec![rerouted], Code::Provider),
    ] {
        assert_eq!(read(&frames, true).progress.unwrap_err().code, code);
    }
}

proptest! {
    #![proptest_config(testing::seeded())]

    #[test]
    fn mutated_frames_in_any_order_give_no_text_that_they_lack(frames in testing::mangled(turn()), in_turn: bool) {
        let answer = read(&frames, in_turn).answer;
        for word in ["Hel", "lo", "é"] {
            prop_assert!(answer.text().matches(word).count() <= json!(frames).to_string().matches(word).count());
        }
    }
}
