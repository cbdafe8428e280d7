//! Starts Claude Code processes and greets them.

use std::{num::NonZeroUsize, sync::Arc};

use lru::LruCache;
use parking_lot::Mutex;
use serde::Serialize;

use super::{
    frames::TITLE,
    history::Transcript,
    recipe,
    requests::{Greeting, Initialize},
    spares::Spares,
};
use crate::{
    driver::{Launcher, Report},
    dsh::Failure,
    process::{Launch, Process, Temporary},
    protocols::{
        control::{Channel, Link, frames::Line},
        mcp,
    },
    timer::IdleTime,
};

const MAX_RATE_LIMITS: NonZeroUsize = NonZeroUsize::new(64).unwrap();

pub struct Starter {
    pub launcher: Arc<Launcher>,
    pub spares: Spares,
    /// By session id, the rate limit that a conversation's last step met.
    pub rate_limits: Mutex<LruCache<String, Report>>,
}

/// A process that serves one conversation.
pub struct Pipe(pub Process);

impl Link for Pipe {
    const TITLE: &'static str = TITLE;

    fn send(&self, frame: &impl Serialize) -> Result<(), Failure> {
        Ok(self.0.input().send(frame)?)
    }

    async fn recv(&mut self) -> Result<Line, Failure> {
        Line::parse(TITLE, self.0.frame().await?)
    }
}

impl Starter {
    pub fn new(launcher: Arc<Launcher>, idle: IdleTime) -> Self {
        Self {
            launcher,
            spares: Spares::new(idle),
            rate_limits: Mutex::new(LruCache::new(MAX_RATE_LIMITS)),
        }
    }

    pub async fn launch(&self) -> Result<Launch, Failure> {
        self.launcher.with_files(recipe::launch).await
    }

    /// A process with no prompt and no tools, to be asked about itself.
    pub async fn start_bare(&self) -> Result<(Channel<Pipe>, Greeting), Failure> {
        let launch = self.launch().await?;
        let start = async { greet(launch.spawn()?, "", mcp::Server::default()).await };
        self.launcher.starts.run(start).await
    }

    /// Starts the spares. A first start runs alone, since it may renew the login.
    pub async fn prepare(&self) -> Result<(), Failure> {
        if self.spares.is_empty() {
            self.start_bare().await?;
        }
        self.spares.refill(&self.launch().await?);
        Ok(())
    }

    /// A process for a conversation: a spare, if one is alive.
    pub async fn start(
        &self,
        launch: &Launch,
        system: &str,
        tools: mcp::Server,
    ) -> Result<Channel<Pipe>, Failure> {
        let start = async {
            if let Some(spare) = self.spares.take(launch)
                && let Ok(greeted) = greet(spare, system, tools.clone()).await
            {
                return Ok(greeted);
            }
            greet(launch.spawn()?, system, tools).await
        };
        let (channel, _) = self.launcher.starts.run(start).await?;
        Ok(channel)
    }

    /// A process that has read `transcript`. Its file is deleted as soon as that is so.
    pub async fn start_from(
        &self,
        Transcript { text, ends_at }: Transcript,
        launch: &Launch,
        system: &str,
        tools: mcp::Server,
    ) -> Result<Channel<Pipe>, Failure> {
        let write = self
            .launcher
            .with_files(move |files| files.scratch().write_temporary(".jsonl", text.as_bytes()));
        let file = write.await?;
        let launch = launch.clone().args(["--resume".as_ref(), file.as_os_str()]);
        let launch = launch.args(["--resume-session-at", &ends_at]);
        let _file = Temporary::from(file);
        let start = async { greet(launch.spawn()?, system, tools).await };
        let (channel, _) = self.launcher.starts.run(start).await?;
        Ok(channel)
    }
}

async fn greet(
    process: Process,
    system: &str,
    tools: mcp::Server,
) -> Result<(Channel<Pipe>, Greeting), Failure> {
    let stderr = process.stderr().clone();
    let mut channel = Channel::new(Pipe(process), tools.clone());
    match channel.request(&Initialize::new(system, &tools)).await {
        Ok(greeting) => Ok((channel, greeting)),
        Err(failure) => Err(failure.and_said(&stderr.text())),
    }
}
