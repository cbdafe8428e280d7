//! How large an image may be, and how many have to go when a request holds too many.

use serde::Deserialize;

use crate::dsh::{Block, Code, Failure, ImageTarget, Message, Request, Role};

/// DSH lets one message have 20 images. Four more shares of a request are left for its text.
const SHARES_OF_A_REQUEST: usize = 24;

/// What a vendor takes. Images count as the base64 that is sent.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ImageLimits {
    /// Pixels, in width and in height.
    pub side: u32,
    pub bytes_each: usize,
    pub count: usize,
    /// Of the whole request, text included.
    pub request_bytes: usize,
}

impl ImageLimits {
    /// What the shim fits each image to. It does not depend on the history, so an image is the same at every step.
    pub fn target(&self) -> ImageTarget {
        let base64_bytes = self
            .bytes_each
            .min(self.request_bytes / SHARES_OF_A_REQUEST);
        ImageTarget {
            max_side: self.side,
            max_bytes: base64_bytes / 4 * 3,
        }
    }
}

/// The sizes of a request's images, oldest first.
struct Sizes {
    all: Vec<usize>,
    /// How many of them the model has already answered.
    seen: usize,
}

impl Sizes {
    fn of(request: &Request) -> Self {
        let mut sizes = Self {
            all: Vec::new(),
            seen: 0,
        };
        for message in &request.messages {
            match message.role {
                Role::Assistant => sizes.seen = sizes.all.len(),
                Role::User => sizes
                    .all
                    .extend(message.images().map(|image| image.base64.len())),
            }
        }
        sizes
    }

    /// How many of the oldest have to go for the rest to be within both limits.
    fn excess(&self, count: usize, bytes: usize) -> usize {
        let totals = self.all.iter().rev().scan(0, |total, size| {
            *total += size;
            Some(*total)
        });
        self.all.len()
            - totals
                .take(count)
                .take_while(|total| *total <= bytes)
                .count()
    }

    /// Leaving images out costs the prompt cache, so it frees half the room at once. For that it takes no image that
    /// the model has yet to see.
    fn to_offload(&self, count: usize, bytes: usize) -> usize {
        match self.excess(count, bytes) {
            0 => 0,
            needed => self.excess(count / 2, bytes / 2).min(self.seen).max(needed),
        }
    }
}

/// Asks for old images to be left out if the vendor would refuse the request.
pub fn check(request: &Request, limits: &ImageLimits) -> Result<(), Failure> {
    let sizes = Sizes::of(request);
    if sizes.all.is_empty() {
        return Ok(());
    }
    let room = limits
        .request_bytes
        .saturating_sub(bytes_beside_images(request));
    match sizes.to_offload(limits.count, room) {
        0 => Ok(()),
        count => Err(offload(count)),
    }
}

/// A vendor or a gateway may take less than its backend declares. Then images go, at least half of their bytes at a time.
pub fn after_refusal(request: &Request, failure: Failure) -> Failure {
    if failure.code != Code::RequestTooLarge {
        return failure;
    }
    let sizes = Sizes::of(request);
    match sizes.excess(usize::MAX, sizes.all.iter().sum::<usize>() / 2) {
        0 => failure,
        count if sizes.seen == 0 => offload(count),
        count => offload(count.min(sizes.seen)),
    }
}

fn offload(count: usize) -> Failure {
    let message = format!(
        "The images do not fit in one request. Leave out the oldest {count}, or compact the conversation."
    );
    Failure {
        offload_images: Some(count),
        ..Failure::new(Code::ImageOffloadRequired, message)
    }
}

/// An estimate from above.
fn bytes_beside_images(request: &Request) -> usize {
    /// What a CLI adds: its settings, and the metadata of the request.
    const ENVELOPE: usize = 64 << 10;
    const AROUND_A_BLOCK: usize = 200;
    fn of_block(block: &Block) -> usize {
        let own = match block {
            Block::Text(text) | Block::Reasoning(text) => text.len(),
            Block::Image(_) => 0,
            Block::ToolCall(call) => call.arguments.len(),
            Block::ToolResult(result) => result.content.iter().map(of_block).sum(),
        };
        own + AROUND_A_BLOCK
    }
    let of_message = |message: &Message| message.blocks.iter().map(of_block).sum::<usize>();
    let messages: usize = request
        .messages
        .iter()
        .map(|message| of_message(message))
        .sum();
    let tools: usize = request
        .tools
        .iter()
        .map(|tool| tool.description.len() + tool.schema_json.len())
        .sum();
    let text = request.system.len() + tools + messages;
    // Escapes in JSON, and the signatures of reasoning.
    text + text / 2 + ENVELOPE
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing;

    const MB: usize = 1_000_000;
    const LIMITS: ImageLimits = ImageLimits {
        side: 2000,
        bytes_each: 5 * MB,
        count: 8,
        request_bytes: 10 * MB + MB / 2,
    };

    /// A request with `seen` images before an answer, and `new` ones in a result after it.
    fn request(seen: usize, new: usize, bytes: usize) -> Request {
        let images = |count| {
            Value::from(vec![
                json!({"type": "image", "data": "A".repeat(bytes)});
                count
            ])
        };
        testing::request(json!({"messages": [
            {"role": "user", "content": images(seen)},
            {"role": "assistant", "content": "Seen."},
            {"role": "tool", "toolCallId": "c", "content": images(new)},
        ]}))
    }

    #[test]
    fn old_images_go_until_half_the_room_is_free_and_new_ones_only_if_they_must() {
        for (seen, new, bytes, expected) in [
            (7, 1, 4, None),
            (8, 1, 4, Some(5)),
            (2, 7, 4, Some(2)),
            (2, 9, 4, Some(3)),
            (4, 1, 2 * MB, None),
            (5, 1, 2 * MB, Some(4)),
            (0, 6, 2 * MB, Some(1)),
        ] {
            let asked = check(&request(seen, new, bytes), &LIMITS)
                .err()
                .and_then(|failure| failure.offload_images);
            assert_eq!(
                asked, expected,
                "{seen} seen and {new} new, of {bytes} bytes"
            );
        }
    }

    #[test]
    fn a_refusal_for_size_costs_images_if_there_are_any() {
        let refusal = Failure::new(Code::RequestTooLarge, "Too large.");
        for (seen, new, expected) in [
            (5, 1, Some(3)),
            (1, 5, Some(1)),
            (0, 1, Some(1)),
            (0, 0, None),
        ] {
            assert_eq!(
                after_refusal(&request(seen, new, 4), refusal.clone()).offload_images,
                expected
            );
        }
        let other = Failure::new(Code::Server, "Down.");
        assert_eq!(after_refusal(&request(1, 1, 4), other.clone()), other);
    }
}
