//! A process tree on Windows: a job object, which the system ends when its last handle closes.

use std::{io, process::Stdio};

use tokio::process::{Child, ChildStderr, Command};
use win32job::{ExtendedLimitInfo, Job};

use super::locate::Program;

const CREATE_NO_WINDOW: u32 = 0x0800_0000;

/// The tree ends when this is dropped, or when the daemon dies.
pub struct Leash {
    _job: Job,
}

pub fn command(program: &Program) -> io::Result<Command> {
    let mut command = Command::from(program.command());
    command.creation_flags(CREATE_NO_WINDOW);
    Ok(command)
}

/// Returns the child, its stderr and its leash.
pub fn spawn(mut command: Command) -> io::Result<(Child, ChildStderr, Leash)> {
    let job = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
    let mut child = command.stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
    if let Some(handle) = child.raw_handle() {
        job.assign_process(handle as isize)?;
    }
    let stderr = child.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;
    Ok((child, stderr, Leash { _job: job }))
}
