//! A process tree on Unix: see [`super::supervisor`].

use std::{
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::PathBuf,
};

use tokio::{
    net::unix::{OwnedReadHalf, OwnedWriteHalf},
    process::{Child, Command},
};

use super::locate::Program;

/// The tree ends when this is dropped, or when the daemon dies.
pub struct Leash {
    lifeline: OwnedWriteHalf,
}

impl Drop for Leash {
    /// Tells the supervisor that this is no crash.
    fn drop(&mut self) {
        let _ = rustix::io::write(self.lifeline.as_ref(), b".");
    }
}

pub fn command(program: &Program) -> io::Result<Command> {
    // The link in /proc still works after an upgrade has replaced our file.
    let us = if cfg!(target_os = "linux") {
        PathBuf::from("/proc/self/exe")
    } else {
        std::env::current_exe()?
    };
    let mut command = Command::new(us);
    // In a group of its own, the supervisor survives a Ctrl-C or a group kill that is aimed at DSH.
    command
        .arg0("dsh-llmd")
        .arg(super::supervisor::FLAG)
        .arg(&program.path)
        .process_group(0);
    Ok(command)
}

/// Returns the child, its stderr and its leash.
pub fn spawn(mut command: Command) -> io::Result<(Child, OwnedReadHalf, Leash)> {
    let (ours, theirs) = UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let (stderr, lifeline) = tokio::net::UnixStream::from_std(ours)?.into_split();
    let child = command.stderr(OwnedFd::from(theirs)).spawn()?;
    Ok((child, stderr, Leash { lifeline }))
}
