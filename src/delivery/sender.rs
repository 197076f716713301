//! The two threads that run what the planner starts, each request as a task.
//!
//! They take the next jobs themselves, so the database thread is involved only once a batch.

use super::attempt::{Outcome, Reply, Target, refusal};
use super::envelope::Body;
use super::letter::Letter;
use super::planner::{self, Answer, Feedback, Request, Ticket};
use super::profile::Profile;
use super::transport::{self, handshake};
use futures_util::FutureExt;
use parking_lot::{Mutex, MutexGuard};
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{Builder, JoinHandle};
use std::time::{Duration, Instant};
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::sleep_until;

/// A thread may run this many more requests than the other, so a light load seldom wakes both.
const MAX_LEAD: usize = 16;
const STUCK: Duration = Duration::from_secs(10);
const PAUSE_AFTER_SHORTAGE: Duration = Duration::from_millis(100);

pub type Planner = planner::Planner<Payload, Report>;

/// What a request needs beside its row.
pub struct Payload {
    pub target: Arc<Target>,
    pub body: Arc<Body>,
}

#[derive(Clone)]
pub struct Report {
    pub outcome: Outcome,
    /// Missing if the delivery never became a request.
    pub profile: Option<Arc<Profile>>,
    pub ended: Instant,
}

pub struct Sender {
    shared: Arc<Shared>,
    threads: [JoinHandle<()>; 2],
}

struct Shared {
    state: Mutex<State>,
    /// Counts committed changes to endpoints. Nothing starts until the owner has seen them all.
    changes: &'static AtomicU64,
    wake_owner: Box<dyn Fn() + Send + Sync>,
    wake_senders: [Notify; 2],
}

struct State {
    planner: Planner,
    changes_seen: u64,
    paused_until: Option<Instant>,
    /// Until when the owner sleeps, and whether it would read. `None` while it is awake.
    owner_sleep: Option<(Instant, bool)>,
}

impl Report {
    pub fn unsent(outcome: Outcome) -> Self {
        Self { outcome, profile: None, ended: Instant::now() }
    }
}

impl Sender {
    /// The threads, and those that they start for lookups, inherit the caller's signal mask.
    pub fn start(
        planner: Planner,
        changes: &'static AtomicU64,
        wake_owner: impl Fn() + Send + Sync + 'static,
    ) -> std::io::Result<Self> {
        let shared = Arc::new(Shared {
            state: Mutex::new(State { planner, changes_seen: 0, paused_until: None, owner_sleep: None }),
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

    /// Gives the owner the planner and the time, then has whatever that made possible started.
    pub fn plan<T>(&self, work: impl FnOnce(&mut Planner, Instant) -> T) -> T {
        let mut state = self.state();
        state.owner_sleep = None;
        let before = state.planner.next_start();
        // The time is read under the lock, so that the planner's never goes back.
        let result = work(&mut state.planner, Instant::now());
        let has_work = state.planner.next_start().is_some_and(|at| Some(at) != before);
        drop(state);
        if has_work {
            self.shared.wake_senders[0].notify_one();
        }
        result
    }

    /// The owner has told the planner of the first `changes` changes.
    pub fn acknowledge(&self, changes: u64) {
        if std::mem::replace(&mut self.state().changes_seen, changes) != changes {
            self.shared.wake_senders[0].notify_one();
        }
    }

    /// How long the owner may sleep, up to `limit`. It is woken if the planner comes to need it sooner.
    pub fn time_to_next_work(&self, limit: Duration, may_read: bool) -> Duration {
        let (mut state, now) = (self.state(), Instant::now());
        let until = state.planner.next_wake(may_read, now).map_or(now + limit, |at| at.min(now + limit));
        state.owner_sleep = Some((until, may_read));
        until - now
    }

    /// A thread that waits for memory may hold the lock for good. The owner would then never end, nor the server stop.
    fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.try_lock_for(STUCK).expect("a sender thread lets go of the planner")
    }
}

type Done = (Ticket, Feedback, Report);

impl Shared {
    async fn send(&self, side: usize) {
        let (mut running, mut done) = (JoinSet::new(), Vec::new());
        loop {
            let (started, alarm) = self.exchange(side, running.len(), &mut done);
            for request in started {
                // Boxed, or spawning would copy its several kilobytes many times.
                running.spawn(Box::pin(run(request)));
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
    fn exchange(&self, side: usize, running: usize, done: &mut Vec<Done>) -> (Vec<Request<Payload>>, Option<Instant>) {
        let mut guard = self.state.lock();
        let (State { planner, changes_seen, paused_until, owner_sleep }, now) = (&mut *guard, Instant::now());
        for (ticket, feedback, report) in done.drain(..) {
            if matches!(report.outcome, Outcome::Deferred) {
                *paused_until = Some(now + PAUSE_AFTER_SHORTAGE);
            }
            planner.finish(ticket, feedback, report, now);
        }
        planner.set_handshakes(handshake::waiting());
        paused_until.take_if(|until| *until <= now);
        let theirs = planner.in_flight() - running;
        let share = (theirs + MAX_LEAD).saturating_sub(running);
        let (mut started, mut alarm) = (Vec::new(), *paused_until);
        if alarm.is_none() && *changes_seen == self.changes.load(Ordering::Acquire) {
            started.extend(std::iter::from_fn(|| planner.start_next(now)).take(share));
            alarm = planner.next_start();
        }
        let is_needed = |(until, may_read): &mut _| planner.next_wake(*may_read, now).is_some_and(|at| at < *until);
        let wakes_owner = owner_sleep.take_if(is_needed).is_some();
        drop(guard);
        if wakes_owner {
            (self.wake_owner)();
        }
        // The other thread has room whenever this one has none, so what is left to start falls to it.
        if started.len() == share && alarm.take().is_some() {
            self.wake_senders[1 - side].notify_one();
        }
        (started, alarm)
    }
}

async fn run(Request { payload: Payload { target, body }, rest, ticket }: Request<Payload>) -> Done {
    let (mut cost, mut ended) = (Duration::ZERO, Instant::now());
    let outcome = {
        let bodies = std::iter::once(&body).chain(rest.iter().map(|payload| &payload.body));
        let letters = Vec::from_iter(ticket.rows().zip(bodies).map(|(row, body)| Letter {
            event_id: &row.event_id,
            delivery_id: &row.id,
            body,
            has_envelope: row.envelope,
        }));
        let mut sending = pin!(AssertUnwindSafe(target.send(&letters)).catch_unwind());
        let timed = poll_fn(|context| {
            let (began, poll) = (Instant::now(), sending.as_mut().poll(context));
            ended = Instant::now();
            cost += ended - began;
            poll
        });
        timed.await.unwrap_or_else(|_| Outcome::Refused(refusal("An internal error occurred; the server log has it.")))
    };
    let feedback = Feedback { answer: answer(&outcome), cost };
    (ticket, feedback, Report { outcome, profile: Some(target.profile.clone()), ended })
}

fn answer(outcome: &Outcome) -> Answer {
    match outcome {
        Outcome::Attempted(attempt) if !attempt.is_excused => match attempt.reply {
            _ if attempt.succeeded() => Answer::Success,
            Reply::Status { code: 429 | 502 | 504, .. } => Answer::Overloaded,
            Reply::Status { code: 400 | 413 | 422, .. } => Answer::Rejected,
            Reply::TimedOut | Reply::Unresolved => Answer::TimedOut,
            _ => Answer::OtherFailure,
        },
        Outcome::Postponed(_) => Answer::Postponed,
        _ => Answer::Void,
    }
}
