//! Which URLs an endpoint may have, and the exemption for internal ones.

use webhooks_e2e::{Fixture, Host, Receiver, Reply, network, quote};

#[track_caller]
fn assert_refused(fx: &Fixture, urls: &[&str], internal: bool) {
    let before = fx.db.count("webhooks.endpoints");
    for url in urls {
        let create = format!("SELECT webhooks.create_endpoint({}, internal => {internal})", quote(url));
        fx.db.error(&create).assert_sqlstate("22023").assert_column("url").assert_has_hint();
    }
    assert_eq!(fx.db.count("webhooks.endpoints"), before);
}

#[test]
fn only_https_on_port_443_is_accepted() {
    let urls = [
        "http://crm.example.com/in",
        "http://crm.example.com:443/in",
        "https://crm.example.com:8443/in",
        "ftp://crm.example.com/in",
        "crm.example.com/in",
        "https://",
        "",
    ];
    assert_refused(&Fixture::new(), &urls, false);
}

#[test]
fn a_url_may_have_2048_characters_and_no_more() {
    let fx = Fixture::new();
    let receiver = Receiver::public(&Host::unique());
    let longest = format!("{:x<2048}", receiver.url("/"));
    assert_refused(&fx, &[&format!("{longest}x")], false);
    fx.db.create_public_endpoint("crm", &longest);
    fx.emit_and_wait("state = 'success'");
    assert_eq!(receiver.url(&receiver.requests()[0].target), longest);
}

#[test]
fn credentials_fragments_and_placeholders_are_refused() {
    let urls = [
        "https://user@crm.example.com/in",
        "https://user:password@crm.example.com/in",
        "https://:password@crm.example.com/in",
        "https://crm.example.com/in#part",
        "https://crm.example.com/in#",
        "https://crm.example.com/{id}",
        "https://crm.example.com/in?to=}",
    ];
    assert_refused(&Fixture::new(), &urls, false);
}

#[test]
fn a_query_string_a_spelled_out_port_and_a_trailing_dot_are_fine() {
    let fx = Fixture::new();
    let host = Host::unique();
    let receiver = Receiver::public(&host);
    let target = "/in?token=a%20b&n=1";
    fx.db.create_public_endpoint("port", &host.url(&format!(":443{target}")));
    fx.db.create_public_endpoint("dot", &host.url(&format!(".{target}")));
    fx.db.emit("order.paid", "{}");
    assert!(receiver.wait_for(2).iter().all(|request| request.target == target));
}

/// Saving a URL opens no connection.
#[test]
fn localhost_and_addresses_in_any_spelling_are_refused() {
    let public = network::public_address();
    let hosts = [
        "localhost",
        "LOCALHOST.",
        "app.localhost",
        "127.0.0.1",
        "127.0.0.1.",
        "127.1",
        "2130706433",
        "0177.0.0.1",
        "0x7f000001",
        "%31%32%37.0.0.1",
        "１２７.０.０.１",
        "[::1]",
        "[::ffff:127.0.0.1]",
        &public.to_string(),
        &public.to_bits().to_string(),
        "crm example.com",
    ];
    let urls = hosts.map(|host| format!("https://{host}/in"));
    assert_refused(&Fixture::new(), &urls.each_ref().map(String::as_str), false);
}

#[test]
fn an_internal_receiver_takes_both_the_mark_and_an_allowed_origin() {
    let fx = Fixture::new();
    let allowed = Receiver::plain_http();
    fx.cluster.set("webhooks.allowed_origins", &allowed.url(""));

    assert_refused(&fx, &[&allowed.url("/in")], false);
    let other_port = Receiver::plain_http().url("/in");
    let other_scheme = allowed.url("/in").replace("http:", "https:");
    assert_refused(&fx, &[&other_port, &other_scheme], true);

    fx.db.create_endpoint("crm", &allowed.url("/in"), "");
    fx.emit_and_wait("state = 'success'");
    assert_eq!(allowed.request_count(), 1);
}

#[test]
fn an_allowed_origin_may_be_an_ip_address() {
    let fx = Fixture::new();
    let receiver = Receiver::plain_http();
    let origin = format!("http://{}", receiver.address());
    assert_refused(&fx, &[&origin], true);
    fx.cluster.set("webhooks.allowed_origins", &origin);
    fx.db.create_endpoint("crm", &origin, "");
    fx.emit_and_wait("state = 'success'");
    assert_eq!(receiver.request_count(), 1);
}

#[test]
fn an_internal_url_still_may_not_hold_credentials_or_a_fragment() {
    let fx = Fixture::new();
    let with_user = fx.receiver.url("/in").replace("//", "//user@");
    assert_refused(&fx, &[&with_user, &fx.receiver.url("/in#part")], true);
}

#[test]
fn withdrawing_an_origin_stops_deliveries_even_over_an_open_connection() {
    let fx = Fixture::with_endpoint("crm");
    fx.emit_and_wait("state = 'success'");
    fx.cluster.set("webhooks.allowed_origins", "");
    fx.emit_and_wait("state = 'failed' AND attempts = 0");
    assert_eq!(fx.receiver.request_count(), 1);
}

#[test]
fn a_redirect_from_an_internal_endpoint_to_another_origin_is_not_exempt() {
    let fx = Fixture::new();
    let elsewhere = Receiver::start();
    fx.endpoint_with("crm", "profile => 'mailland'");
    fx.receiver.reply("/crm", Reply::redirect(307, &elsewhere.url("/in")));
    fx.emit_and_wait("state = 'failed' AND attempts = 1");
    assert_eq!(elsewhere.connection_count(), 0);
}
