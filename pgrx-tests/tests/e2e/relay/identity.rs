//! Copies of the source and of the hub.

use webhooks_e2e::cluster::POSTGRES;
use webhooks_e2e::relay::{self, Relay};

use super::Pair;

#[test]
fn a_clone_waits_to_be_accepted_while_the_original_carries_on() {
    let pair = Pair::new();
    let hub = &pair.hub.db;
    let in_both = pair.app.emit("order.paid", "1");
    let clone = pair.source.base_backup(&[]);
    clone.start();
    let in_clone = clone.connect().emit("order.paid", "2");
    let original = pair.relay();
    pair.wait_until_relayed();
    hub.error("SELECT webhooks.accept_source('shop')").assert_mentions("no other database is waiting");

    let waiting = pair.relay_from(&clone, POSTGRES);
    waiting.wait_for_log("accept_source");
    pair.wait_for_state("changed");
    hub.wait_for_failing_check("sources");
    let in_original = pair.app.emit("order.paid", "3");
    pair.wait_until_relayed();
    assert_eq!(pair.entered(), [in_both.as_str(), &in_original]);

    // The clone's second event has the number of the original's, which is the hub's last batch.
    assert!(hub.call("accept_source(' Shop ')").contains(&clone.dir().display().to_string()));
    clone.connect().wait_for("SELECT count(*) FROM webhooks_outbox.event", "0");
    assert_eq!(pair.entered(), [in_both, in_original, in_clone]);
    original.wait_for_log("accept_source");
}

#[test]
fn a_dump_restored_under_the_same_name_waits_too() {
    let pair = Pair::new();
    let relay = pair.relay();
    pair.wait_for_state("ok");
    relay.stop();
    pair.app.emit("order.paid", "1");
    pair.source.psql(POSTGRES, &pair.source.dump(&["--clean"]));
    pair.relay().wait_for_log("accept_source");
    assert_eq!((pair.entered().len(), pair.owner.count("webhooks_outbox.event")), (0, 1));
}

#[test]
fn a_restored_hub_takes_nothing_until_it_is_released() {
    let pair = Pair::new();
    let copy = pair.hub.cluster.restore("copy", &pair.hub.cluster.dump(&[]));
    let id = pair.app.emit("order.paid", "1");
    let relay = Relay::start("shop", &relay::url(&pair.source, POSTGRES), &relay::url(&pair.hub.cluster, "copy"));
    relay.wait_for_log("restored or copied");
    assert_eq!(pair.owner.count("webhooks_outbox.event"), 1);
    copy.call("release_all(backlog => 'send')");
    copy.wait_for("SELECT id FROM webhooks.events", &id);
}

#[test]
fn several_sources_feed_one_hub_but_an_outbox_has_one_name() {
    let pair = Pair::new();
    let hub = &pair.hub.db;
    let start = |name, database| {
        Relay::start(name, &relay::url(&pair.source, database), &relay::url(&pair.hub.cluster, POSTGRES))
    };
    let _shop = pair.relay();
    pair.wait_for_state("ok");
    start("billing", POSTGRES).wait_for_log("source \"billing\" does not exist");
    relay::admit(hub, "billing");
    start("billing", POSTGRES).wait_for_log("already the source \"shop\"");

    let billing = pair.source.create_database("billing");
    let relay = start("billing", "billing");
    relay.wait_for_log("source-sql");
    relay::install_outbox(&pair.source, "billing");
    billing.emit_many("invoice.paid", 2);
    pair.app.emit("order.paid", "1");
    hub.wait_for("SELECT name, state, relayed FROM webhooks.sources ORDER BY 1", "billing|ok|2\nshop|ok|1");

    hub.call("delete_source('billing')");
    relay.wait_for_log("does not exist");
    assert_eq!((hub.count("webhooks.sources"), pair.entered().len()), (1, 3));
}
