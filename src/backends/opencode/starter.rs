//! Starts the server, and finds out what this version can do.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{
    connection::{self, Connection, Events},
    port::{self, Port},
    recipe::{self, Database, GUARD_PLUGIN, Recipe, STEP_PLUGIN},
    v1, v2,
    version::{Major, version_in},
};
use crate::{
    driver::Launcher,
    dsh::{Code, Failure},
    hub::{Hub, Server},
    timer::IdleTime,
};

pub struct Starter {
    pub hub: Hub<Connection>,
    launcher: Arc<Launcher>,
    /// 0 for any.
    port: u16,
    /// It takes up to half a second to ask for.
    version: Mutex<Option<KnownVersion>>,
}

struct KnownVersion {
    fingerprint: String,
    version: String,
}

impl Starter {
    pub fn new(launcher: Arc<Launcher>, idle: IdleTime, port: u16) -> Self {
        Self {
            hub: Hub::new(idle),
            launcher,
            port,
            version: Mutex::default(),
        }
    }

    pub async fn server(&self) -> Result<Arc<Server<Connection>>, Failure> {
        let program = self.launcher.locate().await?;
        self.free_port();
        if let Some(newest) = self.hub.newest()
            && port::should_move(newest.protocol().http.port, self.port)
        {
            newest.retire();
        }
        self.hub
            .server(&program.fingerprint, self.launcher.starts.run(self.start()))
            .await
    }

    pub async fn version(&self) -> Result<String, Failure> {
        let launch = self.launcher.with_files(recipe::bare_launch).await?;
        let fingerprint = launch.program.fingerprint.clone();
        if let Some(known) = &*self.version.lock()
            && known.fingerprint == fingerprint
        {
            return Ok(known.version.clone());
        }
        let printed = launch.args(["--version"]).output().await?;
        let version = version_in(&printed).ok_or_else(|| {
            Failure::caused(
                Code::Protocol,
                "OpenCode printed no version",
                "Check `opencode.cliPath`, or install it again.",
            )
        })?;
        *self.version.lock() = Some(KnownVersion {
            fingerprint,
            version: version.clone(),
        });
        Ok(version)
    }

    /// A retired server must not keep a fixed port for the sake of its resting sessions.
    fn free_port(&self) {
        if self.port != 0 {
            self.hub.end_retired();
        }
    }

    async fn start(&self) -> Result<Server<Connection>, Failure> {
        self.free_port();
        let (connection, events) = match Major::of(&self.version().await?) {
            Major::One => self.start_1().await?,
            Major::Two => self.start_2().await?,
        };
        Ok(Server::new(connection, events))
    }

    async fn start_1(&self) -> Result<(Connection, Events), Failure> {
        let (connection, events) = self.connect(Major::One, Database::InMemory).await?;
        v1::prepare(&connection).await?;
        Ok((connection, events))
    }

    async fn start_2(&self) -> Result<(Connection, Events), Failure> {
        let (mut connection, mut events) = self.connect(Major::Two, Database::Users).await?;
        if !v2::has_plugin(&connection, GUARD_PLUGIN).await? {
            tracing::warn!(
                "this OpenCode 2 cannot keep sessions out of its database, so it runs without that and its stored logins"
            );
            drop(events);
            (connection, events) = self.connect(Major::Two, Database::InMemory).await?;
        }
        connection.takes_steps =
            v2::has_plugin(&connection, STEP_PLUGIN).await? && v2::can_import(&connection).await;
        if !connection.takes_steps {
            tracing::warn!(
                "this OpenCode 2 takes no plugin or no history, so tools are called through the fence"
            );
        }
        Ok((connection, events))
    }

    async fn connect(
        &self,
        major: Major,
        database: Database,
    ) -> Result<(Connection, Events), Failure> {
        let port = Port::take(self.port).await?;
        let recipe = self
            .launcher
            .with_files(move |files| Recipe::new(files, major, database, port));
        connection::connect(recipe.await?).await
    }
}
