//! Brings a warm session up to date with a request.
//!
//! Where a session owns its prompt cache key, a change of prompt or model does not end it. It is shelved, and catches up
//! if the conversation changes back, as at the end of plan mode.

use super::planner::{Choice, Reason, Seen, catch_up, plan};
use crate::driver::{Refusal, Session, Step};

/// A session between steps.
pub struct Resting {
    pub session: Box<dyn Session>,
    pub seen: Seen,
}

/// A session that has been given what is new, or why the step has to rebuild.
pub async fn resume(
    current: Result<Resting, Reason>,
    shelf: &mut Option<Resting>,
    choice: &Choice,
    step: &Step,
) -> Result<Box<dyn Session>, Reason> {
    let current = current?;
    let (mut session, tail) = match plan(&current.seen, choice, &step.request) {
        Ok(tail) => (current.session, tail),
        Err(reason) if reason.may_change_back() => {
            let fits =
                |shelved: &mut Resting| catch_up(&shelved.seen, choice, &step.request).is_ok();
            let earlier = shelf.take_if(fits);
            if current.session.catches_up() && current.seen.is_complete() {
                *shelf = Some(current);
            }
            let earlier = earlier.ok_or(reason)?;
            (
                earlier.session,
                catch_up(&earlier.seen, choice, &step.request)?,
            )
        }
        Err(reason) => return Err(reason),
    };
    match session.resume(step, tail).await {
        Ok(()) => Ok(session),
        Err(Refusal::Inexact(cause)) => {
            tracing::info!(cause, "a warm session would not be exact");
            Err(Reason::Inexact)
        }
        Err(Refusal::Lost(failure)) => {
            tracing::info!(code = ?failure.code, cause = failure.cause, "a warm session was lost");
            Err(Reason::Lost)
        }
    }
}
