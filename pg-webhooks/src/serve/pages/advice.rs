//! What the owner of a receiver can do about a failure.

pub fn for_failure(error: &str, status: Option<u16>) -> &'static str {
    match (error.split(':').next().unwrap_or_default(), status) {
        ("DNS", _) => "Check the host name in the URL, and that it has a public A or AAAA record.",
        ("connect", _) => "Check that your server is running, and that its firewall lets the internet reach its port.",
        ("TLS", _) => "Serve a current certificate for this host name, with its full chain, over TLS 1.2 or 1.3.",
        ("redirect refused", _) | ("response", Some(300..400)) => "Change the endpoint's URL to the final address.",
        ("OAuth2 token request", _) => "Check the token URL, client id and client secret in the endpoint's options.",
        ("proxy", _) => "Our proxy could not reach your server. If others can reach it, contact support.",
        ("not sent", _) if error.contains("secret") => "Generate a signing secret, then replay the delivery.",
        ("not sent", _) => "Correct the endpoint's settings, then recover the events that it missed.",
        ("stopped", _) => "If you still want this event, replay it while the endpoint is active.",
        (_, Some(401 | 403)) => {
            "Check that your server has the current signing secret and verifies the raw body, and that any custom \
             header is right. A firewall or bot filter can answer this way too."
        }
        (_, Some(404 | 405 | 410)) => "Check the URL's path, and that it accepts POST.",
        (_, Some(413)) => "Raise the limit on request bodies in your server and its proxy.",
        (_, Some(429)) => "Exempt this path from your rate limit, or set a lower rate in the endpoint's options.",
        (_, Some(408 | 504)) => SLOW,
        (_, Some(400..500)) => "Your server refused the request. Compare the body with what it expects, then replay.",
        (_, Some(500..)) => "Your server failed. Look in its log at the time of this attempt.",
        _ if error.contains("timed out") => SLOW,
        _ => "Your server sent no valid HTTP answer. Look in its log, and its proxy's, at the time of this attempt.",
    }
}

const SLOW: &str = "Store the event and answer 2xx at once, and do slow work afterwards.";
