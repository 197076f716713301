//! Sealing and the key, for the SQL functions.

use crate::delivery::sealing::Key;
use crate::delivery::signature::{Scheme, SigningKey};
use crate::key;
use crate::postgres::datum::{Bytes, Jsonb, Text};
use crate::postgres::error::{Error, Result, code};

sql_functions! {
    fn seal(plain: Text) -> Result<Bytes> {
        Ok(Bytes(key::verified_or_new()?.seal(&plain)))
    }

    /// Null if the key does not open the secret.
    fn can_sign(sealed: Bytes, scheme: Text) -> Result<Option<bool>> {
        let secret = key::stored()?.and_then(|key| key.open(&sealed.0));
        Ok(secret.map(|secret| SigningKey::new(&secret, Scheme::named(&scheme)).is_ok()))
    }

    fn key_text() -> Result<String> {
        Ok(key::for_export()?.to_text().to_string())
    }

    fn key_reseal(old_key: Text, sealed: Bytes) -> Result<Bytes> {
        key::reseal(&parse(&old_key)?, &sealed.0).map(Bytes)
    }

    fn key_opens(key: Text, sealed: Bytes) -> Result<bool> {
        Ok(parse(&key)?.open(&sealed.0).is_some())
    }

    fn key_import(key: Text) -> Result<()> {
        key::import(&parse(&key)?)
    }

    fn key_problem() -> Result<Option<Jsonb>> {
        Ok(key::verified().err().map(|error| Jsonb::of(&error)))
    }
}

fn parse(text: &str) -> Result<Key> {
    Key::parse(text).ok_or_else(|| {
        Error::new(code::INVALID_PARAMETER, "invalid key")
            .detail("A key is 64 hexadecimal digits.")
            .hint("Give the text that webhooks.export_key() returned.")
            .parameter("key")
    })
}
