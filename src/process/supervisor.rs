//! `dsh-llmd --supervise PROGRAM ARGS…`: the small parent that every CLI gets on Unix.
//!
//! No signal tells a child that the daemon was killed: Linux's parent-death signal follows a thread and reaches no
//! grandchild, and macOS has none. So the supervisor's stderr is a socket whose other end only the daemon holds. When
//! that end closes, for whatever reason, the supervisor ends the CLI and everything that it started. The CLI inherits
//! the daemon's pipes, so no byte passes through here.

use std::{
    ffi::OsString,
    fs::File,
    io,
    os::unix::process::CommandExt,
    process::{Command, exit},
    thread,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
    process::{Pid, Signal, WaitOptions, kill_process_group, wait},
};

pub const FLAG: &str = "--supervise";
/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(2);

/// Exits as a shell would: with the program's code, 128 plus its signal, or 127 if it did not start.
pub fn run(program: OsString, args: impl Iterator<Item = OsString>) -> ! {
    // Orphans, even those in a session of their own, become our children and so can be found.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
    let child = Command::new(&program)
        .args(args)
        .process_group(0)
        .spawn()
        .map(|child| Pid::from_child(&child));
    let child = child.unwrap_or_else(|error| {
        eprintln!("cannot run {}: {error}", program.display());
        exit(127)
    });
    // Let go of the pipes, so that each side sees when the other closes them.
    if let Ok(null) = File::open("/dev/null") {
        let _ = (
            rustix::stdio::dup2_stdin(&null),
            rustix::stdio::dup2_stdout(&null),
        );
    }
    thread::spawn(move || {
        while poll(&mut [PollFd::new(&io::stderr(), PollFlags::IN)], None) == Err(Errno::INTR) {}
        // A daemon that lets go writes a byte first. One that died has not interrupted the CLI, which, given time, would
        // take the end of its input for failed tool calls and ask the model again.
        if rustix::io::read(io::stderr(), &mut [0; 1]) == Ok(1) {
            let _ = kill_process_group(child, Signal::TERM);
            thread::sleep(GRACE);
        }
        let _ = kill_process_group(child, Signal::KILL);
    });
    let code = loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == child => {
                break status
                    .exit_status()
                    .or(status.terminating_signal().map(|signal| 128 + signal));
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => break None,
        }
    };
    let _ = kill_process_group(child, Signal::KILL);
    #[cfg(target_os = "linux")]
    kill_orphans();
    exit(code.unwrap_or(1))
}

/// Kills our children until none is left. Each one that dies hands us its own.
#[cfg(target_os = "linux")]
fn kill_orphans() {
    let us = std::process::id().to_string();
    let child_of_ours = |entry: io::Result<std::fs::DirEntry>| {
        let entry = entry.ok()?;
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // `pid (name) state parent …`, where the name may hold anything.
        (String::from_utf8_lossy(&stat)
            .rsplit_once(") ")?
            .1
            .split(' ')
            .nth(1)?
            == us)
            .then_some(pid)
    };
    while wait(WaitOptions::NOHANG).is_ok() {
        let children = std::fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .filter_map(child_of_ours);
        if children
            .filter(|&pid| rustix::process::kill_process(pid, Signal::KILL).is_ok())
            .count()
            == 0
        {
            return;
        }
        let _ = wait(WaitOptions::empty());
    }
}
