//! DSH's messages as the content of user frames, the only input that the CLI takes. Pure.

use std::sync::Arc;

use crate::{
    driver::Step,
    dsh::{Block, Image, Message},
    fit::transcript::{self, Part},
    protocols::messages::{Content, ImageSource},
};

/// The CLI reads the files that a frame's last block names with `@`, and looks at no other block.
const CLOSING: &str = "(End of message.)";
/// Half the CLI's limit on a frame.
const FRAME_BYTES: usize = 32 << 20;

/// The content of one frame each. Only the last is to ask the model.
pub fn frames<'a>(messages: &'a [Arc<Message>], step: &Step) -> Vec<Vec<Content<'a>>> {
    let mut frames: Vec<Vec<Content>> = Vec::new();
    let mut room = 0;
    for block in blocks(messages, step) {
        let bytes = match &block {
            Content::Image {
                source: ImageSource::Base64 { data, .. },
            } => data.len(),
            text => text.as_text().map_or(0, str::len),
        };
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
        let last = frame.last().and_then(Content::as_text);
        if last.is_some_and(|text| text.contains('@')) {
            frame.push(Content::text(CLOSING));
        }
    }
    frames
}

fn blocks<'a>(messages: &'a [Arc<Message>], step: &Step) -> Vec<Content<'a>> {
    let image = |image: &'a Image| match step.model.images {
        true => Content::image(image),
        false => Content::text("[An image was here. This model takes no images.]"),
    };
    if transcript::is_plain(messages) {
        let blocks = messages.iter().flat_map(|message| &message.blocks);
        let plain = blocks.filter_map(|block| match block {
            Block::Image(picture) => Some(image(picture)),
            other => Content::plain(other),
        });
        return plain.collect();
    }
    let parts = transcript::render(messages, &step.names).into_iter();
    let rendered = parts.filter_map(|part| match part {
        Part::Text(text) => (!text.is_empty()).then(|| Content::text(text)),
        Part::Image(picture) => Some(image(picture)),
    });
    rendered.collect()
}
