//! Fake CLIs for the tests and benchmarks that need only Rust. Their model reports what it has seen: see `model.rs`.

mod claude;
mod codex;
mod lenient;
mod model;

use std::io::{self, BufRead, BufWriter, Stdout, Write};

use serde_json::Value;

/// NDJSON on stdio.
pub struct Pipe {
    output: BufWriter<Stdout>,
    /// Write as a sloppy program would: CRLF, notices and unknown frames between the real ones, a byte at a time.
    sloppy: bool,
}

impl Pipe {
    pub fn send(&mut self, frame: Value) {
        self.send_text(&frame.to_string().replace("LONE_SURROGATE", "\\ud83d"));
    }

    pub fn send_text(&mut self, line: &str) {
        if !self.sloppy {
            return writeln!(self.output, "{line}").unwrap();
        }
        for byte in
            format!("An update is available!\r\n[1, 2]\n\n{{\"type\":\"novel\"}}\n{line}\r\n")
                .bytes()
        {
            self.output.write_all(&[byte]).unwrap();
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        self.output.flush().unwrap();
    }

    pub fn receive(&mut self) -> Option<Value> {
        self.flush();
        io::stdin()
            .lock()
            .lines()
            .next()
            .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
    }
}

fn main() {
    let pipe = Pipe {
        output: BufWriter::new(io::stdout()),
        sloppy: std::env::var_os("FAKE_SLOPPY").is_some(),
    };
    let has = |word: &str| std::env::args().any(|arg| arg == word);
    if has("debug") {
        println!("{}", codex::catalog());
    } else if has("app-server") {
        codex::run(pipe);
    } else {
        claude::run(pipe);
    }
}
