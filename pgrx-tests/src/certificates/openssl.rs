//! Keys and certificates as people make them with the `openssl` command.

use std::fs;
use std::process::Command;

use super::Identity;
use crate::{Run, sandbox};

/// `openssl req -x509`, with a new key of this kind and further arguments.
pub fn self_signed(common_name: &str, key: &str, arguments: &[&str]) -> Identity {
    let mut request = Command::new("openssl");
    request.args(["req", "-x509", "-nodes", "-keyout", "-", "-subj", &format!("/CN={common_name}"), "-newkey"]);
    split(&request.args(key.split(' ')).args(arguments).run())
}

/// A certificate of version 1, as `openssl x509 -req` makes before OpenSSL 3.2.
pub fn issued_by(authority: &Identity, common_name: &str, key: &str, days: u32) -> Identity {
    let dir = sandbox::scratch_dir();
    fs::write(dir.path().join("ca.pem"), authority.in_one_file()).expect("a scratch file");
    let openssl = |arguments: String| Command::new("openssl").current_dir(&dir).args(arguments.split(' ')).run();
    let key_pem = openssl(format!("req -new -nodes -keyout - -out request.pem -subj /CN={common_name} -newkey {key}"));
    let is_older =
        ["OpenSSL 1.", "OpenSSL 3.0.", "OpenSSL 3.1."].iter().any(|old| openssl("version".into()).starts_with(old));
    let sign = if is_older { "x509 -req" } else { "req -x509 -x509v1 -config /dev/null" };
    Identity { chain_pem: openssl(format!("{sign} -in request.pem -CA ca.pem -days {days}")), key_pem }
}

/// Runs a subcommand such as `pkey -traditional` on a text.
pub fn filter(arguments: &str, input: &str) -> String {
    Command::new("openssl").args(arguments.split(' ')).input(input).run()
}

pub const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";

fn split(pem: &str) -> Identity {
    let (key, certificate) = pem.split_at(pem.find("-----BEGIN CERTIFICATE").expect("a certificate"));
    Identity { chain_pem: certificate.into(), key_pem: key.into() }
}
