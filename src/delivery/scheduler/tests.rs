use super::*;
use proptest::prelude::*;
use std::time::Duration;

const UNLIMITED: Limits = Limits { max_concurrency: 64, spacing: Duration::ZERO };

/// A scheduler whose jobs are their endpoint's key, with a clock that moves only when told to.
struct Simulation {
    scheduler: Scheduler<EndpointKey>,
    now: Instant,
}

impl Simulation {
    fn new(capacity: usize) -> Self {
        let now = Instant::now();
        Self { scheduler: Scheduler::new(capacity, now), now }
    }

    fn add(&mut self, key: EndpointKey, limits: Limits, jobs: usize) {
        self.scheduler.add(key, limits, vec![key; jobs], 0, self.now);
    }

    fn run_for(&mut self, duration: Duration) -> Vec<Started<EndpointKey>> {
        let end = self.now + duration;
        let mut started = Vec::new();
        loop {
            started.extend(std::iter::from_fn(|| self.scheduler.start_next(self.now)));
            self.now = self.scheduler.next_opening().map_or(end, |opening| opening.min(end));
            if self.now == end {
                return started;
            }
        }
    }

    /// Starts what can start within a second, answers all of it, and says how many that was.
    fn round(&mut self, feedback: Feedback) -> usize {
        let started = self.run_for(Duration::from_secs(1));
        for request in &started {
            self.scheduler.finish(request.ticket, feedback, self.now);
        }
        started.len()
    }
}

#[test]
fn concurrency_grows_with_successes_and_falls_on_trouble() {
    use Feedback::*;
    let mut simulation = Simulation::new(1024);
    simulation.add(1, UNLIMITED, 1000);
    let rounds = [Succeeded, Succeeded, Succeeded, Succeeded, Succeeded, TimedOut, Succeeded];
    assert_eq!(rounds.map(|feedback| simulation.round(feedback)), [4, 8, 16, 32, 64, 64, 1]);
}

#[test]
fn endpoints_that_hang_leave_room_for_a_new_one() {
    let mut simulation = Simulation::new(1024);
    for key in 1..=500 {
        simulation.add(key, UNLIMITED, 100);
    }
    assert!(simulation.run_for(Duration::from_secs(1)).len() > 900);
    simulation.add(0, UNLIMITED, 1);
    assert_eq!(simulation.scheduler.start_next(simulation.now).map(|started| started.job), Some(0));
}

#[test]
fn a_second_wave_of_endpoints_that_hang_leaves_room_for_one_that_has_answered() {
    let mut simulation = Simulation::new(1024);
    simulation.add(0, UNLIMITED, 1);
    simulation.round(Feedback::Succeeded);
    for wave in [1..=500, 501..=1000] {
        wave.for_each(|key| simulation.add(key, UNLIMITED, 100));
        simulation.run_for(Duration::from_secs(1));
    }
    simulation.add(0, UNLIMITED, 1);
    assert_eq!(simulation.scheduler.start_next(simulation.now).map(|started| started.job), Some(0));
}

#[test]
fn a_rate_limit_spaces_the_starts() {
    let mut simulation = Simulation::new(1024);
    simulation.add(1, Limits { spacing: Duration::from_millis(400), ..UNLIMITED }, 100);
    assert_eq!([(); 2].map(|()| simulation.round(Feedback::Succeeded)), [3, 2]);
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn every_job_starts_once_and_within_the_limits(
        capacity in 1..40_usize,
        backlogs in prop::collection::vec((1..8_u32, 0..30_usize), 1..12),
        answers in prop::collection::vec(0..4_usize, 1..9),
    ) {
        let mut simulation = Simulation::new(capacity);
        for (key, &(max_concurrency, jobs)) in (0..).zip(&backlogs) {
            simulation.add(key, Limits { max_concurrency, ..UNLIMITED }, jobs);
        }
        let mut running = VecDeque::new();
        let mut finished = 0;
        for answer in answers.iter().cycle() {
            running.extend(simulation.run_for(Duration::from_millis(10)));
            prop_assert!(running.len() <= capacity);
            for (key, (limit, _)) in (0..).zip(&backlogs) {
                prop_assert!(running.iter().filter(|started| started.job == key).count() <= *limit as usize);
            }
            let Some(oldest) = running.pop_front() else { break };
            let feedback = [Feedback::Succeeded, Feedback::Overloaded, Feedback::TimedOut, Feedback::Other][*answer];
            simulation.scheduler.finish(oldest.ticket, feedback, simulation.now);
            finished += 1;
        }
        prop_assert_eq!(finished, backlogs.iter().map(|(_, jobs)| jobs).sum::<usize>());
    }
}

#[test]
fn winding_down_lets_a_healthy_endpoint_go_on_until_the_slow_request_ends() {
    let mut simulation = Simulation::new(1024);
    simulation.add(1, Limits { max_concurrency: 1, ..UNLIMITED }, 10);
    let slow = simulation.run_for(Duration::from_secs(1)).remove(0);
    simulation.scheduler.wind_down(true, simulation.now);
    simulation.add(2, UNLIMITED, 10);
    assert!(simulation.round(Feedback::Succeeded) > 0);
    simulation.scheduler.finish(slow.ticket, Feedback::TimedOut, simulation.now);
    assert_eq!(simulation.round(Feedback::Succeeded), 0);
}
