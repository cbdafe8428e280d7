//! The port of a server.

use std::{
    io,
    net::Ipv4Addr,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{net::TcpListener, time::sleep};

use crate::dsh::{Code, Failure};

/// A port comes free a moment after its server was told to end.
const ATTEMPTS: u32 = 60;
const PAUSE: Duration = Duration::from_millis(100);

/// The ports of this daemon's servers, including those of a driver that a config edit has replaced.
static HELD: Mutex<Vec<Weak<u16>>> = Mutex::new(Vec::new());

/// Held for as long as its server runs.
pub struct Port(Arc<u16>);

impl Port {
    /// The configured port, or any free one for 0: left to choose, version 1 would take the port that the user's own
    /// OpenCode expects. While an earlier server of ours is still at work on that port, a free one stands in.
    pub async fn take(configured: u16) -> Result<Self, Failure> {
        let mut bound = Self::bind(configured).await;
        for _ in 0..ATTEMPTS {
            if bound.is_ok() {
                break;
            }
            sleep(PAUSE).await;
            bound = Self::bind(if is_held(configured) { 0 } else { configured }).await;
        }
        bound.map_err(|error| {
            let message = format!(
                "OpenCode cannot have port {configured}: {error}. Change or remove `opencode.port`."
            );
            Failure::new(Code::InvalidConfig, message)
        })
    }

    async fn bind(port: u16) -> io::Result<Self> {
        let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let number = Arc::new(socket.local_addr()?.port());
        let mut held = HELD.lock();
        held.retain(|port| port.strong_count() > 0);
        held.push(Arc::downgrade(&number));
        Ok(Self(number))
    }

    pub fn number(&self) -> u16 {
        *self.0
    }
}

/// Whether a server on `port` stands in for one on the configured port, which has come free since.
pub fn should_move(port: u16, configured: u16) -> bool {
    configured != 0 && port != configured && !is_held(configured)
}

fn is_held(number: u16) -> bool {
    let held = HELD.lock();
    held.iter()
        .filter_map(Weak::upgrade)
        .any(|port| *port == number)
}
