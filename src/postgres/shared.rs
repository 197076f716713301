//! One structure in shared memory: a part behind a lock, and a part of atomics.

use super::error::boundary;
use bytemuck::Zeroable;
use pgrx::pg_sys;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

const NAME: &CStr = c"webhooks";

struct Reservation {
    size: usize,
    previous_request: pg_sys::shmem_request_hook_type,
    previous_startup: pg_sys::shmem_startup_hook_type,
}

static RESERVATION: OnceLock<Reservation> = OnceLock::new();
static MEMORY: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());
static LOCK: AtomicPtr<pg_sys::LWLock> = AtomicPtr::new(std::ptr::null_mut());

#[repr(C)]
struct Layout<Locked, Atomic>(Atomic, Locked);

/// Both parts start as zeros, also after a crash.
pub struct Shared<Locked, Atomic> {
    reserved: OnceLock<()>,
    parts: PhantomData<fn() -> (Locked, Atomic)>,
}

impl<Locked: Zeroable, Atomic: Zeroable + Sync> Shared<Locked, Atomic> {
    pub const fn new() -> Self {
        Self { reserved: OnceLock::new(), parts: PhantomData }
    }

    /// Only while the postmaster loads us.
    pub fn reserve(&self) {
        // SAFETY: the postmaster has one thread, and our hooks call the ones that they replace.
        let reservation = unsafe {
            Reservation {
                size: size_of::<Layout<Locked, Atomic>>(),
                previous_request: std::ptr::replace(&raw mut pg_sys::shmem_request_hook, Some(request)),
                previous_startup: std::ptr::replace(&raw mut pg_sys::shmem_startup_hook, Some(startup)),
            }
        };
        assert!(RESERVATION.set(reservation).is_ok(), "there is one shared structure");
        self.reserved.get_or_init(|| ());
    }

    /// `None` when the library was not preloaded. Any thread may use the result.
    pub fn atomics(&self) -> Option<&'static Atomic> {
        // SAFETY: the memory stays mapped until the process ends, and zeros are a valid value.
        self.layout().map(|layout| unsafe { &(*layout).0 })
    }

    pub fn locked<T>(&self, work: impl FnOnce(&mut Locked) -> T) -> Option<T> {
        let layout = self.layout()?;
        // SAFETY: the lock makes the reference exclusive. After a panic the abort releases it.
        unsafe {
            pg_sys::LWLockAcquire(LOCK.load(Relaxed), pg_sys::LWLockMode::LW_EXCLUSIVE);
            let result = work(&mut (*layout).1);
            pg_sys::LWLockRelease(LOCK.load(Relaxed));
            Some(result)
        }
    }

    fn layout(&self) -> Option<*mut Layout<Locked, Atomic>> {
        self.reserved.get().map(|()| MEMORY.load(Relaxed)).filter(|memory| !memory.is_null()).map(<*mut u8>::cast)
    }
}

unsafe extern "C-unwind" fn request() {
    let reservation = RESERVATION.get().expect("set with the hook");
    // SAFETY: this is the hook in which Postgres takes these requests.
    unsafe {
        reservation.previous_request.inspect(|previous| previous());
        boundary(|| {
            pg_sys::RequestAddinShmemSpace(reservation.size);
            pg_sys::RequestNamedLWLockTranche(NAME.as_ptr(), 1);
            Ok(())
        });
    }
}

unsafe extern "C-unwind" fn startup() {
    let reservation = RESERVATION.get().expect("set with the hook");
    // SAFETY: the postmaster runs this before it has children, and the space was requested.
    unsafe {
        reservation.previous_startup.inspect(|previous| previous());
        boundary(|| {
            let memory = pg_sys::ShmemInitStruct(NAME.as_ptr(), reservation.size, &mut false).cast::<u8>();
            memory.write_bytes(0, reservation.size);
            MEMORY.store(memory, Relaxed);
            LOCK.store(&raw mut (*pg_sys::GetNamedLWLockTranche(NAME.as_ptr())).lock, Relaxed);
            Ok(())
        });
    }
}

/// A process's latch, in a form that shared memory can hold. All zeros wakes nobody.
#[derive(Clone, Copy, Default, PartialEq, Zeroable)]
pub struct Latch(usize);

impl Latch {
    pub fn own() -> Self {
        // SAFETY: it is set before a background worker's code runs.
        Self(unsafe { pg_sys::MyLatch }.expose_provenance())
    }

    pub fn is_someone(self) -> bool {
        self.0 != 0
    }

    pub fn set(self) {
        if self.is_someone() {
            // SAFETY: latches live in shared memory, at one address for all. If the owner has
            // left, its successor is woken for nothing.
            unsafe { pg_sys::SetLatch(std::ptr::with_exposed_provenance_mut(self.0)) }
        }
    }
}
