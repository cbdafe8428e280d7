//! DSH asks for a title in the same millisecond as for the first answer. Nobody waits for the title, so it leaves the
//! first spare process and the processor to the answer.

use std::time::Duration;

use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

/// Long enough for the request of the answer to arrive.
const HEAD_START: Duration = Duration::from_millis(2);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Counts the conversations that are opening a session.
#[derive(Default)]
pub struct Openings(watch::Sender<usize>);

pub struct Opening<'a>(&'a Openings);

impl Openings {
    pub fn begin(&self) -> Opening<'_> {
        self.0.send_modify(|count| *count += 1);
        Opening(self)
    }

    pub async fn give_way(&self) {
        sleep(HEAD_START).await;
        let mut count = self.0.subscribe();
        let _ = timeout(LONGEST_WAIT, count.wait_for(|&count| count == 0)).await;
    }
}

impl Drop for Opening<'_> {
    fn drop(&mut self) {
        let Self(Openings(count)) = self;
        count.send_modify(|count| *count -= 1);
    }
}
