//! What a person sees. Colour and progress appear only on a terminal.

use std::{fmt::Display, io, io::Write, time::Duration};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish};
use serde::Serialize;

pub const BOLD: Style = Style::new().bold();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const RED: Style = AnsiColor::Red.on_default();

/// Text that a terminal shows rather than obeys. Each character is judged alone, so a stream may be split anywhere.
pub fn printable(text: &str) -> String {
    const CONTROL_PICTURES: u32 = 0x2400;
    let show = |c: char| match c {
        '\n' | '\t' => Some(c),
        '\r' => None,
        '\0'..' ' => char::from_u32(CONTROL_PICTURES + u32::from(c)),
        _ if c.is_control() => Some(char::REPLACEMENT_CHARACTER),
        _ => Some(c),
    };
    text.chars().filter_map(show).collect()
}

pub fn error(message: &dyn Display) {
    complain(RED, "error", message);
}

pub fn warn(message: &dyn Display) {
    complain(YELLOW, "warning", message);
}

fn complain(style: Style, label: &str, message: &dyn Display) {
    let _ = writeln!(
        anstream::stderr(),
        "{style}{label}:{style:#} {}",
        printable(&message.to_string())
    );
}

/// Prints a line of our own, which may be styled.
pub fn say(line: impl Display) -> io::Result<()> {
    writeln!(anstream::stdout(), "{line}")
}

/// JSON escapes only the control characters below the space, and terminals obey those above DEL too.
pub fn json(value: &impl Serialize) -> io::Result<()> {
    writeln!(
        io::stdout(),
        "{}",
        printable(&serde_json::to_string_pretty(value)?)
    )
}

pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let mut aligned = tabwriter::TabWriter::new(Vec::new());
    writeln!(aligned, "{}", header.join("\t"))?;
    for row in rows {
        writeln!(
            aligned,
            "{}",
            row.map(|cell| printable(&cell).replace(['\n', '\t'], " "))
                .join("\t")
        )?;
    }
    let aligned = aligned.into_inner().map_err(io::Error::other)?;
    let text = String::from_utf8_lossy(&aligned);
    let mut lines = text.lines();
    say(format_args!(
        "{BOLD}{}{BOLD:#}",
        lines.next().unwrap_or_default()
    ))?;
    lines.try_for_each(say)
}

/// Turns on stderr until it is dropped.
pub fn spinner(message: impl Into<String>) -> ProgressBar {
    let spinner = ProgressBar::new_spinner()
        .with_message(printable(&message.into()))
        .with_finish(ProgressFinish::AndClear);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
    spinner
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_control_character_gets_through_but_newline_and_tab() {
        assert_eq!(
            printable("a\x1b]52;c;eA==\x07\u{9b}2J\r\n\t家"),
            "a␛]52;c;eA==␇\u{fffd}2J\n\t家"
        );
        let all: String = ('\0'..='\u{ff}').collect();
        assert_eq!(
            printable(&all)
                .matches(char::is_control)
                .collect::<String>(),
            "\t\n"
        );
    }
}
