//! What a request runs on.

use std::fmt;

use super::account::{Account, Driver};
use crate::{
    driver::{AccountId, Model},
    fit::Takes,
};

pub struct Target<'a> {
    pub account: &'a Account,
    pub driver: &'a Driver,
    /// Its `id` is the CLI's, which differs from the request's if that is an alias.
    pub model: Model,
}

/// The same for all the names that lead to one model on one account.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetId {
    pub account: AccountId,
    pub model: String,
}

impl Target<'_> {
    pub fn id(&self) -> TargetId {
        let model = self.model.stands_for.as_ref().unwrap_or(&self.model.id);
        TargetId {
            account: self.account.id.clone(),
            model: model.clone(),
        }
    }

    pub fn takes(&self) -> Takes {
        let launcher = &self.driver.launcher;
        let named = launcher.section.account.as_ref();
        Takes {
            account: named.map(|account| account.name.clone()),
            ..self.model.takes.over(&launcher.preset.takes)
        }
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}/{}", self.account, self.model)
    }
}
