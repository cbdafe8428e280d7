//! One model request made by a command, on the same path as DSH's.

use std::{io, sync::Arc};

use tokio_util::sync::CancellationToken;

use super::Result;
use crate::{
    adapter::{Driver, Routes, Sink},
    seam::{Block, Chunk, Failure, FinishReason, Message, Model, Request, Role},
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

/// Whether all of a backend's models run on other backends, so that it has no program or login of its own.
pub fn only_delegates(driver: &Driver) -> bool {
    driver
        .adapter
        .configured_models()
        .is_some_and(|models| models.iter().all(|model| model.delegate.is_some()))
}

/// The model that the CLI of `route` would use by itself, or the first that the config lists if it hides that one.
pub async fn usual_model(routes: &Routes, route: &str) -> std::result::Result<Model, Failure> {
    let (_, default) = routes.default_model(route).await?;
    let listed = routes.list(route).await?;
    Ok(listed
        .into_iter()
        .min_by_key(|model| (model.delegate.is_some(), model.id != default.id))
        .unwrap_or(default))
}
