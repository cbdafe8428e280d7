//! The content of each session's last request, so that the next one need send only what is new.

use std::{num::NonZeroUsize, sync::Arc, time::Duration};

use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;

use super::wire::{Entry, MAX_MESSAGES, StreamParams, WireError};
use crate::{
    dsh::{Message, Request, Tool},
    timer::{self, Timer},
};

pub const MAX_HELD_SESSIONS: NonZeroUsize = NonZeroUsize::new(256).unwrap();

struct Content {
    request_id: Value,
    system: Arc<str>,
    tools: Arc<[Tool]>,
    messages: Vec<Arc<Message>>,
    _expiry: Timer,
}

/// Anything here can be dropped: the shim then sends the full form.
#[derive(Clone)]
pub struct Held(Arc<Mutex<LruCache<String, Content>>>);

impl Default for Held {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(LruCache::new(MAX_HELD_SESSIONS))))
    }
}

impl Held {
    /// The whole request that `params` stand for. If they ask for it, it is held for `idle`.
    pub fn expand(
        &self,
        id: &Value,
        params: StreamParams,
        idle: Duration,
    ) -> Result<Request, WireError> {
        let mut held = self.0.lock();
        let session = params.options.session_id.clone();
        let last = session.as_ref().and_then(|session| held.peek(session));
        let base = last.filter(|last| Some(&last.request_id) == params.base.as_ref());
        if params.base.is_some() && base.is_none() {
            return Err(WireError::NotHeld);
        }

        let mut messages = Vec::new();
        for entry in params.messages {
            match entry {
                Entry::Message(message) => messages.push(message),
                Entry::Held(range) => messages.extend_from_slice(
                    base.and_then(|base| base.messages.get(range))
                        .ok_or(WireError::NotHeld)?,
                ),
            }
            if messages.len() > MAX_MESSAGES {
                return Err(WireError::Limit(format!("{MAX_MESSAGES} messages")));
            }
        }
        let system = params
            .system
            .or_else(|| base.map(|base| base.system.clone()))
            .unwrap_or_default();
        let tools = params
            .tools
            .or_else(|| base.map(|base| base.tools.clone()))
            .unwrap_or_default();
        let request = Request::new(params.options, system.clone(), tools.clone(), &messages)?;

        if let Some(session) = session.filter(|_| params.hold == Some(true)) {
            let this = self.clone();
            let expired = session.clone();
            let _expiry = timer::after(idle, move || this.forget(&expired));
            held.put(
                session,
                Content {
                    request_id: id.clone(),
                    system,
                    tools,
                    messages,
                    _expiry,
                },
            );
        }
        Ok(request)
    }

    pub fn forget(&self, session: &str) {
        self.0.lock().pop(session);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn expand(held: &Held, id: u32, mut params: Value) -> Result<Request, WireError> {
        ["provider", "model", "sessionId"]
            .iter()
            .for_each(|&key| params[key] = key.into());
        held.expand(
            &id.into(),
            serde_json::from_value(params).unwrap(),
            Duration::from_secs(1),
        )
    }

    #[tokio::test(start_paused = true)]
    async fn the_short_form_shares_what_is_held_until_it_expires() {
        let held = Held::default();
        let say = |text| json!({"role": "user", "content": text});
        let first = expand(
            &held,
            1,
            json!({"hold": true, "system": "s", "tools": [{"name": "t"}], "messages": [say("a"), say("b")]}),
        )
        .unwrap();
        let short = json!({"base": 1, "messages": [say("c"), {"held": [1, 2]}]});
        let second = expand(&held, 2, short.clone()).unwrap();
        assert_eq!(
            (
                &*second.system,
                second.tools.len(),
                second.messages[0].text()
            ),
            ("s", 1, "c".into())
        );
        assert!(Arc::ptr_eq(&second.messages[1], &first.messages[1]));

        for wrong in [
            json!({"base": 2, "messages": []}),
            json!({"base": 1, "messages": [{"held": [1, 3]}]}),
            json!({"messages": [{"held": [0, 1]}]}),
        ] {
            assert!(matches!(expand(&held, 3, wrong), Err(WireError::NotHeld)));
        }
        tokio::time::sleep(Duration::from_secs(2)).await;
        assert!(matches!(expand(&held, 4, short), Err(WireError::NotHeld)));
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn mangled_params_are_refused_or_give_a_whole_request(lines in crate::testing::mangled(vec![
            json!({"provider": "p", "model": "m", "sessionId": "s", "hold": true, "stop": ["x"], "tools": [{"name": "t", "parameters": {}}], "messages": [
                {"role": "system", "content": "s"},
                {"role": "assistant", "source": {"replayState": {"response": 1}}, "content": [{"type": "tool-call", "id": "c", "arguments": "{}"}]},
                {"role": "tool", "toolCallId": "c", "content": [{"type": "image", "data": "AA==", "attachment": {"mediaType": "image/png"}}]},
            ]}),
            json!({"provider": "p", "model": "m", "sessionId": "s", "hold": true, "base": 1, "messages": [{"held": [1, 3]}, {"content": "x"}]}),
        ])) {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
            let _inside = runtime.enter();
            let held = Held::default();
            for params in lines.iter().filter_map(|line| serde_json::from_str(&line.to_string()).ok()) {
                if let Ok(request) = held.expand(&1.into(), params, Duration::from_secs(1)) {
                    assert!(!request.messages.is_empty() && request.messages.iter().all(|message| !message.blocks.is_empty()));
                    assert!(request.tools.iter().all(|tool| tool.schema().is_object()));
                }
            }
        }
    }
}
