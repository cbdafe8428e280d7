//! A step's place in the pool.

use parking_lot::Mutex;

use super::{
    planner::Reason,
    pool::{Kept, Pool, Share},
};

/// The pool counts the conversation as streaming while this lives, however its step ends.
pub struct Lease<'a, T> {
    pool: &'a Mutex<Pool<T>>,
    id: &'a str,
    share: Share,
    kept: Result<Kept<T>, Reason>,
}

impl<'a, T> Lease<'a, T> {
    /// Also gives the conversation's session, or why it has none if that is known.
    pub fn begin(
        pool: &'a Mutex<Pool<T>>,
        id: &'a str,
        share: Share,
    ) -> (Self, Result<T, Option<Reason>>) {
        let found = pool.lock().begin(id, &share);
        let lease = Self {
            pool,
            id,
            share,
            kept: Err(Reason::Failed),
        };
        (lease, found)
    }

    pub fn id(&self) -> &'a str {
        self.id
    }

    pub fn keep(mut self, session: T, parked: bool) {
        self.kept = Ok(Kept { session, parked });
    }

    pub fn give_up(mut self, reason: Reason) {
        self.kept = Err(reason);
    }
}

impl<T> Drop for Lease<'_, T> {
    fn drop(&mut self) {
        let kept = std::mem::replace(&mut self.kept, Err(Reason::Failed));
        self.pool.lock().end(self.id, &self.share, kept);
    }
}
