//! A process's CPU time and memory, from /proc. A process that has gone has used none.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, io};

use crate::load::number_after;

/// Linux reports in this unit on every architecture that Debian runs on.
const TICKS_PER_SECOND: f64 = 100.0;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Default)]
pub struct Cpu {
    pub all_threads: f64,
    pub main_thread: f64,
}

impl Cpu {
    pub fn of(pid: u32) -> Self {
        let seconds = |path: String| {
            let stat = fs::read_to_string(path).unwrap_or_default();
            let after_name = stat.rsplit(')').next().unwrap_or_default();
            let user_and_system = after_name.split_whitespace().skip(11).take(2);
            user_and_system.flat_map(str::parse::<f64>).sum::<f64>() / TICKS_PER_SECOND
        };
        Self {
            all_threads: seconds(format!("/proc/{pid}/stat")),
            main_thread: seconds(format!("/proc/{pid}/task/{pid}/stat")),
        }
    }

    pub fn since(self, before: Self) -> Self {
        Self { all_threads: self.all_threads - before.all_threads, main_thread: self.main_thread - before.main_thread }
    }
}

/// Samples private memory, since the kernel's own peak also counts Postgres's shared buffers.
pub struct PeakMemory {
    stop: Sender<()>,
    sampler: JoinHandle<f64>,
}

impl PeakMemory {
    pub fn watch(pid: u32) -> Self {
        let (stop, stopped) = mpsc::channel();
        let sampler = thread::spawn(move || {
            let sample = || private_megabytes(pid).unwrap_or_default();
            let mut peak = sample();
            while stopped.recv_timeout(SAMPLE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(sample());
            }
            peak.max(sample())
        });
        Self { stop, sampler }
    }

    pub fn megabytes(self) -> f64 {
        drop(self.stop);
        self.sampler.join().expect("a sampler that ends")
    }
}

fn private_megabytes(pid: u32) -> io::Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    Ok(if status.contains("RssAnon:") { number_after("RssAnon:", &status) / 1024.0 } else { 0.0 })
}
