//! One structure in shared memory: a part behind a lock and a part of atomics, and a row of items in each.

use super::error::boundary;
use bytemuck::Zeroable;
use pgrx::pg_sys;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};

const NAME: &CStr = c"webhooks";

struct Reservation {
    size: usize,
    previous_request: pg_sys::shmem_request_hook_type,
    previous_startup: pg_sys::shmem_startup_hook_type,
}

static RESERVATION: OnceLock<Reservation> = OnceLock::new();
static MEMORY: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());
static LOCK: AtomicPtr<pg_sys::LWLock> = AtomicPtr::new(std::ptr::null_mut());

/// The items follow it, and then their counters.
#[repr(C, align(8))]
struct Layout<Locked, Atomic, Item>(Atomic, Locked, [Item; 0]);

/// Everything starts as zeros, also after a crash.
pub struct Shared<Locked, Atomic, Item> {
    items: OnceLock<usize>,
    parts: PhantomData<fn(Locked, Atomic, Item)>,
}

impl<Locked: Zeroable, Atomic: Zeroable + Sync, Item: Zeroable> Shared<Locked, Atomic, Item> {
    pub const fn new() -> Self {
        Self { items: OnceLock::new(), parts: PhantomData }
    }

    /// Only while the postmaster loads us.
    pub fn reserve(&self, items: usize) {
        // SAFETY: the postmaster has one thread, and our hooks call the ones that they replace.
        let reservation = unsafe {
            Reservation {
                size: Self::counters_offset(items) + items * size_of::<AtomicU64>(),
                previous_request: std::ptr::replace(&raw mut pg_sys::shmem_request_hook, Some(request)),
                previous_startup: std::ptr::replace(&raw mut pg_sys::shmem_startup_hook, Some(startup)),
            }
        };
        assert!(RESERVATION.set(reservation).is_ok(), "there is one shared structure");
        self.items.get_or_init(|| items);
    }

    /// `None` when the library was not preloaded. Any thread may use the result.
    pub fn atomics(&self) -> Option<&'static Atomic> {
        // SAFETY: the memory stays mapped until the process ends, and zeros are a valid value.
        self.layout().map(|(layout, _)| unsafe { &(*layout).0 })
    }

    /// The counter that belongs to an item, and needs no lock.
    pub fn counter(&self, index: usize) -> &'static AtomicU64 {
        let (layout, items) = self.layout().filter(|(_, items)| index < *items).expect("an item");
        // SAFETY: it is aligned and within the reservation, which stays mapped until the process ends.
        unsafe { &*layout.byte_add(Self::counters_offset(items)).cast::<AtomicU64>().add(index) }
    }

    pub fn locked<T>(&self, work: impl FnOnce(&mut Locked, &mut [Item]) -> T) -> Option<T> {
        let (layout, items) = self.layout()?;
        // SAFETY: the lock makes the references exclusive. After a panic the abort or the exit releases it.
        unsafe {
            pg_sys::LWLockAcquire(LOCK.load(Relaxed), pg_sys::LWLockMode::LW_EXCLUSIVE);
            let result = work(&mut (*layout).1, std::slice::from_raw_parts_mut(layout.add(1).cast(), items));
            pg_sys::LWLockRelease(LOCK.load(Relaxed));
            Some(result)
        }
    }

    fn counters_offset(items: usize) -> usize {
        (size_of::<Layout<Locked, Atomic, Item>>() + items * size_of::<Item>()).next_multiple_of(size_of::<AtomicU64>())
    }

    fn layout(&self) -> Option<(*mut Layout<Locked, Atomic, Item>, usize)> {
        let (items, memory) = (*self.items.get()?, MEMORY.load(Relaxed));
        (!memory.is_null()).then_some((memory.cast(), items))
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
