//! The two threads that run what the scheduler starts, each request as a task.
//!
//! They take the next jobs themselves, so the database thread is involved only once a batch.

use super::attempt::{Outcome, Reply, refusal};
use super::scheduler::{Feedback, Scheduler, Started, Ticket};
use super::transport::{self, handshake};
use crate::id::EndpointKey;
use futures_util::FutureExt;
use parking_lot::Mutex;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::sleep_until;

/// A thread may run this many more requests than the other, so a light load seldom wakes both.
const MAX_LEAD: usize = 16;
const PAUSE_AFTER_SHORTAGE: Duration = Duration::from_millis(100);

pub trait Job: Send + 'static {
    /// What is left of a job when it is done, without its payload.
    type Receipt: Send;

    fn run(&self) -> impl Future<Output = Outcome> + Send;
    fn into_receipt(self) -> Self::Receipt;
    /// Whether other deliveries wait until this one is recorded.
    fn is_awaited(&self) -> bool;
}

pub struct Sender<J: Job> {
    shared: Arc<Shared<J>>,
    threads: [JoinHandle<()>; 2],
}

struct Shared<J: Job> {
    state: Mutex<State<J>>,
    /// Counts committed changes to endpoints. Nothing starts until the owner has seen them all.
    changes: &'static AtomicU64,
    wake_owner: Box<dyn Fn() + Send + Sync>,
    wake_senders: [Notify; 2],
}

struct State<J: Job> {
    scheduler: Scheduler<J>,
    changes_seen: u64,
    paused_until: Option<Instant>,
    finished: Vec<(J::Receipt, Outcome)>,
    is_awaited: bool,
}

struct Done<J: Job> {
    ticket: Ticket,
    is_awaited: bool,
    receipt: J::Receipt,
    outcome: Outcome,
}

impl<J: Job> Sender<J> {
    /// The threads, and those that they start for lookups, inherit the caller's signal mask.
    pub fn start(changes: &'static AtomicU64, wake_owner: impl Fn() + Send + Sync + 'static) -> std::io::Result<Self> {
        let state = State {
            scheduler: Scheduler::new(0, Instant::now()),
            changes_seen: 0,
            paused_until: None,
            finished: Vec::new(),
            is_awaited: false,
        };
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            changes,
            wake_owner: Box::new(wake_owner),
            wake_senders: Default::default(),
        });
        // Each has its own runtime, since moving tasks between processors costs as much as it gains.
        let spawn = |side| {
            let (runtime, theirs) = (transport::runtime()?, shared.clone());
            Builder::new().name("webhooks sender".into()).spawn(move || runtime.block_on(theirs.send(side)))
        };
        Ok(Self { threads: [spawn(0)?, spawn(1)?], shared })
    }

    /// Only a bug ends a thread, and then its requests never finish.
    pub fn has_died(&self) -> bool {
        self.threads.iter().any(JoinHandle::is_finished)
    }

    /// Lets the owner change the schedule, then has whatever that made possible started.
    pub fn schedule<T>(&self, change: impl FnOnce(&mut Scheduler<J>) -> T) -> T {
        let mut state = self.shared.state.lock();
        let result = change(&mut state.scheduler);
        let has_work = state.scheduler.next_opening().is_some();
        drop(state);
        if has_work {
            self.shared.wake_senders[0].notify_one();
        }
        result
    }

    /// The owner has withdrawn every job that the first `changes` changes made stale.
    pub fn acknowledge(&self, changes: u64) {
        if std::mem::replace(&mut self.shared.state.lock().changes_seen, changes) != changes {
            self.shared.wake_senders[0].notify_one();
        }
    }

    pub fn inspect<T>(&self, read: impl FnOnce(&Scheduler<J>) -> T) -> T {
        read(&self.shared.state.lock().scheduler)
    }

    pub fn take_hungry(&self) -> Vec<EndpointKey> {
        std::mem::take(&mut self.shared.state.lock().scheduler.hungry)
    }

    /// How many results wait to be taken, and whether any of them is awaited.
    pub fn finished(&self) -> (usize, bool) {
        let state = self.shared.state.lock();
        (state.finished.len(), state.is_awaited)
    }

    /// The owner is woken for the first result after this call, and for the first that is awaited.
    pub fn take_finished(&self) -> Vec<(J::Receipt, Outcome)> {
        let mut state = self.shared.state.lock();
        state.is_awaited = false;
        std::mem::take(&mut state.finished)
    }
}

impl<J: Job> Shared<J> {
    async fn send(&self, side: usize) {
        let (mut running, mut done) = (JoinSet::new(), Vec::new());
        loop {
            let (started, alarm) = self.exchange(side, running.len(), &mut done);
            for started in started {
                // Boxed, or spawning would copy its several kilobytes many times.
                running.spawn(Box::pin(run(started)));
            }
            let first = tokio::select! {
                biased;
                Some(first) = running.join_next() => Some(first),
                () = self.wake_senders[side].notified() => None,
                () = sleep_until(alarm.unwrap_or_else(Instant::now).into()), if alarm.is_some() => None,
            };
            let finished = first.into_iter().chain(std::iter::from_fn(|| running.try_join_next()));
            done.extend(finished.map(|task| task.expect("a task catches its own panic")));
        }
    }

    /// Reports what is done. Returns what to start, and when to ask again if nothing else happens.
    fn exchange(&self, side: usize, running: usize, done: &mut Vec<Done<J>>) -> (Vec<Started<J>>, Option<Instant>) {
        let mut state = self.state.lock();
        // Read under the lock, so that the scheduler's clock never goes back.
        let now = Instant::now();
        let news_before = state.news();
        for Done { ticket, is_awaited, receipt, outcome } in done.drain(..) {
            state.scheduler.finish(ticket, feedback(&outcome), now);
            if matches!(outcome, Outcome::Deferred) {
                state.paused_until = Some(now + PAUSE_AFTER_SHORTAGE);
            }
            state.is_awaited |= is_awaited;
            state.finished.push((receipt, outcome));
        }
        state.scheduler.count_as_recent(handshake::waiting());
        state.paused_until.take_if(|until| *until <= now);
        let theirs = state.scheduler.in_flight() - running;
        let share = (theirs + MAX_LEAD).saturating_sub(running);
        let (mut started, mut alarm) = (Vec::new(), state.paused_until);
        if alarm.is_none() && state.changes_seen == self.changes.load(Ordering::Acquire) {
            started.extend(std::iter::from_fn(|| state.scheduler.start_next(now)).take(share));
            alarm = state.scheduler.next_opening();
        }
        let has_news = state.news() != news_before;
        drop(state);
        if has_news {
            (self.wake_owner)();
        }
        // The other thread has room whenever this one has none, so what is left to start falls to it.
        if started.len() == share && alarm.take().is_some() {
            self.wake_senders[1 - side].notify_one();
        }
        (started, alarm)
    }
}

impl<J: Job> State<J> {
    fn news(&self) -> [bool; 3] {
        [!self.finished.is_empty(), self.is_awaited, !self.scheduler.hungry.is_empty()]
    }
}

async fn run<J: Job>(Started { job, ticket }: Started<J>) -> Done<J> {
    let outcome = (AssertUnwindSafe(job.run()).catch_unwind().await)
        .unwrap_or_else(|_| Outcome::Refused(refusal("An internal error occurred; the server log has it.")));
    Done { ticket, outcome, is_awaited: job.is_awaited(), receipt: job.into_receipt() }
}

fn feedback(outcome: &Outcome) -> Feedback {
    let Outcome::Attempted(attempt) = outcome else { return Feedback::Other };
    match attempt.reply {
        _ if attempt.succeeded() => Feedback::Succeeded,
        Reply::Status { code: 429, .. } => Feedback::Overloaded,
        Reply::TimedOut | Reply::Unresolved => Feedback::TimedOut,
        _ => Feedback::Other,
    }
}
