//! Runs blocking-style code for many sockets on one thread.
//!
//! ureq's API blocks. With a thread for each request, switching between threads costs about as much
//! as the request. So each request gets only a stack, and gives way whenever its socket would block.
//! No lock may be held while a fiber waits.

#[allow(unsafe_code)]
mod fiber;
mod stream;

pub use stream::Stream;

use corosensei::stack::DefaultStack;
use fiber::Fiber;
use mio::{Events, Poll, Token, Waker};
use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::time::{Duration, Instant};

/// Only the pages that are used take memory.
const STACK_SIZE: usize = 512 * 1024;
const WAKER: Token = Token(usize::MAX);

/// Work that has given way gets this much of each turn, and at least one step.
const HEAVY_SLICE: Duration = Duration::from_micros(500);

enum Pause {
    GaveWay,
    Until(Wait),
}

/// An event on the socket with this descriptor, or else the deadline.
#[derive(Clone, Copy)]
struct Wait {
    descriptor: Option<usize>,
    deadline: Instant,
}

thread_local! {
    /// That of this thread's one runtime.
    static POLL: RefCell<Option<Poll>> = const { RefCell::new(None) };
}

/// Fibers that each end with a `T`.
pub struct Runtime<T: 'static> {
    events: Events,
    waiting: Vec<Option<(Fiber<T>, Wait)>>,
    heavy: VecDeque<Fiber<T>>,
    free_slots: Vec<usize>,
    slots_by_descriptor: Vec<Option<usize>>,
    deadlines: BTreeSet<(Instant, usize)>,
    spare_stacks: Vec<DefaultStack>,
    pub finished: Vec<T>,
}

/// A runtime's event queue, which can be made on another thread.
pub struct Reactor(Poll);

impl Reactor {
    pub fn new() -> io::Result<Self> {
        Poll::new().map(Self)
    }

    /// Ends the runtime's `turn` from any thread.
    pub fn waker(&self) -> io::Result<Waker> {
        Waker::new(self.0.registry(), WAKER)
    }
}

impl<T> Runtime<T> {
    pub fn new(Reactor(poll): Reactor) -> Self {
        POLL.set(Some(poll));
        Self {
            events: Events::with_capacity(256),
            waiting: Vec::new(),
            heavy: VecDeque::new(),
            free_slots: Vec::new(),
            slots_by_descriptor: Vec::new(),
            deadlines: BTreeSet::new(),
            spare_stacks: Vec::new(),
            finished: Vec::new(),
        }
    }

    pub fn stack(&mut self) -> io::Result<DefaultStack> {
        self.spare_stacks.pop().map_or_else(|| DefaultStack::new(STACK_SIZE), Ok)
    }

    /// Runs `work` until it first waits.
    pub fn spawn(&mut self, stack: DefaultStack, work: impl FnOnce() -> T + 'static) {
        self.run(Fiber::new(stack, work));
    }

    /// Waits for an event, a fiber's deadline or `limit`, and runs the fibers that can go on.
    pub fn turn(&mut self, limit: Option<Instant>) {
        let until = self.deadlines.first().map(|(deadline, _)| *deadline).into_iter().chain(limit).min();
        let timeout =
            if self.heavy.is_empty() { until.map(|until| until - Instant::now()) } else { Some(Duration::ZERO) };
        // It fails only when interrupted, and then there are no events.
        let _ = POLL.with_borrow_mut(|poll| poll.as_mut().expect("set by `new`").poll(&mut self.events, timeout));
        let sockets = self.events.iter().filter(|event| event.token() != WAKER).inspect(|event| stream::note(event));
        let mut slots: Vec<_> = sockets.filter_map(|event| *self.slots_by_descriptor.get(event.token().0)?).collect();
        slots.extend(self.deadlines.range(..(Instant::now(), usize::MAX)).map(|(_, slot)| *slot));
        // A slot that is listed twice only wakes its fiber early, and every fiber checks why it woke.
        for slot in slots {
            if let Some((fiber, wait)) = self.waiting[slot].take() {
                self.deadlines.remove(&(wait.deadline, slot));
                wait.descriptor.inspect(|descriptor| self.slots_by_descriptor[*descriptor] = None);
                self.free_slots.push(slot);
                self.run(fiber);
            }
        }
        let slice_end = Instant::now() + HEAVY_SLICE;
        while let Some(fiber) = self.heavy.pop_front() {
            self.run(fiber);
            if Instant::now() >= slice_end {
                break;
            }
        }
    }

    /// How many fibers wait for nothing but their turn at heavy work.
    pub fn heavy_backlog(&self) -> usize {
        self.heavy.len()
    }

    /// Gives back the memory of a past burst.
    pub fn shrink(&mut self) {
        self.spare_stacks.truncate(self.spare_stacks.len() / 2);
    }

    fn run(&mut self, mut fiber: Fiber<T>) {
        let wait = match fiber.resume() {
            Err(Pause::Until(wait)) => wait,
            Err(Pause::GaveWay) => return self.heavy.push_back(fiber),
            Ok(result) => {
                self.finished.push(result);
                return self.spare_stacks.push(fiber.into_stack());
            }
        };
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.waiting.push(None);
            self.waiting.len() - 1
        });
        if let Some(descriptor) = wait.descriptor {
            *entry(&mut self.slots_by_descriptor, descriptor) = Some(slot);
        }
        self.deadlines.insert((wait.deadline, slot));
        self.waiting[slot] = Some((fiber, wait));
    }
}

/// Runs one fiber to its end on this thread.
pub fn run_one<T: 'static>(work: impl FnOnce() -> T + 'static) -> io::Result<T> {
    let mut runtime = Runtime::new(Reactor::new()?);
    let stack = runtime.stack()?;
    runtime.spawn(stack, work);
    loop {
        match runtime.finished.pop() {
            Some(result) => return Ok(result),
            None => runtime.turn(None),
        }
    }
}

/// Lets the other fibers run until about `deadline`.
pub fn pause_until(deadline: Instant) {
    fiber::suspend(Pause::Until(Wait { descriptor: None, deadline }));
}

/// Called before heavy work, so that a burst of it cannot hold up the other fibers.
pub fn give_way() {
    fiber::suspend(Pause::GaveWay);
}

fn entry<T: Default + Clone>(table: &mut Vec<T>, index: usize) -> &mut T {
    if table.len() <= index {
        table.resize(index + 1, T::default());
    }
    &mut table[index]
}
