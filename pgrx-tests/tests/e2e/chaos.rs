//! Writers, flaky receivers and faults at once: nothing is lost, invented or repeated without cause.
//!
//! Each event has a number, which its transaction also puts in a ledger. So the ledger says what
//! was committed, also when a crash hid the answer. `CHAOS_SEED` picks another run.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{env, thread};

use parking_lot::Mutex;
use webhooks_e2e::worker::{Usage, WORKER, Worker};
use webhooks_e2e::{Db, Fixture, Reply, wait_within};

const WRITERS: u64 = 4;
/// `toggled` is disabled and enabled again. The others are always active.
const ENDPOINTS: [(&str, &str); 3] = [("steady", "false"), ("ordered", "true"), ("toggled", "false")];
/// The most that one fault may repeat: what the worker can hold in flight or unrecorded.
const REPEATS_PER_FAULT: u64 = 64 * 3 + 16_384;
const LONG: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
struct Plan {
    faults: u64,
    events: u64,
    largest_transaction: u64,
}

/// SplitMix64.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % limit
    }
}

/// How often each endpoint got each number.
type Arrivals = HashMap<&'static str, HashMap<u64, u64>>;

struct Run {
    fx: Fixture,
    plan: Plan,
    seed: u64,
    arrivals: Arc<Mutex<Arrivals>>,
    last_number: AtomicU64,
    committed: AtomicU64,
    /// Writers stay just ahead of the faults, so that every fault meets work.
    allowed: AtomicU64,
    done: AtomicBool,
    peak: Mutex<Usage>,
}

#[test]
fn faults_lose_nothing_and_repeat_only_what_was_unrecorded() {
    Run::new(Plan { faults: 14, events: 1400, largest_transaction: 8 }).run();
}

#[test]
#[ignore = "part of make soak"]
fn soak_through_two_hundred_faults_and_a_million_events() {
    let size = |name, default| env::var(name).map_or(default, |value| value.trim().parse().expect(name));
    let (faults, events) = (size("SOAK_FAULTS", 200), size("SOAK_EVENTS", 1_000_000));
    let peak = Run::new(Plan { faults, events, largest_transaction: 200 }).run();
    println!("peak {peak:?}");
    assert!(peak.threads > 0, "the worker was never seen");
    assert!(peak.memory_kb < 256 * 1024 && peak.threads < 32 && peak.descriptors < 600, "{peak:?}");
}

impl Run {
    fn new(plan: Plan) -> Self {
        let seed = env::var("CHAOS_SEED").map_or(1, |seed| seed.trim().parse().expect("a number"));
        let fx = Fixture::with_settings(&[("max_prepared_transactions", "100"), ("max_wal_size", "256MB")]);
        fx.receiver.stop_recording();
        fx.db.execute(
            "CREATE TABLE ledger (n bigint PRIMARY KEY);
             CREATE TABLE interruption (during tstzrange);
             SELECT webhooks.define_profile('eager', retry_delays => '{0,20 ms,100 ms}', timeout => '1 minute')",
        );
        let arrivals = Arc::<Mutex<Arrivals>>::default();
        for (id, ordered) in ENDPOINTS {
            fx.endpoint_with(id, &format!("profile => 'eager', events => '{{order.*}}', ordered => {ordered}"));
            let arrivals = arrivals.clone();
            fx.receiver.reply_with(&format!("/{id}"), move |request| {
                let number = request.data().as_u64().expect("a number");
                let turn = *arrivals.lock().entry(id).or_default().entry(number).and_modify(|n| *n += 1).or_insert(1);
                flaky_reply(Random(seed ^ (number << 8) ^ turn))
            });
        }
        let [last_number, committed, allowed] = Default::default();
        Self { fx, plan, seed, arrivals, last_number, committed, allowed, done: false.into(), peak: Mutex::default() }
    }

    fn run(self) -> Usage {
        println!("seed {}", self.seed);
        thread::scope(|scope| {
            for writer in 1..=WRITERS {
                let (run, db) = (&self, self.fx.cluster.connect());
                scope.spawn(move || run.write(&db, Random(run.seed + (writer << 32))));
            }
            let watcher = self.fx.cluster.connect();
            scope.spawn(|| self.watch(watcher));
            let outcome = scope.spawn(|| self.disturb()).join();
            self.done.store(true, SeqCst);
            outcome.expect("the faults pass");
        });
        self.settle_prepared();
        wait_within(LONG, "an empty queue", || {
            self.measure(&self.fx.db);
            self.is_drained().then_some(())
        });
        self.judge();
        self.judge_repeats();
        *self.peak.lock()
    }

    fn write(&self, db: &Db, mut random: Random) {
        while !self.done.load(SeqCst) {
            wait_within(LONG, "a turn", || {
                (self.done.load(SeqCst) || self.committed.load(SeqCst) < self.allowed.load(SeqCst)).then_some(())
            });
            let count = 1 + random.below(self.plan.largest_transaction);
            let emit = || {
                let first = self.last_number.fetch_add(count, SeqCst) + 1;
                format!(
                    "INSERT INTO ledger SELECT n FROM generate_series({first}, {}) n
                     WHERE webhooks.emit('order.paid', to_json(n), subject => (n % 500)::text) IS NOT NULL",
                    first + count - 1
                )
            };
            let name = format!("'{}'", random.below(u64::MAX));
            let prepare = || format!("BEGIN; {}; PREPARE TRANSACTION {name}", emit());
            let (steps, commits) = match random.below(8) {
                0 => (vec![format!("BEGIN; {}; ROLLBACK", emit())], false),
                1 => (vec![format!("BEGIN; SAVEPOINT s; {}; ROLLBACK TO s; {}; COMMIT", emit(), emit())], true),
                2 => (vec![prepare(), format!("COMMIT PREPARED {name}")], true),
                3 => (vec![prepare(), format!("ROLLBACK PREPARED {name}")], false),
                4 | 5 => (vec![format!("BEGIN; SET LOCAL synchronous_commit = off; {}; COMMIT", emit())], true),
                _ => (vec![format!("BEGIN; {}; SELECT pg_sleep(random() / 200); COMMIT", emit())], true),
            };
            match steps.iter().try_for_each(|step| db.try_rows(step).map(drop)) {
                Ok(()) => drop(self.committed.fetch_add(count * u64::from(commits), SeqCst)),
                Err(error) => {
                    // Only a lost server may fail a writer.
                    assert!(error.sqlstate.is_empty() || error.sqlstate.starts_with("57"), "{error:?}");
                    wait_within(LONG, "the server", || db.try_rows("SELECT").ok());
                }
            }
        }
    }

    fn watch(&self, db: Db) {
        wait_within(LONG * 24, "the end", || {
            self.measure(&db);
            self.done.load(SeqCst).then_some(())
        });
    }

    fn measure(&self, db: &Db) {
        let Some(now) = Worker::find(db).and_then(Worker::usage) else { return };
        let mut peak = self.peak.lock();
        peak.memory_kb = peak.memory_kb.max(now.memory_kb);
        peak.threads = peak.threads.max(now.threads);
        peak.descriptors = peak.descriptors.max(now.descriptors);
    }

    fn disturb(&self) {
        let Self { fx: Fixture { db, cluster, receiver, .. }, plan, .. } = self;
        let mut random = Random(self.seed);
        let first_kind = random.below(7);
        for fault in 1..=plan.faults {
            let due = plan.events * fault / plan.faults;
            self.allowed.store(due + plan.events / plan.faults / 2, SeqCst);
            wait_within(LONG, "more events", || (self.committed.load(SeqCst) >= due).then_some(()));
            // The worker must keep up, or the faults would only ever meet its first requests.
            let sent = || self.arrivals.lock().get("steady").map_or(0, HashMap::len) as u64;
            let wanted = due - plan.events / plan.faults / 2;
            wait_within(LONG, "more requests", || (sent() >= wanted || self.is_drained()).then_some(()));
            // Every kind comes once, and then chance decides.
            match if fault <= 7 { (first_kind + fault) % 7 } else { random.below(7) } {
                0 => self.interrupt(|| db.execute(&format!("SELECT pg_terminate_backend(pid, 30000) FROM {WORKER}"))),
                1 => self.interrupt(|| cluster.kill_backend(Worker::of(db).pid)),
                2 => self.interrupt(|| {
                    cluster.crash();
                    cluster.start();
                }),
                3 => db.execute(&format!(
                    "SELECT webhooks.update_endpoint('steady', headers => '{{\"Edit\": \"{fault}\"}}')"
                )),
                4 => {
                    db.execute("SELECT webhooks.disable_endpoint('toggled')");
                    db.execute("SELECT webhooks.enable_endpoint('toggled')");
                }
                5 => db.execute("SELECT webhooks.rotate_secret()"),
                _ => db.execute("SELECT webhooks.hold_all(); COMMIT; SELECT webhooks.release_all()"),
            }
            if fault % 20 == 0 {
                println!(
                    "{fault} faults, {due} events, {} requests, peak {:?}",
                    receiver.request_count(),
                    self.peak.lock()
                );
            }
        }
    }

    /// Notes when the worker was cut off, since only deliveries pending then may be repeated.
    fn interrupt(&self, fault: impl FnOnce()) {
        let began = self.fx.db.value("SELECT now()");
        fault();
        self.fx.db.execute(&format!("INSERT INTO interruption VALUES (tstzrange('{began}', now()))"));
    }

    fn is_drained(&self) -> bool {
        self.fx.db.is_true("SELECT sum(pending) = 0 FROM webhooks.endpoint_stats")
    }

    /// Those that a crash left behind.
    fn settle_prepared(&self) {
        for name in self.fx.db.lines("SELECT gid FROM pg_prepared_xacts") {
            self.fx.db.execute(&format!("COMMIT PREPARED '{name}'"));
        }
    }

    fn judge(&self) {
        let db = &self.fx.db;
        let numbers = |sql: &str| db.lines(sql).iter().map(|n| n.parse().unwrap()).collect::<HashSet<u64>>();
        let committed = numbers("TABLE ledger");
        assert_eq!(db.count("webhooks.events WHERE type = 'order.paid'"), committed.len() as i64);
        for (id, _) in ENDPOINTS {
            let arrived: HashSet<_> = self.arrivals.lock()[id].keys().copied().collect();
            assert_eq!(arrived.difference(&committed).next(), None, "{id} got an uncommitted event");
            let deliveries =
                format!("webhooks.deliveries d JOIN webhooks.events e ON e.id = d.event_id WHERE endpoint = '{id}'");
            if id != "toggled" {
                assert_eq!(committed.difference(&arrived).next(), None, "{id} missed an event");
                assert_eq!(db.count(&deliveries), committed.len() as i64);
            }
        }
        let unexplained = "SELECT to_json(d) FROM webhooks.deliveries d WHERE (
            (state = 'success' AND http_status = 200) OR (state = 'failed' AND http_status = 400)
            OR (state = 'dead' AND attempts = 4) OR (endpoint = 'toggled' AND error LIKE 'stopped:%')) IS NOT TRUE LIMIT 3";
        assert_eq!(db.lines(unexplained), [""; 0]);
        assert!(!self.fx.cluster.log().contains("worker failed"));
    }

    fn judge_repeats(&self) {
        let (db, arrivals) = (&self.fx.db, self.arrivals.lock());
        let mut repeats = 0;
        for (id, _) in ENDPOINTS {
            // An attempt in flight at a disable is recorded after its delivery has finished.
            let deliveries = db.rows(&format!(
                "SELECT payload::json ->> 'data', attempts, (error LIKE 'stopped:%' IS TRUE)::int
                   + (SELECT count(*) FROM interruption WHERE during && tstzrange(d.created_at, greatest(d.created_at, finished_at), '[]'))
                 FROM webhooks.deliveries d JOIN webhooks.events e ON e.id = d.event_id WHERE endpoint = '{id}'"
            ));
            for row in deliveries {
                let [number, attempts, excused] = [0, 1, 2].map(|column| row[column].parse::<u64>().unwrap());
                let arrived = arrivals[id].get(&number).copied().unwrap_or_default();
                assert!((attempts..=attempts + excused).contains(&arrived), "{id} got {row:?} {arrived} times");
                repeats += arrived - attempts;
            }
        }
        let interruptions = db.count("interruption") as u64;
        println!("{} events, {repeats} repeats after {interruptions} interruptions", db.count("ledger"));
        assert!(repeats <= interruptions * REPEATS_PER_FAULT);
    }
}

/// No connection is closed unanswered, since the free resend after that would count as a repeat.
fn flaky_reply(mut random: Random) -> Reply {
    match random.below(100) {
        0 => Reply::status(400),
        1 => Reply::status(429),
        2 => Reply::status(503).header("Connection", "close").then_close(),
        3..10 => Reply::status(503),
        10..13 => Reply::ok().delay(Duration::from_millis(random.below(20))),
        _ => Reply::ok(),
    }
}
