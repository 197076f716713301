//! Starting background workers, and being one.

use super::error::boundary;
use super::process;
use pgrx::bgworkers::{BackgroundWorkerBuilder, BgWorkerStartTime};
use pgrx::pg_sys::{self, Datum, Oid};
use std::ffi::{CStr, c_int};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

unsafe extern "C-unwind" {
    // Unguarded, since a signal handler can interrupt anything.
    fn SignalHandlerForShutdownRequest(signal: c_int);
    fn SignalHandlerForConfigReload(signal: c_int);
    #[cfg_attr(feature = "pg18", link_name = "pqsignal_be")]
    fn pqsignal(signal: c_int, handler: unsafe extern "C-unwind" fn(c_int));
}

/// Neither kind of worker runs on a standby until it is promoted.
fn describe(name: &str, function: &str) -> BackgroundWorkerBuilder {
    BackgroundWorkerBuilder::new(name)
        .set_library("webhooks")
        .set_function(&format!("webhooks_{function}"))
        .enable_spi_access()
        .set_start_time(BgWorkerStartTime::RecoveryFinished)
}

/// Registers a worker that the postmaster restarts unless it exits with 0.
pub fn register_permanent(name: &str, function: &str) {
    // SAFETY: it only reads a global.
    if !unsafe { pg_sys::IsBinaryUpgrade } {
        describe(name, function).set_restart_time(Some(Duration::from_secs(1))).load();
    }
}

/// A worker that we started. Our latch is set when it stops.
pub struct Handle(*mut pg_sys::BackgroundWorkerHandle);

impl Handle {
    /// `None` when all of `max_worker_processes` are in use.
    pub fn start(name: &str, function: &str, argument: u64) -> Option<Self> {
        let builder =
            describe(name, function).set_argument(Some(argument.into())).set_notify_pid(std::process::id() as i32);
        let mut handle = std::ptr::null_mut();
        // SAFETY: the description is copied. Between transactions, the handle is allocated in the top context.
        unsafe { pg_sys::RegisterDynamicBackgroundWorker(&mut (&builder).into(), &mut handle) }.then(|| Self(handle))
    }

    pub fn has_stopped(&self) -> bool {
        // SAFETY: the handle lives until `self` is dropped.
        unsafe { pg_sys::GetBackgroundWorkerPid(self.0, &mut 0) == pg_sys::BgwHandleStatus::BGWH_STOPPED }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: nothing else points to it.
        unsafe { pg_sys::pfree(self.0.cast()) }
    }
}

/// Gives the database's workers of this type as long to leave as Postgres gives sessions.
pub fn wait_for_departure(kind: &CStr, database: Oid) {
    const PATIENCE: Duration = Duration::from_secs(5);
    // SAFETY: the array lives in shared memory. An entry that changes as we read it costs one more look.
    let is_there = || unsafe {
        let all = &raw const *pg_sys::ProcGlobal;
        (0..(*all).allProcCount as usize).map(|at| (*all).allProcs.add(at)).any(|process| {
            let pid = (&raw const (*process).pid).read_volatile();
            let is_connected = pid != 0 && (&raw const (*process).databaseId).read_volatile() == database;
            is_connected
                && pg_sys::GetBackgroundWorkerTypeByPid(pid).as_ref().is_some_and(|its| CStr::from_ptr(its) == kind)
        })
    };
    let since = Instant::now();
    while is_there() && since.elapsed() < PATIENCE {
        process::sleep(Duration::from_millis(10));
        process::check_for_interrupts();
    }
}

/// Connects as the bootstrap superuser; with no database, to the shared catalogs only.
pub fn connect(database: Option<Oid>) {
    super::text::never_refuse();
    // SAFETY: this is a background worker's start-up, and the handlers only set flags and the latch.
    unsafe {
        pqsignal(libc::SIGTERM, SignalHandlerForShutdownRequest);
        pqsignal(libc::SIGHUP, SignalHandlerForConfigReload);
        pg_sys::BackgroundWorkerUnblockSignals();
        pg_sys::BackgroundWorkerInitializeConnectionByOid(
            database.unwrap_or(pg_sys::InvalidOid),
            pg_sys::InvalidOid,
            0,
        );
    }
}

/// Like a session between statements, a worker between transactions has nothing to cancel.
pub fn wait(timeout: Duration) {
    process::sleep(timeout);
    // SAFETY: the flag is a `sig_atomic_t`.
    unsafe { (&raw mut pg_sys::QueryCancelPending).write_volatile(0) };
    process::check_for_interrupts();
}

pub fn is_asked_to_stop() -> bool {
    // SAFETY: the flag is a `sig_atomic_t`.
    unsafe { (&raw const pg_sys::ShutdownRequestPending).read_volatile() != 0 }
}

pub fn is_asked_to_reload() -> bool {
    // SAFETY: the flag is a `sig_atomic_t`.
    unsafe { (&raw const pg_sys::ConfigReloadPending).read_volatile() != 0 }
}

pub fn reload_settings() {
    // SAFETY: the flag is a `sig_atomic_t`, and we are between transactions.
    unsafe {
        (&raw mut pg_sys::ConfigReloadPending).write_volatile(0);
        pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
    }
}

/// Shows in `pg_stat_activity`, and publishes table statistics that were waiting for a next transaction.
pub fn report_activity(activity: Option<&CStr>) {
    use pg_sys::BackendState::{STATE_IDLE, STATE_RUNNING};
    // SAFETY: the text is copied, and we are between transactions.
    unsafe {
        pg_sys::pgstat_report_activity(
            activity.map_or(STATE_IDLE, |_| STATE_RUNNING),
            activity.unwrap_or_default().as_ptr(),
        );
        pg_sys::pgstat_report_stat(false);
    }
}

/// Runs `callback` however this process exits, short of a crash.
pub fn on_exit(callback: fn()) {
    static CALLBACK: OnceLock<fn()> = OnceLock::new();
    unsafe extern "C-unwind" fn exiting(_: c_int, _: Datum) {
        boundary(|| {
            // SAFETY: the process never returns to what held a lock. Outside a transaction, no abort has released it.
            unsafe { pg_sys::LWLockReleaseAll() };
            Ok(CALLBACK.get().map(|callback| callback()))
        });
    }
    CALLBACK.get_or_init(|| callback);
    // SAFETY: shared memory is still attached when these callbacks run.
    unsafe { pg_sys::before_shmem_exit(Some(exiting), Datum::null()) }
}

/// Exits so that the postmaster restarts a permanent worker, unless it is shutting down.
pub fn exit_to_restart() {
    // SAFETY: we are between transactions.
    unsafe { pg_sys::proc_exit(1) }
}

/// The processor time that this thread has used, which a busy machine does not inflate.
pub fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it fills in the one structure.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
