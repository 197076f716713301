//! Input checks for the SQL functions, and the errors that those raise.

mod credentials;

use crate::delivery::destination::Destination;
use crate::delivery::template::{self, Template};
use crate::delivery::transport::dns::Resolver;
use crate::delivery::transport::{Failure, block_on};
use crate::delivery::{headers, signature};
use crate::postgres::datum::{Jsonb, Text};
use crate::postgres::error::{Error, Level, Result, code};
use crate::postgres::function::null_error;
use crate::postgres::process;
use crate::routing::event_type;
use crate::routing::labels::Filter;
use crate::{outbox, settings, tokens};
use std::time::{Duration, Instant};

const LOOKUP_PATIENCE: Duration = Duration::from_secs(2);

sql_functions! {
    fn fail(code: Text, parameter: Option<Text>, message: String, detail: Option<String>, hint: Option<String>) -> Result<()> {
        Err(Error::new(&code, message).parameter(&parameter.unwrap_or_default()).detail(detail.unwrap_or_default()).hint(hint.unwrap_or_default()))
    }

    fn warn(message: String, hint: String) -> Result<()> {
        Error::new(code::WARNING, message).hint(hint).report(Level::Warning);
        Ok(())
    }

    fn trimmed(value: Text) -> Result<String> {
        Ok(value.trim().to_owned())
    }

    fn check_account(account: Text) -> Result<String> {
        parse_account(&account).map(str::to_owned)
    }

    fn check_url(url: Text, internal: bool) -> Result<String> {
        tokens::check_internal(internal)?;
        let origins = settings::allowed_origins();
        let destination = Destination::parse(&url, internal.then_some(&origins)).map_err(|invalid| Error::invalid("url", invalid))?;
        check_addresses(&destination, "url")?;
        Ok(url.trim().to_owned())
    }

    fn origin_of(url: Text) -> Result<Option<String>> {
        Ok(url::Url::parse(&url).ok().map(|url| url.origin().ascii_serialization()))
    }

    fn check_headers(headers: Option<Jsonb>, reserved_prefix: Text) -> Result<Option<Jsonb>> {
        let parsed = headers.map(|json| headers::parse(&json.0, &reserved_prefix)).transpose();
        Ok(parsed.map_err(|invalid| Error::invalid("headers", invalid))?.map(|headers| Jsonb::of(&headers)))
    }

    fn check_filter(filter: Option<Jsonb>, parameter: Text) -> Result<Option<Jsonb>> {
        filter.map(|json| Filter::parse(&json.0).map(|_| json)).transpose().map_err(|invalid| Error::invalid(&parameter, invalid))
    }

    fn check_template(json: Text) -> Result<()> {
        if json.len() > template::MAX_BYTES {
            let detail = format!("It has {} bytes, and the limit is {}.", json.len(), template::MAX_BYTES);
            return Err(Error::new(code::LIMIT_EXCEEDED, "template is too long").parameter("template").detail(detail));
        }
        let invalid = |why| Error::new(code::INVALID_PARAMETER, "invalid value for template").parameter("template").detail(why);
        Template::parse(&json).map(drop).map_err(invalid)
    }

    fn check_type(r#type: Text) -> Result<String> {
        event_type::parse(&r#type).map(str::to_owned).map_err(|invalid| Error::invalid("type", invalid))
    }

    fn check_pattern(pattern: Option<Text>) -> Result<String> {
        let pattern = pattern.ok_or_else(|| null_error("events"))?;
        event_type::parse_pattern(&pattern).map(str::to_owned).map_err(|invalid| Error::invalid("events", invalid))
    }

    /// Makes a new secret if none is given.
    fn check_secret(secret: Option<Text>, scheme: Text) -> Result<String> {
        let scheme = signature::Scheme::named(&scheme);
        let Some(secret) = secret else { return Ok(signature::generate_secret(scheme)) };
        signature::parse_secret(&secret, scheme).map(str::to_owned).map_err(|invalid| Error::invalid("secret", invalid))
    }

    /// Null unless the scheme has one.
    fn public_key(secret: Text, scheme: Text) -> Result<Option<String>> {
        Ok(signature::SigningKey::new(&secret, signature::Scheme::named(&scheme)).ok().and_then(|key| key.public_key()))
    }
}

fn check_addresses(destination: &Destination, parameter: &str) -> Result<()> {
    let (origin, resolver) = (destination.origin.clone(), Resolver::new(settings::nat64_prefixes()));
    if !origin.exempt && settings::proxy().is_some_and(|proxy| proxy.resolves_names) {
        return Ok(());
    }
    match process::interruptibly(move || block_on(resolver.resolve_and_vet(&origin, Instant::now() + LOOKUP_PATIENCE)))?
    {
        Ok(_) => {}
        Err(Failure::PrivateAddress) => return Err(Error::invalid(parameter, destination.private_address_error())),
        Err(_) => Error::new(code::WARNING, format!("could not resolve the host \"{}\"", destination.origin.host))
            .hint("The endpoint is saved. Check the name: deliveries fail and are retried until it resolves.")
            .parameter(parameter)
            .report(Level::Warning),
    }
    Ok(())
}

pub fn parse_account(account: &str) -> Result<&str> {
    check_length("account", account, outbox::MAX_ACCOUNT_BYTES)?;
    tokens::check_account(account).map(|()| account)
}

pub fn check_length(parameter: &str, value: &str, limit: usize) -> Result<()> {
    if value.len() <= limit {
        return Ok(());
    }
    Err(Error::new(
        code::LIMIT_EXCEEDED,
        format!("{parameter} of {} bytes exceeds the limit of {limit} bytes", value.len()),
    )
    .hint("Use a shorter id, or a hash of this one.")
    .parameter(parameter))
}
