//! Takes a `postgres://` URL apart. The driver's parser refuses libpq's TLS parameters, and
//! general ones refuse a list of hosts, or a user with no host.

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use std::collections::BTreeMap;

pub type Parameters = BTreeMap<String, String>;

/// No error repeats a part of the URL, since any part may be a misplaced password.
pub fn parse(url: &str) -> Result<Parameters> {
    let (_, rest) = (url.trim().split_once("://"))
        .filter(|(scheme, _)| ["postgres", "postgresql"].contains(&scheme.to_ascii_lowercase().as_str()))
        .context("it must start with postgres://")?;
    let (login, rest) = rest.split_once('@').filter(|(login, _)| !login.contains('/')).unwrap_or(("", rest));
    let (user, password) = split(login, ':');
    let (rest, query) = split(rest, '?');
    // What follows would be the end of a password, and hosts and databases are logged.
    ensure!(!rest.contains('@'), "write \"/\" in a password as %2F, and \"@\" in a password or a name as %40");
    let (servers, database) = split(rest, '/');
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));

    let mut parameters = Parameters::new();
    let parts = [("user", user), ("password", password), ("dbname", database), ("host", &hosts), ("port", &ports)];
    for (name, value) in parts.into_iter().filter(|(_, value)| !value.is_empty()) {
        parameters.insert(name.into(), decode(value)?);
    }
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').context("a parameter has no \"=\"")?;
        parameters.insert(decode(name)?, decode(value)?);
    }
    Ok(parameters)
}

fn split(text: &str, separator: char) -> (&str, &str) {
    text.split_once(separator).unwrap_or((text, ""))
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, port)) => (address, port.trim_start_matches(':')),
        None => split(server, ':'),
    }
}

fn decode(text: &str) -> Result<String> {
    Ok(percent_decode_str(text).decode_utf8().context("a percent-encoded part is not UTF-8")?.into_owned())
}

#[cfg(test)]
mod tests {
    use super::parse;

    fn parsed(url: &str) -> String {
        parse(url).unwrap().iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn urls_mean_what_they_do_to_libpq() {
        assert_eq!(parsed(" postgresql:// "), "");
        assert_eq!(parsed("postgres://a:p%40s?s@db:6432/app"), "dbname=app host=db password=p@s?s port=6432 user=a");
        assert_eq!(parsed("postgres://a@/app?host=/tmp&port=1"), "dbname=app host=/tmp port=1 user=a");
        assert_eq!(parsed("postgres://%2Frun%2Fpg/app"), "dbname=app host=/run/pg");
        assert_eq!(parsed("postgres://[::1]:1,b/?sslmode=verify-full"), "host=::1,b port=1, sslmode=verify-full");
        assert_eq!(parsed("postgres://db/app?user=a@b+c"), "dbname=app host=db user=a@b+c");
    }

    #[test]
    fn errors_do_not_repeat_the_url() {
        for url in [
            "mysql://a:hunter2@db",
            "postgres://db/app?hunter2",
            "postgres://a:12/hunter2@db/app",
            "postgres://a:x@hunter2@db/app",
        ] {
            assert!(!format!("{:#}", parse(url).unwrap_err()).contains("hunter2"));
        }
    }
}
