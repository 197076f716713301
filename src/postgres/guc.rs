//! Text settings with a check, and setting values from code.

use super::text;
use pgrx::guc::{GucContext, GucFlags, GucRegistry, GucSetting};
use pgrx::pg_sys;
use std::ffi::{CStr, CString, c_char, c_void};

pub struct TextSetting(GucSetting<Option<CString>>);

pub trait Check {
    /// The error becomes the detail of the message that refuses the value.
    fn check(value: &str) -> Result<(), String>;
}

impl Check for () {
    fn check(_: &str) -> Result<(), String> {
        Ok(())
    }
}

impl TextSetting {
    pub const fn new() -> Self {
        Self(GucSetting::<Option<CString>>::new(Some(c"")))
    }

    /// Only superusers can read these, since they hold paths, internal hosts and passwords.
    pub fn define<C: Check>(&'static self, name: &'static CStr, description: &'static CStr) {
        let (context, flags) = (GucContext::Sighup, GucFlags::SUPERUSER_ONLY);
        // SAFETY: the hook is guarded and only reads the value that it is given.
        unsafe {
            GucRegistry::define_string_guc_with_hooks(
                name,
                description,
                c"",
                &self.0,
                context,
                flags,
                Some(check::<C>),
                None,
                None,
            );
        }
    }

    /// The server's files are in no database's encoding, so this reads them as the check does.
    pub fn get(&self) -> String {
        self.0.get().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// What `set_for_transaction` has stored.
    pub fn get_own(&self) -> String {
        text::decode_owned(self.0.get().unwrap_or_default().to_bytes())
    }
}

unsafe extern "C-unwind" fn check<C: Check>(
    value: *mut *mut c_char,
    _: *mut *mut c_void,
    _: pg_sys::GucSource::Type,
) -> bool {
    super::error::boundary(|| {
        // SAFETY: the boot value is not null, so neither is any other. Postgres reads the detail
        // before it resets the memory context.
        unsafe {
            let verdict = C::check(&CStr::from_ptr(*value).to_string_lossy());
            if let Err(detail) = &verdict {
                pg_sys::GUC_check_errdetail_string = text::c_string(detail);
            }
            Ok(verdict.is_ok())
        }
    })
}

/// Hidden text that our functions set for a transaction, so that it follows savepoints.
pub fn define_transaction_text(name: &'static CStr, description: &'static CStr, text: &'static TextSetting) {
    let flags = GucFlags::NO_SHOW_ALL | GucFlags::NO_RESET_ALL;
    GucRegistry::define_string_guc(name, description, c"", &text.0, GucContext::Internal, flags);
}

/// A hidden flag that follows savepoints and ends with `DISCARD ALL`. No file, role or database can set it.
pub fn define_session_flag(name: &'static CStr, description: &'static CStr, flag: &'static GucSetting<bool>) {
    unsafe extern "C-unwind" fn check(value: *mut bool, _: *mut *mut c_void, source: pg_sys::GucSource::Type) -> bool {
        // SAFETY: Postgres passes the new value.
        source == pg_sys::GucSource::PGC_S_SESSION || !unsafe { *value }
    }
    let (context, flags) = (GucContext::Suset, GucFlags::NO_SHOW_ALL);
    // SAFETY: the hook only reads its arguments.
    unsafe {
        GucRegistry::define_bool_guc_with_hooks(name, description, c"", flag, context, flags, Some(check), None, None)
    };
}

pub fn reserve_prefix(prefix: &CStr) {
    // SAFETY: Postgres copies the string.
    unsafe { pg_sys::MarkGUCPrefixReserved(prefix.as_ptr()) }
}

/// Overrides the configuration file, the database and the role for the rest of the session.
pub fn set_for_session(name: &CStr, value: &str) {
    set(name, value, pg_sys::GucContext::PGC_SUSET, pg_sys::GucAction::GUC_ACTION_SET);
}

pub fn set_for_transaction(name: &CStr, value: &str) {
    set(name, value, pg_sys::GucContext::PGC_INTERNAL, pg_sys::GucAction::GUC_ACTION_LOCAL);
}

/// Runs `work` with the settings. An error leaves them to the abort, which undoes them too.
pub fn with<T>(settings: &[(&CStr, &str)], work: impl FnOnce() -> T) -> T {
    // SAFETY: the level is closed below, or by the abort.
    let level = unsafe { pg_sys::NewGUCNestLevel() };
    for (name, value) in settings.iter().filter(|(name, value)| !has_value(name, value)) {
        set(name, value, pg_sys::GucContext::PGC_SUSET, pg_sys::GucAction::GUC_ACTION_SAVE);
    }
    let result = work();
    // SAFETY: `level` is the innermost one. Not committing it also drops what `work` set.
    unsafe { pg_sys::AtEOXact_GUC(false, level) };
    result
}

/// As `SHOW` would give it, without a unit.
pub fn get(name: &CStr) -> String {
    with_value(name, text::decode_owned)
}

fn has_value(name: &CStr, value: &str) -> bool {
    with_value(name, |present| present == value.as_bytes())
}

fn with_value<T>(name: &CStr, read: impl FnOnce(&[u8]) -> T) -> T {
    // SAFETY: the result is null, or a C string that lasts until the next call.
    unsafe {
        let value = pg_sys::GetConfigOption(name.as_ptr(), true, false);
        read(if value.is_null() { b"" } else { CStr::from_ptr(value).to_bytes() })
    }
}

fn set(name: &CStr, value: &str, context: pg_sys::GucContext::Type, action: pg_sys::GucAction::Type) {
    let source = pg_sys::GucSource::PGC_S_SESSION;
    // SAFETY: both strings end in NUL, and Postgres copies them.
    unsafe { pg_sys::set_config_option(name.as_ptr(), text::c_string(value), context, source, action, true, 0, false) };
}
