//! One running CLI: its pipes, its last words and its end.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{ChildStdin, ChildStdout},
    sync::watch,
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{LineError, Lines, Program, mailbox, stderr::Tail, tree};
use crate::seam::{
    Code, Failure,
    json::{self, Frame},
};

/// CLIs echo what they are sent, and 20 images of 3.5 MiB are 98 MB of base64.
const MAX_LINE_BYTES: usize = 256 << 20;
const MAX_UNREAD_INPUT_BYTES: usize = 512 << 20;

/// How to start a process.
#[derive(Clone)]
pub struct Launch {
    /// Its name in messages.
    pub title: String,
    pub program: Program,
    pub args: Vec<OsString>,
    /// The whole environment.
    pub env: BTreeMap<OsString, OsString>,
    pub cwd: PathBuf,
    pub max_line_bytes: usize,
    pub max_stderr_bytes: usize,
    /// Once dropped, how long it has to act on its last input and exit before it is terminated.
    pub grace: Duration,
}

/// A process and all that it starts. Dropping this delivers what was sent, closes stdin and ends them all.
pub struct Process {
    input: Input,
    output: Lines<ChildStdout>,
    stderr: Arc<Mutex<Tail>>,
    exit: watch::Receiver<Option<ExitStatus>>,
    _end: DropGuard,
}

/// A process's stdin. Sending never waits, so it works in a `Drop` and cannot deadlock with reading.
#[derive(Clone)]
pub struct Input {
    title: Arc<str>,
    lines: mailbox::Sender<Vec<u8>>,
}

impl Launch {
    pub fn new(
        title: &str,
        program: Program,
        env: BTreeMap<OsString, OsString>,
        cwd: PathBuf,
    ) -> Self {
        let (max_line_bytes, max_stderr_bytes, grace) =
            (MAX_LINE_BYTES, 4096, Duration::from_millis(500));
        Self {
            title: title.into(),
            program,
            args: Vec::new(),
            env,
            cwd,
            max_line_bytes,
            max_stderr_bytes,
            grace,
        }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn env(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    pub fn spawn(&self) -> Result<Process, Failure> {
        self.try_spawn().map_err(|error| {
            let (title, path, cwd) = (&self.title, self.program.path.display(), self.cwd.display());
            Failure::new(
                Code::Transport,
                format!("{title} ({path}) did not start in {cwd}: {error}. Run `dsh-llmd doctor`."),
            )
        })
    }

    /// Runs the program with empty input and returns what it printed, less blank lines. It has to succeed.
    pub async fn output(&self) -> Result<String, Failure> {
        let mut process = self.spawn()?;
        process.close_input();
        let mut text = String::new();
        while let Some(line) = process.line().await? {
            if text.len() + line.len() > self.max_line_bytes {
                return Err(process.unreadable(&LineError::TooLong(self.max_line_bytes)));
            }
            text.extend([&line, "\n"]);
        }
        match process.exit_status().await {
            Some(status) if status.success() => Ok(text),
            _ => Err(process.with_stderr(process.ended().await)),
        }
    }

    fn try_spawn(&self) -> io::Result<Process> {
        let mut command = tree::command(&self.program.path)?;
        command
            .args(&self.args)
            .env_clear()
            .envs(&self.env)
            .current_dir(&self.cwd)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let (mut child, stderr_pipe, leash) = tree::spawn(command)?;
        let (stdin, stdout) = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .ok_or(io::ErrorKind::BrokenPipe)?;
        tracing::debug!(cli = self.title, pid = child.id(), "process started");

        let (lines, queue) = mailbox::new(MAX_UNREAD_INPUT_BYTES);
        let (exited, exit) = watch::channel(None);
        let stderr = Arc::new(Mutex::new(Tail::new(self.max_stderr_bytes, &self.env)));
        let end = CancellationToken::new();
        // An exiting daemon waits until its last input, an interrupt, is delivered, but not for a CLI that is slow to exit.
        let writer = super::CLEANUP.spawn(write_input(stdin, queue, end.clone()));
        let tail = tokio::spawn(keep_tail(stderr_pipe, Arc::clone(&stderr)));
        let (dropped, grace) = (end.clone(), self.grace);
        tokio::spawn(async move {
            let overdue = async {
                dropped.cancelled().await;
                tokio::time::sleep(grace).await;
            };
            tokio::select! {
                _ = child.wait() => {}
                () = overdue => {}
            }
            drop(leash);
            let status = child.wait().await.ok();
            writer.abort();
            let _ = timeout(Duration::from_millis(200), tail).await;
            exited.send_replace(status);
        });
        let input = Input {
            title: self.title.as_str().into(),
            lines,
        };
        Ok(Process {
            input,
            output: Lines::new(stdout, self.max_line_bytes),
            stderr,
            exit,
            _end: end.drop_guard(),
        })
    }
}

impl Input {
    /// Queues one line of JSON.
    pub fn send(&self, frame: &impl Serialize) -> Result<(), Failure> {
        let refused = |why: &dyn std::fmt::Display| {
            Failure::new(
                Code::Transport,
                format!("{} takes no input: {why}. Try again.", self.title),
            )
        };
        let line = json::line(frame).map_err(|error| refused(&error))?;
        let bytes = line.len();
        self.lines
            .send(line.into_bytes(), bytes)
            .map_err(|error| refused(&error))
    }
}

impl Process {
    pub fn input(&self) -> &Input {
        &self.input
    }

    /// Closes stdin once what was sent is delivered and no clone of the [`Input`] is left.
    pub fn close_input(&mut self) {
        self.input.lines = mailbox::new(0).0;
    }

    pub fn has_exited(&self) -> bool {
        self.exit.borrow().is_some()
    }

    /// The next line of stdout, or `None` at its end. Cancel-safe.
    pub async fn line(&mut self) -> Result<Option<String>, Failure> {
        self.output
            .next()
            .await
            .map_err(|error| self.unreadable(&error))
    }

    /// The next JSON object on stdout, with its size in bytes. Other lines, such as update notices, are skipped.
    /// The end of stdout is a failure. Cancel-safe.
    pub async fn frame(&mut self) -> Result<(Value, usize), Failure> {
        let (frame, bytes) = self.shared_frame().await?;
        if frame.is_cut {
            return Err(Failure::too_deep(&self.input.title));
        }
        Ok((frame.value, bytes))
    }

    /// As [`Self::frame`], but one that is nested too deep is returned, so that only its own conversation fails.
    pub async fn shared_frame(&mut self) -> Result<(Frame, usize), Failure> {
        while let Some(line) = self.line().await? {
            match Frame::parse(line.as_bytes()) {
                Ok(frame) if frame.value.is_object() => return Ok((frame, line.len())),
                // Skipping a real frame would lose part of an answer in silence.
                Err(error) if line.starts_with("{\"") => return Err(self.unreadable(&error)),
                _ => tracing::debug!(
                    cli = &*self.input.title,
                    bytes = line.len(),
                    "skipped a line that is no frame"
                ),
            }
        }
        Err(self.ended().await)
    }

    /// The failure for a process that stopped talking.
    pub async fn ended(&self) -> Failure {
        let how = self
            .exit_status()
            .await
            .map_or("closed its output".into(), |status| {
                format!("ended ({status})")
            });
        Failure::new(
            Code::Transport,
            format!(
                "{} {how}. Try again; if it recurs, run `dsh-llmd doctor`.",
                self.input.title
            ),
        )
    }

    /// The end of what it wrote to stderr, less its secrets.
    pub fn stderr(&self) -> String {
        self.stderr.lock().text()
    }

    /// Adds the end of stderr to a failure. Once a CLI has seen a conversation, its stderr may quote it, so this is for
    /// failures to start.
    pub fn with_stderr(&self, mut failure: Failure) -> Failure {
        let stderr = self.stderr();
        let start = stderr.char_indices().rev().nth(700).map_or(0, |(at, _)| at);
        let quote = Failure::quote(&stderr[start..]);
        if !quote.is_empty() {
            failure.message += &format!(" It said: {quote}");
        }
        failure
    }

    async fn exit_status(&self) -> Option<ExitStatus> {
        *timeout(
            Duration::from_secs(1),
            self.exit.clone().wait_for(Option::is_some),
        )
        .await
        .ok()?
        .ok()?
    }

    fn unreadable(&self, why: &dyn std::fmt::Display) -> Failure {
        Failure::new(
            Code::Protocol,
            format!(
                "{} wrote output that cannot be read: {why}. Run `dsh-llmd doctor`.",
                self.input.title
            ),
        )
    }
}

async fn write_input(
    mut stdin: ChildStdin,
    mut queue: mailbox::Receiver<Vec<u8>>,
    end: CancellationToken,
) {
    loop {
        let line = tokio::select! {
            biased;
            line = queue.recv() => line,
            () = end.cancelled() => None,
        };
        let Some(line) = line else { return };
        if stdin.write_all(&line).await.is_err() {
            return;
        }
    }
}

async fn keep_tail(mut pipe: impl AsyncRead + Unpin, tail: Arc<Mutex<Tail>>) {
    let mut buffer = vec![0; 4096];
    while let Ok(count @ 1..) = pipe.read(&mut buffer).await {
        tail.lock().push(&buffer[..count]);
    }
}
