//! `codex app-server`: many threads in one process. As in the real one, its own requests are numbered from 0, a given
//! history is echoed before the turn starts, and words injected during a call land after the results.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::{
    Pipe,
    lenient::Lenient,
    model::{Model, View},
};

#[derive(Default)]
struct Thread {
    /// The params of `thread/start`, until the first turn brings the effort.
    setup: Option<Value>,
    model: Model,
    unread: Vec<Value>,
    /// What the model had seen before an answer that hangs. An interrupt drops its text.
    before_hang: Option<View>,
    /// The request id of each open call, and its result once that has come.
    calls: Vec<(u64, Option<String>)>,
}

pub fn catalog() -> Value {
    let levels = json!([{"effort": "low"}, {"effort": "high"}]);
    let entry =
        |id| json!({"slug": id, "context_window": 123_000, "supported_reasoning_levels": levels});
    json!({"models": [entry("default"), entry("other")]})
}

pub fn run(mut pipe: Pipe) {
    let mut threads = HashMap::<String, Thread>::new();
    let mut requests = 0;
    while let Some(frame) = pipe.receive() {
        let params = &frame["params"];
        let id = params["threadId"].text();
        let Some(method) = frame["method"].as_str() else {
            for (id, thread) in &mut threads {
                if thread.take_result(&frame) {
                    for _ in &thread.calls {
                        let item = json!({"type": "function_call_output"});
                        pipe.send(json!({"method": "rawResponseItem/completed", "params": {"threadId": id, "item": item}}));
                    }
                    thread.respond(id, &mut requests, &mut pipe);
                }
            }
            continue;
        };
        let result = match method {
            "initialized" => continue,
            "getAuthStatus" => json!({"requiresOpenaiAuth": false}),
            "config/read" => json!({"config": {}}),
            "model/list" => json!({"data": [{"model": "default"}, {"model": "other"}]}),
            "thread/start" => {
                threads.insert(
                    frame["id"].to_string(),
                    Thread {
                        setup: Some(params.clone()),
                        ..Thread::default()
                    },
                );
                json!({"thread": {"id": frame["id"].to_string()}, "model": params["model"].text()})
            }
            _ => json!({}),
        };
        pipe.send(json!({"id": frame["id"], "result": result}));
        match (method, threads.get_mut(id)) {
            ("thread/inject_items", Some(thread)) => {
                for item in params["items"].items() {
                    pipe.send(json!({"method": "rawResponseItem/completed", "params": {"threadId": id, "item": item}}));
                    thread.unread.push(item.clone());
                }
            }
            ("turn/start", Some(thread)) => {
                if let Some(setup) = thread.setup.take() {
                    let tools = setup["dynamicTools"]
                        .items()
                        .iter()
                        .map(|tool| tool["name"].text());
                    thread.model.view = View::new(
                        setup["model"].text(),
                        params["effort"].text(),
                        setup["baseInstructions"].text(),
                        tools,
                    );
                }
                pipe.send(json!({"method": "turn/started", "params": {"threadId": id}}));
                thread.respond(id, &mut requests, &mut pipe);
            }
            ("turn/interrupt", Some(thread)) => {
                if let Some(view) = thread.before_hang.take() {
                    thread.model.view = view;
                    let turn = json!({"status": "interrupted"});
                    pipe.send(json!({"method": "turn/completed", "params": {"threadId": id, "turn": turn}}));
                }
            }
            ("thread/unsubscribe", _) => drop(threads.remove(id)),
            _ => {}
        }
    }
}

impl Thread {
    /// Returns whether `reply` was the last result that this thread waited for.
    fn take_result(&mut self, reply: &Value) -> bool {
        let Some((_, result)) = self.calls.iter_mut().find(|(id, _)| reply["id"] == *id) else {
            return false;
        };
        *result = Some(reply["result"]["contentItems"][0]["text"].text().into());
        self.calls.iter().all(|(_, result)| result.is_some())
    }

    fn respond(&mut self, id: &str, requests: &mut u64, pipe: &mut Pipe) {
        self.calls
            .drain(..)
            .for_each(|(_, result)| self.model.hear("result", &result.unwrap()));
        for item in self.unread.drain(..) {
            match item["type"].text() {
                "function_call" => self.model.hear("call", item["name"].text()),
                "function_call_output" => self.model.hear("result", item["output"].text()),
                _ => self
                    .model
                    .hear(item["role"].text(), item["content"][0]["text"].text()),
            }
        }
        let before = self.model.view;
        let answer = self.model.answer();
        let notice = |method: &str, key: &str, value: Value| json!({"method": method, "params": {"threadId": id, key: value}});
        answer
            .deltas
            .iter()
            .for_each(|delta| pipe.send(notice("item/agentMessage/delta", "delta", json!(delta))));
        if answer.hangs {
            self.before_hang = Some(before);
            return;
        }
        let message = json!({"type": "message", "role": "assistant", "content": [{"text": answer.deltas.concat()}]});
        pipe.send(notice("rawResponseItem/completed", "item", message));
        for call in &answer.calls {
            let item = json!({"type": "function_call", "call_id": call, "name": "probe", "arguments": "{}"});
            pipe.send(notice("rawResponseItem/completed", "item", item));
            pipe.send(json!({"id": requests, "method": "item/tool/call", "params": {"threadId": id, "callId": call}}));
            self.calls.push((*requests, None));
            *requests += 1;
        }
        pipe.send(notice(
            "rawResponse/completed",
            "usage",
            json!({"inputTokens": 10, "outputTokens": 5}),
        ));
        if answer.calls.is_empty() {
            pipe.send(notice(
                "turn/completed",
                "turn",
                json!({"status": "completed"}),
            ));
        }
    }
}
