//! Receivers as they are on the internet: many names, RSA certificates, slow answers, closed connections and errors.

use std::net::IpAddr;

use webhooks_e2e::receiver::debian::{self, Server};
use webhooks_e2e::{Certificate, Host, network};

use super::site::Site;
use crate::figure::commas;
use crate::lab::Lab;
use crate::load::usual_payload;
use crate::report::{MEGABYTES, MICROSECONDS, PER_SECOND, Row, Target};
use crate::run::{Outcome, Run};
use crate::sender::{Ours, PEER, Peer, Tuning};

const HOSTS: usize = 3000;
const DELIVERIES: usize = 90_000;
/// Of host number `n`. A fifth close each connection, and one in fifty fails.
const PATH: &str = "CASE WHEN n % 5 = 0 THEN '/close' WHEN n % 50 = 1 THEN '/fail' ELSE '/' END";
const URL: &str = "'https://n' || n || '.hosts.example.com'";
const TUNING: Tuning = Tuning { concurrency: 2048, refetch_delay_ms: 0, bypasses_add_job: false };

const SITE: &str = "
    keepalive_requests 1000000000; keepalive_timeout 1h; ssl_protocols TLSv1.3;
    split_clients $request_id $delay { 17% 0.05; 17% 0.1; 16% 0.15; 16% 0.2; 17% 0.25; * 0.3; }
    server {
        listen 443 ssl backlog=4096;
        location / { echo_sleep $delay; echo thanks; }
        location /close { keepalive_timeout 0; echo_sleep $delay; echo thanks; }
        location /fail { echo_sleep $delay; echo_status 500; echo sorry; }
    }";

pub fn realistic(lab: &Lab) -> Vec<Row> {
    let module = format!("load_module {}/usr/lib/nginx/modules/ngx_http_echo_module.so;", debian::files().display());
    let site = Site::start(Server::setup().identity(&Certificate::Rsa.issue(&["*.hosts.example.com"])), &module, SITE);
    let hosts: Vec<_> = (1..=HOSTS).map(|n| Host::named(&format!("n{n}.hosts.example.com"))).collect();
    let addresses: Vec<IpAddr> = hosts.iter().map(|_| network::public_address().into()).collect();
    let spread_over = |addresses: &[IpAddr]| {
        for (host, address) in hosts.iter().zip(addresses.iter().cycle()) {
            host.set_lifetime(300);
            host.point_at(&[*address]);
        }
    };
    let count = lab.scaled(DELIVERIES);
    let each = |seconds: f64| seconds * 1e6 / count as f64;
    let [rate, cpu, receiver_cpu, memory, peer_rate, peer_cpu, crowded] = lab.rounds(3, || {
        spread_over(&addresses);
        let ours = our_run(lab, &site, count);
        let [peer_rate, peer_cpu] = lab.unless_no_peer(|| {
            let peer = peer_run(lab, &site, count);
            [peer.rate, each(peer.cpu_seconds)]
        });
        spread_over(&addresses[..1]);
        let crowded = our_run(lab, &site, count).rate;
        [
            ours.rate,
            each(ours.cpu_seconds),
            each(ours.receiver_cpu_seconds),
            ours.peak_megabytes,
            peer_rate,
            peer_cpu,
            crowded,
        ]
    });
    let what = format!("{} hosts with RSA certificates and answers in 50-300 ms", commas(HOSTS));
    vec![
        Row::new(&what, rate.clone(), PER_SECOND).against(PEER, peer_rate, Target::AtLeast(2.0)),
        Row::new(format!("{what}: the worker's CPU for a request"), cpu, MICROSECONDS).against(
            PEER,
            peer_cpu,
            Target::AtMost(0.5),
        ),
        Row::new(format!("{what}: the receiver's CPU for a request"), receiver_cpu, MICROSECONDS),
        Row::new(format!("{what}: the worker's memory"), memory, MEGABYTES),
        Row::new("The same hosts behind one address", crowded, PER_SECOND).against(
            "an address each",
            rate,
            Target::AtLeast(0.8),
        ),
    ]
}

fn our_run(lab: &Lab, site: &Site, count: usize) -> Outcome {
    let mut ours = Ours::new(lab);
    ours.expected = "http_status = CASE WHEN url LIKE '%/fail' THEN 500 ELSE 200 END";
    ours.seconds_for(
        "create the endpoints",
        &format!("SELECT count(webhooks.create_endpoint({URL} || {PATH}, ARRAY['order.kind' || n])) FROM generate_series(1, {HOSTS}) n"),
    );
    ours.emit_series(count, &format!("'order.kind' || n % {HOSTS} + 1, {}", usual_payload("n")));
    Run::start(&ours, site).finish(count)
}

fn peer_run(lab: &Lab, site: &Site, count: usize) -> Outcome {
    let mut peer = Peer::new(lab, "https://n1.hosts.example.com/", &TUNING);
    peer.expected = "http_status IN (200, 500)";
    peer.emit_to(count, &format!("(SELECT {URL} || {PATH} FROM (SELECT n % {HOSTS} + 1) AS host (n))"));
    Run::start(&peer, site).finish(count)
}
