//! Whether an account is ready, for its card in DSH's settings.

use futures_util::future::join_all;
use serde::Serialize;

use super::{account::Account, routes::Routes};
use crate::{
    config::Tier,
    driver::{Diagnosis, Preset},
    dsh::{Code, Failure},
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Login {
    pub route: String,
    pub title: String,
    pub section: String,
    /// Its key under `accounts`.
    pub account: Option<String>,
    pub state: LoginState,
    pub version: Option<String>,
    /// What is billed.
    pub credential: Option<String>,
    /// What is wrong, in the state `broken`.
    pub fault: Option<String>,
    /// The command that makes it ready.
    pub fix: Option<String>,
    /// `null` where the section cannot choose one.
    pub tier: Option<Tier>,
    /// The variable that `useApiKey` passes on.
    pub api_key: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum LoginState {
    Ready,
    LoggedOut,
    Missing,
    Broken,
}

impl Routes {
    /// The first routes of the accounts whose CLI is installed, or whose config has a mistake. Starts nothing.
    pub async fn present(&self) -> Vec<&str> {
        let mut routes = Vec::new();
        for account in self.enabled_accounts() {
            if !account.is_absent().await {
                routes.push(account.first_route());
            }
        }
        routes
    }

    /// Asks each CLI that is installed.
    pub async fn logins(&self) -> Vec<Login> {
        let all = join_all(self.enabled_accounts().map(Account::login)).await;
        all.into_iter().flatten().collect()
    }
}

impl Account {
    async fn is_absent(&self) -> bool {
        let Ok(driver) = self.driver() else {
            return false;
        };
        let is_mistake = |failure: Failure| failure.code != Code::CliNotFound;
        !self.is_installed().await && !driver.launcher.locate().await.is_err_and(is_mistake)
    }

    /// `None` if its models all run on other accounts.
    pub async fn login(&self) -> Option<Login> {
        if self.only_links().await {
            return None;
        }
        let preset = Preset::parse(self.backend.preset);
        let diagnosis = async { self.driver()?.adapter.diagnose().await }.await;
        let code = diagnosis.as_ref().err().map(|failure| failure.code);
        let state = match (&diagnosis, code) {
            (
                Ok(Diagnosis {
                    credential: Some(_),
                    ..
                }),
                _,
            ) => LoginState::Ready,
            (_, None | Some(Code::MissingCredential)) => LoginState::LoggedOut,
            (_, Some(Code::CliNotFound)) if self.is_absent().await => LoginState::Missing,
            _ => LoginState::Broken,
        };
        let fix = match state {
            LoginState::Ready => None,
            LoginState::LoggedOut => self
                .driver()
                .ok()
                .map(|driver| driver.launcher.login_command()),
            LoginState::Missing => Some(preset.install),
            LoginState::Broken => Some("dsh-llmd doctor".into()),
        };
        let fault = diagnosis
            .as_ref()
            .err()
            .filter(|_| state == LoginState::Broken);
        let fault = fault.map(|failure| failure.message.clone());
        let diagnosis = diagnosis.unwrap_or_default();
        Some(Login {
            route: self.first_route().into(),
            title: self.title(),
            section: self.backend.section.into(),
            account: self.name.clone(),
            state,
            version: diagnosis.version.as_deref().map(Failure::quote),
            credential: diagnosis.credential,
            fault,
            fix,
            tier: diagnosis.tier,
            api_key: preset.api_keys.into_iter().next(),
        })
    }
}
