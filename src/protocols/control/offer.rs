//! Checks the `system/init` frame that starts a turn: the CLI must offer the host's tools, and no other. Pure.

use crate::{
    driver::Step,
    dsh::{Code, Failure},
};

/// `listed` has the names under which the CLI named `title` offers tools to the model.
pub fn check(title: &str, listed: &[&str], step: &Step) -> Result<(), Failure> {
    let mut ours = step.request.tools.iter().map(|tool| step.alias(&tool.name));
    let problem = match listed.iter().find(|name| !step.offers(name)) {
        Some(foreign) => format!("offered the model a tool of its own, {foreign:?}"),
        None if listed.len() >= step.request.tools.len() => return Ok(()),
        None => match ours.find(|name| !listed.contains(&name.as_ref())) {
            Some(dropped) => format!("dropped the tool {dropped:?}"),
            None => return Ok(()),
        },
    };
    let remedy = "Check the `permissions` in its settings, and run `dsh-llmd doctor` to see if this version is tested";
    Err(Failure::new(
        Code::Protocol,
        format!("{title} {problem}. {remedy}."),
    ))
}
