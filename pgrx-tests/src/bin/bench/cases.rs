//! The cases, in the order in which they run.

mod admin;
mod api;
mod bodies;
mod credentials;
mod databases;
mod emit;
mod endpoints;
mod features;
mod history;
mod hosts;
mod incident;
mod isolation;
mod latency;
mod pages;
mod payloads;
mod pressure;
mod relay;
pub mod site;
mod throughput;
mod triggers;

use crate::lab::Lab;
use crate::report::Row;

pub struct Case {
    pub name: &'static str,
    pub about: &'static str,
    pub measure: fn(&Lab) -> Vec<Row>,
}

const fn case(name: &'static str, about: &'static str, measure: fn(&Lab) -> Vec<Row>) -> Case {
    Case { name, about, measure }
}

pub const CASES: &[Case] = &[
    case("drain", "a backlog to one endpoint, against the peer and wrk; WAL for a delivery", throughput::drain),
    case("clients", "8 clients emit while the worker delivers", throughput::clients),
    case("latency", "from emit to the receiver at 1,000 a second", latency::steady),
    case("first", "the first event after the worker has left", latency::first_event),
    case("silent", "a healthy endpoint beside thousands that never answer", isolation::silent),
    case("throttled", "the same beside 2,000 with a rate limit", isolation::throttled),
    case("closing", "the same beside 100 that close each connection", isolation::closing),
    case("dead-rows", "the same over 2,000,000 dead rows, with changes and retention", isolation::dead_rows),
    case("databases", "the same beside 12 databases whose endpoints hang", databases::beside_hanging),
    case("limits", "a rate limit and an open cancel, while 12 databases share the workers", databases::limits),
    case("all-busy", "the worker's memory with 100,000 endpoints that have work", isolation::all_busy),
    case("emit-bulk", "many emit calls in one statement, alone and beside 10,000 endpoints", emit::bulk),
    case("emit-single", "one emit a transaction, with 1, 8 and 64 clients", emit::single),
    case("slow", "500 endpoints that take 100 ms, against the peer", endpoints::slow),
    case("endpoints", "10,000 endpoints on one host", endpoints::many),
    case("fan-out", "each event to 1,000 endpoints", endpoints::fan_out),
    case("hosts", "3,000 slow hosts with RSA certificates, against the peer", hosts::realistic),
    case("credentials", "OAuth2, mutual TLS and Ed25519 signatures", credentials::each),
    case("payloads", "payloads of 100 B, 10 kB and 1 MB", payloads::sizes),
    case("features", "schemes, custom headers, filters, order and a storm of failures", features::each),
    case("batches", "batches of 100: a drain, one ordered subject, and a 100 ms receiver", bodies::batches),
    case("template", "a drain through a template", bodies::template),
    case("scheduled", "a drain beside 1,000,000 events for next month", features::scheduled),
    case("stuck", "an ordered endpoint with one stuck subject", features::stuck_subject),
    case("admin", "the calls of a settings page", admin::calls),
    case("retention", "delivering while old history is removed", pressure::retention),
    case("watch", "a bulk insert into a watched table", triggers::bulk_insert),
    case("copy", "a COPY of subscribers", triggers::copy_subscribers),
    case("update", "an UPDATE of 1,000,000 watched rows", triggers::bulk_update),
    case("backfill", "a backfill of 1,000,000 rows while they are updated", triggers::backfill),
    case("backlog", "the worker's memory with a backlog of 1,000,000", pressure::backlog),
    case("history", "reads with 10,000,000 deliveries in the history", history::reads),
    case("api", "events through the HTTP API, one a request and in arrays", api::events),
    case("activity", "what tokens and activity cost emit, the drain and WAL", api::overhead),
    case("search", "search, activity and accounts with 10,000,000 deliveries and 100,000 endpoints", api::reads),
    case("pages", "every page, with 10,000,000 deliveries and 100,000 endpoints", pages::each),
    case("incident", "the incident tools on 1,000,000 deliveries", incident::tools),
    case("snapshot", "2,000,000 deliveries under a pinned snapshot", pressure::pinned_snapshot),
    case("writer", "2,000,000 deliveries beside an open writing transaction", pressure::open_writer),
    case("relay", "a source's backlog to one endpoint, against our local drain and the peer", relay::drain),
    case("relay-latency", "from a source's emit to the receiver at 1,000 a second", relay::latency),
    case("relay-emit", "a source's emit, one a transaction, with 1 and 8 clients", relay::emit),
    case("relay-pinned", "a pinned snapshot on the source, after 1,000,000 events", relay::pinned_snapshot),
    case("relay-outage", "the hub is down for 1,000,000 events", relay::outage),
];
