//! One tiny tool round on an account. The report gets how it went, and none of the model's words.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tokio::time::{Instant, timeout};

use super::report::{Level, Section};
use crate::{
    commands::{Result, exchange},
    dsh::{Block, Failure, Options, Request, Tool, ToolResult},
    routing::Account,
    session::Manager,
};

const LIMIT: Duration = Duration::from_secs(120);
const TOOL: &str = "get_code";
const SYSTEM: &str = "You are checking that tool calls work.";
const PROMPT: &str = "Call the tool get_code once. Then reply with only the code that it returns.";

pub async fn examine(manager: &Manager, account: &Account, section: &mut Section) {
    let began = Instant::now();
    let session = format!("doctor-{}", uuid::Uuid::new_v4());
    let mut name = account.first_route().to_owned();
    let outcome = timeout(LIMIT, round(manager, account, &session, &mut name)).await;
    manager.session_ended(&session);
    let outcome = outcome
        .unwrap_or_else(|_| Err(format!("It took over {LIMIT:?}. Check the network.").into()));
    let took = began.elapsed();
    let code = outcome
        .as_ref()
        .err()
        .and_then(|error| error.downcast_ref::<Failure>())
        .map(|failure| json!(failure.code));
    section.fact("live", json!({ "model": name, "ok": outcome.is_ok(), "code": code, "ms": took.as_millis() as u64 }));
    match outcome {
        Ok(()) => section.add(Level::Ok, format!("A tool round on {name} took {took:.1?}")),
        Err(error) => {
            let code = code
                .as_ref()
                .and_then(|code| code.as_str())
                .map(|code| format!(" with {code}"))
                .unwrap_or_default();
            section.add(
                Level::Problem,
                format!("A tool round on {name} failed{code}. {error}"),
            )
        }
    };
}

/// Adds the model to `name` as soon as it is known.
async fn round(
    manager: &Manager,
    account: &Account,
    session: &str,
    name: &mut String,
) -> Result<()> {
    let route = account.first_route();
    let model = exchange::usual_model(&manager.routes(), route).await?;
    *name += &format!("/{}", model.id);
    let launcher = &account.driver()?.launcher;
    let cwd = launcher
        .with_files(|files| files.scratch().dir("doctor"))
        .await;
    let options = Options {
        provider: route.into(),
        reasoning_effort: model.efforts.first().cloned(),
        model: model.id,
        session_id: Some(session.into()),
        cwd: Some(cwd.map_err(Failure::from)?),
        ..Options::default()
    };
    let schema_json = json!({ "type": "object", "properties": {} }).to_string();
    let tools = [Tool {
        name: TOOL.into(),
        description: "Returns the code.".into(),
        schema_json,
    }];
    let mut request = Request::new(
        options,
        SYSTEM.into(),
        tools.into(),
        &[exchange::user_message(Block::Text(PROMPT.into()))],
    )?;
    let answer =
        async |request: &Request| exchange::step(manager, request.clone(), async |_| Ok(())).await;

    let calling = Arc::new(answer(&request).await?.message);
    if !calling.calls().any(|call| call.name == TOOL) {
        return Err("The model did not call the tool. Try again; if it recurs, report it.".into());
    }
    // The model cannot know this unless the result reaches it.
    let code = (uuid::Uuid::new_v4().as_fields().0 % 900_000 + 100_000).to_string();
    request.messages.push(calling.clone());
    request.messages.extend(calling.calls().map(|call| {
        let content = vec![Block::Text(code.clone())];
        exchange::user_message(Block::ToolResult(ToolResult {
            call_id: call.id.clone(),
            content,
            is_error: false,
        }))
    }));
    if !answer(&request).await?.message.text().contains(&code) {
        return Err(
            "The model did not repeat the tool's result. Try again; if it recurs, report it."
                .into(),
        );
    }
    Ok(())
}
