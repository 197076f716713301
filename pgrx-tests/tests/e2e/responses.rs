//! No answer can confuse the record, or cost the worker more than bounded time and memory.

use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use webhooks_e2e::worker::Worker;
use webhooks_e2e::{Fixture, PATIENT, Reply};

/// Delivers an event that gets this reply, in one successful attempt. Returns the excerpt.
#[track_caller]
fn excerpt_of(fx: &Fixture, reply: Reply) -> String {
    let before = fx.receiver.request_count();
    fx.receiver.reply("/crm", reply);
    let (_, delivery) = fx.emit_and_wait("state = 'success' AND attempts = 1");
    assert_eq!(fx.receiver.request_count(), before + 1);
    let excerpt =
        fx.db.value(&format!("SELECT response_excerpt FROM webhooks.attempts WHERE delivery_id = '{delivery}'"));
    assert!(excerpt.len() <= 1024, "{} bytes", excerpt.len());
    excerpt
}

#[test]
fn bytes_that_are_not_text_leave_the_rest_of_the_excerpt_readable() {
    let fx = Fixture::with_endpoint("crm");
    for byte in [0x00, 0xFF] {
        let excerpt = excerpt_of(&fx, Reply::ok().body([b"before", &[byte][..], b"after"].concat()));
        assert!(excerpt.starts_with("before") && excerpt.ends_with("after"), "{excerpt:?}");
    }
    // Replacement characters are longer than the bytes that they stand for.
    excerpt_of(&fx, Reply::ok().body([0xFF; 2000]));
}

#[test]
fn a_character_cut_at_the_end_of_the_excerpt_is_left_out() {
    let fx = Fixture::with_endpoint("crm");
    for length in 1021..1024 {
        let text = "x".repeat(length);
        assert_eq!(excerpt_of(&fx, Reply::ok().body(format!("{text}🎉"))), text);
    }
}

#[test]
fn a_gzip_body_that_nobody_asked_for_is_recorded_without_control_characters() {
    let fx = Fixture::with_endpoint("crm");
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(b"thanks").unwrap();
    let reply = Reply::ok().header("Content-Encoding", "gzip");

    let excerpt = excerpt_of(&fx, reply.body(gzip.finish().unwrap()));
    assert!(!excerpt.contains(|c: char| c.is_control() && !c.is_whitespace()), "{excerpt:?}");
    let asked_for = fx.receiver.requests()[0].header("Accept-Encoding").map(str::to_owned);
    assert!(!asked_for.unwrap_or_default().contains("gzip"));
}

#[test]
fn a_header_that_is_not_ascii_does_no_harm() {
    let fx = Fixture::with_endpoint("crm");
    let reply = Reply::ok().header("X-Name", "Zoë").header("Retry-After", b"\xE9\xFF");
    assert_eq!(excerpt_of(&fx, reply.body("thanks")), "thanks");
}

#[test]
fn a_success_whose_body_breaks_off_is_still_a_success() {
    let fx = Fixture::with_endpoint("crm");
    let cut_short = Reply::raw("HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\npartial");
    assert_eq!(excerpt_of(&fx, cut_short), "partial");
}

#[test]
fn a_huge_or_endless_body_is_a_success_in_bounded_memory() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", PATIENT);
    // A request in flight keeps the same worker in place throughout.
    fx.endpoint_with("anchor", "profile => 'crm', events => '{worker.stays}'");
    fx.receiver.reply("/anchor", Reply::hang());
    fx.db.emit("worker.stays", "{}");
    fx.receiver.wait_for(2);
    let worker = Worker::of(&fx.db);
    let before = worker.peak_memory_kb();

    for reply in [Reply::ok().body(vec![b'x'; 100 << 20]), Reply::ok().endless_body()] {
        assert_eq!(excerpt_of(&fx, reply), "x".repeat(1024));
    }
    let growth = worker.peak_memory_kb() - before;
    assert!(growth < 20_000, "the worker grew by {growth} kB");
}

#[test]
fn a_dripping_body_is_a_success_that_does_not_wait_for_the_rest() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", PATIENT);
    let excerpt = excerpt_of(&fx, Reply::ok().dripping_body(Duration::from_millis(100)));
    assert!(excerpt.starts_with('x'), "{excerpt:?}");
}

#[test]
fn an_answer_that_comes_before_the_end_of_a_large_body_counts_at_once() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", PATIENT);
    for next in [Reply::close(), Reply::hang()] {
        fx.receiver.limit_bodies(1000, next);
        let event = fx.db.value("SELECT webhooks.emit('order.paid', to_json(repeat('x', 8000000)))");
        fx.db.wait_for_delivery(&event, "state = 'failed' AND attempts = 1 AND http_status = 413");
    }
}

#[test]
fn a_2xx_status_line_is_a_success_whatever_follows_it() {
    let fx = Fixture::with_endpoint("crm");
    let many: String = (0..200).map(|number| format!("X-{number}: 1\r\n")).collect();
    for lines in ["X-Folded: a\r\n b\r\n", &many, "No colon\r\n", "X-Space : a\r\n", "X-Nul: \0\r\n", "X-Bare: a\n"] {
        let response = format!("HTTP/1.1 200 OK\r\n{lines}Content-Length: 6\r\n\r\nthanks");
        assert_eq!(excerpt_of(&fx, Reply::raw(response)), "thanks", "{lines}");
    }
    for rest in ["Content-Length: -1\r\n\r\n", "X-Cut: o", "", &format!("X-Long: {}\r\n\r\n", "x".repeat(100_000))] {
        assert_eq!(excerpt_of(&fx, Reply::raw(format!("HTTP/1.1  200\r\n{rest}"))), "NULL");
    }
}

#[test]
fn a_failure_with_an_odd_head_keeps_its_status_and_its_retry_after() {
    let fx = Fixture::new();
    fx.endpoint_with("crm", "profile => 'mailland'");
    fx.receiver.reply("/crm", Reply::raw("HTTP/1.1 503 Busy\r\nX-Folded: a\r\n b\r\nRetry-After: 120\r\n\r\n"));
    let (_, delivery) = fx.emit_and_wait("http_status = 503");
    assert_eq!(fx.db.retry_wait(&delivery), 120.0);
}

#[test]
fn a_short_header_value_is_not_masked() {
    let fx = Fixture::new();
    fx.endpoint_with("crm", r#"headers => '{"X-Version": "1", "X-Seven": "1234567", "X-Eight": "abcdefgh"}'"#);
    assert_eq!(excerpt_of(&fx, Reply::ok().body("error 1001, 1234567, abcdefgh.")), "error 1001, 1234567, ********.");
}

#[test]
fn every_way_of_framing_a_response_is_read() {
    let fx = Fixture::with_endpoint("crm");
    for response in [
        "HTTP/1.0 200 OK\r\n\r\nthanks",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nth\r\n4;a=b\r\nanks\r\n0\r\nX-Late: 1\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\nthanks\r\n",
        "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nthanks",
    ] {
        assert_eq!(excerpt_of(&fx, Reply::raw(response)), "thanks", "{response}");
    }
    let too_long = Reply::status(400).header("X-Long", "x".repeat(100_000));
    let never_final = Reply::raw("HTTP/1.1 102 Processing\r\n\r\n".repeat(10_000));
    for (reply, error) in
        [(Reply::raw("SSH-2.0\r\n"), "not valid HTTP"), (too_long, "head is longer"), (never_final, "head is longer")]
    {
        fx.receiver.reply("/crm", reply);
        fx.emit_and_wait(&format!("state = 'pending' AND error ~ '{error}'"));
    }
}
