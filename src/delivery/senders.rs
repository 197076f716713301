//! The threads that run what the scheduler starts.
//!
//! A sender that finishes takes the next job itself, so the database thread is involved only
//! once a batch. One pacer thread keeps the scheduler's timers and starts senders on demand.

use super::attempt::{Outcome, Reply, refusal};
use super::scheduler::{EndpointKey, Feedback, Scheduler, Started};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

const IDLE_LIMIT: Duration = Duration::from_secs(10);
const PAUSE_AFTER_SHORTAGE: Duration = Duration::from_millis(100);
const STACK_SIZE: usize = 512 * 1024;

pub trait Job: Send + 'static {
    /// What is left of a job when it is done, without its payload.
    type Receipt: Send;

    fn run(&self) -> Outcome;
    fn into_receipt(self) -> Self::Receipt;
    /// Whether other deliveries wait until this one is recorded.
    fn is_awaited(&self) -> bool;
}

pub struct Senders<J: Job>(Arc<Shared<J>>);

struct Shared<J: Job> {
    state: Mutex<State<J>>,
    pacer: Condvar,
    /// Counts committed changes to endpoints. Nothing starts until the owner has seen them all.
    changes: &'static AtomicU64,
    wake_owner: Box<dyn Fn() + Send + Sync>,
}

struct State<J: Job> {
    scheduler: Scheduler<J>,
    changes_seen: u64,
    paused_until: Option<Instant>,
    /// Started jobs that no thread has picked up yet.
    handed_out: VecDeque<Started<J>>,
    /// The most recently idle is woken first, so that surplus threads time out.
    idle: Vec<Arc<Condvar>>,
    /// Threads that have been woken or spawned, and are yet to look for a job.
    arriving: usize,
    pacer_alarm: Option<Instant>,
    news: News<J::Receipt>,
}

struct News<R> {
    finished: Vec<(R, Outcome)>,
    is_awaited: bool,
    hungry: Vec<EndpointKey>,
}

impl<J: Job> Senders<J> {
    /// Senders inherit the signal mask of the thread that calls this.
    pub fn start(changes: &'static AtomicU64, wake_owner: impl Fn() + Send + Sync + 'static) -> std::io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let state = State {
            scheduler: Scheduler::new(0, cores, Instant::now()),
            changes_seen: 0,
            paused_until: None,
            handed_out: VecDeque::new(),
            idle: Vec::new(),
            arriving: 0,
            pacer_alarm: None,
            news: News { finished: Vec::new(), is_awaited: false, hungry: Vec::new() },
        };
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            pacer: Condvar::new(),
            changes,
            wake_owner: Box::new(wake_owner),
        });
        shared.spawn("webhooks pacer", Shared::pace)?;
        Ok(Self(shared))
    }

    /// Lets the owner change the schedule, then starts whatever that made possible.
    pub fn schedule<T>(&self, change: impl FnOnce(&mut Scheduler<J>) -> T) -> T {
        let mut state = self.0.state.lock();
        let result = change(&mut state.scheduler);
        self.0.dispatch(&mut state, 0);
        result
    }

    /// The owner has withdrawn every job that the first `changes` changes made stale.
    pub fn acknowledge(&self, changes: u64) {
        let mut state = self.0.state.lock();
        state.changes_seen = changes;
        self.0.dispatch(&mut state, 0);
    }

    pub fn take_hungry(&self) -> Vec<EndpointKey> {
        std::mem::take(&mut self.0.state.lock().news.hungry)
    }

    /// How many results wait to be taken, and whether any of them is awaited.
    pub fn finished(&self) -> (usize, bool) {
        let news = &self.0.state.lock().news;
        (news.finished.len(), news.is_awaited)
    }

    /// The owner is woken for the first result after this call, and for the first that is awaited.
    pub fn take_finished(&self) -> Vec<(J::Receipt, Outcome)> {
        let news = &mut self.0.state.lock().news;
        news.is_awaited = false;
        std::mem::take(&mut news.finished)
    }
}

impl<J: Job> Shared<J> {
    fn spawn(self: &Arc<Self>, name: &str, main: fn(&Arc<Self>)) -> std::io::Result<()> {
        let shared = self.clone();
        std::thread::Builder::new().name(name.into()).stack_size(STACK_SIZE).spawn(move || main(&shared)).map(drop)
    }

    /// Starts what may start, and finds threads for all but `own` of the jobs.
    fn dispatch(&self, state: &mut State<J>, own: usize) {
        let now = Instant::now();
        state.paused_until.take_if(|until| *until <= now);
        let mut alarm = state.paused_until;
        if alarm.is_none() && state.changes_seen == self.changes.load(Ordering::Acquire) {
            while let Some(started) = state.scheduler.start_next(now) {
                state.handed_out.push_back(started);
            }
            alarm = state.scheduler.next_opening();
        }
        while state.handed_out.len() > state.arriving + own {
            let Some(sender) = state.idle.pop() else {
                alarm = Some(now);
                break;
            };
            state.arriving += 1;
            sender.notify_one();
        }
        if alarm.is_some_and(|alarm| state.pacer_alarm.is_none_or(|set| alarm < set)) {
            state.pacer_alarm = alarm;
            self.pacer.notify_one();
        }
        if !state.scheduler.hungry.is_empty() {
            if state.news.hungry.is_empty() {
                (self.wake_owner)();
            }
            state.news.hungry.append(&mut state.scheduler.hungry);
        }
    }

    fn pace(self: &Arc<Self>) {
        let mut state = self.state.lock();
        loop {
            state.pacer_alarm = None;
            self.dispatch(&mut state, 0);
            if state.handed_out.len() > state.arriving {
                self.add_sender(&mut state);
            } else if let Some(alarm) = state.pacer_alarm {
                self.pacer.wait_until(&mut state, alarm);
            } else {
                self.pacer.wait(&mut state);
            }
        }
    }

    fn add_sender(self: &Arc<Self>, state: &mut MutexGuard<State<J>>) {
        state.arriving += 1;
        if MutexGuard::unlocked(state, || self.spawn("webhooks sender", Self::send)).is_err() {
            state.arriving -= 1;
            while state.handed_out.len() > state.arriving
                && let Some(Started { job, ticket }) = state.handed_out.pop_back()
            {
                state.scheduler.finish(ticket, Feedback::Other, Instant::now());
                self.report(state, job.into_receipt(), Outcome::Deferred, false);
            }
        }
    }

    fn send(self: &Arc<Self>) {
        let bell = Arc::new(Condvar::new());
        let mut state = self.state.lock();
        loop {
            state.arriving -= 1;
            while let Some(Started { job, ticket }) = state.handed_out.pop_front() {
                let (outcome, awaited, receipt) = MutexGuard::unlocked(&mut state, || {
                    let outcome = catch_unwind(AssertUnwindSafe(|| job.run())).unwrap_or_else(|_| {
                        Outcome::Refused(refusal("An internal error occurred; the server log has it."))
                    });
                    (outcome, job.is_awaited(), job.into_receipt())
                });
                state.scheduler.finish(ticket, feedback(&outcome), Instant::now());
                self.report(&mut state, receipt, outcome, awaited);
                self.dispatch(&mut state, 1);
            }
            state.idle.push(bell.clone());
            if bell.wait_for(&mut state, IDLE_LIMIT).timed_out()
                && let Some(position) = state.idle.iter().position(|idle| Arc::ptr_eq(idle, &bell))
            {
                state.idle.remove(position);
                return;
            }
        }
    }

    fn report(&self, state: &mut State<J>, receipt: J::Receipt, outcome: Outcome, awaited: bool) {
        if matches!(outcome, Outcome::Deferred) {
            state.paused_until = Some(Instant::now() + PAUSE_AFTER_SHORTAGE);
        }
        if (awaited && !state.news.is_awaited) || state.news.finished.is_empty() {
            (self.wake_owner)();
        }
        state.news.is_awaited |= awaited;
        state.news.finished.push((receipt, outcome));
    }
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
