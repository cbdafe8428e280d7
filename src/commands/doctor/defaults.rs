//! Whether each profile's default models can run.

use super::report::{Level, Section};
use crate::{
    commands::{
        Result, choices,
        host::{Profile, Purpose, Rows, Selection, Setup},
    },
    routing::Routes,
};

/// `ready` has a route of each account that is logged in.
pub async fn examine(profiles: &[(Profile, Result<Rows>)], ready: &[&str]) -> Section {
    let mut section = Section::new("defaults", "Default models");
    let suggestion = ready.first().map_or("dsh-llmd use".into(), |route| {
        format!("dsh-llmd use {route}/default")
    });
    // The checks of the profiles and of the config report what cannot be read.
    for rows in profiles.iter().flat_map(|(_, rows)| rows) {
        let Ok(routes) = Setup::routes(rows).await else {
            continue;
        };
        let profile = &rows.profile;
        for (purpose, what) in [
            (Purpose::Conversations, ""),
            (Purpose::Titles, " for titles"),
        ] {
            let Ok(Some(selected)) = purpose.selected(rows) else {
                continue;
            };
            let text = format!("{profile}: {selected}{what}");
            if choices::own_route(&routes, &selected.route).is_none() {
                let finding = section.add(
                    Level::Note,
                    format!(
                        "{text}, which runs on no CLI and needs its provider's own key or login"
                    ),
                );
                if purpose == Purpose::Conversations {
                    finding.fix(&suggestion);
                }
            } else if !profile.has_plugin() {
                section
                    .add(
                        Level::Problem,
                        format!("{text} cannot run, because the profile lacks the plugin"),
                    )
                    .fix(format!("dsh-llmd install --profile {profile}"));
            } else if let Some(why) = obstacle(&routes, &selected, ready).await {
                section
                    .add(Level::Problem, format!("{text} cannot run. {why}"))
                    .fix("dsh-llmd use");
            } else {
                section.add(Level::Ok, text);
            }
        }
    }
    section
}

async fn obstacle(routes: &Routes, selected: &Selection, ready: &[&str]) -> Option<String> {
    let route = choices::own_route(routes, &selected.route)?;
    let target = match choices::target(routes, route, &selected.model).await {
        Ok(target) => target,
        Err(failure) => return Some(failure.to_string()),
    };
    if target.model.is_free || ready.contains(&target.account.first_route()) {
        return None;
    }
    // This profile's config may differ from the one that the CLIs were checked with.
    choices::not_ready(target.account).await
}
