//! The waits of the other profiles: Mail.Land's ladder, jitter and `Retry-After`.

use webhooks_e2e::{Fixture, Reply};

const DAY: f64 = 86_400.0;

/// The wait that follows a first answer of 503 with this `Retry-After`.
#[track_caller]
fn wait_after(fx: &Fixture, retry_after: &str) -> f64 {
    fx.receiver.reply("", Reply::status(503).header("Retry-After", retry_after));
    let (_, delivery) = fx.emit_and_wait("attempts = 1");
    fx.db.retry_wait(&delivery)
}

#[test]
fn mailland_retries_at_once_and_is_dead_after_six_attempts() {
    let fx = Fixture::new();
    fx.endpoint_with("crm", "profile => 'mailland'");
    fx.receiver.reply("/crm", Reply::status(502));
    let (_, delivery) = fx.emit_and_wait("attempts = 2");
    for (attempts, minutes) in [(3, 1.0), (4, 5.0), (5, 15.0), (6, 60.0)] {
        assert_eq!(fx.db.retry_wait(&delivery), minutes * 60.0);
        fx.db.retry_now(&delivery);
        fx.db.wait_for_delivery(&delivery, &format!("attempts = {attempts}"));
    }
    fx.db.wait_for_delivery(&delivery, "state = 'dead'");
    assert_eq!(fx.receiver.request_count(), 6);

    fx.receiver.reply("/crm", Reply::status(501));
    fx.emit_and_wait("state = 'failed' AND attempts = 1");
}

#[test]
fn jitter_spreads_a_delay_to_both_sides_within_its_fraction() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", "base => 'standard', retry_delays => '{1000 s}'");
    fx.receiver.reply("/crm", Reply::status(404));
    fx.db.emit_many("order.paid", 60);
    fx.db.wait_for("SELECT count(*) FROM webhooks.attempts", "60");

    let waits = fx.db.retry_waits("true");
    assert!(waits.iter().all(|wait| (899.9..1100.1).contains(wait)), "{waits:?}");
    assert!(waits.iter().any(|&wait| wait < 990.0) && waits.iter().any(|&wait| wait > 1010.0), "{waits:?}");
}

#[test]
fn retry_after_sets_the_wait_up_to_a_day_or_is_ignored() {
    let fx = Fixture::new();
    fx.endpoint_with_profile("crm", "base => 'mailland', retry_delays => '{1 h, 1 h}', pause_after => 0");
    for (value, seconds) in [("120", 120.0), ("7200", 7200.0), ("86401", DAY), ("99999999999999999999999", DAY)] {
        assert_eq!(wait_after(&fx, value), seconds, "{value}");
    }
    for unreadable in ["-1", "1.5", "1e300", "soon", "", "Thu, 99 Jul 2026 10:30:00 GMT"] {
        assert_eq!(wait_after(&fx, unreadable), 3600.0, "{unreadable}");
    }

    let date_in = |offset: &str| {
        let format = r#"'Dy, DD Mon YYYY HH24:MI:SS "GMT"'"#;
        fx.db.value(&format!("SELECT to_char(now() AT TIME ZONE 'UTC' + interval '{offset}', {format})"))
    };
    assert!((540.0..=600.0).contains(&wait_after(&fx, &date_in("10 minutes"))));
    assert_eq!(wait_after(&fx, &date_in("1 year")), DAY);

    // A date in the past means now, and adds no attempt to the ladder.
    fx.receiver.reply("", Reply::status(429).header("Retry-After", date_in("-1 day")));
    fx.emit_and_wait("state = 'dead' AND attempts = 3");
    fx.receiver.reply("", Reply::status(400).header("Retry-After", "1"));
    fx.emit_and_wait("state = 'failed' AND attempts = 1");

    fx.db.call("delete_endpoint('crm')");
    fx.endpoint_with("erp", "profile => 'maildroppa'");
    assert_eq!(wait_after(&fx, "7200"), 60.0);
}
