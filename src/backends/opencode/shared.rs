//! What all the sessions of an account have in common, and how each reads a response.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;

use super::{
    answer::{Answer, Progress},
    connection::Connection,
    failure, models,
    starter::Starter,
    v1, v2,
    version::Major,
};
use crate::{
    driver::{Ending, Launcher, Report, Step},
    dsh::{Code, Failure},
    hub::Seat,
};

pub struct Shared {
    pub starter: Starter,
    launcher: Arc<Launcher>,
    bridges_native_tools: bool,
    /// The models that have refused a temperature, though OpenCode does not list them as such.
    pub refuse_temperature: Mutex<HashSet<String>>,
}

/// How a response ended, or what the provider said.
pub type Outcome = Result<Ending, Report>;

impl Shared {
    pub fn new(starter: Starter, launcher: Arc<Launcher>, bridges_native_tools: bool) -> Self {
        Self {
            starter,
            launcher,
            bridges_native_tools,
            refuse_temperature: Mutex::default(),
        }
    }

    pub fn temperature(&self, step: &Step) -> Option<f64> {
        let is_refused =
            models::reasons(step) || self.refuse_temperature.lock().contains(&step.model.id);
        let temperature = step.request.options.temperature?;
        (!is_refused).then_some(temperature.0)
    }

    pub async fn read(
        &self,
        seat: &mut Seat<Connection>,
        step: &Step,
        is_fenced: bool,
    ) -> Result<Outcome, Failure> {
        let mut answer = Answer::new(step, is_fenced, self.bridges_native_tools);
        let read = match seat.protocol().major {
            Major::One => v1::read,
            Major::Two => v2::read,
        };
        loop {
            let event = seat.next().await?;
            step.alive();
            answer.check_size()?;
            match read(&mut answer, &event)? {
                Progress::More => {}
                Progress::Complete(reason) => return Ok(answer.finish(&reason)),
                Progress::Failed(report) => return Ok(Err(report)),
            }
        }
    }

    pub fn fail(&self, seat: &Seat<Connection>, report: Report, step: &Step) -> Failure {
        let failure = failure::explain(report, &self.launcher, &step.model);
        // Version 1 reads logins and providers once, and the user is about to change them.
        let is_about_setup = matches!(failure.code, Code::MissingCredential | Code::UnknownModel);
        if is_about_setup && seat.protocol().major == Major::One {
            seat.server.retire();
        }
        failure
    }
}
