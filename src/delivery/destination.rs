//! The rules for an endpoint's URL. They are applied when it is saved, used and redirected to.

use super::origins::{self, AllowedOrigins};
use crate::invalid::{Invalid, quoted};
use http::Uri;
use url::{Host, Url};

const MAX_LENGTH: usize = 2048;
const FORM_HINT: &str = "Give a URL such as \"https://hooks.example.com/in\".";
const INTERNAL_HINT: &str = "To reach an internal receiver, add its origin to \
    \"webhooks.allowed_origins\" and mark the endpoint with internal => true.";

#[derive(Clone)]
pub struct Destination {
    pub url: Url,
    pub origin: Origin,
}

/// What a connection is good for. `exempt` is part of it, so that a connection to a private
/// address is never lent to an endpoint that may not reach one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub tls: bool,
    pub host: Host,
    pub port: u16,
    pub exempt: bool,
    /// The id of the endpoint's credentials, or 0 if it has none.
    pub credentials: u64,
}

type Breach = (String, &'static str);

impl Destination {
    /// `exemptions` is given for an `internal` endpoint only.
    pub fn parse(text: &str, exemptions: Option<&AllowedOrigins>) -> Result<Self, Invalid> {
        let text = text.trim();
        parse_form(text)
            .and_then(|url| {
                let exempt = exemptions.is_some_and(|origins| origins.allows(&url));
                Self::vet(url, exempt)
            })
            .map_err(|breach| refusal(text, breach))
    }

    pub fn redirect(&self, location: &str) -> Result<Self, String> {
        let mut url = self.url.join(location).map_err(|error| format!("It is not a URL: {error}."))?;
        url.set_fragment(None);
        let exempt = self.origin.exempt && url.origin() == self.url.origin();
        parse_form(url.as_str()).and_then(|url| Self::vet(url, exempt)).map_err(|(detail, _)| detail)
    }

    pub fn private_address_error(&self) -> Invalid {
        let detail = format!("The host \"{}\" has a private or reserved address.", self.origin.host);
        refusal(self.url.as_str(), (detail, INTERNAL_HINT))
    }

    fn vet(url: Url, exempt: bool) -> Result<Self, Breach> {
        if !exempt && let Some(rule) = broken_public_rule(&url) {
            return Err((rule.to_owned(), INTERNAL_HINT));
        }
        let (Ok(_), Some(host), Some(port)) = (url.as_str().parse::<Uri>(), url.host(), url.port_or_known_default())
        else {
            return Err(("It has a character that HTTP does not allow.".to_owned(), FORM_HINT));
        };
        let origin = Origin { tls: url.scheme() == "https", host: host.to_owned(), port, exempt, credentials: 0 };
        Ok(Self { url, origin })
    }
}

fn parse_form(text: &str) -> Result<Url, Breach> {
    let breach = |rule: &str| Err((rule.to_owned(), FORM_HINT));
    if text.chars().nth(MAX_LENGTH).is_some() {
        return breach(&format!("It is longer than the limit of {MAX_LENGTH} characters."));
    }
    // The URL parser would silently drop or rewrite these.
    if text.contains(|c: char| c.is_whitespace() || c.is_control() || c == '\\') {
        return breach("It must not contain a space, a backslash or a control character.");
    }
    if text.contains(['{', '}']) {
        return breach("It must not contain \"{\" or \"}\": placeholders are not filled in.");
    }
    if text.contains('#') {
        return breach("It must not have a \"#\" fragment.");
    }
    let Some((_, rest)) = text.split_once("://") else {
        return breach("It must start with \"https://\".");
    };
    if rest.split(['/', '?']).next().is_none_or(str::is_empty) {
        return breach("It has no host.");
    }
    let url = Url::parse(text).or_else(|error| breach(&format!("It cannot be read: {error}.")))?;
    if !url.username().is_empty() || url.password().is_some() {
        let rule = "It must not have a user name or password.";
        return Err((rule.to_owned(), "Send credentials in a custom header such as \"Authorization\"."));
    }
    Ok(url)
}

fn broken_public_rule(url: &Url) -> Option<&'static str> {
    if url.scheme() != "https" {
        Some("The scheme must be \"https\".")
    } else if url.port().is_some() {
        Some("The port must be 443.")
    } else if url.domain().is_none() {
        Some("The host must be a name, not an IP address.")
    } else if !is_public_name(origins::host(url)) {
        Some("The host must be a valid public name.")
    } else {
        None
    }
}

fn is_public_name(name: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
    };
    name.len() <= 253 && name.contains('.') && !name.ends_with(".localhost") && name.split('.').all(is_label)
}

/// Shows the URL without its credentials, query and fragment, which may be secret.
fn refusal(text: &str, (detail, hint): Breach) -> Invalid {
    let (scheme, rest) = text.split_at(text.find("://").map_or(0, |at| at + 3));
    let shown = match rest.rsplit_once('@') {
        Some((before, _)) if before.contains(['?', '#']) => "...",
        Some((_, after)) => after,
        None => rest,
    };
    let shown = format!("{scheme}{shown}");
    let shown = shown.split(['?', '#']).next().unwrap_or_default();
    Invalid::new(format!("invalid endpoint URL {}", quoted(shown)), detail, hint)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn breach(url: &str) -> Invalid {
        Destination::parse(url, None).err().unwrap_or_else(|| panic!("{url} was accepted"))
    }

    #[test]
    fn an_address_is_refused_in_any_spelling() {
        for host in ["8.8.8.8", "[::1]", "[::ffff:10.0.0.1]", "2130706433", "0177.0.0.1", "0x7f.1", "127.0.0.1."] {
            assert!(breach(&format!("https://{host}/")).detail.contains("IP address"), "{host}");
        }
    }

    #[test]
    fn a_host_must_be_a_public_name() {
        for host in ["localhost", "LOCALHOST.", "a.localhost", "intranet", "a..example", "-a.example"] {
            assert!(breach(&format!("https://{host}/")).detail.contains("public name"), "{host}");
        }
    }

    #[test]
    fn a_pasted_url_works_like_a_clean_one() {
        let destination = Destination::parse(" HTTPS://Bücher.Example.:443/in?a=1\r\n", None).unwrap();
        assert_eq!(destination.url.as_str(), "https://xn--bcher-kva.example./in?a=1");
    }

    #[test]
    fn errors_leave_out_credentials() {
        for url in ["https://u:hush@a.example/", "http://a.example/?k=hush", "https://u:hush?@a.example", "a?b=hush://"]
        {
            assert!(!format!("{:?}", breach(url)).contains("hush"), "{url}");
        }
    }

    #[test]
    fn an_exemption_ends_at_its_origin() {
        let origins = AllowedOrigins::parse("http://localhost:*").unwrap();
        let internal = Destination::parse("http://localhost:1/a", Some(&origins)).unwrap();
        assert!(internal.redirect("/b").unwrap().origin.exempt);
        assert!(internal.redirect("http://localhost:2/").is_err());
        assert!(!internal.redirect("https://a.example/").unwrap().origin.exempt);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn whatever_is_accepted_is_public_https(text in r"https?://[a-c0-9.:@%é\[\]-]{0,12}(\.example)?(/\PC{0,8})?") {
            if let Ok(Destination { origin, url }) = Destination::parse(&text, None) {
                prop_assert!(origin.tls && origin.port == 443 && !origin.exempt);
                prop_assert_eq!(origin.host, Host::Domain(url.as_str().parse::<Uri>().unwrap().host().unwrap().to_owned()));
            }
        }
    }
}
