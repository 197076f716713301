//! One timed stretch of sending: from the release until the last delivery is recorded.

use std::thread::sleep;
use std::time::{Duration, Instant};

use webhooks_e2e::{Receiver, wait_for};

use crate::figure::{Number, commas};
use crate::sender::Sender;
use crate::usage::{Cpu, PeakMemory};

const RECEIVER_POLL: Duration = Duration::from_millis(20);
const DATABASE_POLL: Duration = Duration::from_millis(5);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(5);
const STALL_LIMIT: Duration = Duration::from_secs(30);

/// A receiver that can say, at next to no cost, how many requests it has had.
pub trait Counter {
    fn arrivals(&self) -> usize;
    fn pid(&self) -> u32;
}

impl Counter for Receiver {
    fn arrivals(&self) -> usize {
        self.request_count()
    }

    fn pid(&self) -> u32 {
        std::process::id()
    }
}

pub struct Outcome {
    pub seconds: f64,
    pub rate: f64,
    pub peak_megabytes: f64,
    pub cpu_seconds: f64,
    pub receiver_cpu_seconds: f64,
}

pub struct Run<'a> {
    sender: &'a dyn Sender,
    receiver: &'a dyn Counter,
    started: Instant,
    arrivals_before: usize,
    pid: u32,
    sender_cpu_before: Cpu,
    receiver_cpu_before: Cpu,
    memory: PeakMemory,
}

impl<'a> Run<'a> {
    pub fn start(sender: &'a dyn Sender, receiver: &'a dyn Counter) -> Self {
        let sender_cpu_before = sender.pid().map(Cpu::of).unwrap_or_default();
        let (arrivals_before, receiver_cpu_before) = (receiver.arrivals(), Cpu::of(receiver.pid()));
        let started = Instant::now();
        sender.release();
        let pid = wait_for("a process that sends", || sender.pid());
        eprintln!("  {}: sending from pid {pid}", sender.name());
        let memory = PeakMemory::watch(pid);
        Self { sender, receiver, started, arrivals_before, pid, sender_cpu_before, receiver_cpu_before, memory }
    }

    pub fn arrived(&self) -> usize {
        self.receiver.arrivals() - self.arrivals_before
    }

    /// Waits until the receiver has had exactly this many requests, and the sender has recorded them.
    pub fn finish(self, count: usize) -> Outcome {
        self.finish_in_batches(count, 1)
    }

    /// The same for this many deliveries. Not every batch need be full.
    pub fn finish_in_batches(self, count: usize, size: usize) -> Outcome {
        self.await_arrivals(count / size);
        let seconds = (self.await_records() - self.started).as_secs_f64();
        let cpu = Cpu::of(self.pid).since(self.sender_cpu_before);
        let receiver_cpu = Cpu::of(self.receiver.pid()).since(self.receiver_cpu_before);
        assert!((count / size..=count).contains(&self.arrived()), "the receiver had {} requests", self.arrived());
        let outcome = Outcome {
            seconds,
            rate: count as f64 / seconds,
            peak_megabytes: self.memory.megabytes(),
            cpu_seconds: cpu.all_threads,
            receiver_cpu_seconds: receiver_cpu.all_threads,
        };
        eprintln!(
            "  {}: {} in {seconds:.2} s, {}/s, {:.0} MB; CPU: worker {:.2} s (main thread {:.2} s), receiver {:.2} s",
            self.sender.name(),
            commas(count),
            Number(outcome.rate),
            outcome.peak_megabytes,
            cpu.all_threads,
            cpu.main_thread,
            receiver_cpu.all_threads,
        );
        self.sender.verify(count);
        outcome
    }

    /// Asks the receiver and not the database, where polling would compete with the sender.
    fn await_arrivals(&self, count: usize) {
        let (mut arrived, mut last_change, mut last_report) = (self.arrived(), Instant::now(), Instant::now());
        while arrived < count {
            sleep(RECEIVER_POLL);
            if std::mem::replace(&mut arrived, self.arrived()) != arrived {
                last_change = Instant::now();
            }
            assert!(last_change.elapsed() < STALL_LIMIT, "sending stalled at {arrived} of {count}");
            if last_report.elapsed() > PROGRESS_INTERVAL {
                last_report = Instant::now();
                eprintln!("    {} of {}", commas(arrived), commas(count));
            }
        }
    }

    /// Returns when the query that found nothing began: it saw that moment, however long it then took.
    fn await_records(&self) -> Instant {
        let since = Instant::now();
        loop {
            let asked = Instant::now();
            if !self.sender.has_unrecorded() {
                return asked;
            }
            assert!(since.elapsed() < STALL_LIMIT, "deliveries arrived, and were never recorded");
            sleep(DATABASE_POLL.max(asked.elapsed()));
        }
    }
}
