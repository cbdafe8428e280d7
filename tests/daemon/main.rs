//! The real binary against fake CLIs. Linux only, as the tests read /proc to see what is left running.
#![cfg(target_os = "linux")]

mod chaos;
mod client;
mod conversation;
mod faults;
mod sessions;
#[path = "../fakes/view.rs"]
mod view;
mod wire;
