//! The `webhooks.allowed_origins` list: receivers that `internal` endpoints may reach.

use crate::invalid::quoted;
use url::{Host, Url};

#[derive(Debug, Default)]
pub struct AllowedOrigins(Vec<Pattern>);

#[derive(Debug)]
struct Pattern {
    scheme: String,
    host: String,
    subdomains: bool,
    /// `None` allows every port.
    port: Option<u16>,
}

impl AllowedOrigins {
    pub fn parse(list: &str) -> Result<Self, String> {
        let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let patterns = entries.map(|entry| {
            Pattern::parse(entry).ok_or_else(|| {
                format!(
                    "{} is not an origin such as \"https://localhost:*\" or \"http://*.svc.internal:8000\".",
                    quoted(entry)
                )
            })
        });
        patterns.collect::<Result<_, _>>().map(Self)
    }

    pub fn allows(&self, url: &Url) -> bool {
        self.0.iter().any(|pattern| pattern.matches(url))
    }
}

impl Pattern {
    fn parse(entry: &str) -> Option<Self> {
        let (scheme, authority) = entry.trim_end_matches('/').split_once("://")?;
        let any_port = authority.strip_suffix(":*");
        let authority = any_port.unwrap_or(authority);
        let parent = authority.strip_prefix("*.");
        let authority = parent.unwrap_or(authority);
        let url = Url::parse(&format!("{scheme}://{authority}")).ok()?;
        let well_formed = matches!(url.scheme(), "http" | "https")
            && !authority.contains(['*', '/', '\\', '?', '#', '@'])
            && (any_port.is_none() || url.port().is_none())
            && (parent.is_none() || matches!(url.host(), Some(Host::Domain(_))));
        well_formed.then(|| Self {
            scheme: url.scheme().to_owned(),
            host: host(&url).to_owned(),
            subdomains: parent.is_some(),
            port: url.port_or_known_default().filter(|_| any_port.is_none()),
        })
    }

    fn matches(&self, url: &Url) -> bool {
        let host_matches = match host(url).strip_suffix(&self.host) {
            Some(labels) if self.subdomains => labels.ends_with('.'),
            Some(labels) => labels.is_empty(),
            None => false,
        };
        host_matches && url.scheme() == self.scheme && (self.port.is_none() || self.port == url.port_or_known_default())
    }
}

/// The host without the dot that may end a fully qualified name.
pub fn host(url: &Url) -> &str {
    let host = url.host_str().unwrap_or_default();
    host.strip_suffix('.').unwrap_or(host)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn scheme_host_and_port_must_all_match() {
        let list = " HTTPS://LocalHost:* , http://*.svc.internal:8000/, https://[::1],";
        let origins = AllowedOrigins::parse(list).unwrap();
        for (url, allowed) in [
            ("https://localhost:9/x", true),
            ("https://localhost./", true),
            ("http://localhost:9/", false),
            ("https://notlocalhost/", false),
            ("http://a.b.svc.internal:8000/", true),
            ("http://svc.internal:8000/", false),
            ("http://asvc.internal:8000/", false),
            ("http://a.svc.internal/", false),
            ("https://[::1]:443/", true),
        ] {
            assert_eq!(origins.allows(&url.parse().unwrap()), allowed, "{url}");
        }
    }

    #[test]
    fn anything_but_an_origin_is_refused() {
        for entry in ["localhost", "*", "https://*", "ftp://a", "https://a/b", "https://u@a", "http://*.0.0.1"] {
            assert!(AllowedOrigins::parse(entry).is_err(), "{entry}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_list_allows_only_hosts_that_it_names(list in r"(https?://)?[*.:/\[\]a-c0-9é, ]{0,20}") {
            let outsider = "https://outsider.example/".parse().unwrap();
            prop_assert!(!AllowedOrigins::parse(&list).is_ok_and(|origins| origins.allows(&outsider)));
        }
    }
}
