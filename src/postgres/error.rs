//! Raising errors, and carrying Postgres's own through Rust frames.
//!
//! pgrx re-raises an error with only its message, detail, hint and a known SQLSTATE. We need the
//! column field, a hidden statement, and users' own errors whole, so we keep our own boundary.

use super::text;
use crate::invalid::Invalid;
use pgrx::pg_sys::{self, panic::CaughtError};
use std::any::Any;
use std::ffi::{c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub mod code {
    pub const WARNING: &str = "01000";
    pub const NULL_NOT_ALLOWED: &str = "22004";
    pub const INVALID_PARAMETER: &str = "22023";
    pub const INVALID_TEXT: &str = "22P02";
    pub const INVALID_AUTHORIZATION: &str = "28000";
    pub const DEPENDENT_OBJECTS: &str = "2BP01";
    pub const INSUFFICIENT_PRIVILEGE: &str = "42501";
    pub const UNDEFINED_COLUMN: &str = "42703";
    pub const DUPLICATE_OBJECT: &str = "42710";
    pub const UNDEFINED_OBJECT: &str = "42704";
    pub const WRONG_OBJECT_TYPE: &str = "42809";
    pub const INSUFFICIENT_RESOURCES: &str = "53000";
    pub const OUT_OF_MEMORY: &str = "53200";
    pub const RATE_EXCEEDED: &str = "53400";
    pub const LIMIT_EXCEEDED: &str = "54000";
    pub const WRONG_STATE: &str = "55000";
    pub const LOCK_NOT_AVAILABLE: &str = "55P03";
    pub const CONFIG_FILE: &str = "F0000";
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, serde::Serialize)]
pub struct Error(Box<Fields>);

#[derive(Debug, Default, serde::Serialize)]
struct Fields {
    code: String,
    message: String,
    detail: String,
    hint: String,
    parameter: String,
}

#[derive(Clone, Copy)]
pub enum Level {
    Notice = pg_sys::NOTICE as isize,
    Warning = pg_sys::WARNING as isize,
}

// Unguarded, because these must leave by longjmp.
unsafe extern "C-unwind" {
    fn errstart(level: c_int, domain: *const c_char) -> bool;
    fn errcode(code: c_int) -> c_int;
    fn errmsg_internal(format: *const c_char, ...) -> c_int;
    fn errdetail_internal(format: *const c_char, ...) -> c_int;
    fn errhint(format: *const c_char, ...) -> c_int;
    fn errfinish(file: *const c_char, line: c_int, function: *const c_char);
    fn CopyErrorData() -> *mut pg_sys::ErrorData;
    fn ReThrowError(error: *mut pg_sys::ErrorData) -> !;
}

impl Error {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self(Box::new(Fields { code: code.into(), message: message.into(), ..Fields::default() }))
    }

    pub fn invalid(parameter: &str, invalid: Invalid) -> Self {
        Self::new(code::INVALID_PARAMETER, invalid.message)
            .detail(invalid.detail)
            .hint(invalid.hint)
            .parameter(parameter)
    }

    pub fn detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = detail.into();
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = hint.into();
        self
    }

    /// Goes in the error's column field, so that a settings page can mark the input at fault.
    pub fn parameter(mut self, parameter: &str) -> Self {
        self.0.parameter = parameter.into();
        self
    }

    pub fn report(self, level: Level) {
        let report = self.into_report();
        // SAFETY: the report owns nothing, so a pending cancel may jump over it.
        unsafe { preserving(|| report.send(level as c_int)) }
    }

    /// For code that has no `Result` to return. It unwinds as Postgres's own errors do.
    pub fn raise(self) -> ! {
        let report = self.into_report();
        // SAFETY: the report owns nothing.
        unsafe { preserving(|| report.send(pg_sys::PGERROR as c_int)) };
        unreachable!("an ERROR does not return")
    }

    fn into_report(self) -> Report {
        let Fields { code, message, detail, hint, parameter } = *self.0;
        let optional = |text: String| if text.is_empty() { null_mut() } else { text::c_string(&text) };
        Report {
            code: packed(&code),
            message: text::c_string(&message),
            detail: optional(detail),
            hint: optional(hint),
            parameter: optional(parameter),
        }
    }
}

fn packed(code: &str) -> c_int {
    code.bytes().take(5).rev().fold(0, |packed, byte| packed << 6 | c_int::from(byte.wrapping_sub(b'0') & 0x3f))
}

static WAS_CUT_SHORT: AtomicBool = AtomicBool::new(false);

/// True once `end_session` has left our code in the middle of something. Postgres then aborts the transaction, and
/// an error from a callback would end that half way, with the locks held for good. So callbacks must do nothing.
pub(super) fn was_cut_short() -> bool {
    WAS_CUT_SHORT.load(Relaxed)
}

/// It allocates only in the memory that Postgres keeps for errors.
///
/// # Safety
/// This is the main thread.
pub(super) unsafe fn end_session(code: &str, message: &std::ffi::CStr) {
    let (message, none) = (message.as_ptr().cast_mut(), null_mut());
    WAS_CUT_SHORT.store(true, Relaxed);
    // SAFETY: a FATAL does not jump.
    unsafe {
        Report { code: packed(code), message, detail: none, hint: none, parameter: none }.send(pg_sys::FATAL as c_int)
    }
}

#[derive(Clone, Copy)]
struct Report {
    code: c_int,
    message: *mut c_char,
    detail: *mut c_char,
    hint: *mut c_char,
    parameter: *mut c_char,
}

impl Report {
    /// # Safety
    /// No Rust frame up to the next `sigsetjmp` has anything to drop.
    unsafe fn send(self, level: c_int) {
        let verbatim = c"%s".as_ptr();
        // SAFETY: this is `ereport`, with C strings that live in the current memory context.
        unsafe {
            if !errstart(level, null()) {
                return;
            }
            errcode(self.code);
            errmsg_internal(verbatim, self.message);
            if !self.detail.is_null() {
                errdetail_internal(verbatim, self.detail);
            }
            if !self.hint.is_null() {
                errhint(verbatim, self.hint);
            }
            if !self.parameter.is_null() {
                pg_sys::err_generic_string(c_int::from(b'c'), self.parameter);
            }
            // The statement and its context can hold a secret. Whoever catches the error restores the stack.
            pg_sys::errhidestmt(true);
            let context = std::ptr::replace(&raw mut pg_sys::error_context_stack, null_mut());
            errfinish(c"webhooks".as_ptr(), 0, null());
            pg_sys::error_context_stack = context;
        }
    }
}

/// A Postgres error on its way up the stack.
struct Preserved(*mut pg_sys::ErrorData);

// SAFETY: a panic payload must be `Send`, but this one never leaves the main thread.
unsafe impl Send for Preserved {}

/// Wraps every call from Postgres into us.
pub fn boundary<T>(work: impl FnOnce() -> Result<T>) -> T {
    let guarded = || catch_unwind(AssertUnwindSafe(|| work().map_err(Error::into_report)));
    let panic = match super::memory::ending_if_exhausted(guarded) {
        Ok(Ok(value)) => return value,
        Ok(Err(report)) => {
            // SAFETY: everything of ours has been dropped.
            unsafe { report.send(pg_sys::PGERROR as c_int) };
            unreachable!("an ERROR does not return")
        }
        Err(panic) => panic,
    };
    // SAFETY: again nothing is left to drop, and the error's memory lives until the abort.
    unsafe {
        match panic.downcast::<Preserved>().map(|preserved| preserved.0) {
            Ok(error) => ReThrowError(error),
            Err(panic) => pg_sys::panic::pgrx_extern_c_guard(|| resume_unwind(panic)),
        }
    }
}

/// Calls unguarded C, and turns its error into a panic that keeps every field.
///
/// # Safety
/// `call` holds nothing to drop.
pub(super) unsafe fn preserving<T>(mut call: impl FnMut() -> T) -> T {
    let mut result = None;
    // SAFETY: this is `PG_TRY` and `PG_CATCH`.
    unsafe {
        let saved = (pg_sys::PG_exception_stack, pg_sys::error_context_stack, pg_sys::CurrentMemoryContext);
        cee_scape::call_with_sigsetjmp(false, |buffer| {
            pg_sys::PG_exception_stack = std::ptr::from_ref(buffer).cast_mut().cast();
            result = Some(call());
            0
        });
        (pg_sys::PG_exception_stack, pg_sys::error_context_stack) = (saved.0, saved.1);
        result.unwrap_or_else(|| {
            // Contexts nearer than the transaction's may be deleted as the panic unwinds.
            pg_sys::CurrentMemoryContext =
                if pg_sys::CurTransactionContext.is_null() { saved.2 } else { pg_sys::CurTransactionContext };
            let mut error = null_mut();
            // Copying needs memory. If that fails too, the second error must not find the first still open.
            cee_scape::call_with_sigsetjmp(false, |buffer| {
                pg_sys::PG_exception_stack = std::ptr::from_ref(buffer).cast_mut().cast();
                error = CopyErrorData();
                0
            });
            if error.is_null() {
                pg_sys::FlushErrorState();
                end_session(code::OUT_OF_MEMORY, c"out of memory");
            }
            (pg_sys::PG_exception_stack, pg_sys::error_context_stack, pg_sys::CurrentMemoryContext) = saved;
            pg_sys::FlushErrorState();
            resume_unwind(Box::new(Preserved(error)))
        })
    }
}

/// An error that we recover from.
pub struct Caught {
    pub message: String,
    code: c_int,
}

impl Caught {
    /// Must be called before the transaction in which the error arose is aborted.
    pub(super) fn new(panic: &(dyn Any + Send)) -> Self {
        if let Some(Preserved(error)) = panic.downcast_ref() {
            // SAFETY: the copy lives until the abort, and every error has a message.
            let (message, code) = unsafe { (std::ffi::CStr::from_ptr((**error).message), (**error).sqlerrcode) };
            return Self { message: message.to_string_lossy().into_owned(), code };
        }
        if let Some(CaughtError::PostgresError(error)) = panic.downcast_ref() {
            return Self { message: error.message().to_owned(), code: error.sql_error_code() as c_int };
        }
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Self { message: format!("panicked: {}", text.unwrap_or_default()), code: 0 }
    }

    pub fn is_lock_wait(&self) -> bool {
        use pgrx::PgSqlErrorCode::{ERRCODE_LOCK_NOT_AVAILABLE, ERRCODE_T_R_DEADLOCK_DETECTED};
        [ERRCODE_LOCK_NOT_AVAILABLE, ERRCODE_T_R_DEADLOCK_DETECTED].iter().any(|code| *code as c_int == self.code)
    }

    /// The error to raise again if the statement was cancelled or ran out of something, and so
    /// is not at fault itself.
    pub(super) fn interruption(&self) -> Option<Error> {
        let code: String = (0..5).map(|digit| char::from(b'0' + (self.code >> (6 * digit) & 0x3f) as u8)).collect();
        (self.is_lock_wait() || code.starts_with("53") || code.starts_with("57"))
            .then(|| Error::new(&code, &self.message))
    }
}

impl From<Error> for Caught {
    fn from(error: Error) -> Self {
        Self { message: error.0.message, code: 0 }
    }
}
