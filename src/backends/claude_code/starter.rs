//! Starts Claude Code processes and greets them.

use std::{num::NonZeroUsize, sync::Arc};

use lru::LruCache;
use parking_lot::Mutex;

use super::{
    history::Transcript,
    pipe::Pipe,
    recipe,
    requests::{Greeting, Initialize},
    spares::Spares,
};
use crate::{
    config::Tier,
    driver::{Launcher, Report},
    dsh::Failure,
    process::{Launch, Process, Temporary},
    protocols::{control::Channel, mcp},
    timer::IdleTime,
};

const MAX_RATE_LIMITS: NonZeroUsize = NonZeroUsize::new(64).unwrap();

pub struct Starter {
    pub launcher: Arc<Launcher>,
    pub spares: Spares,
    pub tier: Option<Tier>,
    /// By session id, the rate limit that a conversation's last step met.
    pub rate_limits: Mutex<LruCache<String, Report>>,
}

impl Starter {
    pub fn new(launcher: Arc<Launcher>, idle: IdleTime, tier: Option<Tier>) -> Self {
        Self {
            tier,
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
        self.start_as(self.launch().await?, "").await
    }

    /// A process with none of DSH's tools.
    pub async fn start_as(
        &self,
        launch: Launch,
        system: &str,
    ) -> Result<(Channel<Pipe>, Greeting), Failure> {
        let start = async {
            self.greet(launch.spawn()?, system, mcp::Server::default())
                .await
        };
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
                && let Ok(greeted) = self.greet(spare, system, tools.clone()).await
            {
                return Ok(greeted);
            }
            self.greet(launch.spawn()?, system, tools).await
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
        let start = async { self.greet(launch.spawn()?, system, tools).await };
        let (channel, _) = self.launcher.starts.run(start).await?;
        Ok(channel)
    }

    async fn greet(
        &self,
        process: Process,
        system: &str,
        tools: mcp::Server,
    ) -> Result<(Channel<Pipe>, Greeting), Failure> {
        let stderr = process.stderr().clone();
        let mut channel = Channel::new(
            Pipe::new(process, self.launcher.gauge.clone()),
            tools.clone(),
        );
        match channel.request(&Initialize::new(system, &tools)).await {
            Ok(greeting) => Ok((channel, greeting)),
            Err(failure) => Err(failure.and_said(&stderr.text())),
        }
    }
}
