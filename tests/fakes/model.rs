//! The fakes' model. It answers `view=DIGEST pid=PID`, and obeys orders in the last thing that it was told:
//! `#calls=N`, `#deltas=N`, `#say=TEXT`, `#env=NAME`, and the faults `#hang`, `#crash`, `#flood` and `#deaf`.

#[path = "view.rs"]
mod view;

use std::{io::Write, process};

pub use view::View;

#[derive(Default)]
pub struct Model {
    pub view: View,
    orders: String,
}

pub struct Answer {
    pub deltas: Vec<String>,
    /// The ids of its calls, all to the tool `probe`.
    pub calls: Vec<String>,
    /// The answer stops after its text, and never ends.
    pub hangs: bool,
}

impl Model {
    pub fn hear(&mut self, kind: &str, text: &str) {
        self.view.see(&[kind, text]);
        self.orders = text.chars().take(200).collect();
    }

    fn order(&self, name: &str) -> Option<&str> {
        self.orders
            .split(' ')
            .find_map(|word| word.strip_prefix('#')?.strip_prefix(name))
            .map(|rest| rest.trim_start_matches('='))
    }

    pub fn answer(&mut self) -> Answer {
        let count = |name| self.order(name).map_or(0, |count| count.parse().unwrap());
        let mut deltas = vec![self.view.report(), format!(" pid={}", process::id())];
        deltas.extend(self.order("say").map(|text| format!(" {text}")));
        deltas.extend(
            self.order("env")
                .map(|name| format!(" {:?}", std::env::var(name).ok())),
        );
        deltas.extend(std::iter::repeat_n(" ok".to_owned(), count("deltas")));
        let calls: Vec<_> = (0..count("calls"))
            .map(|at| format!("toolu_{}_{at}", &self.view.report()[5..]))
            .collect();
        let hangs = ["hang", "crash", "flood"]
            .iter()
            .any(|fault| self.order(fault).is_some());
        self.view.see(&["assistant", &deltas.concat()]);
        calls.iter().for_each(|_| self.view.see(&["call", "probe"]));
        Answer {
            deltas,
            calls,
            hangs,
        }
    }

    /// Called once the answer is out.
    pub fn misbehave(&self) {
        if self.order("crash").is_some() {
            eprintln!("crashed on: {}", self.orders);
            process::exit(3);
        }
        while self.order("flood").is_some() {
            let _ = std::io::stderr().write_all(&[b'!'; 65536]);
        }
        while self.order("deaf").is_some() {
            std::thread::park();
        }
    }
}
