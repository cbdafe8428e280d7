//! DSH as it is installed on this machine: its home, profiles, config and command.

mod defaults;
mod dsh;
mod edit;
mod home;
mod patch;
mod profile;
mod rows;
mod setup;
mod yaml;

pub use self::{
    defaults::{Change, Purpose, Selection, clear_defaults},
    dsh::{Dsh, QUICK, command, output},
    edit::{edit, unwritable},
    home::{home, manifest},
    profile::Profile,
    rows::{OUR_ROW, Rows},
    setup::{Setup, settings},
};
use super::Result;
use crate::routing::Routes;

#[derive(clap::Args)]
pub struct ProfileArg {
    /// The DSH profile whose config to use [default: the first with the plugin, `web` and `desktop` before others]
    #[arg(long, short, value_name = "NAME", value_parser = Profile::existing)]
    profile: Option<Profile>,
}

impl ProfileArg {
    pub fn profile(&self) -> Profile {
        let usual = || {
            Profile::all()
                .into_iter()
                .min_by_key(|profile| !profile.has_plugin())
        };
        self.profile.clone().or_else(usual).unwrap_or_default()
    }

    /// The backends as DSH would configure them.
    pub async fn routes(&self) -> Result<Routes> {
        Setup::routes(&Rows::read(&self.profile()).await?).await
    }
}
