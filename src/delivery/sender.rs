//! The thread that runs what the scheduler starts, each request on a fiber.
//!
//! It takes the next jobs itself, so the database thread is involved only once a batch.

use super::attempt::{Outcome, Reply, refusal};
use super::scheduler::{Feedback, Scheduler, Started, Ticket};
use crate::fibers::{Reactor, Runtime};
use crate::id::EndpointKey;
use parking_lot::Mutex;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};

const PAUSE_AFTER_SHORTAGE: Duration = Duration::from_millis(100);
const SHRINK_INTERVAL: Duration = Duration::from_secs(5);

pub trait Job: Send + 'static {
    /// What is left of a job when it is done, without its payload.
    type Receipt: Send;

    fn run(&self) -> Outcome;
    fn into_receipt(self) -> Self::Receipt;
    /// Whether other deliveries wait until this one is recorded.
    fn is_awaited(&self) -> bool;
}

pub struct Sender<J: Job> {
    shared: Arc<Shared<J>>,
    waker: mio::Waker,
    thread: JoinHandle<()>,
}

struct Shared<J: Job> {
    state: Mutex<State<J>>,
    /// Counts committed changes to endpoints. Nothing starts until the owner has seen them all.
    changes: &'static AtomicU64,
    wake_owner: Box<dyn Fn() + Send + Sync>,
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
    /// The thread, and those that it starts for lookups, inherit the caller's signal mask.
    pub fn start(changes: &'static AtomicU64, wake_owner: impl Fn() + Send + Sync + 'static) -> std::io::Result<Self> {
        let state = State {
            scheduler: Scheduler::new(0, Instant::now()),
            changes_seen: 0,
            paused_until: None,
            finished: Vec::new(),
            is_awaited: false,
        };
        let shared = Arc::new(Shared { state: Mutex::new(state), changes, wake_owner: Box::new(wake_owner) });
        let reactor = Reactor::new()?;
        let (waker, theirs) = (reactor.waker()?, shared.clone());
        let thread = Builder::new().name("webhooks sender".into()).spawn(move || theirs.send(Runtime::new(reactor)))?;
        Ok(Self { shared, waker, thread })
    }

    /// Only a bug ends the thread, and then nothing more is sent.
    pub fn has_died(&self) -> bool {
        self.thread.is_finished()
    }

    /// Lets the owner change the schedule, then has whatever that made possible started.
    pub fn schedule<T>(&self, change: impl FnOnce(&mut Scheduler<J>) -> T) -> T {
        let mut state = self.shared.state.lock();
        let result = change(&mut state.scheduler);
        let has_work = state.scheduler.next_opening().is_some();
        drop(state);
        if has_work {
            self.wake();
        }
        result
    }

    /// The owner has withdrawn every job that the first `changes` changes made stale.
    pub fn acknowledge(&self, changes: u64) {
        if std::mem::replace(&mut self.shared.state.lock().changes_seen, changes) != changes {
            self.wake();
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

    fn wake(&self) {
        self.waker.wake().expect("an eventfd of our own can be written");
    }
}

impl<J: Job> Shared<J> {
    fn send(&self, mut runtime: Runtime<Done<J>>) {
        let mut next_shrink = Instant::now();
        loop {
            let (started, alarm) = self.exchange(runtime.heavy_backlog(), &mut runtime.finished);
            for Started { job, ticket } in started {
                match runtime.stack() {
                    Ok(stack) => runtime.spawn(stack, move || Done::new(ticket, run(&job), job)),
                    Err(_) => runtime.finished.push(Done::new(ticket, Outcome::Deferred, job)),
                }
            }
            let now = Instant::now();
            if now >= next_shrink {
                runtime.shrink();
                next_shrink = now + SHRINK_INTERVAL;
            }
            runtime.turn(if runtime.finished.is_empty() { alarm.unwrap_or(next_shrink) } else { now }.into());
        }
    }

    /// Reports what is done. Returns what to start, and when to ask again if nothing else happens.
    fn exchange(&self, handshakes_waiting: usize, done: &mut Vec<Done<J>>) -> (Vec<Started<J>>, Option<Instant>) {
        let now = Instant::now();
        let mut state = self.state.lock();
        let news_before = state.news();
        for Done { ticket, is_awaited, receipt, outcome } in done.drain(..) {
            state.scheduler.finish(ticket, feedback(&outcome), now);
            if matches!(outcome, Outcome::Deferred) {
                state.paused_until = Some(now + PAUSE_AFTER_SHORTAGE);
            }
            state.is_awaited |= is_awaited;
            state.finished.push((receipt, outcome));
        }
        state.scheduler.count_as_recent(handshakes_waiting);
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

impl<J: Job> Done<J> {
    fn new(ticket: Ticket, outcome: Outcome, job: J) -> Self {
        Self { ticket, outcome, is_awaited: job.is_awaited(), receipt: job.into_receipt() }
    }
}

fn run(job: &impl Job) -> Outcome {
    catch_unwind(AssertUnwindSafe(|| job.run()))
        .unwrap_or_else(|_| Outcome::Refused(refusal("An internal error occurred; the server log has it.")))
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
