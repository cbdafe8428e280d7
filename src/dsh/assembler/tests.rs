use proptest::prelude::*;

use super::*;
use crate::testing::request;

fn assembler(stop: &[&str]) -> Assembler {
    Assembler::new(Arc::new(request(json!({"stop": stop, "messages": [
        {"role": "user", "content": "12345678"},
        {"role": "assistant", "content": [{"type": "tool-call", "id": "a", "name": "read", "arguments": ""}]},
    ]}))))
}

/// DSH's stream checker, and more: each block equals its deltas, and no call id repeats.
fn check_grammar(chunks: &[Chunk]) {
    let mut open = None::<(&str, String)>;
    let mut next = 0;
    let mut usages = 0;
    let mut ids = HashSet::from(["a".to_owned()]);
    let Some((Chunk::Finish { reason, .. }, body)) = chunks.split_last() else {
        panic!("no finish")
    };
    for chunk in body {
        let mut delta = |index: &usize, kind: &str, text: &str| {
            let (open_kind, sum) = open.as_mut().unwrap();
            assert_eq!((*index, kind), (next, *open_kind));
            sum.push_str(text);
        };
        match chunk {
            Chunk::TextDelta { index, text } => delta(index, "text", text),
            Chunk::ReasoningDelta { index, text } => delta(index, "reasoning", text),
            Chunk::ToolCallDelta {
                index,
                arguments_delta,
                ..
            } => delta(index, "tool-call", arguments_delta),
            Chunk::BlockStart { index, block_type } => {
                assert!(*index == next && open.replace((block_type, String::new())).is_none())
            }
            Chunk::BlockEnd { index, block } => {
                let (WholeBlock::Text { text }
                | WholeBlock::Reasoning { text }
                | WholeBlock::ToolCall {
                    arguments: text, ..
                }) = block;
                assert_eq!((*index, text), (next, &open.take().unwrap().1));
                if let WholeBlock::ToolCall { id, .. } = block {
                    assert!(!id.is_empty() && ids.insert(id.clone()));
                }
                next += 1;
            }
            Chunk::Usage { .. } => usages += 1,
            Chunk::Finish { .. } => panic!("two finishes"),
        }
    }
    assert!(usages <= 1 && (open.is_none() || matches!(reason, FinishReason::Error { .. })));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn any_events_give_a_valid_stream(events in prop::collection::vec((0..7u8, "[ab ]{0,3}"), 0..20), stops: bool, outcome in proptest::option::of(proptest::sample::select(vec![Completion::Whole, Completion::MaxTokens]))) {
        let mut assembler = assembler(if stops { &["abb"] } else { &[] });
        let mut chunks = Vec::new();
        for (kind, text) in &events {
            match kind {
                0 => assembler.push(Event::Text(text)),
                1 => assembler.push(Event::Reasoning(text)),
                2 => assembler.push(Event::Call { id: text, name: "read" }),
                3 => assembler.push(Event::Arguments(text)),
                4 => assembler.push(Event::EndBlock),
                5 => assembler.push(Event::Usage(Usage::default())),
                _ => chunks.extend(assembler.take()),
            }
        }
        assembler.finish(outcome.ok_or_else(|| Failure::new(Code::Server, "down")));
        assembler.push(Event::Text("late"));
        assembler.finish(Ok(Completion::Whole));
        chunks.extend(assembler.take());
        check_grammar(&chunks);
    }
}

#[test]
fn missing_usage_is_estimated_at_four_characters_a_token() {
    let mut assembler = assembler(&[]);
    assembler.push(Event::Text("12345"));
    assert_eq!(
        assembler.finish(Ok(Completion::Whole)).0,
        FinishReason::Stop
    );
    assert_eq!(
        assembler.usage(),
        Usage {
            input_tokens: 3,
            output_tokens: 2,
            ..Usage::default()
        }
    );
}

#[test]
fn reasoning_alone_is_an_empty_response() {
    let mut assembler = assembler(&[]);
    assembler.push(Event::Reasoning("hm"));
    assembler.push(Event::Text("\n"));
    assert!(
        matches!(assembler.finish(Ok(Completion::Whole)).0, FinishReason::Error { failure } if failure.code == Code::EmptyResponse)
    );
}

#[test]
fn an_endless_answer_is_cut_and_fails() {
    let mut assembler = assembler(&[]);
    let delta = "x".repeat(1 << 20);
    while !assembler.is_cut() {
        assembler.push(Event::Text(&delta));
    }
    assert!(
        matches!(assembler.finish(Ok(Completion::Whole)).0, FinishReason::Error { failure } if failure.code == Code::Protocol)
    );
}
