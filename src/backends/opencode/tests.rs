//! Both versions' events, read into one answer.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{
    answer::{Answer, Progress},
    event::Event,
    v1, v2,
};
use crate::{
    driver::{Ending, Finished},
    dsh::{Block, Failure},
    protocols,
    testing::{self, step},
};

type Read = fn(&mut Answer, &Event) -> Result<Progress, Failure>;

fn feed(read: Read, answer: &mut Answer, event: &Value) -> Result<Progress, Failure> {
    read(
        answer,
        &protocols::read("OpenCode", "an event", &event.to_string())?,
    )
}

/// The same response in each version's events. Part of its text comes only in the final snapshot.
fn versions() -> [(Read, Vec<Value>); 2] {
    let tokens =
        json!({"input": 70, "output": 15, "reasoning": 5, "cache": {"read": 30, "write": 0}});
    let part = |part: Value| json!({"type": "message.part.updated", "properties": {"part": part}});
    let one = vec![
        part(json!({"type": "text", "messageID": "user", "id": "u", "text": "echo"})),
        part(json!({"type": "step-start", "id": "s", "messageID": "m"})),
        part(json!({"type": "text", "messageID": "m", "id": "p", "text": ""})),
        json!({"type": "message.part.delta", "properties": {"partID": "p", "field": "text", "delta": "Hé"}}),
        part(
            json!({"type": "text", "messageID": "m", "id": "p", "text": "Héllo", "time": {"end": 1}}),
        ),
        part(
            json!({"type": "tool", "id": "t", "messageID": "m", "callID": "c", "tool": "a", "state": {"input": {"x": 1}}}),
        ),
        part(
            json!({"type": "step-finish", "id": "f", "messageID": "m", "reason": "tool-calls", "tokens": tokens}),
        ),
        json!({"type": "session.status", "properties": {"status": {"type": "retry", "message": "m", "next": 1}}}),
        json!({"type": "session.error", "properties": {"error": {"name": "APIError", "data": {"statusCode": 401}}}}),
    ];
    let event = |kind: &str, data: Value| json!({"type": format!("session.{kind}"), "data": data});
    let two = vec![
        event("text.started", json!({"ordinal": 0})),
        event("text.delta", json!({"ordinal": 0, "delta": "Hé"})),
        event("tool.input.started", json!({"id": "c", "name": "a"})),
        event("tool.input.ended", json!({"id": "c", "text": ""})),
        event("tool.called", json!({"id": "c", "input": {"x": 1}})),
        event("text.ended", json!({"ordinal": 0, "text": "Héllo"})),
        event(
            "step.ended",
            json!({"finish": "tool-calls", "tokens": tokens}),
        ),
        event(
            "execution.failed",
            json!({"error": {"type": "provider.auth", "status": 401, "retryAfterMs": 1}}),
        ),
    ];
    [(v1::read, one), (v2::read, two)]
}

#[test]
fn both_versions_give_the_same_answer() {
    for (read, events) in versions() {
        let step = step();
        let mut answer = Answer::new(&step, true, true);
        let reason = events
            .iter()
            .find_map(|event| match feed(read, &mut answer, event).unwrap() {
                Progress::Complete(reason) => Some(reason),
                _ => None,
            })
            .unwrap();
        assert_eq!(answer.finish(&reason).unwrap(), Ending::Spent);
        let Finished {
            answer: message,
            usage,
            ..
        } = testing::finish(&step);
        let [Block::Text(text), Block::ToolCall(call)] = &message.blocks[..] else {
            panic!("{message:?}")
        };
        assert_eq!(
            (&**text, &*call.id, &*call.arguments),
            ("Héllo", "c", r#"{"x":1}"#)
        );
        assert_eq!(
            (
                usage.input_tokens,
                usage.cache_read_tokens,
                usage.output_tokens
            ),
            (70, 30, 20)
        );
    }
}

#[test]
fn another_model_than_the_one_asked_for_is_a_failure() {
    let one = json!({"type": "message.updated", "properties": {"info": {"role": "assistant", "providerID": "p", "modelID": "other"}}});
    let two = json!({"type": "session.step.started", "data": {"model": {"providerID": "p", "id": "other"}}});
    for (read, event) in [(v1::read as Read, one), (v2::read, two)] {
        let mut step = step();
        step.model.id = "p/asked".into();
        let Ok(Progress::Failed(report)) =
            feed(read, &mut Answer::new(&step, false, false), &event)
        else {
            panic!("{event}")
        };
        assert_eq!(
            report.text,
            "It would answer with p/other in place of p/asked"
        );
    }
}

proptest! {
    #![proptest_config(testing::seeded())]

    #[test]
    fn mangled_events_in_any_order_give_no_echo_and_nothing_twice(
        events in versions().map(|(_, events)| testing::mangled(events))
    ) {
        for ((read, _), events) in versions().into_iter().zip(events) {
            let step = step();
            let mut answer = Answer::new(&step, true, true);
            for event in &events {
                let _ = feed(read, &mut answer, event);
            }
            prop_assert!(answer.finish("stop").is_ok());
            let answer = testing::finish(&step).answer;
            let sent = json!(events).to_string();
            prop_assert!(!answer.text().contains("echo"));
            prop_assert!(answer.text().matches("llo").count() <= sent.matches("llo").count());
            // An id is either the original or one of two stand-ins.
            prop_assert!(answer.calls().count() <= 3);
        }
    }
}
