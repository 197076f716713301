//! Checks of an endpoint's credentials. Each returns its input sealed, or null for none.

use super::check_addresses;
use crate::delivery::transport::oauth2::Grant;
use crate::delivery::transport::pem;
use crate::delivery::transport::trust::Authorities;
use crate::invalid::Invalid;
use crate::postgres::datum::{Bytes, Jsonb, Text, Time};
use crate::postgres::error::{Error, Result, code};
use crate::{key, settings};
use zeroize::Zeroizing;

const MAX_PEM_BYTES: usize = 64 * 1024;
const PEM_HINT: &str = "Give the whole text of the PEM file, or '' for none.";

sql_functions! {
    /// With nothing given, it checks the present settings again.
    fn seal_oauth2(given: Option<Jsonb>, present: Option<Bytes>, internal: bool) -> Result<Option<Bytes>> {
        let present = present.map(|sealed| open(&sealed)).transpose()?.map(|json| Grant::from_saved(&json));
        let invalid = |invalid| Error::invalid("oauth2", invalid);
        let grant = match given {
            Some(json) => Grant::parse(&json.0, present.as_ref()).map_err(invalid)?,
            None => present,
        };
        let Some(mut grant) = grant else { return Ok(None) };
        grant.internal = internal;
        check_addresses(&grant.server(&settings::allowed_origins()).map_err(invalid)?, "oauth2")?;
        seal(&grant.to_saved())
    }

    fn seal_client_identity(certificate: Option<Text>, key: Option<Text>) -> Result<Option<Bytes>> {
        let (certificate, key) = (given(&certificate, "client_certificate")?, given(&key, "client_key")?);
        let Some(certificate) = certificate else {
            return key.map_or(Ok(None), |_| Err(invalid_pem("client_certificate", "It is needed with client_key.")));
        };
        let chain = pem::certificates(certificate).map_err(|why| invalid_pem("client_certificate", why))?;
        // One file often holds both.
        let identity = pem::identity(chain, key.unwrap_or(certificate)).map_err(|why| invalid_pem("client_key", why))?;
        seal(&pem::write(&identity.cert, key.unwrap_or(certificate)))
    }

    fn client_identity_expiry(sealed: Bytes) -> Result<Option<Time>> {
        let chain = pem::certificates(&open(&sealed)?).unwrap_or_default();
        Ok(chain.first().and_then(pem::expiry).map(Time::from))
    }

    fn seal_ca_certificate(certificate: Option<Text>) -> Result<Option<Bytes>> {
        let Some(text) = given(&certificate, "ca_certificate")? else { return Ok(None) };
        Authorities::parse(text).map_err(|why| invalid_pem("ca_certificate", why))?;
        seal(text)
    }
}

fn given<'a>(text: &'a Option<Text>, parameter: &str) -> Result<Option<&'a str>> {
    let text = text.as_deref().unwrap_or_default();
    if text.len() > MAX_PEM_BYTES {
        let message = format!("{parameter} of {} bytes exceeds the limit of {MAX_PEM_BYTES} bytes", text.len());
        return Err(Error::new(code::LIMIT_EXCEEDED, message)
            .hint("Give only the certificates that this receiver needs.")
            .parameter(parameter));
    }
    Ok(Some(text.trim()).filter(|text| !text.is_empty()))
}

fn invalid_pem(parameter: &str, why: &str) -> Error {
    Error::invalid(parameter, Invalid::new(format!("invalid value for {parameter}"), why, PEM_HINT))
}

fn seal(plain: &str) -> Result<Option<Bytes>> {
    Ok(Some(Bytes(key::verified_or_new()?.seal(plain))))
}

fn open(sealed: &Bytes) -> Result<Zeroizing<String>> {
    key::verified_or_new()?.open(&sealed.0).ok_or_else(|| {
        Error::new(code::WRONG_STATE, "the key does not open the endpoint's stored credentials")
            .hint("As a superuser, pass the right key to webhooks.import_key().")
    })
}
