//! DSH's side of a conversation, which checks each answer's grammar and what the fake model says it has seen.

use serde_json::{Value, json};

use crate::{
    client::{Call, Daemon},
    lenient::Lenient,
    view::View,
};

pub struct Conversation {
    /// The params of the next `stream`.
    pub request: Value,
}

/// A stream so far.
pub struct Answer {
    pub call: Call,
    pub text: String,
    pub blocks: Vec<Value>,
    /// Null until the stream is over.
    pub reason: Value,
    open: bool,
}

impl Conversation {
    pub fn new(id: &str) -> Self {
        Self::on("claude-code", id)
    }

    pub fn on(route: &str, id: &str) -> Self {
        let tools =
            json!([{"name": "probe", "description": "Asks.", "parameters": {"type": "object"}}]);
        Self {
            request: json!({"provider": route, "model": "default", "reasoningEffort": "low", "sessionId": id, "system": "Be brief.", "tools": tools, "messages": []}),
        }
    }

    pub fn messages(&mut self) -> &mut Vec<Value> {
        self.request["messages"].as_array_mut().unwrap()
    }

    pub fn add(&mut self, role: &str, text: &str) {
        self.messages()
            .push(json!({"role": role, "content": [{"type": "text", "text": text}]}));
    }

    /// Gives `text` as the result of each open call, or as a new prompt if there is none.
    pub fn tell(&mut self, text: &str) -> &mut Self {
        let last = self.messages().last().cloned().unwrap_or_default();
        let calls: Vec<_> = last["content"]
            .items()
            .iter()
            .filter(|block| block["type"] == "tool-call")
            .collect();
        if calls.is_empty() {
            self.add("user", text);
        }
        for (at, call) in calls.iter().enumerate() {
            self.messages()
                .push(json!({"role": "tool", "toolCallId": call["id"], "content": format!("{text} ({at})")}));
        }
        self
    }

    pub fn start(&self, daemon: &Daemon) -> Answer {
        Answer::new(daemon.call("stream", self.request.clone()))
    }

    /// Sends the step again for as long as DSH would: a kill may be noticed only once the step is under way.
    pub fn with_retries(&self, daemon: &Daemon) -> Answer {
        (0..6)
            .map(|_| self.start(daemon).finish())
            .find(|answer| answer.code() != "TRANSPORT")
            .expect("a retry succeeds")
    }

    /// Runs a step that has to succeed.
    #[track_caller]
    pub fn step(&mut self, daemon: &Daemon) -> Answer {
        let answer = self.start(daemon).finish();
        self.accept(&answer);
        answer
    }

    #[track_caller]
    pub fn accept(&mut self, answer: &Answer) {
        assert!(
            ["stop", "tool-calls"].contains(&answer.reason["kind"].text()),
            "{}",
            answer.reason
        );
        assert_eq!(
            answer.text.split(' ').next().unwrap(),
            self.view().report(),
            "the model saw something else"
        );
        self.messages()
            .push(json!({"role": "assistant", "content": answer.blocks}));
    }

    fn view(&self) -> View {
        let field = |key: &str| self.request[key].text();
        let tools = self.request["tools"]
            .items()
            .iter()
            .map(|tool| tool["name"].text());
        let mut view = View::new(
            field("model"),
            field("reasoningEffort"),
            field("system"),
            tools,
        );
        for message in self.request["messages"].items() {
            message["content"]
                .as_str()
                .inspect(|text| view.see(&["result", text]));
            for block in message["content"].items() {
                match block["type"].text() {
                    "tool-call" => view.see(&["call", block["name"].text()]),
                    _ => view.see(&[message["role"].text(), block["text"].text()]),
                }
            }
        }
        view
    }
}

impl Answer {
    pub fn new(call: Call) -> Self {
        Self {
            call,
            text: String::new(),
            blocks: Vec::new(),
            reason: Value::Null,
            open: false,
        }
    }

    /// Reads until the fake has named its process, or the stream is over.
    pub fn begun(mut self) -> Self {
        while !self.text.contains(" pid=") && self.reason.is_null() {
            self.read();
        }
        self
    }

    pub fn finish(mut self) -> Self {
        while self.reason.is_null() {
            self.read();
        }
        assert!(
            self.call.next().get("result").is_some(),
            "nothing but the response follows a finish"
        );
        self
    }

    pub fn pid(&self) -> u32 {
        self.text
            .split(' ')
            .find_map(|word| word.strip_prefix("pid=")?.parse().ok())
            .unwrap()
    }

    pub fn code(&self) -> &str {
        self.reason["failure"]["code"].text()
    }

    fn read(&mut self) {
        let message = self.call.next();
        assert_eq!(message["method"], "chunks", "{message}");
        for chunk in message["params"]["chunks"].items() {
            assert!(self.reason.is_null(), "a chunk after the finish");
            assert!(
                chunk
                    .get("index")
                    .is_none_or(|index| *index == self.blocks.len())
            );
            match chunk["type"].text() {
                "block-start" => assert!(!std::mem::replace(&mut self.open, true)),
                "block-end" => {
                    assert!(std::mem::take(&mut self.open));
                    self.blocks.push(chunk["block"].clone());
                }
                "usage" => {}
                "finish" => {
                    assert!(!self.open || chunk["reason"].get("failure").is_some());
                    self.reason = chunk["reason"].clone();
                }
                _ => {
                    assert!(self.open);
                    self.text += chunk["text"].text();
                }
            }
        }
    }
}
