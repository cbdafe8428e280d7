//! A process's error as a failure, with what the user can do about it.

use crate::{
    dsh::{Code, Failure},
    process::Error,
};

const DOCTOR: &str = "Run `dsh-llmd doctor`.";
const AGAIN: &str = "Try again; if it recurs, run `dsh-llmd doctor`.";

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match &error {
            Error::NotStarted { .. } => Self::caused(Code::Transport, &error, DOCTOR),
            Error::NoInput { .. } | Error::Silent { .. } => {
                Self::caused(Code::Transport, &error, AGAIN)
            }
            Error::Ended { stderr, .. } => {
                Self::caused(Code::Transport, &error, AGAIN).and_said(stderr)
            }
            Error::NoJson { .. } | Error::Unreadable { .. } => {
                Self::caused(Code::Protocol, &error, DOCTOR)
            }
            Error::Unwritable { .. } => Self::caused(
                Code::InvalidConfig,
                &error,
                "Make it writable, or set XDG_CACHE_HOME.",
            ),
        }
    }
}
