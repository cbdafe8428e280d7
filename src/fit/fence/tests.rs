use proptest::prelude::*;

use super::*;
use crate::testing::request;

/// In the tables, `CALL` stands for this fence and `BODY` for its middle line.
const CALL: &str = "```dsh-tool\n[{\"name\":\"a\"}]\n```";
const BODY: &str = "[{\"name\":\"a\"}]";

/// Markdown with no call in it and no block left open.
const BALANCED: &[&str] = &[
    "Plain é text, ~~struck~~ and `code`.",
    "```js\nx\n```",
    "```a```",
    "1. ```sh\n   ls\n   ```",
    "- Run:\n\n  ```\n  ls\n  ```",
    "Run this: ```sh\nls\n```",
    "```\nerror: no such name\n  foo(bar)\n~~~~~~\n```",
    "a.c:1: error\n    int x = y;\n    ~~~~~~",
    "```markdown\n# Title\n```sh\nls\n```\n```",
    "```markdown\nRun:\n```\nls\n```\nDone.\n```",
    "````md\n```js\nnever closed\n````",
    "Close a block with ```",
    // Examples.
    "````\nCALL\n````",
    "````text\nLike so:\nCALL\nor so:\nCALL\n````",
    "```text\nCALL\nCALL\n```",
    "```\nCALL\n```",
    "~~~\nCALL\n~~~",
    "Example:\n~~~~~~\nCALL\n~~~~~~",
    "~~~\n```dsh-tool\nBODY\n~~~",
    "````\n```dsh-tool\nBODY\n````",
    "```markdown\n```sh\nls\n```\nCALL\n```",
    "```python\nPROMPT = \"\"\"\nCALL\n\"\"\"\n```",
    "```js\nconst fence = '```dsh-tool[{\"name\":\"a\"}]```';\n```",
    "- ````\n  ```dsh-tool\n  BODY\n  ```\n  ````",
    "For example: ```text\nCALL\n```",
    "Like this:\n\n    ```dsh-tool\n    BODY\n    ```",
    "Like this:\n\t```dsh-tool\n\tBODY\n\t```",
    "- Like this:\n\n      ```dsh-tool\n      BODY\n      ```",
    "1. Write:\n    ```dsh-tool\n    BODY\n    ```\n2. Wait.",
    "> ```dsh-tool\n> BODY\n> ```",
    "- > ```dsh-tool BODY```",
    "<think>\nI could write\nCALL\nbut no.\n</think>",
    "<!--\nCALL\n-->",
    // Mentions.
    "Use a ```dsh-tool block, or ``dsh-tool\n or ```dsh-tools",
    "A call starts with ```dsh-tool\nand holds JSON.",
    "It starts with ```dsh-tool\n[The docs](x) say more.",
    "It starts with ```dsh-tool",
    "Write ```dsh-tool BODY``` to call it.",
    "```dsh-tool BODY``` is the short form.",
    "Write `` ```dsh-tool BODY``` `` to call it.",
    "| Call | ```dsh-tool BODY``` |",
    "The form is ```dsh-tool [...]```",
];

/// Markdown that leaves a block open, or seems to.
const UNBALANCED: &[&str] = &[
    "```js\nnever closed",
    "```js\nclosedOnItsLine()```",
    "```js\nx\n```python\ny\n```",
    "```js\nx\n```\n```\nThat closer was one too many.",
    "````js\nx\n```\nThat closer was too short.",
    "```markdown\n# Title\n```sh\nls\n```",
    "- ```sh\n  ls",
    "error: no such name\nfoo(bar)\n~~~~~~",
    "Title\n~~~~~",
    "<think>\nIt never ends.",
    "```text\nCALL\nThat example shared its closer.",
];

fn expand(text: &str) -> String {
    text.replace("CALL", CALL).replace("BODY", BODY)
}

/// The text of the deltas, with each call as `<name arguments>`.
fn scan<'a>(deltas: impl IntoIterator<Item = &'a str>) -> String {
    let mut scanner = Scanner::default();
    let mut pieces: Vec<_> = deltas
        .into_iter()
        .flat_map(|delta| scanner.push(delta))
        .collect();
    pieces.extend(scanner.finish());
    let shown = |piece| match piece {
        Piece::Text(text) => text,
        Piece::Call { name, .. } if name == MALFORMED => "<malformed>".into(),
        Piece::Call { name, .. } if name == NOT_RUN => "<not run>".into(),
        Piece::Call { name, arguments } => format!("<{name} {arguments}>"),
    };
    pieces.into_iter().map(shown).collect()
}

#[track_caller]
fn check(answer: &str, expected: &str) {
    for line_end in ["\n", "\r\n"] {
        let answer = expand(answer).replace('\n', line_end);
        let expected = expand(expected).replace('\n', line_end);
        assert_eq!(scan([&*answer]), expected, "{answer:?}");
        assert_eq!(
            scan(answer.split_inclusive(|_| true)),
            expected,
            "{answer:?}"
        );
    }
}

#[test]
fn fences_become_calls() {
    for (answer, expected) in [
        ("Look.\nCALL\nThen é.", "Look.\n<a {}>Then é."),
        ("Look.CALL\n\nCALL\n", "Look.<a {}><a {}>"),
        ("1. Read:\n   CALL\n2. Wait.", "1. Read:\n   <a {}>2. Wait."),
        ("- CALL", "- <a {}>"),
        ("<think>Hm.</think>CALL", "<think>Hm.</think><a {}>"),
        ("<think>\nHm.</think>CALL", "<think>\nHm.</think><a {}>"),
        (
            r#"```dsh-tool{"name":"a","input":{"x":"\"```\\"}}```"#,
            r#"<a {"x":"\"```\\"}>"#,
        ),
        (
            "```` dsh-tool \n[{\"name\":\"a\"},{\"name\":\"b\",\"arguments\":\"{x\"}]\n````",
            "<a {}><b {x>",
        ),
        ("~~~dsh-tool\nBODY\n~~~", "<a {}>"),
        ("```DSH_TOOL\nBODY\n```", "<a {}>"),
        ("```json dsh-tool\nBODY```", "<a {}>"),
        ("```dsh-tool BODY```\nCALL\nDone.", "<a {}><a {}>Done."),
        ("```dsh-tool\nBODY", "<a {}>"),
        ("```dsh-tool\nBODY\n``", "<a {}>"),
        ("```dsh-tool\nBODY\nCALL", "<a {}><a {}>"),
        ("```js\nx\nCALL\n\nCALL\n", "```js\nx\n<a {}><a {}>"),
    ] {
        check(answer, expected);
    }
}

#[test]
fn digits_reach_dsh_unchanged() {
    let arguments = r#"{"x":[943.4820754716981,1.0,12345678901234567890123,1e-7]}"#;
    let answer = format!("```dsh-tool\n{{\"name\":\"a\",\"arguments\":{arguments}}}\n```");
    check(&answer, &format!("<a {arguments}>"));
}

#[test]
fn a_malformed_fence_becomes_a_call_for_dsh_to_reject() {
    for body in [
        "",
        "[{\"name\":\"a",
        "[{\"name\":\"a\"},{}]",
        "7",
        "{\"name\":\"a\",\"path\":\"x\"}",
        "oops",
    ] {
        let answer = format!("```dsh-tool\n{body}\n```\nAfter.");
        check(&answer, "<malformed>After.");
    }
    check(
        "```js\nx\n```dsh-tool\n[{oops}]\n```",
        "```js\nx\n<malformed>",
    );
}

#[test]
fn examples_and_mentions_stay_text() {
    for text in BALANCED {
        check(text, text);
        let answer = format!("{text}\nCALL\nAfter.");
        check(&answer, &format!("{text}\n<a {{}}>After."));
    }
}

#[test]
fn a_call_ends_an_answer_whatever_was_left_open() {
    for text in UNBALANCED {
        check(text, text);
        check(&format!("{text}\nCALL\n"), &format!("{text}\n<a {{}}>"));
    }
}

#[test]
fn in_doubt_nothing_runs_and_the_model_is_told() {
    for text in [
        "```text\nCALL",
        "````\nNever closed.\nCALL\n",
        "```markdown\n# Calls\nCALL",
        "```js\nx\nCALL\nI will wait.",
        "1. Read:\n    ```dsh-tool\n    BODY\n    ```",
        "I would write ```dsh-tool BODY```",
    ] {
        check(text, &format!("{text}<not run>"));
    }
}

#[test]
fn only_what_may_be_a_call_is_held_back() {
    for (text, held) in [
        ("a `b` c ``", "``"),
        ("```python\nx", ""),
        ("```json\n[{", ""),
        ("It opens with ```dsh-tool\nand", ""),
        ("    ```dsh-tool\n    [{", ""),
        ("```js\nx\nCALL\n", "CALL\n"),
        ("```js\nx\nCALL\nM", ""),
    ] {
        let mut scanner = Scanner::default();
        let given = expand(text.strip_suffix(held).unwrap());
        assert_eq!(scanner.push(&expand(text)), [Piece::Text(given)]);
        assert_eq!(scanner.held_bytes(), expand(held).len());
    }
}

/// Each of these takes minutes if anything is read again for each character or fence.
#[test]
fn long_answers_take_linear_time() {
    for (start, unit) in [
        ("", "`"),
        ("", "- "),
        ("", "```a\n"),
        ("", "x ```dsh-tool[x "),
        ("```dsh-tool\n", "`` "),
        ("x ```dsh-tool\n", " "),
        ("```js\nx\n", "CALL\n"),
    ] {
        let unit = expand(unit);
        let answer = start.to_owned() + &unit.repeat(300_000 / unit.len());
        assert!(!scan([&*answer]).is_empty());
    }
}

fn history_of(name: &str, arguments: &str) -> String {
    let text = json!({"type": "text", "text": "Look."});
    let call = json!({"type": "tool-call", "id": "1", "name": name, "arguments": arguments});
    let request = request(json!({"messages": [{"role": "assistant", "content": [text, call]}]}));
    as_text(&request.messages[0], &NameRules::PLAIN).text()
}

#[test]
fn the_history_shows_no_call_that_the_model_did_not_write() {
    assert_eq!(history_of(NOT_RUN, "{}"), "Look.");
    let malformed = history_of(MALFORMED, r#"{"block":"oops"}"#);
    assert!(malformed.ends_with("```dsh-tool\noops\n```"));
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn of_any_document_only_the_last_fence_runs(
        parts in prop::collection::vec(prop::sample::select(BALANCED), 0..6),
        open in prop::option::of(prop::sample::select(UNBALANCED)),
    ) {
        // A paragraph ends a list, which would change what the next part's indentation means.
        let parts: Vec<_> = parts.into_iter().chain(open).collect();
        let text = parts.join("\n\nNext.\n\n");
        check(&text, &text);
        check(&format!("{text}\n\nCALL"), &format!("{text}\n\n<a {{}}>"));
    }

    #[test]
    fn any_text_reads_the_same_in_any_deltas(
        answer in r#"(`|```|```dsh-tool|~~~|\n|\n| |- |>|"|\\|\[|\]|\{"name":"a"\}|é|x){0,24}"#,
        size in 1..8usize,
    ) {
        let whole = scan([&*answer]);
        let chars: Vec<_> = answer.chars().collect();
        let deltas: Vec<String> = chars.chunks(size).map(String::from_iter).collect();
        prop_assert_eq!(&scan(deltas.iter().map(String::as_str)), &whole);
        prop_assert!(answer.contains(TAG) || whole == answer);
    }

    #[test]
    fn a_call_that_ends_an_answer_is_never_lost_in_silence(
        before in r#"(`|```|````|```md|```dsh-tool|~~~|<think>|\n|\n| |- |>|"|\[|\{|é|x){0,16}"#,
    ) {
        let read = scan([&*format!("{before}\n{CALL}")]);
        let endings = ["<a {}>", "<not run>", "<malformed>"];
        prop_assert!(endings.iter().any(|ending| read.ends_with(ending)), "{read:?}");
    }

    #[test]
    fn a_written_call_reads_back(value in r#"(`|```|dsh-tool|\n|"|\\|é){0,12}"#) {
        let arguments = json!({ "x": value }).to_string();
        let read = scan([&*history_of("a", &arguments)]);
        prop_assert!(read.ends_with(&format!("<a {arguments}>")), "{read:?}");
    }
}
