use serde_json::{Value, json};

use super::*;
use crate::fit::Api;

fn takes(api: Api) -> Takes {
    Takes {
        api,
        ..Takes::default()
    }
}

fn rewritten(schema: &Value, takes: &Takes) -> (Value, String) {
    let tool = Tool {
        name: "look".into(),
        description: String::new(),
        schema_json: schema.to_string(),
    };
    let rewritten = rewrite(&tool, takes);
    (rewritten.schema_json.parse().unwrap(), rewritten.notes)
}

/// What becomes of `property` as the argument `a`.
fn argument(property: Value, takes: &Takes) -> (Value, String) {
    let root = json!({"type": "object", "properties": {"a": property}});
    let (mut schema, notes) = rewritten(&root, takes);
    (schema["properties"]["a"].take(), notes)
}

#[test]
fn a_schema_that_the_api_takes_keeps_its_bytes() {
    let schema = json!({
        "type": "object",
        "properties": {
            "path": {"type": "string", "pattern": "^(?:a|b)+$", "format": "uri", "x-hint": 1},
            "lines": {"type": ["array", "null"], "items": {"$ref": "#/$defs/Line"}, "default": null},
            "next": {"oneOf": [{"$ref": "#"}, {"const": 1}]},
        },
        "required": ["path"],
        "additionalProperties": false,
        "$defs": {"Line": {"type": "integer", "minimum": 1}},
    });
    for api in [Api::Anthropic, Api::Responses, Api::Chat, Api::Unknown] {
        let (fitted, notes) = rewritten(&schema, &takes(api));
        assert_eq!(fitted.to_string(), schema.to_string());
        assert_eq!(notes, "");
    }
}

#[test]
fn older_forms_are_updated_with_no_loss() {
    let text = json!({"type": "string"});
    let number = json!({"type": "number"});
    let cases = [
        (
            json!({"type": "array", "items": [text, number]}),
            json!({"type": "array", "prefixItems": [text, number], "items": {}}),
        ),
        (
            json!({"items": [text], "additionalItems": number}),
            json!({"prefixItems": [text], "items": number}),
        ),
        (
            json!({"type": "array"}),
            json!({"type": "array", "items": {}}),
        ),
        (
            json!({"type": "Float", "minimum": 0, "exclusiveMinimum": true, "exclusiveMaximum": false}),
            json!({"type": "number", "exclusiveMinimum": 0}),
        ),
        (
            json!({"properties": {"b": {"required": true}, "c": {"required": false}}}),
            json!({"properties": {"b": {}, "c": {}}, "required": ["b"]}),
        ),
        (
            json!({"id": "#x", "dependencies": {"b": ["c"], "c": text}}),
            json!({"dependentRequired": {"b": ["c"]}, "dependentSchemas": {"c": text}}),
        ),
    ];
    for (old, new) in cases {
        assert_eq!(argument(old, &takes(Api::Responses)), (new, String::new()));
    }
}

#[test]
fn an_invalid_keyword_goes_into_the_description() {
    let invalid = json!({"type": "any", "minLength": "3", "enum": [], "pattern": "(?i)x", "$ref": "other.json"});
    let (schema, notes) = argument(invalid.clone(), &takes(Api::Anthropic));
    assert_eq!(schema, json!({}));
    let told: Value = notes.split_once("- a: ").unwrap().1.parse().unwrap();
    assert_eq!(told, invalid);
}

#[test]
fn a_root_offers_the_properties_of_all_its_variants() {
    let variant = |kind: &str, key: &str| json!({"properties": {"kind": {"const": kind}, key: {"type": "string"}}, "required": ["kind", key]});
    let variants = json!([variant("a", "name"), variant("b", "code")]);
    let (schema, notes) = rewritten(&json!({"oneOf": variants}), &takes(Api::Anthropic));
    let properties = json!({
        "kind": {"anyOf": [{"const": "a"}, {"const": "b"}]},
        "name": {"type": "string"},
        "code": {"type": "string"},
    });
    assert_eq!(
        schema,
        json!({"type": "object", "properties": properties, "required": ["kind"]})
    );
    assert!(notes.contains(&variants.to_string()));
}

#[test]
fn references_still_lead_to_their_schemas() {
    let node = json!({"type": "object", "properties": {
        "next": {"$ref": "#/definitions/List%3CNode%3E"},
        "size": {"type": "integer"},
        "limit": {"$ref": "#/definitions/List%3CNode%3E/properties/size"},
    }});
    let document = json!({"$ref": "#/definitions/List<Node>", "definitions": {"List<Node>": node}});
    let (schema, notes) = rewritten(&document, &takes(Api::Anthropic));
    let target = |from: &Value, key: &str| {
        let reference = from["properties"][key]["$ref"].as_str().unwrap();
        schema.pointer(&reference[1..]).unwrap()
    };
    assert_eq!(target(target(&schema, "next"), "limit")["type"], "integer");
    assert_eq!(notes, "");

    let (schema, notes) = rewritten(&document, &takes(Api::Gemini));
    let properties = &schema["properties"];
    assert_eq!(properties["limit"], json!({"type": "integer"}));
    assert_eq!(
        properties["next"]["properties"]["next"],
        json!({"type": "object"})
    );
    assert!(notes.contains(&document.to_string()));
}

#[test]
fn references_that_double_at_each_level_do_not_fill_the_memory() {
    let mut document = json!({"$ref": "#/$defs/0", "$defs": {"60": {}}});
    for level in 0..60 {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        document["$defs"][level.to_string()] =
            json!({"anyOf": [next, next], "properties": {"a": next, "b": next}});
    }
    let (schema, _) = rewritten(&document, &takes(Api::Gemini));
    assert!(schema.to_string().len() < 20_000);
}

#[test]
fn gemini_gets_its_subset() {
    let gemini = takes(Api::Gemini);
    let cases = [
        (
            json!({"type": ["string", "null"], "const": "x"}),
            json!({"type": "string", "nullable": true, "enum": ["x"]}),
            "",
        ),
        (
            json!({"type": "integer", "enum": [1, 2]}),
            json!({"type": "integer"}),
            r#"{"enum":[1,2]}"#,
        ),
        (
            json!({"type": "object", "required": ["b"], "additionalProperties": false}),
            json!({"type": "object", "required": []}),
            r#"{"additionalProperties":false,"required":["b"]}"#,
        ),
        (
            json!({"type": "array", "items": [{"type": "number"}, {"type": "number"}]}),
            json!({"type": "array", "items": {"type": "number"}}),
            "prefixItems",
        ),
    ];
    for (given, expected, told) in cases {
        let (schema, notes) = argument(given, &gemini);
        assert_eq!(schema, expected);
        assert!(notes.contains(told) && notes.is_empty() == told.is_empty());
    }
}

#[test]
fn what_a_cli_would_drop_is_told() {
    let mut cli = takes(Api::Responses);
    cli.schema_keywords = Some(["type", "properties"].map(String::from).into());
    let count = json!({"type": "integer", "minimum": 1, "default": 5});
    let (schema, notes) = argument(count.clone(), &cli);
    assert_eq!(schema, json!({"type": "integer"}));
    assert!(notes.ends_with(r#"- a: {"minimum":1,"default":5}"#));

    cli.schema_bytes = Some(10);
    assert!(argument(count.clone(), &cli).1.contains(&count.to_string()));
}
