//! The threads that run what the scheduler starts, each request as a task.
//!
//! They take the next jobs themselves, so the database thread is involved only once a batch.

use super::attempt::{Outcome, Reply, refusal};
use super::scheduler::{Feedback, Scheduler, Started, Ticket};
use super::transport::handshake;
use crate::id::EndpointKey;
use futures_util::FutureExt;
use parking_lot::Mutex;
use std::mem::ManuallyDrop;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use tokio::runtime::Builder;
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::sleep_until;

/// Two can send all that the database thread can read and record.
const THREADS: usize = 2;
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
    dispatcher: JoinHandle<()>,
}

struct Shared<J: Job> {
    state: Mutex<State<J>>,
    /// Counts committed changes to endpoints. Nothing starts until the owner has seen them all.
    changes: &'static AtomicU64,
    wake_owner: Box<dyn Fn() + Send + Sync>,
    wake_sender: Notify,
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
            wake_sender: Notify::new(),
        });
        let runtime =
            Builder::new_multi_thread().worker_threads(THREADS).thread_name("webhooks sender").enable_all().build()?;
        // It ends with the process. A drop would wait for a thread that may be stuck in a lookup.
        let dispatcher = ManuallyDrop::new(runtime).spawn(shared.clone().dispatch());
        Ok(Self { shared, dispatcher })
    }

    /// Only a bug ends the dispatcher, and then nothing more is sent.
    pub fn has_died(&self) -> bool {
        self.dispatcher.is_finished()
    }

    /// Lets the owner change the schedule, then has whatever that made possible started.
    pub fn schedule<T>(&self, change: impl FnOnce(&mut Scheduler<J>) -> T) -> T {
        let mut state = self.shared.state.lock();
        let result = change(&mut state.scheduler);
        let has_work = state.scheduler.next_opening().is_some();
        drop(state);
        if has_work {
            self.shared.wake_sender.notify_one();
        }
        result
    }

    /// The owner has withdrawn every job that the first `changes` changes made stale.
    pub fn acknowledge(&self, changes: u64) {
        if std::mem::replace(&mut self.shared.state.lock().changes_seen, changes) != changes {
            self.shared.wake_sender.notify_one();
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
    async fn dispatch(self: Arc<Self>) {
        let (mut running, mut done) = (JoinSet::new(), Vec::new());
        loop {
            let (started, alarm) = self.exchange(&mut done);
            for started in started {
                running.spawn(run(started));
            }
            let first = tokio::select! {
                biased;
                Some(first) = running.join_next() => Some(first),
                () = self.wake_sender.notified() => None,
                () = sleep_until(alarm.unwrap_or_else(Instant::now).into()), if alarm.is_some() => None,
            };
            let finished = first.into_iter().chain(std::iter::from_fn(|| running.try_join_next()));
            done.extend(finished.map(|task| task.expect("a task catches its own panic")));
        }
    }

    /// Reports what is done. Returns what to start, and when to ask again if nothing else happens.
    fn exchange(&self, done: &mut Vec<Done<J>>) -> (Vec<Started<J>>, Option<Instant>) {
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
        let next = if state.paused_until.is_none() && state.changes_seen == self.changes.load(Ordering::Acquire) {
            (std::iter::from_fn(|| state.scheduler.start_next(now)).collect(), state.scheduler.next_opening())
        } else {
            (Vec::new(), state.paused_until)
        };
        let has_news = state.news() != news_before;
        drop(state);
        if has_news {
            (self.wake_owner)();
        }
        next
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
