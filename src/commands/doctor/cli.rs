//! One account's CLI: where it is, its version and its login.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;

use super::{
    live,
    report::{Level, Section, tested, version_in},
};
use crate::{
    commands::host::QUICK,
    config::Tier,
    driver::{Diagnosis, Launcher, Preset},
    dsh::{Code, Failure},
    routing::{Account, Driver},
    session::Manager,
};

/// The findings, and whether the CLI is ready for a request.
pub async fn examine(manager: &Manager, account: &Account, live: bool) -> (Section, bool) {
    let backend = account.backend;
    let mut section = Section::new(account.id.as_str(), &account.title());
    let routes: Vec<_> = account.routes.iter().map(|route| &route.id).collect();
    section.fact("routes", routes);
    let probed = match account.driver() {
        _ if !account.is_enabled() => {
            section.add(
                Level::Note,
                format!("Switched off by `{}.enabled`", backend.section),
            );
            Ok(false)
        }
        Ok(_) if account.only_links().await => {
            section.add(Level::Note, "Not needed: its models run on the CLIs above");
            Ok(false)
        }
        Ok(driver) => probe(driver, &mut section).await,
        Err(failure) => Err(failure),
    };
    let ready = probed.unwrap_or_else(|failure| {
        section.add(Level::Problem, failure);
        false
    });
    section.fact("ready", ready);
    if ready && let Some(plan) = account.usage(Some(Duration::ZERO)).await {
        if let Some(warning) = plan.warning() {
            section.add(Level::Warning, warning).fix("dsh-llmd usage");
        }
        section.fact("usage", plan);
    }
    if ready && live {
        live::examine(manager, account, &mut section).await;
    }
    (section, ready)
}

async fn probe(
    Driver {
        adapter, launcher, ..
    }: &Driver,
    section: &mut Section,
) -> Result<bool, Failure> {
    // Where the config spells out the models it also names the program, and the driver checks that by itself.
    let is_cli = adapter.configured_rows().await.is_none();
    if is_cli && !is_installed(launcher, section).await? {
        return Ok(false);
    }
    let diagnosis = adapter.diagnose().await;
    let version = match diagnosis
        .as_ref()
        .ok()
        .and_then(|diagnosis| diagnosis.version.as_deref())
    {
        None if is_cli => ask_version(launcher).await,
        version => version.and_then(version_in),
    };
    if let Some(version) = version {
        let (is_tested, words) = tested(&version, &launcher.preset.tested);
        section.add(
            if is_tested { Level::Ok } else { Level::Note },
            format!("Version {words}"),
        );
        section.fact("version", version);
        section.fact("tested", is_tested);
    }

    let Diagnosis {
        credential,
        instruction_files,
        tier,
        ..
    } = match diagnosis {
        Ok(diagnosis) => diagnosis,
        Err(failure) if failure.code == Code::MissingCredential => Diagnosis::default(),
        Err(failure) => return Err(failure),
    };
    section.fact("credential", &credential);
    match &credential {
        Some(credential) => drop(section.add(Level::Ok, format!("Credential: {credential}"))),
        None => section
            .add(Level::Warning, "Not logged in")
            .fix(launcher.login_command()),
    }
    if tier == Some(Tier::Fast) {
        section.add(Level::Note, "The fast tier is on, which costs more");
    }
    for key in launcher.withheld_keys() {
        let name = launcher.section.key;
        section.add(
            Level::Note,
            format!(
                "{key} is set, but kept from the CLI. To pay by use, set `{name}.useApiKey: true`."
            ),
        );
    }
    for file in &instruction_files {
        let text = format!(
            "{} reaches the model with every request: {} cannot leave it out. Move it if DSH's models should not see it.",
            file.display(),
            launcher.preset.title
        );
        section.add(Level::Note, text);
    }
    section.fact("instructionFiles", instruction_files);
    Ok(credential.is_some())
}

async fn is_installed(launcher: &Arc<Launcher>, section: &mut Section) -> Result<bool, Failure> {
    match launcher.locate().await {
        Ok(program) => {
            section.add(Level::Ok, format!("Found at {}", program.path.display()));
            section.fact("path", program.path);
            Ok(true)
        }
        Err(failure) if failure.code == Code::CliNotFound => {
            let Preset { names, install, .. } = &launcher.preset;
            let search = launcher.with_files(|files| files.search()).await;
            let searched: Vec<_> = search
                .folders
                .iter()
                .map(|folder| folder.display().to_string())
                .collect();
            section.add(Level::Note, "Not installed").fix(install);
            section.set_brief();
            section.fact("names", names);
            section.fact("searched", searched);
            Ok(false)
        }
        Err(failure) => Err(failure),
    }
}

async fn ask_version(launcher: &Arc<Launcher>) -> Option<String> {
    let launch = launcher.launch().await.ok()?.args(["--version"]);
    let printed = timeout(QUICK, launch.output()).await.ok()?.ok()?;
    version_in(&printed)
}
