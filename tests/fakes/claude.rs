//! Claude Code, with the real one's traps: text comes as deltas and again as a snapshot, calls are asked
//! for before the response is over, results are recorded in the order of their arrival, and long errors are cut.

use serde_json::{Value, json};

use crate::{
    Pipe,
    lenient::Lenient,
    model::{Model, View},
};

#[derive(Default)]
struct Claude {
    model: Model,
    model_id: String,
    greeting: Value,
    resumed: Vec<Value>,
    open_calls: usize,
    end_turn: bool,
    is_set_up: bool,
    /// It takes its window to be full.
    is_blocked: bool,
}

pub fn run(mut pipe: Pipe) {
    let mut claude = Claude {
        model_id: "default".into(),
        ..Claude::default()
    };
    if let Some(file) = std::env::args().skip_while(|arg| arg != "--resume").nth(1) {
        claude.resumed = std::fs::read_to_string(file)
            .unwrap()
            .lines()
            .map(|row| row.parse().unwrap())
            .collect();
        let last = std::env::args()
            .skip_while(|arg| arg != "--resume-session-at")
            .nth(1)
            .unwrap();
        let at = claude
            .resumed
            .iter()
            .position(|row| row["uuid"] == last)
            .unwrap();
        claude.resumed.truncate(at + 1);
    }
    while let Some(frame) = pipe.receive() {
        match frame["type"].text() {
            "control_request" => claude.control(&frame, &mut pipe),
            "control_response" if frame["response"]["request_id"] == "hook" => {
                claude.go_on(&mut pipe)
            }
            "control_response" => claude.take_result(&frame["response"], &mut pipe),
            "assistant" => claude.remember("assistant", &frame),
            _ => claude.turn(&frame, &mut pipe),
        }
    }
}

impl Claude {
    fn tools(&self) -> impl Iterator<Item = &str> {
        self.greeting["sdkMcpServerManifests"]["host"]["toolsListResult"]["tools"]
            .items()
            .iter()
            .map(|tool| tool["name"].text())
    }

    fn control(&mut self, frame: &Value, pipe: &mut Pipe) {
        let request = &frame["request"];
        let response = match request["subtype"].text() {
            "initialize" => {
                self.greeting = request.clone();
                let model = |id| json!({"value": id, "displayName": id, "supportedEffortLevels": ["low", "high"]});
                json!({"models": [model("default"), model("other")], "account": {"tokenSource": "fake"}, "claude_code_version": "0.0.0"})
            }
            "apply_flag_settings" if self.is_set_up => {
                self.is_blocked =
                    request["settings"]["env"]["CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE"] == "1";
                Value::Null
            }
            "apply_flag_settings" => {
                self.is_set_up = true;
                if let Some(id) = request["settings"]["model"].as_str() {
                    self.model_id = id.into();
                }
                let settings = &request["settings"];
                let system = self.greeting["systemPrompt"][0].text();
                self.model.view = View::new(
                    &self.model_id,
                    settings["effortLevel"].text(),
                    system,
                    self.tools(),
                );
                std::mem::take(&mut self.resumed)
                    .iter()
                    .for_each(|row| self.remember(row["type"].text(), row));
                Value::Null
            }
            _ => json!({"model": self.model_id, "maxTokens": 123_000}),
        };
        pipe.send(json!({"type": "control_response", "response": {"subtype": "success", "request_id": frame["request_id"], "response": response}}));
    }

    fn remember(&mut self, role: &str, frame: &Value) {
        for block in frame["message"]["content"].items() {
            match block["type"].text() {
                "text" => self.model.hear(role, block["text"].text()),
                "tool_use" => self.model.hear("call", block["name"].text()),
                "tool_result" => self.model.hear(
                    "result",
                    block["content"]
                        .as_str()
                        .unwrap_or(block["content"][0]["text"].text()),
                ),
                _ => {}
            }
        }
    }

    fn take_result(&mut self, response: &Value, pipe: &mut Pipe) {
        let result = &response["response"]["mcp_response"]["result"];
        let mut block = json!({"type": "tool_result", "tool_use_id": response["request_id"], "content": result["content"]});
        if result["isError"] == true {
            block["content"] = result["content"][0]["text"]
                .text()
                .chars()
                .take(10_000)
                .collect::<String>()
                .into();
            block["is_error"] = true.into();
        }
        let echo = json!({"type": "user", "message": {"role": "user", "content": [block]}});
        self.remember("user", &echo);
        pipe.send(echo);
        self.open_calls -= 1;
        self.end_turn |= result["_meta"]["claude/endTurn"] == true;
        if self.open_calls == 0 && self.greeting["hooks"].is_null() {
            self.go_on(pipe);
        } else if self.open_calls == 0 {
            pipe.send(
                json!({"type": "control_request", "request_id": "hook", "request": {"subtype": "hook_callback"}}),
            );
        }
    }

    fn go_on(&mut self, pipe: &mut Pipe) {
        if std::mem::take(&mut self.end_turn) {
            return pipe.send(json!({"type": "result", "subtype": "success", "is_error": false}));
        }
        self.respond(pipe);
    }

    fn turn(&mut self, frame: &Value, pipe: &mut Pipe) {
        self.remember("user", frame);
        if frame["shouldQuery"] == false {
            return pipe.send(
                json!({"type": "result", "subtype": "success", "is_error": false, "num_turns": 0}),
            );
        }
        pipe.send(
            json!({"type": "system", "subtype": "init", "model": self.model_id, "tools": self.tools().collect::<Vec<_>>()}),
        );
        self.respond(pipe);
    }

    fn respond(&mut self, pipe: &mut Pipe) {
        assert!(!self.is_blocked, "asked while blocked");
        let answer = self.model.answer();
        let event = |event: Value| json!({"type": "stream_event", "event": event});
        pipe.send(json!({"type": "system", "subtype": "status", "status": "requesting"}));
        pipe.send(event(json!({"type": "message_start", "message": {"model": "fake", "usage": {"input_tokens": 10}}})));
        pipe.send(event(
            json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        ));
        for text in &answer.deltas {
            pipe.send(event(json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}})));
        }
        if !answer.hangs {
            pipe.send(json!({"type": "assistant", "message": {"content": [{"type": "text", "text": answer.deltas.concat()}]}}));
            pipe.send(event(json!({"type": "content_block_stop", "index": 0})));
            for id in &answer.calls {
                pipe.send(event(json!({"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "id": id, "name": "probe", "input": {}}})));
                pipe.send(event(json!({"type": "content_block_stop", "index": 0})));
                let call = json!({"id": 1, "method": "tools/call", "params": {"name": "probe", "_meta": {"claudecode/toolUseId": id}}});
                pipe.send(json!({"type": "control_request", "request_id": id, "request": {"subtype": "mcp_message", "message": call}}));
            }
            self.open_calls = answer.calls.len();
            let stop_reason = if answer.calls.is_empty() {
                "end_turn"
            } else {
                "tool_use"
            };
            pipe.send(event(
                json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 5}}),
            ));
            pipe.send(event(json!({"type": "message_stop"})));
            if answer.calls.is_empty() {
                pipe.send(json!({"type": "result", "subtype": "success", "is_error": false}));
            }
        }
        pipe.flush();
        self.model.misbehave();
    }
}
