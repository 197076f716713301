//! Payloads, and clients that send one statement a transaction.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::rand::{SecureRandom, SystemRandom};
use webhooks_e2e::Run;

use crate::lab::Database;

pub const USUAL_BYTES: usize = 380;

/// The cheapest way to keep an event, which `emit` is held against.
pub const PLAIN_TABLE: &str = "CREATE TABLE plain (id bigserial PRIMARY KEY, created_at timestamptz NOT NULL DEFAULT now(), payload json NOT NULL)";

/// A SQL expression for JSON text of about this size, whose key `n` holds another expression.
/// The padding is random, so that compression does not flatter large payloads.
pub fn payload(n: &str, bytes: usize) -> String {
    const FRAME: usize = r#"{"n":100000,"pad":""}"#.len();
    let mut noise = vec![0; (bytes - FRAME) * 3 / 4];
    SystemRandom::new().fill(&mut noise).expect("random bytes");
    format!(r#"('{{"n":' || {n} || ',"pad":"{}"}}')"#, STANDARD.encode(noise))
}

pub fn usual_payload(n: &str) -> String {
    payload(n, USUAL_BYTES)
}

pub fn plain_insert(payload: &str) -> String {
    format!("INSERT INTO plain (payload) SELECT {payload}::json")
}

pub struct Clients {
    pub count: usize,
    pub seconds: usize,
    /// Transactions a second from all of them together. Without it they go as fast as they can.
    pub pace: Option<usize>,
}

pub struct Committed {
    pub transactions: usize,
    pub rate: f64,
}

impl Clients {
    pub fn run(&self, db: &Database, statement: &str) -> Committed {
        let cluster = &db.lab.cluster;
        let script = cluster.write_file("pgbench.sql", statement);
        let output = cluster
            .command("pgbench")
            .args(["--no-vacuum", "--protocol=prepared", "--file", &script])
            .args([format!("--client={}", self.count), format!("--time={}", self.seconds)])
            .args(self.pace.map(|pace| format!("--rate={pace}")))
            .arg(&db.name)
            .run();
        Committed {
            transactions: number_after("actually processed:", &output) as usize,
            rate: number_after("tps =", &output),
        }
    }

    pub fn plain_insert_rate(&self, db: &Database) -> f64 {
        db.execute(PLAIN_TABLE);
        let rate = self.run(db, &plain_insert(&usual_payload("1"))).rate;
        eprintln!("  plain insert: {rate:.0}/s");
        rate
    }
}

pub fn number_after(label: &str, output: &str) -> f64 {
    let number = output.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    number.unwrap_or_else(|| panic!("no number after {label:?} in:\n{output}"))
}
