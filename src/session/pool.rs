//! Which conversations stay warm. Bookkeeping only.
//!
//! A session that is streaming has been taken out, so it cannot be evicted. The limits never make a request wait: a
//! parent that is parked on its subagents gives way to them, and rebuilds when their results come.

use std::collections::VecDeque;

use super::Reason;

const REMEMBERED_ENDS: usize = 256;

pub struct Entry<T> {
    pub id: String,
    pub backend: &'static str,
    pub parked: bool,
    pub session: T,
}

pub struct Pool<T> {
    limit: usize,
    /// Least recently used first.
    resting: Vec<Entry<T>>,
    /// The backend of each conversation that is streaming.
    streaming: Vec<&'static str>,
    /// Why recent conversations lost their session.
    ends: VecDeque<(String, Reason)>,
}

impl<T> Pool<T> {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            resting: Vec::new(),
            streaming: Vec::new(),
            ends: VecDeque::new(),
        }
    }

    pub fn resting(&self) -> &[Entry<T>] {
        &self.resting
    }

    pub fn streaming(&self) -> usize {
        self.streaming.len()
    }

    /// Starts a step. Returns the conversation's session, or why it has none if that is known.
    pub fn begin(
        &mut self,
        id: &str,
        backend: &'static str,
        backend_limit: usize,
    ) -> Result<T, Option<Reason>> {
        let taken = self.take(id);
        self.streaming.push(backend);
        self.make_room(backend, backend_limit);
        taken
    }

    /// Ends a step, keeping its session or the reason why there is none.
    pub fn end(
        &mut self,
        id: &str,
        backend: &'static str,
        backend_limit: usize,
        kept: Result<(T, bool), Reason>,
    ) {
        if let Some(at) = self
            .streaming
            .iter()
            .position(|&streaming| streaming == backend)
        {
            self.streaming.swap_remove(at);
        }
        match kept {
            Ok((session, parked)) => {
                let _ = self.take(id);
                self.resting.push(Entry {
                    id: id.into(),
                    backend,
                    parked,
                    session,
                });
                self.make_room(backend, backend_limit);
            }
            Err(reason) => self.remember(id.into(), reason),
        }
    }

    /// Drops the conversation's resting session if it meets `condition`.
    pub fn release(&mut self, id: &str, reason: Reason, condition: impl Fn(&Entry<T>) -> bool) {
        if let Some(at) = self
            .resting
            .iter()
            .position(|entry| entry.id == id && condition(entry))
        {
            self.remove(at, reason);
        }
    }

    pub fn release_all(&mut self, reason: Reason, condition: impl Fn(&Entry<T>) -> bool) {
        while let Some(at) = self.resting.iter().position(&condition) {
            self.remove(at, reason);
        }
    }

    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
        self.trim(limit, |_| true);
    }

    fn take(&mut self, id: &str) -> Result<T, Option<Reason>> {
        let ended = self
            .ends
            .iter()
            .position(|(ended, _)| ended == id)
            .and_then(|at| self.ends.remove(at));
        let at = self
            .resting
            .iter()
            .position(|entry| entry.id == id)
            .ok_or(ended.map(|(_, reason)| reason))?;
        Ok(self.resting.remove(at).session)
    }

    fn make_room(&mut self, backend: &'static str, backend_limit: usize) {
        self.trim(backend_limit, |other| other == backend);
        self.trim(self.limit, |_| true);
    }

    fn trim(&mut self, limit: usize, counts: impl Fn(&str) -> bool) {
        let streaming = self
            .streaming
            .iter()
            .filter(|backend| counts(backend))
            .count();
        loop {
            let resting = self
                .resting
                .iter()
                .enumerate()
                .filter(|(_, entry)| counts(entry.backend));
            match resting.clone().min_by_key(|(_, entry)| entry.parked) {
                Some((at, _)) if streaming + resting.count() > limit => {
                    self.remove(at, Reason::Evicted)
                }
                _ => return,
            }
        }
    }

    fn remove(&mut self, at: usize, reason: Reason) {
        let entry = self.resting.remove(at);
        self.remember(entry.id, reason);
    }

    fn remember(&mut self, id: String, reason: Reason) {
        self.ends.truncate(REMEMBERED_ENDS - 1);
        self.ends.push_front((id, reason));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn step(
        pool: &mut Pool<()>,
        id: &str,
        backend: &'static str,
        parked: bool,
    ) -> Result<(), Option<Reason>> {
        let limit = if backend == "small" { 1 } else { usize::MAX };
        let found = pool.begin(id, backend, limit);
        pool.end(id, backend, limit, Ok(((), parked)));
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
            ["1", "2", "3"].map(|child| pool.begin(child, "cli", usize::MAX)),
            [Err(None); 3]
        );
        assert_eq!((ids(&pool).len(), pool.streaming()), (0, 3));
    }

    #[test]
    fn a_backends_limit_evicts_only_its_own() {
        let mut pool = Pool::new(8);
        for (id, backend) in [("a", "cli"), ("b", "small"), ("c", "small")] {
            assert_eq!(step(&mut pool, id, backend, false), Err(None));
        }
        assert_eq!(ids(&pool), ["a", "c"]);
    }
}
