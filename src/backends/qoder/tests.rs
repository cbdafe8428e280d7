use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use super::{
    batch::Batch,
    catalog::{self, Selection, Windows},
    failure::Reporter,
    frames::{CallParams, Frame, TITLE},
    prompt,
    turn::Turn,
    warden::Warden,
};
use crate::{
    driver::{Ending, Finished, Listing, Model, Sink, Step},
    dsh::{Block, Code, Failure, ToolCall, ToolResult},
    fit::NameRules,
    json,
    protocols::{
        control::frames::Line,
        messages::{Body, ResultBlock},
    },
    testing::{self, request},
};

fn step_with(messages: Value) -> Step {
    let request = Arc::new(request(
        json!({ "tools": [{ "name": "probe" }], "messages": messages }),
    ));
    Step {
        sink: Sink::new(request.clone()),
        request,
        model: Model::default(),
        names: NameRules::PLAIN,
    }
}

fn step() -> Step {
    step_with(json!([{ "role": "user", "content": "hi" }]))
}

fn warden(step: &Step) -> Warden {
    Warden::new(
        step,
        &Selection::new(step, &Windows::new(), |_, _| unreachable!()).unwrap(),
    )
}

fn reporter() -> Reporter {
    Reporter {
        login: "Log in.".into(),
    }
}

fn event(event: Value) -> Value {
    json!({ "type": "stream_event", "event": event })
}

fn start() -> Value {
    event(json!({ "type": "message_start", "message": {} }))
}

fn ask(request: Value) -> Value {
    json!({ "type": "control_request", "request_id": "r", "request": request })
}

/// A response with two calls that are open at once. `firsts` says whose event comes next.
fn two_calls(firsts: &[bool]) -> Vec<Value> {
    let mut blocks = [0, 1].map(|index| {
        let call =
            json!({ "type": "tool_use", "id": format!("c{index}"), "name": "mcp__dsh-host__probe", "input": {} });
        let delta =
            |json: &str| json!({ "type": "content_block_delta", "index": index, "delta": { "type": "input_json_delta", "partial_json": json } });
        let opening = json!({ "type": "content_block_start", "index": index, "content_block": call });
        let stop = json!({ "type": "content_block_stop", "index": index });
        [opening, delta("{\"n\":"), delta(&format!("{index}}}")), stop].into_iter().map(event)
    });
    let mut frames = vec![start()];
    frames.extend(blocks[0].next());
    frames.extend(
        firsts
            .iter()
            .filter_map(|&first| blocks[usize::from(!first)].next()),
    );
    frames.extend(blocks.into_iter().flatten());
    let usage =
        json!({ "input_tokens": 140, "cache_read_input_tokens": 40, "context_usage_ratio": 0.5 });
    frames.push(event(
        json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" }, "usage": usage }),
    ));
    frames
}

fn line(frame: &Value) -> Result<Line, Failure> {
    Line::parse(TITLE, frame.to_string())
}

/// The warden's reaction as it is sent, or null.
fn watch(warden: &mut Warden, frame: &Value) -> Value {
    json!(warden.watch(&line(frame).unwrap()).unwrap())
}

fn model(entry: &Value) -> Option<Model> {
    catalog::model(json::read(&entry.to_string()).unwrap())
}

fn params(arguments: Value) -> CallParams {
    json::read(&json!({ "name": "probe", "arguments": arguments }).to_string()).unwrap()
}

fn run(frames: Vec<Value>, step: &Step) -> Result<Option<Ending>, Failure> {
    let mut turn = Turn::new(reporter(), 1000);
    frames
        .into_iter()
        .find_map(|frame| {
            let frame = line(&frame).and_then(|line| Frame::parse(&line));
            frame.and_then(|frame| turn.read(frame, step)).transpose()
        })
        .transpose()
}

fn result(text: &str) -> ToolResult {
    ToolResult {
        call_id: String::new(),
        content: vec![Block::Text(text.into())],
        is_error: false,
    }
}

fn call(id: usize, arguments: &str) -> ToolCall {
    ToolCall {
        id: id.to_string(),
        name: "probe".into(),
        arguments: arguments.into(),
    }
}

#[test]
fn failures_get_the_code_that_dsh_routes_on() {
    let failed = |code: Value, text: &str| json!({ "type": "result", "is_error": true, "error_code": code, "errors": [text] });
    let notice =
        |kind: &str| json!({ "type": "assistant", "isApiErrorMessage": true, "error": kind });
    let success = json!({ "type": "result", "subtype": "success", "is_error": true, "result": "Not logged in" });
    let compaction = ask(json!({ "subtype": "get_model_policy", "purpose": "compact" }));
    for (frames, code) in [
        (vec![success], Code::MissingCredential),
        (vec![failed(json!(105), "x")], Code::MissingCredential),
        (vec![failed(json!("112"), "x")], Code::Quota),
        (vec![failed(json!(80411), "x")], Code::ContextWindowExceeded),
        (vec![failed(json!(80412), "x")], Code::RequestTooLarge),
        (vec![failed(json!(10408), "x")], Code::Timeout),
        (vec![failed(json!(10605), "x")], Code::RateLimit),
        (vec![failed(json!(100_401), "Unauthorized")], Code::Provider),
        (
            vec![failed(json!(100_400), "maximum context length")],
            Code::ContextWindowExceeded,
        ),
        (
            vec![failed(json!(500), "prompt is too long")],
            Code::ContextWindowExceeded,
        ),
        (vec![failed(json!(500), "x")], Code::Server),
        (
            vec![notice("invalid_request"), failed(json!(500), "x")],
            Code::Provider,
        ),
        (
            vec![
                notice("billing_error"),
                json!({ "type": "result", "is_error": false }),
            ],
            Code::Quota,
        ),
        (
            vec![compaction.clone(), failed(json!(500), "x")],
            Code::ContextWindowExceeded,
        ),
        (vec![compaction, failed(json!(118), "x")], Code::Quota),
        (
            vec![json!({ "type": "system", "subtype": "api_retry", "error_status": 429 })],
            Code::RateLimit,
        ),
        (
            vec![json!({ "type": "system", "subtype": "compact_boundary" })],
            Code::ContextWindowExceeded,
        ),
        (vec![start(), notice("unknown")], Code::Transport),
        (vec![start(), start()], Code::Transport),
        (
            vec![json!({ "type": "result", "is_error": false })],
            Code::EmptyResponse,
        ),
        (vec![json!({ "type": "result" })], Code::Protocol),
    ] {
        assert_eq!(
            run(frames.clone(), &step()).unwrap_err().code,
            code,
            "{frames:?}"
        );
    }
}

#[test]
fn the_warden_allows_only_host_tools_the_main_request_and_one_response() {
    let mut warden = warden(&step());
    let mut answer = |request: Value| watch(&mut warden, &ask(request))["response"].take();
    for (name, behavior) in [
        ("probe", "allow"),
        ("mcp__dsh-host__probe", "allow"),
        ("Bash", "deny"),
        ("mcp__x__probe", "deny"),
    ] {
        assert_eq!(
            answer(
                json!({ "subtype": "can_use_tool", "tool_name": name, "input": {}, "tool_use_id": "c" })
            )["response"]["behavior"],
            behavior
        );
    }
    for (purpose, outcome) in [
        ("main", "success"),
        ("compact", "error"),
        ("title", "error"),
    ] {
        assert_eq!(
            answer(json!({ "subtype": "get_model_policy", "purpose": purpose }))["subtype"],
            outcome
        );
    }
    assert_eq!(
        answer(json!({ "subtype": "hook_callback" }))["subtype"],
        "error"
    );
    warden.expects_response = true;
    assert_eq!(watch(&mut warden, &start()), Value::Null);
    assert_eq!(
        watch(&mut warden, &start())["request"]["subtype"],
        "interrupt"
    );
}

#[test]
fn the_window_in_force_is_never_just_the_ceiling() {
    for (mut entry, window) in [
        (
            json!({ "defaultContextWindow": 400_000, "maxInputTokens": 1_000_000 }),
            400_000,
        ),
        (
            json!({ "availableContextWindows": [1_000_000, 128_000, 200_000] }),
            200_000,
        ),
        (
            json!({ "availableContextWindows": [1_000_000, 400_000] }),
            400_000,
        ),
        (json!({ "maxInputTokens": 1_000_000 }), 200_000),
        (
            json!({ "maxInputTokens": 32_000, "defaultContextWindow": 0 }),
            32_000,
        ),
    ] {
        entry["value"] = "m".into();
        assert_eq!(
            model(&entry).unwrap().context_window,
            Some(window),
            "{entry}"
        );
    }
}

#[test]
fn other_names_find_a_model_but_never_bill_credits_for_an_own_one() {
    let entries = [
        json!({ "value": "auto" }),
        json!({ "value": "dmodel" }),
        json!({ "value": "Mine", "source": "custom" }),
    ];
    let listing = Listing {
        models: entries.iter().filter_map(model).collect(),
        live: true,
    };
    for (route, id, found) in [
        ("qoder", "", Some("auto")),
        ("qoder", "Qoder-DeepSeek-V4-Pro", Some("dmodel")),
        ("qoder", "Mine", Some("Mine")),
        ("qoder", "deepseek-v4-flash", None),
        ("qoder-byok", "auto", None),
    ] {
        assert_eq!(
            catalog::pick(route, id, &listing, &Windows::new())
                .map(|model| model.id)
                .as_deref(),
            found
        );
    }
}

#[test]
fn a_frame_that_names_a_file_ends_in_a_block_that_does_not() {
    let frames = |text: &str| {
        let image = json!({ "type": "image", "data": "AA==" });
        let step = step_with(
            json!([{ "role": "user", "content": [image, { "type": "text", "text": text }] }]),
        );
        prompt::frames(&step.request.messages, &step)
            .concat()
            .into_iter()
            .map(|block| block.as_text().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        frames("hi"),
        ["[An image was here. This model takes no images.]", "hi"]
    );
    assert_eq!(frames("@a")[1..], ["@a", "(End of message.)"]);
}

#[test]
fn a_batch_takes_only_results_that_the_cli_leaves_alone() {
    let fits = |text: &str, count: usize| {
        Batch::new(
            &vec![call(0, "{}"); count],
            &vec![&result(text); count],
            true,
        )
        .is_some()
    };
    assert!(fits(&"工".repeat(50_000), 4) && fits("a\tb\r\n", 1));
    assert!(!fits(&"工".repeat(50_000), 5) && !fits(&"😀".repeat(25_001), 1));
    assert!(!fits(" \n", 1) && !fits("\x1b[31m", 1) && !fits("a\u{200d}b", 1));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn calls_come_out_whole_however_their_events_alternate(firsts in prop::collection::vec(any::<bool>(), 0..8)) {
        let step = step();
        prop_assert_eq!(run(two_calls(&firsts), &step), Ok(Some(Ending::Warm)));
        let Finished { answer, usage, .. } = testing::finish(&step);
        let calls: Vec<_> = answer.calls().map(|call| format!("{} {}", call.name, call.arguments)).collect();
        prop_assert_eq!(calls, ["probe {\"n\":0}", "probe {\"n\":1}"]);
        prop_assert_eq!((usage.input_tokens, usage.cache_read_tokens), (100, 40));
    }

    #[test]
    fn results_reach_their_calls_in_any_order(order in Just((0..6usize).collect::<Vec<_>>()).prop_shuffle()) {
        let calls: Vec<_> = (0..6).map(|id| call(id, &format!("{{\"n\":{}}}", id % 3))).collect();
        let results: Vec<_> = (0..6).map(|id| result(&format!("for {id}"))).collect();
        let mut batch = Batch::new(&calls, &results.iter().collect::<Vec<_>>(), true).unwrap();
        order.iter().for_each(|id| batch.permitted(&id.to_string()));
        for id in order {
            let taken = batch.take(&params(json!({ "n": id % 3 })));
            prop_assert_eq!(taken, Some(&results[id]));
            let echo = |of: usize| ResultBlock { tool_use_id: id.to_string().into(), content: Body::Text(format!("for {of}").into()), is_error: false };
            prop_assert!(batch.confirms(&echo(id)) && !batch.confirms(&echo(id + 1)));
        }
        let surplus = batch.take(&params(json!({})));
        prop_assert!(batch.is_delivered() && surplus.is_none());
    }

    #[test]
    fn mangled_frames_let_no_foreign_tool_run_and_no_error_pass_as_an_answer(frames in testing::mangled(
        [two_calls(&[]), vec![
            ask(json!({ "subtype": "can_use_tool", "tool_name": "Bash", "input": {}, "tool_use_id": "c" })),
            ask(json!({ "subtype": "get_model_policy", "purpose": "title" })),
            json!({ "type": "result", "is_error": true, "error_code": 500, "errors": ["x"] }),
        ]].concat()
    )) {
        let step = step();
        let mut warden = warden(&step);
        for line in frames.iter().flat_map(line) {
            let reaction = json!(warden.watch(&line).ok().flatten());
            prop_assert_ne!(&reaction["response"]["response"]["behavior"], "allow");
            prop_assert!(reaction["response"]["response"]["model"].is_null());
        }
        let first_end = frames.iter().find(|frame| frame["type"] == "result" || frame["event"]["delta"]["stop_reason"].is_string());
        let is_answer = matches!(run(frames.clone(), &step), Ok(Some(_)));
        prop_assert!(!is_answer || first_end.is_some_and(|frame| frame["type"] == "stream_event"));
    }
}
