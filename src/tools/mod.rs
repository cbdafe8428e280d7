//! Tool handling that backends share. Does no I/O.

mod alias;
pub mod fence;
pub mod native;
pub mod transcript;

pub use alias::NameRules;
