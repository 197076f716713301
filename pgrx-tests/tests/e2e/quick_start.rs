//! The README's five statements, word for word.

use webhooks_e2e::manual::{Page, statements};
use webhooks_e2e::{Cluster, Db, Host, Receiver, Scheme, certificates};

fn run_the_five_statements(db: &Db, receiver: &Receiver) {
    let block = Page::read("README.md").sql().take_containing("CREATE EXTENSION");
    let [install, generate, create, emit, history] = statements(&block).try_into().unwrap();
    db.execute(&install);
    let secret = db.value(&generate);
    db.execute(&create);
    let event = db.value(&emit);
    let history = history.trim_end().trim_end_matches(';');
    db.wait_for(
        &format!("SELECT event_id, state, attempts, http_status FROM ({history}) h"),
        &format!("{event}|success|1|200"),
    );

    let request = receiver.requests_to("/in").pop().unwrap();
    assert_eq!(request.event_id(), event);
    assert_eq!(request.header("Host"), Some("hooks.example.com"));
    assert!(Scheme::DEFAULT.verifies(&request, &secret));
}

#[test]
fn five_statements_deliver_from_any_database_with_only_the_preload_set() {
    let receiver = Receiver::public(&Host::named("hooks.example.com"));
    // The test CA stands in for a public one as the system's trust store.
    let system_roots = certificates::ca_file();
    let cluster = Cluster::builder().env("SSL_CERT_FILE", system_roots).start();

    run_the_five_statements(&cluster.connect(), &receiver);
    run_the_five_statements(&cluster.create_database("shop"), &receiver);
    assert_eq!(receiver.request_count(), 2);
}
