//! This process: its latch, its clocks, its threads, its memory and its descriptors.

use super::datum::{FromSql, Time};
use super::error::{Error, Result, code};
use pgrx::pg_sys;
use std::io;
use std::mem::MaybeUninit;
use std::sync::mpsc;
use std::time::Duration;

pub fn is_preloading() -> bool {
    // SAFETY: it only reads a global.
    unsafe { pg_sys::process_shared_preload_libraries_in_progress }
}

pub fn max_worker_processes() -> usize {
    // SAFETY: it only reads a setting.
    unsafe { pg_sys::max_worker_processes as usize }
}

pub fn transaction_start() -> Time {
    // SAFETY: it only reads a global, and a `timestamptz` is passed by value.
    unsafe { Time::from_datum(pg_sys::GetCurrentTransactionStartTimestamp().into()) }
}

/// Unlike an `Instant`, it can be compared between processes, and counts the time that the machine was suspended.
pub fn micros_since_boot() -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it fills in the one structure.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec * 1_000_000 + time.tv_nsec / 1000
}

/// glibc by itself gives back only the free memory at the end of a heap.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it has no precondition.
    unsafe {
        libc::malloc_trim(0);
    }
}

pub fn check_for_interrupts() {
    pgrx::check_for_interrupts!();
}

/// Sleeps until the latch is set or the time is up. The caller then serves interrupts.
pub(super) fn sleep(timeout: Duration) {
    let events = (pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH) as i32;
    let milliseconds = timeout.as_micros().div_ceil(1000).min(i32::MAX as u128);
    // SAFETY: the latch is this process's own.
    unsafe {
        pg_sys::WaitLatch(pg_sys::MyLatch, events, milliseconds as _, pg_sys::PG_WAIT_EXTENSION);
        pg_sys::ResetLatch(pg_sys::MyLatch);
    }
}

/// A function with which any thread can end the main thread's `sleep`. Postgres's handler for
/// the signal sets the latch, so no other thread touches Postgres and no descriptor is needed.
pub fn waker() -> impl Fn() + Send + Sync + 'static {
    // SAFETY: it has no precondition.
    let main = unsafe { libc::pthread_self() } as usize;
    move || {
        // SAFETY: the main thread lives as long as the process.
        unsafe { libc::pthread_kill(main as libc::pthread_t, libc::SIGUSR1) };
    }
}

/// Threads spawned inside inherit the mask, so Postgres's handlers never run on them.
pub fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut previous) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is filled in before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), previous.as_mut_ptr());
        let result = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), std::ptr::null_mut());
        result
    }
}

/// Runs network work on another thread, so that a cancel or a statement timeout ends the wait at once.
/// The abandoned thread ends by itself at the work's own deadline.
pub fn interruptibly<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> Result<T> {
    let failed = |why: &dyn std::fmt::Display| {
        Error::new(code::INSUFFICIENT_RESOURCES, format!("could not run a thread: {why}"))
    };
    let (sender, receiver) = mpsc::channel();
    let wake = waker();
    let thread = move || {
        if sender.send(work()).is_ok() {
            wake();
        }
    };
    with_signals_blocked(|| std::thread::Builder::new().spawn(thread)).map_err(|error| failed(&error))?;
    loop {
        match receiver.try_recv() {
            Ok(result) => return result.map_err(|error| failed(&error)),
            Err(mpsc::TryRecvError::Empty) => sleep(Duration::from_secs(1)),
            Err(error) => return Err(failed(&error)),
        }
        check_for_interrupts();
    }
}

/// Lifts the soft limit on descriptors, which is often 1,024, as far as we may.
pub fn raise_descriptor_limit() {
    let limit = descriptor_limit();
    // SAFETY: it reads the one structure. If it fails, the old limit stands.
    unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur: limit.rlim_max.min(1 << 20), ..limit }) };
}

/// Keeps Postgres's cache of open files within its share, and returns how many descriptors that leaves.
pub fn make_room_for_sockets() -> usize {
    unsafe extern "C-unwind" {
        static mut max_safe_fds: std::ffi::c_int;
        fn closeAllVfds();
    }
    /// Postgres allows directories and the like only a third of its share.
    const LEAST_SHARE: usize = 12;
    let limit = descriptor_limit().rlim_cur as usize;
    // SAFETY: we are between transactions, and Postgres reopens a file when it next needs it.
    unsafe {
        let share = (limit / 2).max(LEAST_SHARE).min(max_safe_fds as usize);
        if share < max_safe_fds as usize {
            max_safe_fds = share as _;
            super::error::preserving(|| closeAllVfds());
        }
        limit.saturating_sub(share)
    }
}

fn descriptor_limit() -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it fills in the one structure.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit
}
