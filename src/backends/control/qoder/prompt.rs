//! DSH's messages as the content of user frames, the only input that the CLI takes. Pure.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    adapter::Step,
    backends::control::content,
    seam::{Block, Image, Message, json::Lenient},
    tools::transcript::{self, Part},
};

/// The CLI reads the files that a frame's last block names with `@`, and looks at no other block.
const CLOSING: &str = "(End of message.)";
/// Half the CLI's limit on a frame.
const FRAME_BYTES: usize = 32 << 20;

/// The content of one frame each. Only the last is to ask the model.
pub fn frames(messages: &[Arc<Message>], step: &Step) -> Vec<Vec<Value>> {
    let image = |image: &Image| match step.model.images {
        true => content::image(image),
        false => content::text("[An image was here. This model takes no images.]"),
    };
    let blocks: Vec<_> = if transcript::is_plain(messages) {
        let blocks = messages.iter().flat_map(|message| &message.blocks);
        blocks
            .filter_map(|block| {
                if let Block::Image(picture) = block {
                    Some(image(picture))
                } else {
                    content::plain(block)
                }
            })
            .collect()
    } else {
        let parts = transcript::render(messages, &step.names).into_iter();
        parts
            .filter_map(|part| match part {
                Part::Text(text) => (!text.is_empty()).then(|| content::text(&text)),
                Part::Image(picture) => Some(image(picture)),
            })
            .collect()
    };

    let (mut frames, mut room) = (Vec::<Vec<Value>>::new(), 0);
    for block in blocks {
        let bytes = block["text"].text().len() + block["source"]["data"].text().len();
        match frames.last_mut().filter(|_| bytes <= room) {
            Some(frame) => frame.push(block),
            None => {
                frames.push(vec![block]);
                room = FRAME_BYTES;
            }
        }
        room = room.saturating_sub(bytes);
    }
    for frame in &mut frames {
        if frame
            .last()
            .is_some_and(|block| block["text"].text().contains('@'))
        {
            frame.push(content::text(CLOSING));
        }
    }
    frames
}
