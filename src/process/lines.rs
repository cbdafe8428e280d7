//! Lines of JSON text from a pipe, of bounded length.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, BufReader};

use crate::json::repair_surrogates;

/// A parsed value takes some 70 bytes, so a line of tiny ones would otherwise need many times its size in memory.
const MAX_VALUES: usize = 4_000_000;

#[derive(Debug, thiserror::Error)]
pub enum LineError {
    #[error("a line is longer than the limit of {0} bytes")]
    TooLong(usize),
    #[error("a line holds more than the limit of {MAX_VALUES} JSON values")]
    TooDense,
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct Lines<R> {
    reader: BufReader<R>,
    limit: usize,
    partial: Vec<u8>,
    /// Inside a line that has been reported as too long.
    skipping: bool,
    /// Inside a frame with a header: its length, with the blank line before it.
    expected: Option<usize>,
}

/// How a program sets its frames apart.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Framing {
    #[default]
    Lines,
    /// Each follows a `Content-Length` header and a blank line, as in the Language Server Protocol.
    Headers,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(reader: R, limit: usize) -> Self {
        Self {
            reader: BufReader::with_capacity(64 << 10, reader),
            limit,
            partial: Vec::new(),
            skipping: false,
            expected: None,
        }
    }

    /// The next line that is not blank, or `None` at the end. Cancel-safe.
    ///
    /// A byte order mark and a final CR are dropped; invalid UTF-8 and lone surrogates become U+FFFD. A line is
    /// reported as soon as it passes the limit, and reading can go on with the one after it.
    pub async fn next(&mut self) -> Result<Option<String>, LineError> {
        loop {
            let buffer = self.reader.fill_buf().await?;
            let at_end = buffer.is_empty();
            let newline = memchr::memchr(b'\n', buffer);
            let piece = &buffer[..newline.unwrap_or(buffer.len())];
            let consumed = piece.len() + usize::from(newline.is_some());
            let too_long = !self.skipping && self.partial.len() + piece.len() > self.limit;
            if !self.skipping && !too_long {
                self.partial.extend_from_slice(piece);
            }
            self.reader.consume(consumed);
            self.skipping = (self.skipping || too_long) && newline.is_none();
            if too_long {
                self.partial = Vec::new();
                return Err(LineError::TooLong(self.limit));
            }
            if newline.is_some() || at_end {
                let line = self.take_partial()?;
                if line.is_some() || at_end {
                    return Ok(line);
                }
            }
        }
    }

    /// The same for [`Framing::Headers`]. Other lines before a header are passed over.
    pub async fn next_sized(&mut self) -> Result<Option<String>, LineError> {
        let expected = loop {
            if let Some(expected) = self.expected {
                break expected;
            }
            let Some(line) = self.next().await? else {
                return Ok(None);
            };
            let length = line
                .strip_prefix("Content-Length: ")
                .and_then(|digits| digits.parse::<usize>().ok());
            if length.is_some_and(|length| length > self.limit) {
                return Err(LineError::TooLong(self.limit));
            }
            self.expected = length.map(|length| length + "\r\n".len());
        };
        while self.partial.len() < expected {
            let buffer = self.reader.fill_buf().await?;
            if buffer.is_empty() {
                return Ok(None);
            }
            let count = buffer.len().min(expected - self.partial.len());
            self.partial.extend_from_slice(&buffer[..count]);
            self.reader.consume(count);
        }
        self.expected = None;
        self.partial.drain(.."\r\n".len());
        Ok(Some(self.take_partial()?.unwrap_or_default()))
    }

    fn take_partial(&mut self) -> Result<Option<String>, LineError> {
        match decode(std::mem::take(&mut self.partial)) {
            Some(line) if line.len() > MAX_VALUES && count_values(&line) > MAX_VALUES => {
                Err(LineError::TooDense)
            }
            line => Ok(line),
        }
    }
}

fn decode(mut bytes: Vec<u8>) -> Option<String> {
    if bytes.starts_with("\u{feff}".as_bytes()) {
        bytes.drain(..3);
    }
    bytes.truncate(bytes.trim_ascii_end().len());
    repair_surrogates(&mut bytes);
    let line = String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    Some(line).filter(|line| !line.is_empty())
}

/// Counts the commas and opening brackets outside strings.
fn count_values(json: &str) -> usize {
    let bytes = json.as_bytes();
    let mut count = 0;
    let mut outside_from = Some(0);
    let backslashes_before = |at: usize| {
        bytes[..at]
            .iter()
            .rev()
            .take_while(|&&byte| byte == b'\\')
            .count()
    };
    for at in memchr::memchr_iter(b'"', bytes)
        .filter(|&at| backslashes_before(at) % 2 == 0)
        .chain([bytes.len()])
    {
        match outside_from.take() {
            Some(from) => {
                count += bytes[from..at]
                    .iter()
                    .filter(|byte| matches!(byte, b',' | b'[' | b'{'))
                    .count()
            }
            None => outside_from = Some(at),
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use tokio::io::AsyncWriteExt;

    use super::*;

    /// Reads `bytes` through a pipe that carries `step` of them at a time. A line that is too long reads as `!`.
    fn read(bytes: &[u8], step: usize, limit: usize) -> Vec<String> {
        let (mut writer, reader) = tokio::io::duplex(step);
        let write = async move { writer.write_all(bytes).await.unwrap() };
        let read = async {
            let mut lines = Lines::new(reader, limit);
            let mut all = Vec::new();
            while let Some(line) = lines.next().await.unwrap_or_else(|_| Some("!".into())) {
                all.push(line);
            }
            all
        };
        tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap()
            .block_on(async { tokio::join!(write, read).1 })
    }

    #[test]
    fn lines_come_clean() {
        let bytes =
            b"\xef\xbb\xbfa\r\n\r\n\n\xe4\xb8\xad\xff\n\"\\ud83d\"\nfar too long for it\nlast";
        assert_eq!(
            read(bytes, 1, 10),
            ["a", "中\u{fffd}", "\"\\ufffd\"", "!", "last"]
        );
    }

    #[test]
    fn punctuation_inside_strings_is_no_value() {
        assert_eq!(count_values(r#"[",[\",{","\\",{}]"#), 4);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_size_of_reads_does_not_matter(text in "[a中\r\n]{0,40}", step in 1..9usize) {
            prop_assert_eq!(read(text.as_bytes(), step, 8), read(text.as_bytes(), 1000, 8));
        }
    }

    #[tokio::test]
    async fn frames_with_headers_come_whole_in_reads_of_any_size() {
        let text = "A notice\nContent-Length: 9\r\n\r\n{\"é\":\n1}Content-Length: 2\r\n\r\n{}Content-Length: 99\r\n\r\n";
        for size in 1..text.len() {
            let (mut writer, reader) = tokio::io::duplex(size);
            tokio::spawn(async move {
                tokio::io::AsyncWriteExt::write_all(&mut writer, text.as_bytes()).await
            });
            let mut frames = Lines::new(reader, 50);
            assert_eq!(frames.next_sized().await.unwrap().unwrap(), "{\"é\":\n1}");
            assert_eq!(frames.next_sized().await.unwrap().unwrap(), "{}");
            assert!(matches!(
                frames.next_sized().await,
                Err(LineError::TooLong(50))
            ));
        }
    }
}
