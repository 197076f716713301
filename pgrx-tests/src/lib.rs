//! Real clusters and a real TLS receiver, for the tests, the demo and the benchmark.
//!
//! ```ignore
//! let fx = Fixture::new();
//! fx.endpoint("crm");
//! fx.receiver.reply_in_turn("/crm", [Reply::status(503), Reply::ok()]);
//! let event = fx.db.emit("order.paid", r#"{"order": 42}"#);
//! fx.db.wait_for_delivery(&event, "attempts = 1");
//! fx.db.call("retry_now(endpoint => 'crm')");
//! fx.db.wait_for_delivery(&event, "state = 'success'");
//! assert!(Scheme::DEFAULT.verifies(&fx.receiver.requests()[1], &fx.secret));
//! ```
//!
//! Everything here panics when it cannot do its job, with a message that says why.

pub mod certificates;
pub mod cluster;
pub mod db;
pub mod fixture;
pub mod installation;
pub mod manual;
pub mod network;
pub mod process;
pub mod program;
pub mod receiver;
pub mod relay;
pub mod sandbox;
pub mod server;
pub mod signature;
pub mod wait;
pub mod worker;

pub use certificates::Certificate;
pub use cluster::{Cluster, ClusterBuilder};
pub use db::{Db, SqlError, quote};
pub use fixture::{Fixture, PATIENT};
pub use installation::Installation;
pub use network::Host;
pub use process::{Daemon, Run};
pub use receiver::{Gate, Receiver, Reply, Request};
pub use signature::Scheme;
pub use wait::{assert_took, wait_for, wait_until, wait_within};
