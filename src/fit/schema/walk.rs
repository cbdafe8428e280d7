//! Rewrites a schema and every schema inside it, keeping count of what the dialect loses.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    dialect::{Dialect, is_plain_char},
    keywords::Kind,
    older,
    references::{Definitions, resolve},
};
use crate::json::Object;

/// References that are written out can make a schema far deeper and larger than its original.
const MAX_DEPTH: usize = 24;
const MAX_COPIES: usize = 200;

pub struct Walk<'a> {
    /// A line for each schema that lost keywords.
    pub lost: Vec<String>,
    /// Whether a part was too deep or too often repeated, so that only the whole original tells of it.
    pub is_cut: bool,
    /// The model's key for each of the host's that had to change.
    pub keys: BTreeMap<String, String>,
    document: &'a Value,
    dialect: Dialect<'a>,
    is_root_reshaped: bool,
    definitions: Definitions<'a>,
    /// The targets of the references that are being written out.
    copying: Vec<&'a Value>,
    copies: usize,
    depth: usize,
}

impl<'a> Walk<'a> {
    pub fn new(document: &'a Value, dialect: Dialect<'a>, is_root_reshaped: bool) -> Self {
        Self {
            lost: Vec::new(),
            is_cut: false,
            keys: BTreeMap::new(),
            document,
            dialect,
            is_root_reshaped,
            definitions: Definitions::default(),
            copying: Vec::new(),
            copies: 0,
            depth: 0,
        }
    }

    pub fn root(&mut self, root: Object) -> Value {
        let mut schema = self.object(root, "");
        if self.dialect.needs_members() {
            schema.entry("properties").or_insert_with(|| json!({}));
        }
        // Rewriting one definition can add others.
        let mut definitions = Object::new();
        while let Some((name, original)) = self.definitions.get(definitions.len()) {
            let definition = self.schema(original, &format!("$defs.{name}"));
            definitions.insert(name, definition);
        }
        if !definitions.is_empty() {
            schema.insert("$defs".into(), definitions.into());
        }
        schema.into()
    }

    pub fn lose(&mut self, path: &str, keywords: Object) {
        if keywords.is_empty() {
            return;
        }
        let rules = Value::from(keywords).to_string();
        // What a reference points to may be gone, or elsewhere.
        self.is_cut |= rules.contains(r##""$ref":"#"##);
        let place = if path.is_empty() { "as a whole" } else { path };
        self.lost.push(format!("- {place}: {rules}"));
    }

    fn schema(&mut self, schema: &Value, path: &str) -> Value {
        match schema {
            Value::Object(_) if self.depth >= MAX_DEPTH => self.is_cut = true,
            Value::Object(object) => return self.object(object.clone(), path).into(),
            Value::Bool(true) => {}
            Value::Bool(false) if self.dialect.passes("not") => return json!({ "not": {} }),
            other => self.lost.push(format!("- {path}: {other}")),
        }
        json!({})
    }

    fn object(&mut self, mut source: Object, path: &str) -> Object {
        let outer_copies = self.copying.len();
        let mut lost = Object::new();
        self.merge_parts(&mut source, &mut lost);
        older::update(&mut source);
        self.use_passed_keywords(&mut source, &mut lost);

        self.depth += 1;
        let mut schema = Object::new();
        for (keyword, value) in source {
            let kind = Kind::of(&keyword);
            if self.dialect.passes(&keyword) && kind.takes(&value) {
                let value = self.value(&keyword, value, path);
                schema.insert(keyword, value);
            } else if kind != Kind::Bookkeeping {
                lost.insert(keyword, value);
            }
        }
        self.depth -= 1;
        self.copying.truncate(outer_copies);

        self.dialect.narrow_values(&mut schema, &mut lost);
        if self.dialect.needs_members() {
            self.add_items(&mut schema, &mut lost);
        }
        self.lose(path, lost);
        schema
    }

    /// Points a reference at the root's `$defs`. Where references or `allOf` do not pass, what they mean is merged in.
    fn merge_parts(&mut self, source: &mut Object, lost: &mut Object) {
        let keeps_references = self.dialect.passes("$ref") && self.dialect.passes("$defs");
        loop {
            let part = if let Some([only]) = source
                .get("allOf")
                .and_then(Value::as_array)
                .map(Vec::as_slice)
                && !self.dialect.passes("allOf")
            {
                let only = only.clone();
                source.shift_remove("allOf");
                only
            } else if let Some(reference) = source
                .get("$ref")
                .map(|value| value.as_str().unwrap_or_default().to_owned())
            {
                let Some(target) = resolve(self.document, &reference) else {
                    return lost.extend(source.shift_remove_entry("$ref"));
                };
                if keeps_references {
                    if reference != "#" || self.is_root_reshaped {
                        let reference = self.definitions.add(&reference, target);
                        source.insert("$ref".into(), reference.into());
                    }
                    return;
                }
                source.shift_remove("$ref");
                self.copy(target)
            } else {
                return;
            };
            for (keyword, value) in part.as_object().into_iter().flatten() {
                let own = source.entry(keyword).or_insert_with(|| value.clone());
                if own != value && Kind::of(keyword) != Kind::Bookkeeping {
                    lost.insert(keyword.clone(), value.clone());
                }
            }
        }
    }

    /// The target of a reference, or only its type where it would hold itself or has been copied too often.
    fn copy(&mut self, target: &'a Value) -> Value {
        let is_open = self.copying.iter().any(|open| std::ptr::eq(*open, target));
        if is_open || self.copies >= MAX_COPIES {
            self.is_cut = true;
            return target
                .get("type")
                .map_or_default(|name| json!({ "type": name }));
        }
        self.copies += 1;
        self.copying.push(target);
        target.clone()
    }

    /// Says with a keyword that passes what one that does not would have said, or as much of it as it can.
    fn use_passed_keywords(&self, source: &mut Object, lost: &mut Object) {
        let mut replace = |old: &str, new: &str, convert: fn(Value) -> Value| {
            if !self.dialect.passes(old)
                && !source.contains_key(new)
                && let Some(value) = source.shift_remove(old)
            {
                source.insert(new.into(), convert(value));
            }
        };
        replace("const", "enum", |value| json!([value]));
        replace("oneOf", "anyOf", |variants| variants);
        if !self.dialect.passes("prefixItems")
            && let Some(first) = source.shift_remove("prefixItems")
        {
            let mut forms = first.as_array().cloned().unwrap_or_default();
            lost.insert("prefixItems".into(), first);
            if let Some(rest) = source.shift_remove("items") {
                forms.extend(rest.is_object().then(|| rest.clone()));
                lost.insert("items".into(), rest);
            }
            forms.dedup();
            match &forms[..] {
                [] => None,
                [only] => source.insert("items".into(), only.clone()),
                _ => source.insert("items".into(), json!({ "anyOf": forms })),
            };
        }
    }

    fn add_items(&self, schema: &mut Object, lost: &mut Object) {
        let is_array = schema.get("type").is_some_and(|name| {
            name == "array"
                || name
                    .as_array()
                    .is_some_and(|names| names.contains(&"array".into()))
        });
        let says_nothing = schema
            .get("items")
            .is_none_or(|items| items.as_object().is_none_or(Object::is_empty));
        if is_array
            && says_nothing
            && let Some(Value::Bool(false)) = schema.insert("items".into(), self.dialect.any_item())
        {
            lost.insert("items".into(), false.into());
        }
    }

    /// The value of a keyword that passes, with its schemas rewritten and its keys renamed.
    fn value(&mut self, keyword: &str, value: Value, path: &str) -> Value {
        match (Kind::of(keyword), value) {
            (Kind::Schema, value @ Value::Object(_)) => self.schema(&value, &inside(path, keyword)),
            (Kind::Schemas, Value::Array(schemas)) => {
                let path = inside(path, keyword);
                let schemas = schemas.iter().enumerate();
                schemas
                    .map(|(at, schema)| self.schema(schema, &format!("{path}[{at}]")))
                    .collect()
            }
            (kind @ (Kind::SchemaByKey | Kind::SchemaByPattern), Value::Object(schemas)) => {
                let mut rewritten = Object::new();
                for (mut key, schema) in schemas {
                    if kind == Kind::SchemaByKey {
                        key = self.key(&key);
                    }
                    let schema = self.schema(&schema, &inside(path, &key));
                    rewritten.insert(key, schema);
                }
                rewritten.into()
            }
            (Kind::Keys, keys) => self.key_list(&keys),
            (Kind::KeysByKey, Value::Object(lists)) => lists
                .iter()
                .map(|(key, keys)| (self.key(key), self.key_list(keys)))
                .collect(),
            (_, value) => value,
        }
    }

    fn key_list(&mut self, keys: &Value) -> Value {
        keys.as_array()
            .into_iter()
            .flatten()
            .map(|key| self.key(key.as_str().unwrap_or_default()))
            .collect()
    }

    /// The key that the model sees. The hash keeps it apart from every other key, and from data.
    fn key(&mut self, key: &str) -> String {
        if self.dialect.takes_key(key) {
            return key.into();
        }
        let plain = key.replace(|c| !is_plain_char(c), "_");
        let hint: String = plain.trim_matches('_').chars().take(48).collect();
        let renamed = format!("{hint}_{:08x}", xxh3_64(key.as_bytes()) >> 32);
        self.keys.insert(key.into(), renamed.clone());
        renamed
    }
}

fn inside(path: &str, name: &str) -> String {
    if path.is_empty() {
        name.into()
    } else {
        format!("{path}.{name}")
    }
}
