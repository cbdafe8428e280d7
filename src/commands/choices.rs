//! Which models can be DSH's default.

use futures_util::{StreamExt, stream::FuturesOrdered};

use super::host::Selection;
use crate::{
    driver::DEFAULT_MODEL,
    dsh::{Code, Failure},
    routing::{Account, LoginState, Need, Routes, Target, Wait},
};

/// Our name for a route of DSH's, if it is one of ours. A section can give its route other names in `providers`.
pub fn own_route<'a>(routes: &'a Routes, route: &'a str) -> Option<&'a str> {
    if routes.account(route).is_ok() {
        return Some(route);
    }
    let is_its = |account: &&Account| {
        routes
            .config
            .section(account.backend.section)
            .is_ok_and(|section| section.renames_to(route))
    };
    routes
        .accounts()
        .iter()
        .find(is_its)
        .map(Account::first_route)
}

/// The default model of the first CLI that is logged in. It does not wait for those after it.
pub async fn first_ready(routes: &Routes) -> Option<Selection> {
    let mut logins: FuturesOrdered<_> = routes.enabled_accounts().map(Account::login).collect();
    while let Some(login) = logins.next().await {
        if let Some(login) = login.filter(|login| login.state == LoginState::Ready) {
            return Some(Selection {
                route: login.route,
                model: DEFAULT_MODEL.into(),
            });
        }
    }
    None
}

/// What keeps an account from running a model, if anything.
pub async fn not_ready(account: &Account) -> Option<String> {
    let login = account.login().await?;
    Some(format!(
        "{} is not ready. Run `{}`.",
        login.title, login.fix?
    ))
}

/// What a request for this model would run on.
pub async fn target<'a>(
    routes: &'a Routes,
    route: &str,
    model: &str,
) -> Result<Target<'a>, Failure> {
    let account = routes.account(route)?;
    if !account.is_enabled() {
        let section = account.backend.section;
        return Err(Failure::caused(
            Code::InvalidConfig,
            format!("{} is switched off", account.title()),
            &format!("Remove `{section}.enabled: false` from the config."),
        ));
    }
    routes.resolve(route, model, Need::Current).await
}

/// Fails unless the CLI lists this model. That costs no model request.
pub async fn check(routes: &Routes, selection: &Selection) -> Result<(), Failure> {
    let route = own_route(routes, &selection.route).unwrap_or(&selection.route);
    let target = target(routes, route, &selection.model).await?;
    // Claude Code takes any id, and only the vendor would refuse it.
    let listed = routes.list(route, Wait::ForFirstList).await?;
    let is_listed = listed.iter().any(|entry| {
        entry.model.id == selection.model
            || entry.model.stands_for.as_ref() == Some(&target.model.id)
    });
    if is_listed || listed.is_empty() {
        return Ok(());
    }
    let ids: Vec<_> = listed
        .iter()
        .take(12)
        .map(|entry| entry.model.id.as_str())
        .collect();
    let cause = format!("{route} lists no model {:?}", selection.model);
    Err(Failure::caused(
        Code::UnknownModel,
        cause,
        &format!(
            "Pick one from `dsh-llmd models`, such as {}.",
            ids.join(", ")
        ),
    ))
}
