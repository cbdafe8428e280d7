//! What can go wrong with a process. No message quotes what the process wrote.

use std::{io, path::PathBuf, process::ExitStatus, sync::Arc};

use super::{lines::LineError, mailbox::Refused};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{title} ({}) did not start in {}: {error}", program.display(), cwd.display())]
    NotStarted {
        title: Arc<str>,
        program: PathBuf,
        cwd: PathBuf,
        error: io::Error,
    },
    #[error("{title} takes no input: {why}")]
    NoInput { title: Arc<str>, why: Refused },
    #[error("A frame for {title} cannot be written: {error}")]
    NoJson {
        title: Arc<str>,
        error: serde_json::Error,
    },
    #[error("{title} wrote output that cannot be read: {error}")]
    Unreadable { title: Arc<str>, error: LineError },
    #[error("{title} closed its output")]
    Silent { title: Arc<str> },
    /// `stderr` is filled in only for a program that has seen no conversation.
    #[error("{title} ended ({status})")]
    Ended {
        title: Arc<str>,
        status: ExitStatus,
        stderr: String,
    },
    #[error("dsh-llmd cannot write to {}: {error}", folder.display())]
    Unwritable { folder: PathBuf, error: io::Error },
}
