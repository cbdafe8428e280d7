//! Accounts built from the config, their routes and their catalogs. Resolves a request to one target. Knows no protocol.

mod account;
mod catalog;
mod changes;
mod login;
mod meter;
mod picker;
mod routes;
mod search;
mod target;
mod usage;

pub use account::{Account, Driver};
pub use catalog::{Need, Wait};
pub use changes::Changes;
pub use login::{Login, LoginState};
pub use picker::Entry;
pub use routes::Routes;
pub use target::{Target, TargetId};
pub use usage::{LimitReached, PlanUsage, WindowUsage};
