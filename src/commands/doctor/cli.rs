//! One backend's CLI: where it is, its version and its login.

use tokio::time::timeout;

use super::{
    live,
    report::{Level, Section, tested, version_in},
};
use crate::{
    adapter::{Backend, Diagnosis, Driver},
    commands::{exchange, host::QUICK},
    process::{Launcher, Preset},
    seam::{Code, Failure},
    session::Manager,
};

/// The findings, and whether the CLI is ready for a request.
pub async fn examine(manager: &Manager, backend: &Backend, live: bool) -> (Section, bool) {
    let mut section = Section::new(backend.section, &Preset::parse(backend.preset).title);
    section.fact(
        "routes",
        backend
            .routes
            .iter()
            .map(|route| route.id)
            .collect::<Vec<_>>(),
    );
    let routes = manager.routes();
    let enabled = routes
        .backends()
        .any(|enabled| enabled.section == backend.section);
    let probed = match routes.driver(backend.routes[0].id) {
        _ if !enabled => {
            section.add(
                Level::Note,
                format!("Switched off by `{}.enabled`", backend.section),
            );
            Ok(false)
        }
        Ok(driver) if exchange::only_delegates(driver) => {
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
    if ready && live {
        live::examine(manager, backend, &mut section).await;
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
    let is_cli = adapter.configured_models().is_none();
    if is_cli && !is_installed(launcher, section)? {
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
            .fix(&launcher.preset.login),
    }
    for key in launcher.withheld_keys() {
        let name = launcher.section.name;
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

fn is_installed(launcher: &Launcher, section: &mut Section) -> Result<bool, Failure> {
    match launcher.locate() {
        Ok(program) => {
            section.add(Level::Ok, format!("Found at {}", program.path.display()));
            section.fact("path", program.path);
            Ok(true)
        }
        Err(failure) if failure.code == Code::CliNotFound => {
            let Preset { names, install, .. } = &launcher.preset;
            let searched: Vec<_> = launcher
                .search()
                .folders
                .iter()
                .map(|folder| folder.display().to_string())
                .collect();
            let text = format!(
                "Not installed: no `{}` in {}",
                names.join("` or `"),
                searched.join(", ")
            );
            section.add(Level::Note, text).fix(install);
            section.fact("searched", searched);
            Ok(false)
        }
        Err(failure) => Err(failure),
    }
}

async fn ask_version(launcher: &Launcher) -> Option<String> {
    version_in(
        &timeout(QUICK, launcher.launch().ok()?.args(["--version"]).output())
            .await
            .ok()?
            .ok()?,
    )
}
