//! Which conversations stay warm. Bookkeeping only.
//!
//! A session that is streaming has been taken out, so it cannot be evicted. The limits never make a request wait: a
//! parent that is parked on its subagents gives way to them, and rebuilds when their results come.

use std::num::NonZeroUsize;

use lru::LruCache;

use super::planner::Reason;
use crate::driver::AccountId;

const REMEMBERED_ENDS: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// An account's part of the pool.
#[derive(Clone)]
pub struct Share {
    pub account: AccountId,
    pub limit: usize,
}

pub struct Entry<T> {
    pub id: String,
    pub account: AccountId,
    pub parked: bool,
    pub session: T,
}

pub struct Pool<T> {
    limit: usize,
    /// Least recently used first.
    resting: Vec<Entry<T>>,
    /// The account of each conversation that is streaming.
    streaming: Vec<AccountId>,
    /// Why recent conversations lost their session.
    ends: LruCache<String, Reason>,
}

impl<T> Pool<T> {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            resting: Vec::new(),
            streaming: Vec::new(),
            ends: LruCache::new(REMEMBERED_ENDS),
        }
    }

    pub fn resting(&self) -> &[Entry<T>] {
        &self.resting
    }

    pub fn streaming(&self) -> usize {
        self.streaming.len()
    }

    /// Starts a step. Returns the conversation's session, or why it has none if that is known.
    pub fn begin(&mut self, id: &str, share: &Share) -> Result<T, Option<Reason>> {
        let taken = self.take(id);
        self.streaming.push(share.account.clone());
        self.make_room(share);
        taken
    }

    /// Ends a step, keeping its session or the reason why there is none.
    pub fn end(&mut self, id: &str, share: &Share, kept: Result<Entry<T>, Reason>) {
        if let Some(at) = self
            .streaming
            .iter()
            .position(|account| *account == share.account)
        {
            self.streaming.swap_remove(at);
        }
        match kept {
            Ok(entry) => {
                let _ = self.take(id);
                self.resting.push(entry);
                self.make_room(share);
            }
            Err(reason) => drop(self.ends.put(id.into(), reason)),
        }
    }

    /// Drops the resting sessions that meet `condition`.
    pub fn release(&mut self, reason: Reason, condition: impl Fn(&Entry<T>) -> bool) {
        for entry in self.resting.extract_if(.., |entry| condition(entry)) {
            self.ends.put(entry.id, reason);
        }
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
        self.trim(limit, |_| true);
    }

    fn take(&mut self, id: &str) -> Result<T, Option<Reason>> {
        let ended = self.ends.pop(id);
        let at = self.resting.iter().position(|entry| entry.id == id);
        Ok(self.resting.remove(at.ok_or(ended)?).session)
    }

    fn make_room(&mut self, share: &Share) {
        self.trim(share.limit, |account| *account == share.account);
        self.trim(self.limit, |_| true);
    }

    fn trim(&mut self, limit: usize, counts: impl Fn(&AccountId) -> bool) {
        let streaming = self
            .streaming
            .iter()
            .filter(|account| counts(account))
            .count();
        loop {
            let resting = self.resting.iter().enumerate();
            let resting = resting.filter(|(_, entry)| counts(&entry.account));
            let Some((at, _)) = resting.clone().min_by_key(|(_, entry)| entry.parked) else {
                return;
            };
            if streaming + resting.count() <= limit {
                return;
            }
            let evicted = self.resting.remove(at);
            self.ends.put(evicted.id, Reason::Evicted);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(account: &str) -> Share {
        let limit = if account == "small" { 1 } else { usize::MAX };
        Share {
            account: AccountId::new(account),
            limit,
        }
    }

    fn step(
        pool: &mut Pool<()>,
        id: &str,
        account: &str,
        parked: bool,
    ) -> Result<(), Option<Reason>> {
        let share = share(account);
        let found = pool.begin(id, &share);
        let entry = Entry {
            id: id.into(),
            account: share.account.clone(),
            parked,
            session: (),
        };
        pool.end(id, &share, Ok(entry));
        found
    }

    fn ids(pool: &Pool<()>) -> Vec<&str> {
        pool.resting()
            .iter()
            .map(|entry| entry.id.as_str())
            .collect()
    }

    #[test]
    fn idle_sessions_go_before_parked_ones_oldest_first() {
        let mut pool = Pool::new(3);
        for (id, parked) in [
            ("parked", true),
            ("old", false),
            ("recent", false),
            ("new", false),
        ] {
            assert_eq!(step(&mut pool, id, "cli", parked), Err(None));
        }
        assert_eq!(ids(&pool), ["parked", "recent", "new"]);
        assert_eq!(
            step(&mut pool, "old", "cli", false),
            Err(Some(Reason::Evicted))
        );
        assert_eq!(step(&mut pool, "parked", "cli", false), Ok(()));
    }

    #[test]
    fn parked_parents_give_way_to_their_subagents() {
        let mut pool = Pool::new(2);
        assert_eq!(
            ["a", "b"].map(|parent| step(&mut pool, parent, "cli", true)),
            [Err(None); 2]
        );
        assert_eq!(
            ["1", "2", "3"].map(|child| pool.begin(child, &share("cli"))),
            [Err(None); 3]
        );
        assert_eq!((ids(&pool).len(), pool.streaming()), (0, 3));
    }

    #[test]
    fn an_accounts_limit_evicts_only_its_own() {
        let mut pool = Pool::new(8);
        for (id, account) in [("a", "cli"), ("b", "small"), ("c", "small")] {
            assert_eq!(step(&mut pool, id, account, false), Err(None));
        }
        assert_eq!(ids(&pool), ["a", "c"]);
    }
}
