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
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{ChildStdin, ChildStdout},
    sync::watch,
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    background::CLEANUP,
    error::Error,
    lines::{Framing, LineError, Lines},
    locate::Program,
    mailbox,
    stderr::Tail,
    tree,
};
use crate::json;

/// CLIs echo what they are sent, and 20 images of 3.5 MiB are 98 MB of base64.
const MAX_LINE_BYTES: usize = 256 << 20;
const MAX_UNREAD_INPUT_BYTES: usize = 512 << 20;

pub type Variables = BTreeMap<OsString, OsString>;

/// How to start a process.
#[derive(Clone)]
pub struct Launch {
    /// Its name in messages.
    pub title: Arc<str>,
    pub program: Program,
    pub args: Vec<OsString>,
    /// The whole environment.
    pub env: Variables,
    pub cwd: PathBuf,
    pub framing: Framing,
    pub max_line_bytes: usize,
    pub max_stderr_bytes: usize,
    /// Once dropped, how long it has to act on its last input and exit before it is terminated.
    pub grace: Duration,
}

/// A process and all that it starts. Dropping this delivers what was sent, closes stdin and ends them all.
pub struct Process {
    input: Input,
    output: Lines<ChildStdout>,
    stderr: Stderr,
    exit: watch::Receiver<Option<ExitStatus>>,
    _end: DropGuard,
}

/// The end of what a process has written to stderr.
#[derive(Clone)]
pub struct Stderr(Arc<Mutex<Tail>>);

impl Stderr {
    /// Less its secrets.
    pub fn text(&self) -> String {
        self.0.lock().text()
    }
}

/// A process's stdin. Sending never waits, so it works in a `Drop` and cannot deadlock with reading.
#[derive(Clone)]
pub struct Input {
    title: Arc<str>,
    framing: Framing,
    lines: mailbox::Sender<Vec<u8>>,
}

impl Launch {
    pub fn new(title: &str, program: Program, env: Variables, cwd: PathBuf) -> Self {
        Self {
            title: title.into(),
            program,
            args: Vec::new(),
            env,
            cwd,
            framing: Framing::default(),
            max_line_bytes: MAX_LINE_BYTES,
            max_stderr_bytes: 4096,
            grace: Duration::from_millis(500),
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

    pub fn spawn(&self) -> Result<Process, Error> {
        self.try_spawn().map_err(|error| Error::NotStarted {
            title: self.title.clone(),
            program: self.program.path.clone(),
            cwd: self.cwd.clone(),
            error,
        })
    }

    /// Runs the program with empty input and returns what it printed, less blank lines. It has to succeed.
    pub async fn output(&self) -> Result<String, Error> {
        let mut process = self.spawn()?;
        process.close_input();
        let mut text = String::new();
        while let Some(line) = process.line().await? {
            if text.len() + line.len() > self.max_line_bytes {
                return Err(process.unreadable(LineError::TooLong(self.max_line_bytes)));
            }
            text.extend([&line, "\n"]);
        }
        match process.ended().await {
            Error::Ended { status, .. } if status.success() => Ok(text),
            Error::Ended { title, status, .. } => Err(Error::Ended {
                title,
                status,
                stderr: process.stderr.text(),
            }),
            silent => Err(silent),
        }
    }

    fn try_spawn(&self) -> io::Result<Process> {
        let mut command = tree::command(&self.program)?;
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
        tracing::debug!(cli = &*self.title, pid = child.id(), "process started");

        let (lines, queue) = mailbox::new(MAX_UNREAD_INPUT_BYTES);
        let (exited, exit) = watch::channel(None);
        let stderr = Arc::new(Mutex::new(Tail::new(self.max_stderr_bytes, &self.env)));
        let end = CancellationToken::new();
        // An exiting daemon waits until its last input, an interrupt, is delivered, but not for a CLI that is slow to exit.
        let writer = CLEANUP.spawn(write_input(stdin, queue, end.clone()));
        let tail = tokio::spawn(keep_tail(stderr_pipe, Arc::clone(&stderr)));
        let dropped = end.clone();
        let grace = self.grace;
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
            title: self.title.clone(),
            framing: self.framing,
            lines,
        };
        Ok(Process {
            input,
            output: Lines::new(stdout, self.max_line_bytes),
            stderr: Stderr(stderr),
            exit,
            _end: end.drop_guard(),
        })
    }
}

impl Input {
    /// Queues one line of JSON.
    pub fn send(&self, frame: &impl Serialize) -> Result<(), Error> {
        let line = json::line(frame).map_err(|error| Error::NoJson {
            title: self.title.clone(),
            error,
        })?;
        self.send_line(line)
    }

    /// Queues what [`json::line`] gave.
    pub fn send_line(&self, mut line: String) -> Result<(), Error> {
        if self.framing == Framing::Headers {
            line.insert_str(0, &format!("Content-Length: {}\r\n\r\n", line.len()));
        }
        let bytes = line.len();
        let queued = self.lines.send(line.into_bytes(), bytes);
        queued.map_err(|why| Error::NoInput {
            title: self.title.clone(),
            why,
        })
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
    pub async fn line(&mut self) -> Result<Option<String>, Error> {
        let line = match self.input.framing {
            Framing::Lines => self.output.next().await,
            Framing::Headers => self.output.next_sized().await,
        };
        line.map_err(|error| self.unreadable(error))
    }

    /// The next line that starts a JSON object. Others, such as update notices, are skipped. The end of stdout is an
    /// error. Cancel-safe.
    pub async fn frame(&mut self) -> Result<String, Error> {
        while let Some(line) = self.line().await? {
            if line.starts_with("{\"") {
                return Ok(line);
            }
            tracing::debug!(
                cli = &*self.input.title,
                bytes = line.len(),
                "skipped a line that is no frame"
            );
        }
        Err(self.ended().await)
    }

    /// The error for a process that has stopped talking.
    pub async fn ended(&self) -> Error {
        let title = self.input.title.clone();
        let mut exit = self.exit.clone();
        let _ = timeout(Duration::from_secs(1), exit.wait_for(Option::is_some)).await;
        match *self.exit.borrow() {
            Some(status) => Error::Ended {
                title,
                status,
                stderr: String::new(),
            },
            None => Error::Silent { title },
        }
    }

    pub fn stderr(&self) -> &Stderr {
        &self.stderr
    }

    fn unreadable(&self, error: LineError) -> Error {
        Error::Unreadable {
            title: self.input.title.clone(),
            error,
        }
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
