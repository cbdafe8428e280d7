//! What holds for any history and any schema.

use std::collections::HashSet;

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use super::*;
use crate::{
    dsh::{Block, Message, Tool, ToolCall, tool_results},
    testing::{request, seeded},
};

const APIS: [Api; 9] = [
    Api::Text,
    Api::Anthropic,
    Api::Responses,
    Api::Chat,
    Api::Kimi,
    Api::Gemini,
    Api::Unknown,
    Api::Agent,
    Api::Mistral,
];

fn takes(api: Api) -> Takes {
    Takes {
        api,
        ..Takes::default()
    }
}

fn fitted(source: &Arc<Request>, api: Api) -> Fitted {
    fit(source, takes(api), LeftOut::default(), None)
}

/// Each `§` becomes a word that is in no other block.
fn block() -> impl Strategy<Value = Value> {
    let ids = ["", "call_0", "look:0", "look:1", "a|b", &"x".repeat(70)].map(String::from);
    let id = || select(ids.to_vec());
    let plain = || {
        select(vec![
            json!({"type": "text", "text": "§"}),
            json!({"type": "text", "text": " \n"}),
            json!({"type": "image", "data": "§"}),
        ])
    };
    let call =
        |id| json!({"type": "tool-call", "id": id, "name": "look", "arguments": r#"{"a b":"§"}"#});
    let result = |(id, content, is_error)| json!({"type": "tool-result", "toolCallId": id, "content": content, "isError": is_error});
    prop_oneof![
        3 => plain(),
        1 => Just(json!({"type": "reasoning", "text": "hm"})),
        3 => id().prop_map(call),
        3 => (id(), vec(plain(), 0..3), any::<bool>()).prop_map(result),
    ]
}

/// A request, and the words that it holds.
fn history() -> impl Strategy<Value = (Arc<Request>, Vec<String>)> {
    let message = (select(&["user", "assistant"][..]), vec(block(), 1..4))
        .prop_map(|(role, content)| json!({"role": role, "content": content}));
    vec(message, 1..9).prop_map(|messages| {
        let tools = json!([{"name": "look", "parameters": {"properties": {"a b": {}}}}]);
        let mut text = json!({"tools": tools, "messages": messages}).to_string();
        let mut words = Vec::new();
        while text.contains('§') {
            let word = format!("<{}>", words.len());
            text = text.replacen('§', &word, 1);
            words.push(word);
        }
        (Arc::new(request(text.parse().unwrap())), words)
    })
}

fn check_shape(messages: &[Arc<Message>], api: Api) {
    let check_plain = |blocks: &[Block]| {
        for block in blocks {
            assert!(matches!(block, Block::Text(_) | Block::Image(_)));
            assert!(!(api.is_strict_on_content() && block.is_blank()));
        }
    };
    assert_eq!(messages[0].role, Role::User);
    let mut ids = HashSet::new();
    let mut rest = messages.iter().peekable();
    while let Some(message) = rest.next() {
        assert!(!message.blocks.is_empty());
        if message.role == Role::User {
            check_plain(&message.blocks);
            continue;
        }
        assert_eq!(rest.peek().unwrap().role, Role::User);
        assert!(message.calls().count() > 0 || !message.text().trim().is_empty());
        assert_eq!(message.images().count(), 0);
        for call in message.calls() {
            assert!(api.takes_call_id(&call.id) && ids.insert(&call.id));
            let [Block::ToolResult(result)] = &rest.next().unwrap().blocks[..] else {
                panic!("a call with no result after it")
            };
            assert_eq!(result.call_id, call.id);
            check_plain(&result.content);
            if result.is_error && api.is_strict_on_content() {
                assert!(!result.text().is_empty() && result.images().count() == 0);
            }
        }
    }
    assert_eq!(tool_results(messages).count(), ids.len());
}

/// Schemas as careless servers write them: any keyword with any value.
fn schema() -> impl Strategy<Value = Value> {
    let leaf = select(vec![
        json!(true),
        json!(false),
        json!(-1),
        json!("array"),
        json!("object"),
        json!("#"),
        json!("#/properties/a b"),
        json!("#/definitions/a"),
        json!(["a b", "a b"]),
        json!({"type": "array"}),
    ]);
    let keys = "type properties items additionalItems prefixItems anyOf oneOf allOf not enum const required $ref \
        definitions dependencies exclusiveMinimum minimum additionalProperties a";
    let keys: Vec<_> = keys.split(' ').chain(["a b"]).collect();
    let object = move |inner| vec((select(keys.clone()), inner), 0..5).prop_map(Value::from_iter);
    let nested = object.clone();
    let value = leaf.prop_recursive(4, 40, 4, move |inner| {
        prop_oneof![3 => nested(inner.clone()), 1 => vec(inner, 0..3).prop_map(Value::from)]
    });
    object(value.boxed())
}

fn check_schema(schema: &Value, root: &Value, api: Api) {
    let Value::Object(keywords) = schema else {
        return assert!(schema.is_boolean(), "{schema} is no schema");
    };
    assert!(api == Api::Anthropic || schema["type"] != "array" || schema["items"].is_object());
    for (keyword, value) in keywords {
        let inner: Vec<_> = match keyword.as_str() {
            "items" | "not" | "additionalProperties" => vec![value],
            "anyOf" | "oneOf" | "allOf" | "prefixItems" => {
                value.as_array().unwrap().iter().collect()
            }
            "properties" | "$defs" | "dependentSchemas" => {
                assert!(api == Api::Responses || value.get("a b").is_none());
                value.as_object().unwrap().values().collect()
            }
            "$ref" => {
                assert!(
                    api != Api::Gemini && root.pointer(&value.as_str().unwrap()[1..]).is_some()
                );
                continue;
            }
            "required" => {
                assert!(value.as_array().unwrap().iter().all(Value::is_string));
                continue;
            }
            "minimum" | "exclusiveMinimum" => {
                assert!(value.is_number());
                continue;
            }
            other => {
                assert!(!["definitions", "dependencies", "additionalItems"].contains(&other));
                continue;
            }
        };
        for schema in inner {
            check_schema(schema, root, api);
        }
    }
}

fn fitted_tool(schema: &Value, api: Api) -> Tools {
    let tool = Tool {
        name: "look".into(),
        description: String::new(),
        schema_json: schema.to_string(),
    };
    Tools::fit(&[tool].into(), &takes(api), false)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_history_gets_the_promised_shape_and_keeps_each_word_once(
        (source, words) in history(),
        api in select(&APIS[..]),
    ) {
        let messages = &fitted(&source, api).request.messages;
        check_shape(messages, api);
        let shown = format!("{messages:?}");
        for word in words {
            prop_assert_eq!(shown.matches(&word).count(), 1, "{}", word);
        }
    }

    #[test]
    fn each_step_extends_the_last_and_shares_its_messages(
        (source, _) in history(),
        api in select(&APIS[..]),
        (reasoning, images, calls) in (0..9usize, 0..9usize, 0..9usize),
    ) {
        let left_out = LeftOut { reasoning, images, calls, schemas: false };
        let all = &source.messages;
        let ends = (1..=all.len()).filter(|&end| all.get(end).is_none_or(|next| next.role == Role::Assistant));
        let mut earlier: Option<Fitted> = None;
        for end in ends {
            let step = Arc::new(Request { messages: all[..end].to_vec(), ..(*source).clone() });
            let before = earlier.as_ref().map(|earlier| earlier.request.clone());
            let warm = fit(&step, takes(api), left_out, earlier);
            let cold = fit(&step, takes(api), left_out, None);
            check_shape(&cold.request.messages, api);
            prop_assert_eq!(&warm.request.messages, &cold.request.messages);
            prop_assert_eq!(&warm.request.tools, &cold.request.tools);
            if let Some(before) = before {
                prop_assert!(Arc::ptr_eq(&before.tools, &warm.request.tools));
                for (at, message) in before.messages.iter().enumerate() {
                    prop_assert!(Arc::ptr_eq(message, &warm.request.messages[at]));
                }
            }
            earlier = Some(warm);
        }
    }

    #[test]
    fn any_schema_becomes_one_that_the_api_takes(
        schema in schema(),
        api in select(&[Api::Anthropic, Api::Responses, Api::Gemini, Api::Unknown][..]),
    ) {
        let root = fitted_tool(&schema, api).offered[0].schema();
        prop_assert_eq!(&root["type"], "object");
        for keyword in ["anyOf", "oneOf", "allOf", "enum", "const", "not", "$ref"] {
            prop_assert!(root.get(keyword).is_none());
        }
        check_schema(&root, &root, api);
    }

    #[test]
    fn arguments_come_back_byte_for_byte(
        key in r#"[$ "\\:é]{1,3}x{0,70}"#,
        number in "-?[1-9][0-9]{0,25}(\\.[0-9]{1,20})?",
        is_list: bool,
    ) {
        let object = json!({"type": "object", "properties": {&key: {}}});
        let quoted = Value::from(key.as_str());
        let mut arguments = format!("{{{quoted} : [{number}, {quoted}, {{{quoted}:1.0}}]}}");
        let mut schema = object.clone();
        if is_list {
            schema = json!({"type": "array", "items": object});
            arguments = format!("[{arguments}]");
        }
        let tools = fitted_tool(&schema, Api::Anthropic);
        let map = tools.argument_map("look").unwrap();
        let for_model = map.to_model(&arguments);
        prop_assert_eq!(map.to_host(&for_model), arguments);

        let offered = tools.offered[0].schema();
        let sent: Value = for_model.parse().unwrap();
        let first_key = |object: &Value| object.as_object().unwrap().keys().next().cloned();
        prop_assert_eq!(first_key(&sent), first_key(&offered["properties"]));
        prop_assert!(for_model.contains(&format!("[{number}, {quoted},")), "values are untouched");
    }
}

/// The id and the result of each call, after three rounds that all use `id`.
fn three_rounds(id: &str, api: Api) -> Vec<(String, String)> {
    let round = |result| {
        let call = json!({"type": "tool-call", "id": id, "name": "look", "arguments": "{}"});
        [
            json!({"role": "assistant", "content": [call]}),
            json!({"role": "tool", "toolCallId": id, "content": result}),
        ]
    };
    let messages = ["one", "two", "three"].map(round).concat();
    let fitted = fitted(&Arc::new(request(json!({"messages": messages}))), api);
    let results = tool_results(&fitted.request.messages);
    results
        .map(|result| (result.call_id.clone(), result.text()))
        .collect()
}

#[test]
fn rounds_that_share_an_id_keep_their_own_results() {
    for (id, api) in ["look:0", "call_0", ""]
        .into_iter()
        .zip([Api::Anthropic; 3])
    {
        let (ids, results): (HashSet<_>, Vec<_>) = three_rounds(id, api).into_iter().unzip();
        assert_eq!(ids.len(), 3);
        assert_eq!(results, ["one", "two", "three"]);
    }
}

#[test]
fn kimis_ids_keep_the_name_of_their_tool() {
    let rounds = three_rounds("functions.look:0", Api::Kimi);
    let ids: Vec<_> = rounds.iter().map(|(id, _)| id).collect();
    assert_eq!(
        ids,
        ["functions.look:0", "functions.look:1", "functions.look:2"]
    );
}

#[test]
fn a_request_that_needs_no_change_is_not_copied() {
    let call = json!({"type": "tool-call", "id": "c", "name": "look", "arguments": "{}"});
    let source = Arc::new(request(json!({"tools": [{"name": "look"}], "messages": [
        {"role": "user", "content": "hi"},
        {"role": "assistant", "content": [call]},
        {"role": "tool", "toolCallId": "c", "content": "seen"},
    ]})));
    let fitted = fitted(&source, Api::Anthropic).request;
    assert!(Arc::ptr_eq(&source.tools, &fitted.tools));
    for (at, message) in source.messages.iter().enumerate() {
        assert!(Arc::ptr_eq(message, &fitted.messages[at]));
    }
}

#[test]
fn arguments_that_are_too_deep_for_a_cli_go_as_text() {
    let call = ToolCall {
        id: "c".into(),
        name: "look".into(),
        arguments: format!("{}1{}", r#"{"a":"#.repeat(120), "}".repeat(120)),
    };
    assert_eq!(call.input()["unparsed_arguments"], call.arguments);
}
