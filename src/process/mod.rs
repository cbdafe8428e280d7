//! Finding, starting and ending process trees, and bounded lines over their pipes. Knows no protocol and no preset.

mod background;
mod child;
mod cmd_shim;
mod error;
mod lines;
mod locate;
pub mod mailbox;
mod paths;
pub mod private;
mod scratch;
mod stderr;
#[cfg(unix)]
pub mod supervisor;
#[cfg_attr(unix, path = "tree_unix.rs")]
#[cfg_attr(windows, path = "tree_windows.rs")]
mod tree;
mod watch;

pub use background::{blocking, clean_up, settle};
pub use child::{Input, Launch, Process, Stderr, Variables};
pub use error::Error;
pub use lines::{Framing, LineError, Lines};
pub use locate::{Program, Search, stamp};
pub use paths::{user_path, with_home, with_home_in_list};
pub use scratch::{Scratch, Temporary};
pub use watch::Watch;
