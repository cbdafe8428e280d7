//! One process for many sessions: its start, its mailboxes, its health, its retirement and its idle end.
//!
//! A protocol supplies only how to route a frame and how to close a session.

mod server;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub use self::server::{Delivery, Protocol, Seat, Server, Source};
use crate::{dsh::Failure, timer::IdleTime};

/// The processes of one account: the newest, which takes new sessions, and retired ones that still have some.
///
/// A process ends when its last holder lets go. So one that was started only to list models ends at once.
pub struct Hub<P: Protocol> {
    servers: Mutex<Vec<Weak<Server<P>>>>,
    starting: tokio::sync::Mutex<()>,
    idle: IdleTime,
}

impl<P: Protocol> Hub<P> {
    pub fn new(idle: IdleTime) -> Self {
        Self {
            servers: Mutex::default(),
            starting: Default::default(),
            idle,
        }
    }

    /// The process for a new session of the program with this fingerprint. If the newest will not do, `start` gives
    /// another. Concurrent callers share one start.
    pub async fn server(
        &self,
        fingerprint: &str,
        start: impl Future<Output = Result<Server<P>, Failure>>,
    ) -> Result<Arc<Server<P>>, Failure> {
        let _turn = self.starting.lock().await;
        if let Some(newest) = self.newest().filter(|newest| newest.takes_new(fingerprint)) {
            return Ok(newest);
        }
        self.retire();
        let server = Arc::new(start.await?.serving(fingerprint, self.idle.clone()));
        let mut servers = self.servers.lock();
        servers.retain(|server| server.strong_count() > 0);
        servers.push(Arc::downgrade(&server));
        Ok(server)
    }

    pub fn newest(&self) -> Option<Arc<Server<P>>> {
        self.servers.lock().last()?.upgrade()
    }

    /// Leaves the running processes to the sessions that they have.
    pub fn retire(&self) {
        for server in self.all() {
            server.retire();
        }
    }

    /// A step has timed out. Each process has to show that it is alive, or is ended.
    pub fn check(&self) {
        for server in self.all() {
            server.check();
        }
    }

    /// Ends the retired processes on which no step is running, for what they hold. Their sessions will rebuild.
    pub fn end_retired(&self) {
        for server in self.all() {
            server.end_if_retired_and_quiet();
        }
    }

    fn all(&self) -> Vec<Arc<Server<P>>> {
        let servers = self.servers.lock();
        servers.iter().filter_map(Weak::upgrade).collect()
    }
}

impl<P: Protocol> Drop for Hub<P> {
    fn drop(&mut self) {
        self.retire();
    }
}
