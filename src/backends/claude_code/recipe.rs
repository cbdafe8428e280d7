//! What a process is given beyond the preset: flag settings, which beat the user's.

use std::{collections::BTreeMap, ffi::OsStr};

use serde::{Deserialize, Serialize};

use super::{
    logs,
    requests::{ApplySettings, StepSettings},
};
use crate::{
    config::Tier,
    driver::{DEFAULT_MODEL, Files, Launcher, Step, settings},
    dsh::{Code, Failure},
    process::Launch,
};

/// The API's least budget for thinking, which has to stay under the output limit.
const LEAST_THINKING: u64 = 1024;

/// The one key of the user's settings that we have to know.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct UserSettings {
    show_thinking_summaries: Option<bool>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct LaunchSettings {
    cross_session_inbound: &'static str,
    output_style: &'static str,
    language: &'static str,
    switch_models_on_flag: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    show_thinking_summaries: Option<bool>,
    env: BTreeMap<String, String>,
}

/// Which model requests the CLI may make.
#[derive(Clone, Copy, PartialEq)]
pub enum Requests {
    /// The one that we ask for.
    Asked,
    /// The CLI tells a failure's reason only if it will not retry, and the vendor's delay only if it will. So the attempt
    /// after a rate limit, whose reason is known, allows one retry, and is interrupted as soon as that is announced.
    AndOneRetry,
    /// After an output limit or an answer with no text, the CLI asks the model to go on, and no hook comes first. But it
    /// asks nothing while it takes its context window to be full.
    None,
}

/// Nothing in the launch depends on the request, so any spare serves any conversation.
pub fn launch(files: &Files) -> Result<Launch, Failure> {
    launch_with(files, pinned_env(files))
}

/// For a process that is only asked about the plan. The CLI counts that call as traffic which is not essential, so the
/// rest of such traffic is switched off by name. A user who has switched all of it off keeps that.
pub fn launch_for_usage(files: &Files) -> Result<Launch, Failure> {
    const QUIET: &str = "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC";
    if files.variable(QUIET).is_some() {
        return launch(files);
    }
    let mut env = pinned_env(files);
    env.remove(QUIET);
    for name in [
        "DISABLE_AUTOUPDATER",
        "DISABLE_TELEMETRY",
        "DISABLE_ERROR_REPORTING",
    ] {
        env.insert(name.into(), "1".into());
    }
    let mut launch = launch_with(files, env)?;
    launch.env.remove(OsStr::new(QUIET));
    Ok(launch.env("DISABLE_TELEMETRY", "1"))
}

fn launch_with(files: &Files, env: BTreeMap<String, String>) -> Result<Launch, Failure> {
    let launch = files.launch()?;
    check_gateway(files, &launch)?;
    logs::block(files, &launch);
    let folder = files.setup_folders().next().unwrap_or_default();
    let users: UserSettings = settings::read(&folder.join("settings.json"));
    let settings = LaunchSettings {
        cross_session_inbound: "refuse",
        output_style: "default",
        language: "",
        switch_models_on_flag: false,
        // DSH has a place for reasoning, so summaries are on unless the user has chosen.
        show_thinking_summaries: users.show_thinking_summaries.is_none().then_some(true),
        env,
    };
    let settings = serde_json::to_string(&settings).unwrap_or_default();
    Ok(launch
        .args(&files.preset.args)
        .args(["--settings", &settings]))
}

/// The request that sets what `step` has chosen. The rest is left to the user's settings.
pub fn configure<'a>(
    launcher: &Launcher,
    step: &'a Step,
    requests: Requests,
    tier: Option<Tier>,
) -> ApplySettings<'a> {
    // This replaces the `env` of `--settings`, so it repeats it.
    let mut env = pinned_env(launcher);
    let mut set = |name: &str, value: &str| env.insert(name.into(), value.into());
    if let Some(effort) = step.effort() {
        set("CLAUDE_CODE_EFFORT_LEVEL", effort);
    }
    if let Some(limit) = step.max_tokens() {
        set("CLAUDE_CODE_MAX_OUTPUT_TOKENS", &limit.to_string());
        // For a model that takes a budget, the CLI would ask for one that the API refuses.
        if limit <= LEAST_THINKING {
            set("CLAUDE_CODE_DISABLE_THINKING", "1");
        }
    }
    match requests {
        Requests::Asked => None,
        Requests::AndOneRetry => set("CLAUDE_CODE_MAX_RETRIES", "1"),
        Requests::None => set("CLAUDE_CODE_BLOCKING_LIMIT_OVERRIDE", "1"),
    };
    // For the CLI, `default` is the vendor's default. The user's is in force at the start.
    let model = Some(step.model.id.as_str()).filter(|&id| id != DEFAULT_MODEL);
    ApplySettings {
        settings: StepSettings {
            model,
            effort_level: step.effort(),
            fast_mode: (step.tier(tier) == Some(Tier::Fast)).then_some(true),
            env: Some(env),
        },
    }
}

/// The `env` of the user's settings.json beats the process's, and an `env` in flag settings beats both. So the recipe's
/// variables go there too, with those that it removes left blank.
fn pinned_env(launcher: &Launcher) -> BTreeMap<String, String> {
    let preset = &launcher.preset;
    let removed = preset
        .env_remove
        .iter()
        .filter(|name| !name.contains('*'))
        .map(|name| (name.clone(), String::new()));
    removed.chain(preset.env.clone()).collect()
}

/// An inherited address and key are a gateway's. With the key withheld, the CLI would hand that gateway the user's login.
fn check_gateway(launcher: &Launcher, launch: &Launch) -> Result<(), Failure> {
    const URL: &str = "ANTHROPIC_BASE_URL";
    let passed = |name: &str| {
        launch
            .env
            .get(OsStr::new(name))
            .and_then(|value| value.to_str())
            .filter(|value| !value.is_empty())
    };
    let foreign =
        passed(URL).is_some_and(|url| url.trim_end_matches('/') != "https://api.anthropic.com");
    let chosen = launcher.configures(URL);
    if foreign
        && !chosen
        && passed("ANTHROPIC_AUTH_TOKEN").is_none()
        && launcher.withheld_keys().next().is_some()
    {
        let message = format!(
            "{URL} and ANTHROPIC_API_KEY are both set, and the key is not passed on by default. Set `claudeCode.useApiKey: true` \
                 to pay by use with it, or put {URL} in `claudeCode.env` to send your Claude login to that address."
        );
        return Err(Failure::new(Code::MissingCredential, message));
    }
    Ok(())
}
