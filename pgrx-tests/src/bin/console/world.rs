//! What runs inside the private network: Postgres, the receivers, and a trickle of events.

use std::io::stdin;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::Duration;

use webhooks_e2e::server::Server;
use webhooks_e2e::{Cluster, Host, Receiver, Reply, certificates};

pub const RECEIVERS: [(&str, &str); 4] = [
    ("hooks.example.com", "succeeds"),
    ("flaky.example.com", "fails one request in three"),
    ("failing.example.com", "answers 503"),
    ("slow.example.com", "takes 2 seconds"),
];
const PAUSE: Duration = Duration::from_secs(3);

/// Prints the database's URL and three tokens, and goes on until its input ends.
pub fn run() {
    let _receivers = receivers();
    let cluster = Cluster::builder().setting("webhooks.ca_file", certificates::ca_file()).start();
    let db = cluster.connect();
    db.run_project_file("examples/subscribers.sql");
    db.run_project_file("examples/mail-events.sql");
    db.execute(include_str!("accounts.sql"));
    cluster.create_user("console", "IN ROLE webhooks_client");
    (0..12).for_each(|_| db.execute("CALL trickle()"));
    db.wait_until("SELECT count(*) > 0 FROM webhooks.endpoints WHERE state = 'paused'");

    println!("{}", Server::url_of(&cluster, "console"));
    for call in ["create_token('acme'", "create_token('globex'", "create_operator_token('manage'"] {
        println!("{}", db.value(&format!("SELECT token FROM webhooks.{call}, expires_in => '24 hours')")));
    }
    let (ended, end) = channel();
    thread::spawn(move || ended.send(stdin().lines().count()));
    while end.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout) {
        db.execute("CALL trickle()");
    }
}

fn receivers() -> [Receiver; 4] {
    let receivers = RECEIVERS.map(|(host, _)| Receiver::public(&Host::named(host)));
    receivers.iter().for_each(Receiver::stop_recording);
    let [good, flaky, failing, slow] = &receivers;
    let after = |milliseconds| Reply::ok().delay(Duration::from_millis(milliseconds));
    let requests = AtomicU64::new(0);
    good.reply("", after(40));
    flaky.reply_with("", move |_| match requests.fetch_add(1, Relaxed) % 3 {
        0 => Reply::status(500).body(r#"{"error": "deadlock detected"}"#),
        _ => after(120),
    });
    failing.reply("", Reply::status(503).body("upstream connect error or disconnect/reset before headers"));
    slow.reply("", after(2000));
    receivers
}
