//! One model request made by a command, on the same path as DSH's.

use std::{io, sync::Arc};

use tokio_util::sync::CancellationToken;

use super::Result;
use crate::{
    driver::{DEFAULT_MODEL, Model, Sink},
    dsh::{Block, Chunk, Failure, FinishReason, Message, Request, Role},
    routing::{Need, Routes, Wait},
    session::Manager,
};

pub struct Reply {
    pub message: Message,
    /// Whether the model ran into its output limit.
    pub cut: bool,
}

/// Runs one step and hands each piece of its text to `on_text`.
pub async fn step(
    manager: &Manager,
    request: Request,
    mut on_text: impl AsyncFnMut(&str) -> io::Result<()>,
) -> Result<Reply> {
    let request = Arc::new(request);
    let sink = Sink::new(request.clone());
    let read = async {
        let mut blocks = Vec::new();
        loop {
            sink.readable().await;
            for chunk in sink.take() {
                match chunk {
                    Chunk::TextDelta { text, .. } => on_text(&text).await?,
                    Chunk::BlockEnd { block, .. } => blocks.push(block.into()),
                    Chunk::Finish {
                        reason: FinishReason::Error { failure } | FinishReason::Aborted { failure },
                        ..
                    } => {
                        return Err(failure.into());
                    }
                    Chunk::Finish {
                        reason,
                        replay_state,
                    } => {
                        let mut message = Message::new(Role::Assistant, blocks);
                        message.replay = replay_state.unwrap_or_default()["response"].clone();
                        return Ok(Reply {
                            message,
                            cut: reason == FinishReason::MaxTokens,
                        });
                    }
                    _ => {}
                }
            }
        }
    };
    let run = async {
        manager
            .run(request, sink.clone(), CancellationToken::new())
            .await;
        std::future::pending().await
    };
    tokio::select! {
        reply = read => reply,
        never = run => never,
    }
}

pub fn user_message(block: Block) -> Arc<Message> {
    Arc::new(Message::new(Role::User, vec![block]))
}

/// The model that the CLI of `route` would use by itself, or the first that the config lists if it hides that one.
pub async fn usual_model(routes: &Routes, route: &str) -> std::result::Result<Model, Failure> {
    let default = routes.resolve(route, DEFAULT_MODEL, Need::Current).await?;
    let mut listed = routes
        .list(route, Wait::ForFirstList)
        .await?
        .into_iter()
        .map(|entry| entry.model);
    let first = listed.next();
    let by_name = listed.find(|model| model.id == default.model.id);
    Ok(by_name.or(first).unwrap_or(default.model))
}
