//! Processes started ahead of need, since each conversation takes one.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;

use crate::{
    process::{Launch, Process},
    timer::{self, IdleTime, Timer},
};

/// A new conversation takes one, and its title another.
const WANTED: usize = 2;

pub struct Spares {
    ready: Arc<Mutex<VecDeque<(String, Process)>>>,
    expiry: Mutex<Option<Timer>>,
    idle: IdleTime,
}

impl Spares {
    pub fn new(idle: IdleTime) -> Self {
        Self {
            ready: Arc::default(),
            expiry: Mutex::new(None),
            idle,
        }
    }

    /// The oldest spare that is alive and runs the program as it is installed now.
    pub fn take(&self, launch: &Launch) -> Option<Process> {
        let mut ready = self.ready.lock();
        let installed = &launch.program.fingerprint;
        ready.retain(|(fingerprint, process)| fingerprint == installed && !process.has_exited());
        ready.pop_front().map(|(_, process)| process)
    }

    /// Says that the backend is in use: starts what is missing, and keeps the spares for the idle time from now.
    pub fn refill(&self, launch: &Launch) {
        let mut ready = self.ready.lock();
        for _ in ready.len()..WANTED {
            ready.extend(
                launch
                    .spawn()
                    .ok()
                    .map(|process| (launch.program.fingerprint.clone(), process)),
            );
        }
        let ready = Arc::clone(&self.ready);
        *self.expiry.lock() = Some(timer::after(*self.idle.borrow(), move || {
            ready.lock().clear()
        }));
    }

    pub fn is_empty(&self) -> bool {
        self.ready.lock().is_empty()
    }

    pub fn clear(&self) {
        self.ready.lock().clear();
    }
}
