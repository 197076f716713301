//! A coroutine that can be suspended from any depth, as it must be from inside ureq and rustls.

use super::Pause;
use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use std::cell::Cell;
use std::ptr::null;

thread_local! {
    /// The running fiber's way out, and null while none runs.
    static RUNNING: Cell<*const Yielder<(), Pause>> = const { Cell::new(null()) };
}

pub struct Fiber<T: 'static>(Coroutine<(), Pause, T>);

impl<T> Fiber<T> {
    pub fn new(stack: DefaultStack, work: impl FnOnce() -> T + 'static) -> Self {
        Self(Coroutine::with_stack(stack, |yielder, ()| {
            /// Also runs if `work` panics.
            struct Leave;
            impl Drop for Leave {
                fn drop(&mut self) {
                    RUNNING.set(null());
                }
            }
            let _leave = Leave;
            RUNNING.set(yielder);
            work()
        }))
    }

    pub fn resume(&mut self) -> Result<T, Pause> {
        match self.0.resume(()) {
            CoroutineResult::Return(result) => Ok(result),
            CoroutineResult::Yield(pause) => Err(pause),
        }
    }

    pub fn into_stack(self) -> DefaultStack {
        self.0.into_stack()
    }
}

pub fn suspend(pause: Pause) {
    let yielder = RUNNING.replace(null());
    // SAFETY: the pointer is set only while its fiber runs, so it is that of the fiber that we
    // are on, and it lives as long as that fiber's stack.
    unsafe { yielder.as_ref() }.expect("sockets are used only on fibers").suspend(pause);
    RUNNING.set(yielder);
}
