//! Tool handling that backends share. Does no I/O.

mod alias;
pub mod transcript;

pub use alias::NameRules;
