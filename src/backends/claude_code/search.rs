//! One web search, in a process whose only tool is `WebSearch`.
//!
//! It takes two model requests: one in which the model calls the tool, and the tool's own, in which the vendor searches.

use serde::Deserialize;

use super::{
    failure,
    frames::{Frame, TITLE},
    models::ROUTE,
    starter::Starter,
};
use crate::{
    driver::{Found, Listing},
    dsh::Failure,
    protocols::{
        control::{
            Incoming, Link,
            frames::{Line, UserTurn},
        },
        messages::{Body, Content},
    },
};

const TOOL: &str = "WebSearch";
const SYSTEM: &str = "Call the WebSearch tool once, with the user's query exactly as it is given.";
/// Both requests are simple, so they go to the model that costs least, if the account has it.
const MODEL: &str = "haiku";

/// The `user` frame with the tool's result.
#[derive(Deserialize)]
struct Searched {
    tool_use_result: Outcome,
}

#[derive(Deserialize)]
struct Outcome {
    results: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Part {
    /// Of the summary, or the words for a search that failed.
    Text(String),
    Links {
        content: Vec<Page>,
    },
}

#[derive(Deserialize)]
struct Page {
    url: String,
    title: Option<String>,
}

pub async fn run(starter: &Starter, query: &str, listing: &Listing) -> Result<Found, Failure> {
    let launch = starter.launch().await?;
    let launch = launch.args(["--tools", TOOL, "--allowedTools", TOOL]);
    let mut launch = launch.args(["--max-turns", "1"]);
    if listing.find(ROUTE, MODEL).is_some() {
        launch = launch.args(["--model", MODEL]);
    }
    let (mut channel, _) = starter.start_as(launch, SYSTEM).await?;
    let prompt = Content::text(format!("The query: {query}"));
    channel.link.send(&UserTurn::prompt(vec![prompt]))?;
    let mut notice = None;
    loop {
        let line = match channel.next().await? {
            Incoming::Frame(line) => line,
            Incoming::Request { id, .. } => {
                channel.decline(id)?;
                continue;
            }
            Incoming::Reply(_) | Incoming::Served => continue,
        };
        match Frame::parse(&line)? {
            Frame::Echo(body) if body.results().next().is_some() => return read(&line, &body),
            Frame::Notice(failed) => notice = Some(failed),
            Frame::Result(result) if result.is_error || notice.is_some() => {
                let report = failure::report(notice.unwrap_or_default(), result);
                return Err(starter.launcher.failure(report));
            }
            Frame::Result(_) => return Err(Found::not_searched(TITLE, "")),
            _ => {}
        }
    }
}

fn read(line: &Line, body: &Body) -> Result<Found, Failure> {
    if let Some(failed) = body.results().find(|result| result.is_error) {
        return Err(Found::not_searched(TITLE, &failed.content.text()));
    }
    let mut found = Found::default();
    let mut has_searched = false;
    for part in line.read::<Searched>()?.tool_use_result.results {
        match part {
            Part::Text(text) => found.add_text(&text),
            Part::Links { content } => {
                has_searched = true;
                for page in content {
                    found.add_source(page.url, page.title);
                }
            }
        }
    }
    if !has_searched {
        return Err(Found::not_searched(TITLE, found.text()));
    }
    Ok(found)
}
