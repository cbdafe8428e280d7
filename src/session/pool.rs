//! Which conversations stay warm. Bookkeeping only.
//!
//! A session that is streaming has been taken out, so it cannot be evicted. The limits never make a request wait: a
//! parent that is parked on its subagents gives way to them, and rebuilds when their results come.
//!
//! The session that was used longest ago goes first, unless conversations are taking turns. Then that one is the next to
//! be needed, and evicting it would leave none warm. So the one that was used last goes.

use std::num::NonZeroUsize;

use lru::LruCache;

use super::planner::Reason;
use crate::driver::AccountId;

const REMEMBERED_ENDS: NonZeroUsize = NonZeroUsize::new(1024).unwrap();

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
    /// On the pool's clock.
    used: u64,
}

struct End {
    reason: Reason,
    /// When its session was last used, on the pool's clock.
    used: u64,
}

/// A session after its step.
pub struct Kept<T> {
    pub session: T,
    pub parked: bool,
}

pub struct Pool<T> {
    limit: usize,
    /// Least recently used first.
    resting: Vec<Entry<T>>,
    /// The account of each conversation that is streaming.
    streaming: Vec<AccountId>,
    /// Why recent conversations lost their session.
    ends: LruCache<String, End>,
    /// Counts the steps that have ended.
    clock: u64,
}

impl<T> Pool<T> {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            resting: Vec::new(),
            streaming: Vec::new(),
            ends: LruCache::new(REMEMBERED_ENDS),
            clock: 0,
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
        let end = self.ends.pop(id);
        let session = self.take(id);
        self.streaming.push(share.account.clone());
        let evicted = end.as_ref().filter(|end| end.reason == Reason::Evicted);
        self.make_room(share, evicted.map(|end| end.used));
        session.ok_or(end.map(|end| end.reason))
    }

    /// Ends a step, keeping its session or the reason why there is none.
    pub fn end(&mut self, id: &str, share: &Share, kept: Result<Kept<T>, Reason>) {
        if let Some(at) = self
            .streaming
            .iter()
            .position(|account| *account == share.account)
        {
            self.streaming.swap_remove(at);
        }
        self.clock += 1;
        let used = self.clock;
        match kept {
            Ok(Kept { session, parked }) => {
                self.take(id);
                self.ends.pop(id);
                self.resting.push(Entry {
                    id: id.into(),
                    account: share.account.clone(),
                    parked,
                    session,
                    used,
                });
                self.make_room(share, None);
            }
            Err(reason) => drop(self.ends.put(id.into(), End { reason, used })),
        }
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut Entry<T>> {
        self.resting.iter_mut().find(|entry| entry.id == id)
    }

    /// Drops the resting sessions that meet `condition`.
    pub fn release(&mut self, reason: Reason, condition: impl Fn(&Entry<T>) -> bool) {
        for Entry { id, used, .. } in self.resting.extract_if(.., |entry| condition(entry)) {
            self.ends.put(id, End { reason, used });
        }
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
        self.trim(limit, None, |_| true);
    }

    fn take(&mut self, id: &str) -> Option<T> {
        let at = self.resting.iter().position(|entry| entry.id == id)?;
        Some(self.resting.remove(at).session)
    }

    /// `returning` is when the conversation that needs the room was last used, if it was evicted since.
    fn make_room(&mut self, share: &Share, returning: Option<u64>) {
        self.trim(share.limit, returning, |account| *account == share.account);
        self.trim(self.limit, returning, |_| true);
    }

    fn trim(&mut self, limit: usize, returning: Option<u64>, counts: impl Fn(&AccountId) -> bool) {
        let streaming = self.streaming.iter().filter(|account| counts(account));
        let resting = self.resting.iter().filter(|entry| counts(&entry.account));
        let excess = (streaming.count() + resting.count()).saturating_sub(limit);
        for _ in 0..excess {
            let Some(at) = self.next_to_go(returning, &counts) else {
                return;
            };
            let Entry { id, used, .. } = self.resting.remove(at);
            self.ends.put(
                id,
                End {
                    reason: Reason::Evicted,
                    used,
                },
            );
        }
    }

    fn next_to_go(
        &self,
        returning: Option<u64>,
        counts: impl Fn(&AccountId) -> bool,
    ) -> Option<usize> {
        let all = self.resting.iter().enumerate();
        let all = all.filter(|(_, entry)| counts(&entry.account));
        let (oldest, entry) = all.clone().min_by_key(|(_, entry)| entry.parked)?;
        let (newest, _) = all.clone().rev().min_by_key(|(_, entry)| entry.parked)?;
        let take_turns = returning.is_some_and(|used| entry.used > used);
        Some(if take_turns { newest } else { oldest })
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
        let entry = Kept {
            session: (),
            parked,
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
    fn conversations_that_take_turns_stay_warm_in_proportion_to_the_room() {
        for (count, parked) in [(9, false), (9, true), (12, true), (16, false), (64, true)] {
            let mut pool = Pool::new(8);
            let mut round = || {
                let found = (0..count).map(|id| step(&mut pool, &id.to_string(), "cli", parked));
                found.filter(Result::is_ok).count()
            };
            round();
            for _ in 0..20 {
                assert!(round() >= 7, "{count}");
            }
        }
    }

    #[test]
    fn conversations_that_are_over_give_way_to_those_that_take_turns() {
        let mut pool = Pool::new(4);
        for id in "abcdefgh"
            .repeat(3)
            .split_inclusive(|_| true)
            .chain(["a", "b", "c"].repeat(3))
        {
            let _ = step(&mut pool, id, "cli", false);
        }
        assert_eq!(
            ["a", "b", "c"].map(|id| step(&mut pool, id, "cli", false)),
            [Ok(()); 3]
        );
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
