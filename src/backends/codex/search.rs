//! One web search, on a thread whose only tool is the vendor's hosted search. It takes one model request.

use serde::Deserialize;

use super::{
    connection::Connection,
    failure,
    frames::{Item, MessageItem, Notice, TITLE},
    items::{Content, InputItem},
    replay::Labels,
    requests::{InjectItems, StartTurn},
};
use crate::{
    driver::{Found, Launcher},
    dsh::Failure,
    hub::Seat,
};

pub const SYSTEM: &str = "Search the web for the user's query. Answer with a brief summary that cites each page you found useful.";

/// An annotation of the type `url_citation`.
#[derive(Deserialize)]
struct Citation {
    url: String,
    title: Option<String>,
}

pub async fn run(
    launcher: &Launcher,
    mut seat: Seat<Connection>,
    query: &str,
    effort: Option<&str>,
) -> Result<Found, Failure> {
    let items = &[InputItem::Message {
        labels: Labels::default(),
        role: "user",
        content: vec![Content::InputText { text: query.into() }],
    }];
    let injected = seat.protocol().request_on(&seat.id, &InjectItems { items });
    seat.server.wait(injected).await?;
    let turn = StartTurn { input: [], effort };
    let started = seat.protocol().request_on(&seat.id, &turn);
    seat.server.wait(started).await?;

    let mut found = Found::default();
    let mut has_searched = false;
    loop {
        match seat.next().await? {
            Notice::Item(Item::WebSearch) => has_searched = true,
            Notice::Item(Item::Message(message)) if message.role == "assistant" => {
                add(&mut found, message);
            }
            Notice::Error(notice) => {
                return Err(launcher.failure(failure::report(&notice.error, notice.will_retry)));
            }
            Notice::ResponseCompleted(_) | Notice::TurnCompleted(_) => break,
            _ => {}
        }
    }
    if !has_searched {
        return Err(Found::not_searched(TITLE, ""));
    }
    Ok(found)
}

fn add(found: &mut Found, message: MessageItem) {
    for part in message.content {
        found.add_text(&part.text);
        let annotations = part.annotations.as_array().into_iter().flatten();
        for citation in annotations.flat_map(Citation::deserialize) {
            found.add_source(citation.url, citation.title);
        }
    }
}
