//! Reads one model response from a thread's notifications. Does no I/O.

use std::collections::HashSet;

use serde_json::{Map, Value, json};

use crate::{
    adapter::Step,
    seam::{Code, Event, Failure, MAX_ANSWER_BYTES, Usage, json::Lenient},
};

/// As many as an answer can have calls.
const MAX_RESULTS: usize = 4096;

#[derive(Default)]
pub struct Response {
    /// Codex's ids of the calls.
    pub calls: Vec<String>,
    /// What the model put out, less what DSH keeps: encrypted reasoning whole, and the kept fields of the rest.
    pub items: Vec<Value>,
    /// The item ids that Codex gave the results which led to this response, by call id.
    pub result_ids: Map<String, Value>,
    /// The thread's history now differs from DSH's, or Codex will answer a call itself.
    pub diverged: bool,
    /// Codex echoes a history that it is given, before the turn starts.
    started: bool,
    /// What has been streamed of the open message.
    text: String,
    /// The summary part that the open reasoning has come to.
    reasoning_part: Option<u64>,
    kept_bytes: usize,
}

#[derive(Debug, PartialEq)]
pub enum Progress {
    More,
    Complete,
    /// Holds Codex's `TurnError`, which is null if it gave none.
    Failed {
        error: Value,
        will_retry: bool,
    },
}

impl Response {
    pub const KEPT_FIELDS: [&str; 4] = ["id", "phase", "namespace", "status"];

    /// `in_turn` is whether this response follows tool results, and so starts no turn.
    pub fn new(in_turn: bool) -> Self {
        Self {
            started: in_turn,
            ..Self::default()
        }
    }

    pub fn read(&mut self, frame: &Value, step: &Step) -> Result<Progress, Failure> {
        let (params, item) = (&frame["params"], &frame["params"]["item"]);
        match frame["method"].text() {
            "item/agentMessage/delta" => {
                self.text += params["delta"].text();
                step.emit(Event::Text(params["delta"].text()));
            }
            "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta" => {
                self.reason(params["summaryIndex"].count(), params["delta"].text(), step)
            }
            "turn/started" => self.started = true,
            "item/started" => self.check_start(item)?,
            "rawResponseItem/completed" if item["type"] == "additional_tools" => {
                check_tools(item, step)?
            }
            "rawResponseItem/completed" if self.started => self.end_item(item, step),
            "rawResponse/completed" => {
                // Text with no item around it is not in Codex's history.
                self.diverged |= !self.text.is_empty();
                step.emit(Event::Usage(usage(&params["usage"])));
                return Ok(Progress::Complete);
            }
            "error" => {
                return Ok(Progress::Failed {
                    error: params["error"].clone(),
                    will_retry: params["willRetry"] == true,
                });
            }
            "turn/completed" => {
                return Ok(Progress::Failed {
                    error: params["turn"]["error"].clone(),
                    will_retry: false,
                });
            }
            _ => {}
        }
        Ok(Progress::More)
    }

    fn check_start(&self, item: &Value) -> Result<(), Failure> {
        match item["type"].text() {
            "contextCompaction" => Err(Failure::new(
                Code::ContextWindowExceeded,
                "Codex began to compact the conversation by itself and was stopped. Compact it in DSH.",
            )),
            // Codex does not announce its first retry on a WebSocket.
            "agentMessage" if !self.text.is_empty() => Err(Failure::new(
                Code::Transport,
                "Codex lost its connection in the middle of the answer. Check the network and try again.",
            )),
            _ => Ok(()),
        }
    }

    fn reason(&mut self, part: u64, text: &str, step: &Step) {
        if self
            .reasoning_part
            .replace(part)
            .is_some_and(|last| last != part)
        {
            step.emit(Event::Reasoning("\n\n"));
        }
        step.emit(Event::Reasoning(text));
    }

    fn end_item(&mut self, item: &Value, step: &Step) {
        match item["type"].text() {
            "message" if item["role"] == "assistant" => self.end_message(item, step),
            "reasoning" => self.end_reasoning(item, step),
            "function_call" => {
                let (id, name, arguments) = (
                    item["call_id"].text(),
                    item["name"].text(),
                    item["arguments"].text(),
                );
                step.emit_call(id, name, arguments);
                let reaches_us = step.offers(name)
                    && matches!(item["namespace"].text(), "" | "functions")
                    && serde_json::from_str::<Value>(arguments).is_ok();
                self.diverged |= !reaches_us || self.calls.iter().any(|earlier| earlier == id);
                self.calls.push(id.into());
                self.keep(item);
            }
            // A model that is used to Codex's own tools may call one. DSH tells it that there is none.
            "custom_tool_call" => {
                step.emit_call(
                    item["call_id"].text(),
                    item["name"].text(),
                    item["input"].text(),
                );
                self.diverged = true;
            }
            "function_call_output" if self.result_ids.len() < MAX_RESULTS => {
                self.result_ids
                    .insert(item["call_id"].text().into(), item["id"].text().into());
            }
            "message" | "configuration_update" => {}
            _ => self.diverged = true,
        }
    }

    fn end_message(&mut self, item: &Value, step: &Step) {
        let whole: String = item["content"]
            .items()
            .iter()
            .map(|part| part["text"].text())
            .collect();
        let streamed = std::mem::take(&mut self.text);
        match whole.strip_prefix(&streamed) {
            Some(rest) => step.emit(Event::Text(rest)),
            // Codex hides some markup from its deltas.
            None => self.diverged = true,
        }
        step.emit(Event::EndBlock);
        if !whole.is_empty() {
            self.keep(item);
        }
    }

    fn end_reasoning(&mut self, item: &Value, step: &Step) {
        if self.reasoning_part.is_none() {
            for (part, summary) in (0..).zip(item["summary"].items()) {
                self.reason(part, summary["text"].text(), step);
            }
        }
        self.reasoning_part = None;
        if self.text.is_empty() {
            step.emit(Event::EndBlock);
        }
        // The API stores nothing, so it cannot take back reasoning by its id alone.
        if item["encrypted_content"].is_string() {
            let kept = json!({
                "type": "reasoning", "id": item["id"], "summary": item["summary"],
                "encrypted_content": item["encrypted_content"],
            });
            self.kept_bytes += kept.to_string().len();
            self.items
                .extend((self.kept_bytes <= MAX_ANSWER_BYTES).then_some(kept));
        }
    }

    fn keep(&mut self, item: &Value) {
        let fields = ["type"]
            .into_iter()
            .chain(Self::KEPT_FIELDS)
            .filter(|key| item[key].is_string());
        self.items
            .push(fields.map(|key| (key, item[key].clone())).collect());
    }
}

/// Where Codex shows the tools that it offers, they must be the host's.
fn check_tools(item: &Value, step: &Step) -> Result<(), Failure> {
    let mut offered =
        item["tools"]
            .items()
            .iter()
            .flat_map(|tool| match tool["tools"].as_array() {
                Some(in_namespace) => in_namespace.as_slice(),
                None => std::slice::from_ref(tool),
            });
    let ours: HashSet<_> = step
        .request
        .tools
        .iter()
        .map(|tool| step.alias(&tool.name))
        .collect();
    offered.find(|tool| !ours.contains(tool["name"].text())).map_or(Ok(()), |tool| {
        let name = Failure::quote(tool["name"].as_str().unwrap_or(tool["type"].text()));
        let remedy =
            "Check the `features` in its config.toml, and run `dsh-llmd doctor` to see if this version is tested";
        Err(Failure::new(Code::Protocol, format!("Codex offered the model a tool of its own, {name:?}. {remedy}.")))
    })
}

/// Codex's input count includes the cached tokens.
fn usage(counts: &Value) -> Usage {
    let (read, written) = (
        counts["cachedInputTokens"].count(),
        counts["cacheWriteInputTokens"].count(),
    );
    Usage {
        input_tokens: counts["inputTokens"]
            .count()
            .saturating_sub(read)
            .saturating_sub(written),
        output_tokens: counts["outputTokens"].count(),
        cache_read_tokens: read,
        cache_write_tokens: written,
        reasoning_tokens: counts["reasoningOutputTokens"].count(),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;
    use crate::{
        backends::codex::items,
        seam::{Block, Message},
        testing,
    };

    fn frame(method: &str, params: Value) -> Value {
        json!({ "method": method, "params": params })
    }

    fn raw(item: Value) -> Value {
        frame("rawResponseItem/completed", json!({ "item": item }))
    }

    fn message(text: &str) -> Value {
        raw(
            json!({"type": "message", "id": "m", "role": "assistant", "content": [{"type": "output_text", "text": text}]}),
        )
    }

    fn delta(text: &str) -> Value {
        frame("item/agentMessage/delta", json!({ "delta": text }))
    }

    fn call(name: &str, arguments: &str) -> Value {
        raw(json!({"type": "function_call", "call_id": "c", "name": name, "arguments": arguments}))
    }

    fn turn() -> Vec<Value> {
        let summary = |part: u64, text: &str| {
            frame(
                "item/reasoning/summaryTextDelta",
                json!({"summaryIndex": part, "delta": text}),
            )
        };
        vec![
            raw(
                json!({"type": "additional_tools", "tools": [{"type": "namespace", "tools": [{"name": "read"}]}]}),
            ),
            message("An echo of the history."),
            frame("turn/started", json!({})),
            summary(0, "One."),
            summary(1, "Two."),
            raw(
                json!({"type": "reasoning", "id": "r", "summary": [{"text": "One."}, {"text": "Two."}], "encrypted_content": "x"}),
            ),
            delta("Hel"),
            message("Hello"),
            call("read", "{}"),
            frame(
                "rawResponse/completed",
                json!({"usage": {"inputTokens": 100, "cachedInputTokens": 30, "cacheWriteInputTokens": 5, "outputTokens": 9}}),
            ),
        ]
    }

    /// The last outcome, whether the thread has diverged, and DSH's side of the answer.
    fn read(frames: &[Value], in_turn: bool) -> (Result<Progress, Failure>, bool, Message, Usage) {
        let host =
            json!({"tools": [{"name": "read"}], "messages": [{"role": "user", "content": "hi"}]});
        let step = Step {
            request: Arc::new(testing::request(host)),
            ..testing::step()
        };
        let mut response = Response::new(in_turn);
        let mut outcomes = frames.iter().map(|frame| response.read(frame, &step));
        let outcome = outcomes
            .find(|outcome| *outcome != Ok(Progress::More))
            .unwrap_or(Ok(Progress::More));
        let diverged = response.diverged;
        step.emit(Event::Replay(items::replay_state(response, &step)));
        let (_, answer, usage) = step.sink.finish(Ok(false));
        (outcome, diverged, answer, usage)
    }

    #[test]
    fn text_appears_once_and_echoes_never() {
        let (outcome, diverged, answer, usage) = read(&turn(), false);
        assert_eq!(
            (outcome, diverged, answer.calls().count()),
            (Ok(Progress::Complete), false, 1)
        );
        assert_eq!(
            answer.blocks[..2],
            [
                Block::Reasoning("One.\n\nTwo.".into()),
                Block::Text("Hello".into())
            ]
        );
        assert_eq!(
            (
                usage.input_tokens,
                usage.cache_read_tokens,
                usage.cache_write_tokens
            ),
            (65, 30, 5)
        );
    }

    #[test]
    fn what_codex_would_settle_alone_ends_the_thread() {
        for frames in [
            vec![call("exec", "{}")],
            vec![call("read", "")],
            vec![call("read", "{}"), call("read", "{}")],
            vec![raw(
                json!({"type": "custom_tool_call", "name": "apply_patch"}),
            )],
            vec![delta("ab"), message("a<hidden>b")],
        ] {
            assert!(read(&frames, true).1, "{frames:?}");
        }
    }

    #[test]
    fn a_foreign_tool_a_compaction_and_a_silent_retry_fail() {
        let started = |kind: &str| frame("item/started", json!({"item": {"type": kind}}));
        for (frames, code) in [
            (
                vec![raw(
                    json!({"type": "additional_tools", "tools": [{"type": "web_search"}]}),
                )],
                Code::Protocol,
            ),
            (
                vec![started("contextCompaction")],
                Code::ContextWindowExceeded,
            ),
            (
                vec![
                    started("agentMessage"),
                    delta("Half"),
                    started("agentMessage"),
                ],
                Code::Transport,
            ),
        ] {
            assert_eq!(read(&frames, true).0.unwrap_err().code, code);
        }
    }

    proptest! {
        #![proptest_config(testing::seeded())]

        #[test]
        fn mutated_frames_in_any_order_give_no_text_that_they_lack(frames in testing::mangled(turn()), in_turn: bool) {
            let (_, _, answer, _) = read(&frames, in_turn);
            for word in ["Hel", "lo", "é"] {
                prop_assert!(answer.text().matches(word).count() <= json!(frames).to_string().matches(word).count());
            }
        }
    }
}
