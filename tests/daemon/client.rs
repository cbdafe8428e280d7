//! A daemon in a throwaway HOME, and a client for its wire.

use std::{
    collections::HashMap,
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, ChildStdin, Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use crate::lenient::Lenient;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_dsh-llmd");
const FAKED: &[&str] = &["claude", "codex"];
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Home(tempfile::TempDir);

impl Home {
    pub fn new() -> Self {
        Self::wrapping("")
    }

    /// The fakes on PATH are shell scripts that run `before` first.
    pub fn wrapping(before: &str) -> Self {
        let home = Self(
            tempfile::Builder::new()
                .prefix("home 家 ")
                .tempdir()
                .unwrap(),
        );
        let fake = Path::new(BINARY).with_file_name("examples/fake-cli");
        assert!(fake.exists(), "run `cargo build --examples` first");
        fs::create_dir(home.path("bin")).unwrap();
        for name in FAKED {
            // Written by another process: a file that one of our threads holds open for writing cannot be executed.
            let script = format!("#!/bin/sh\n{before}\nexec '{}' \"$@\"\n", fake.display());
            let file = home.path("bin").join(name);
            assert!(
                Command::new("sh")
                    .args(["-c", "printf %s \"$0\" >\"$1\"", &script])
                    .arg(&file)
                    .status()
                    .unwrap()
                    .success()
            );
            fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
        }
        home
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(BINARY);
        command
            .arg("--stdio")
            .env_clear()
            .env("HOME", self.0.path())
            .env(
                "PATH",
                format!("{}:/usr/bin:/bin", self.path("bin").display()),
            );
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    }

    pub fn daemon(&self, config: Value) -> Daemon {
        Daemon::start(self.command(), config)
    }

    /// All that daemons have started here, known by their working directory.
    pub fn processes(&self) -> Vec<u32> {
        let here = |pid: &u32| {
            fs::read_link(format!("/proc/{pid}/cwd"))
                .is_ok_and(|cwd| cwd.starts_with(self.0.path()))
        };
        fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .filter(here)
            .collect()
    }

    pub fn assert_nothing_left(&self) {
        eventually("no process is left", || self.processes().is_empty());
    }

    /// Every file that daemons have written.
    pub fn files(&self) -> Vec<PathBuf> {
        fn below(path: PathBuf) -> Vec<PathBuf> {
            path.read_dir().map_or_else(
                |_| vec![path.clone()],
                |entries| {
                    entries
                        .flat_map(|entry| below(entry.unwrap().path()))
                        .collect()
                },
            )
        }
        below(self.path(".cache"))
    }
}

/// Waits for something that sends no event, such as the end of another program's child, for the promised 5 s.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(5);
    while !holds() {
        assert!(
            Instant::now() < deadline,
            "after 5 s it is still not so that {what}"
        );
        thread::sleep(Duration::from_millis(10));
    }
}

pub fn kill(pid: u32) {
    let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL);
}

type Inboxes = Arc<Mutex<HashMap<u64, Sender<Value>>>>;

pub struct Daemon {
    pub child: Child,
    input: Mutex<Option<ChildStdin>>,
    inboxes: Inboxes,
    last_id: AtomicU64,
}

/// The messages about one request.
pub struct Call {
    pub id: u64,
    inbox: Receiver<Value>,
}

impl Daemon {
    pub fn start(mut command: Command, config: Value) -> Self {
        let mut child = command.spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let inboxes = Inboxes::default();
        let daemon = Self {
            input: Mutex::new(child.stdin.take()),
            child,
            inboxes: inboxes.clone(),
            last_id: AtomicU64::new(0),
        };
        thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                let message: Value = serde_json::from_str(&line).unwrap();
                let mut inboxes = inboxes.lock();
                // What has no id goes to inbox 0.
                let inbox = match message.get("method") {
                    Some(_) => inboxes.get(&message["params"]["id"].count()).cloned(),
                    None => inboxes.remove(&message["id"].count()),
                };
                inbox.map(|inbox| inbox.send(message));
            }
            inboxes.lock().clear();
        });
        assert_eq!(
            daemon.request(
                "initialize",
                json!({"protocolVersion": 1, "config": config})
            )["result"]["protocolVersion"],
            1
        );
        daemon
    }

    /// Writes a line of any kind, and listens for what is said about `id`.
    pub fn send_line(&self, id: u64, line: &str) -> Call {
        let (sender, inbox) = mpsc::channel();
        self.inboxes.lock().insert(id, sender);
        self.write(line);
        Call { id, inbox }
    }

    pub fn call(&self, method: &str, params: Value) -> Call {
        let id = self.last_id.fetch_add(1, Relaxed) + 1;
        self.send_line(
            id,
            &json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string(),
        )
    }

    pub fn request(&self, method: &str, params: Value) -> Value {
        self.call(method, params).next()
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.write(&json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string());
    }

    pub fn status(&self) -> Value {
        self.request("status", json!({}))["result"].take()
    }

    fn write(&self, line: &str) {
        self.input
            .lock()
            .as_mut()
            .unwrap()
            .write_all(format!("{line}\n").as_bytes())
            .unwrap();
    }

    /// What the daemon sees when DSH is killed.
    pub fn close(&mut self) {
        self.input.lock().take();
        self.child.wait().unwrap();
    }

    /// A figure in KiB from /proc, such as `VmRSS`.
    pub fn memory(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        status
            .lines()
            .find_map(|line| {
                line.strip_prefix(field)?
                    .split_whitespace()
                    .nth(1)?
                    .parse()
                    .ok()
            })
            .unwrap()
    }

    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.child.id()))
            .unwrap()
            .count()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.close();
    }
}

impl Call {
    #[track_caller]
    pub fn next(&self) -> Value {
        self.inbox
            .recv_timeout(PATIENCE)
            .expect("the daemon answers")
    }
}
