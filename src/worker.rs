//! The worker that owns one database's queue.

mod allowance;
mod backlog;
mod cursor;
mod job;
mod lanes;
pub mod launcher;
mod reader;
mod recorder;
mod retention;
mod session;
mod sweeps;
mod tally;
mod tenure;

use crate::board::{self, Scope, Seat};
use crate::delivery::scheduler::Scheduler;
use crate::delivery::sender::Sender;
use crate::postgres::datum::Time;
use crate::postgres::error::{Error, Result, code};
use crate::postgres::{background, catalog, process};
use crate::settings;
use allowance::Allowance;
use backlog::Backlog;
use job::Job;
use reader::Reader;
use recorder::Recorder;
use retention::Retention;
use session::Session;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};
use sweeps::Sweeps;
use tenure::Tenure;

const TICK: Duration = Duration::from_millis(200);
/// How long requests in flight may hold up a shutdown. Those cut off are sent again later.
const GRACE: Duration = Duration::from_secs(1);

/// Each commit wakes us, until they come more often than this for longer than the burst. Then
/// we poll, which reads several at once and leaves more of the processors to the writers.
const WAKE_SPACING: Duration = Duration::from_micros(400);
const WAKE_BURST: Duration = Duration::from_millis(10);
const POLL: Duration = Duration::from_millis(2);

worker_main!(run_worker);

fn run_worker(ticket: u64) -> Result<()> {
    let Some(seat) = Seat::take(ticket) else { return Ok(()) };
    let next_visit = match Session::open(seat.database)? {
        Some(session) => Worker::new(seat, session)?.run(),
        None => None,
    };
    seat.leave(next_visit);
    Ok(())
}

struct Worker {
    seat: Seat,
    session: Session,
    sender: Sender<Job>,
    backlog: Backlog,
    reader: Reader,
    recorder: Recorder,
    retention: Retention,
    wakes: Allowance,
    sweeps: Sweeps,
    tenure: Tenure,
    next_tick: Instant,
    /// Until then, the signal to reload may have been lost as the process started.
    has_reloaded: bool,
}

impl Worker {
    fn new(seat: Seat, session: Session) -> Result<Self> {
        process::raise_descriptor_limit();
        let sender =
            process::with_signals_blocked(|| Sender::start(seat.changes(), process::waker())).map_err(|error| {
                Error::new(code::INSUFFICIENT_RESOURCES, format!("could not start the sender: {error}"))
            })?;
        let now = Instant::now();
        Ok(Self {
            seat,
            session,
            sender,
            backlog: Backlog::default(),
            reader: Reader::default(),
            recorder: Recorder::new(now),
            retention: Retention::new(now),
            wakes: Allowance::new(WAKE_BURST, now),
            sweeps: Sweeps::new(now),
            tenure: Tenure::new(now),
            next_tick: now,
            has_reloaded: false,
        })
    }

    /// Returns how soon a worker is needed again, if at all.
    fn run(mut self) -> Option<Duration> {
        loop {
            let informed_at = board::now();
            self.take_news();
            if self.tick().is_break() || self.should_leave() {
                return self.leave();
            }
            if self.session.is_ready() {
                self.sweep();
                self.read(informed_at);
                self.record();
                self.retention.keep_up(&mut self.session, self.recorder.take_count());
            }
            background::wait(self.time_to_next_work().min(TICK));
        }
    }

    fn take_news(&mut self) {
        let news = self.seat.take_news();
        let settings_changed = background::is_asked_to_reload() || (news.has_reload && !self.has_reloaded);
        if settings_changed {
            background::reload_settings();
            self.has_reloaded = true;
            self.reader.targets.forget_settings();
        }
        self.sweeps.owe(news.scope);
        if settings_changed || news.scope == Scope::Everything {
            self.retention.restart();
            self.forget_everything();
        }
        let now = Instant::now();
        self.tenure.note(!news.floors.is_empty() || !self.is_idle(), board::is_contended(), now);
        if !news.floors.is_empty() {
            self.wakes.spend((WAKE_SPACING * news.commits).min(POLL * 2), now);
        }
        for (endpoint, floor) in news.floors {
            self.backlog.note(endpoint, floor, &self.sender);
        }
        self.sender.acknowledge(news.changes);
        self.backlog.feed(self.sender.take_hungry());
    }

    fn forget_everything(&mut self) {
        self.reader.targets.forget_profiles();
        self.backlog.reset_all(&self.sender);
        self.seat.unpark_all();
        self.sweeps.owe_at_once();
    }

    fn should_leave(&self) -> bool {
        let is_done = self.is_idle() && self.retention.has_finished_a_pass();
        background::is_asked_to_stop()
            || self.session.extension_is_gone()
            || self.sender.has_died()
            || self.sender.inspect(Scheduler::has_wound_down)
            || (is_done && self.tenure.is_over(self.backlog.time_to_next_read(), Instant::now()))
    }

    fn is_idle(&self) -> bool {
        self.backlog.is_idle() && self.sweeps.next().is_none()
    }

    fn may_read(&self) -> bool {
        self.session.may_send() && !self.recorder.is_overloaded() && !self.sender.inspect(Scheduler::is_oversupplied)
    }

    /// The chores that are too costly for every round. Breaks if a command wants the database to itself.
    fn tick(&mut self) -> ControlFlow<()> {
        let now = Instant::now();
        if now < self.next_tick {
            return ControlFlow::Continue(());
        }
        self.next_tick = now + TICK;
        background::report_activity((!self.is_idle()).then_some(c"sending webhooks"));
        self.session.forget_trouble_older_than(session::RECOVERY);
        // Requests, their lookups and idle connections each get a third of the spare descriptors.
        let limit = (settings::MAX_CONCURRENCY.get() as usize).min(process::make_room_for_sockets() / 3).max(1);
        self.sender.schedule(|scheduler| {
            scheduler.capacity = limit;
            scheduler.wind_down(self.tenure.is_turn_over(now), Instant::now());
        });
        self.reader.targets.keep_idle_connections(limit);
        if self.reader.should_retry_locked(now) {
            self.forget_everything();
        }
        if self.sweeps.is_overdue(now) {
            self.sweeps.owe(Scope::Overflow);
            self.backlog.forget_idle();
            self.sender.schedule(|scheduler| scheduler.forget_idle(now));
        }
        if catalog::is_claimed(self.seat.database) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn sweep(&mut self) {
        let started = Instant::now();
        let Some(scope) = self.sweeps.due(started) else { return };
        if scope >= Scope::Unknown {
            self.forget_everything();
        }
        let Some(heads) = self.session.transaction(|| Ok(reader::queue_heads())) else { return };
        for (endpoint, floor) in heads {
            self.backlog.lower(endpoint, floor);
        }
        self.sweeps.done(started);
    }

    fn read(&mut self, informed_at: Time) {
        if !self.may_read() || !self.backlog.has_due_endpoint() {
            return;
        }
        let batch = self.session.transaction(|| self.reader.read(&mut self.backlog, informed_at));
        // The read may have seen events that came after the signal, and those expect the new settings.
        let Some(batch) = batch.filter(|_| self.session.may_send() && !background::is_asked_to_reload()) else {
            self.backlog.abandon_read();
            return self.forget_everything();
        };
        self.seat.park(&batch.parked);
        self.backlog.hand_over(batch.jobs, &self.sender);
        self.recorder.add(batch.ended);
    }

    fn record(&mut self) {
        if self.next_record().is_some_and(|at| at <= Instant::now()) {
            self.record_now();
        }
    }

    fn next_record(&self) -> Option<Instant> {
        let (uncollected, are_awaited) = self.sender.finished();
        self.recorder.next_write(uncollected, are_awaited)
    }

    fn record_now(&mut self) {
        self.recorder.add(self.sender.take_finished());
        for (row, next_due) in self.recorder.write(&mut self.session) {
            self.backlog.release(&row, next_due);
        }
        self.backlog.set_blocked(self.recorder.blocked_endpoints());
    }

    fn time_to_next_work(&mut self) -> Duration {
        let will_poll = self.wakes.available_from() > Instant::now();
        // A lock wait inside a transaction resets the latch, so news may have come without a wake-up.
        if self.seat.prepare_to_wait(will_poll) && !will_poll {
            return Duration::ZERO;
        }
        self.backlog.feed(self.sender.take_hungry());
        let now = Instant::now();
        let timed = [self.sweeps.next(), self.next_record(), Some(self.retention.next_step)]
            .into_iter()
            .flatten()
            .map(|at| at - now);
        let read = self.backlog.time_to_next_read().filter(|_| self.may_read());
        timed.chain(read).chain(will_poll.then_some(POLL)).min().unwrap_or(TICK).max(self.session.time_to_ready())
    }

    fn leave(mut self) -> Option<Duration> {
        let was_busy = !self.is_idle();
        self.sender.schedule(|scheduler| scheduler.capacity = 0);
        let since = Instant::now();
        while self.sender.inspect(Scheduler::in_flight) > 0 && since.elapsed() < GRACE {
            self.record_now();
            background::wait(Duration::from_millis(20));
        }
        self.recorder.hurry();
        self.record_now();
        while self.recorder.has_unwritten() && self.session.is_ready() && !self.session.extension_is_gone() {
            self.record_now();
        }
        self.retention.hand_over(&mut self.session);
        self.session.forget_trouble_older_than(Duration::ZERO);
        if was_busy || self.session.extension_is_gone() {
            return Some(Duration::ZERO);
        }
        [
            self.backlog.time_to_next_read(),
            self.reader.time_to_retry_locked(),
            Some(self.retention.time_to_next_visit()),
        ]
        .into_iter()
        .flatten()
        .min()
    }
}
