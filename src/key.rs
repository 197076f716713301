//! Where the sealing key lives: in the key table, or in `webhooks.key_file`.

use crate::delivery::sealing::Key;
use crate::postgres::datum::Bytes;
use crate::postgres::error::{Error, Level, Result, code};
use crate::postgres::extension;
use crate::settings;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use zeroize::Zeroizing;

const IMPORT_HINT: &str = "As a superuser, pass the text that webhooks.export_key() gave to webhooks.import_key().";
const MOVE_HINT: &str =
    "The key is still in the key table. As a superuser, run SELECT webhooks.import_key(webhooks.export_key()).";

/// The key as it is stored, which may be the wrong one.
pub fn stored() -> Result<Option<Key>> {
    let Some(path) = settings::key_file() else { return Ok(in_table()) };
    match fs::read_to_string(&path).map(Zeroizing::new) {
        Ok(text) => {
            Key::parse(&text).map(Some).ok_or_else(|| file_error(&path, &"it does not hold 64 hexadecimal digits"))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(file_error(&path, &error)),
    }
}

/// The key that opens what is sealed. `None` only while nothing is.
pub fn verified() -> Result<Option<Key>> {
    // Read first: whoever made a sealed value had made the key before it.
    let sealed = sealed_sample();
    let problem = match (stored()?, sealed) {
        (None, Some(_)) => "the key that seals webhook secrets is missing",
        (Some(key), Some(sealed)) if key.open(&sealed.0).is_none() => {
            "the key is wrong: it does not open the stored webhook secrets"
        }
        (key, _) => return Ok(key),
    };
    Err(Error::new(code::WRONG_STATE, problem).hint(if left_in_table().is_some() { MOVE_HINT } else { IMPORT_HINT }))
}

/// Until the key has been moved to a newly set key file, it is the table's that a dump needs.
pub fn for_export() -> Result<Key> {
    verified_or_new().or_else(|error| left_in_table().ok_or(error))
}

pub fn verified_or_new() -> Result<Key> {
    if let Some(key) = verified()? {
        return Ok(key);
    }
    save_unless_present(&Key::generate())?;
    if settings::key_file().is_none() {
        Error::new("00000", "a key was made to seal webhook secrets, and dumps leave it out")
            .hint(
                "As a superuser, run SELECT webhooks.export_key() and keep the result safe. A restored dump needs it.",
            )
            .report(Level::Notice);
    }
    // Another session may have been first.
    Ok(stored()?.expect("a key was just saved"))
}

/// Makes `key` the one in use, and leaves no other copy in the database.
pub fn import(key: &Key) -> Result<()> {
    // A deleted row would stay in the table's file, and so in physical backups.
    if settings::key_file().is_some() { query!("key_truncate") } else { query!("key_delete") }.run(&[]);
    save_unless_present(key)?;
    match (settings::key_file(), stored()?) {
        // Other databases may depend on the file, so it is never overwritten.
        (Some(path), Some(stored)) if stored.to_text() != key.to_text() => {
            Err(file_error(&path, &"it holds another key")
                .hint("Pass reseal => true to seal this database's secrets under the file's key, or correct the file."))
        }
        _ => Ok(()),
    }
}

/// Seals a value again under the stored key.
pub fn reseal(old_key: &Key, sealed: &[u8]) -> Result<Vec<u8>> {
    let Some((key, plain)) = stored()?.zip(old_key.open(sealed)) else {
        return Err(Error::new(code::WRONG_STATE, "there is no key to seal the webhook secrets under")
            .hint("Leave out reseal to install the key that was given.")
            .parameter("reseal"));
    };
    Ok(key.seal(&plain))
}

fn in_table() -> Option<Key> {
    let text = query!("key_read", until_updated: "0.1.0/key_read").first::<String>(&[]);
    text.and_then(|text| Key::parse(&Zeroizing::new(text)))
}

/// The table's key, if it is the one that opens what is sealed.
fn left_in_table() -> Option<Key> {
    in_table().filter(|key| sealed_sample().is_some_and(|sealed| key.open(&sealed.0).is_some()))
}

fn sealed_sample() -> Option<Bytes> {
    query!("sealed_sample").first(&[])
}

fn save_unless_present(key: &Key) -> Result<()> {
    if let Some(path) = settings::key_file() {
        return write_new(&path, &key.to_text()).map_err(|error| file_error(&path, &error));
    }
    // Until the update the table has no mask, so a publication would send the key itself.
    if !extension::is_updated() && query!("0.1.0/key_publication").first::<String>(&[]).is_some() {
        return Err(extension::update_needed());
    }
    query!("key_write", until_updated: "0.1.0/key_write").run(&[&key.to_text().as_str()]);
    Ok(())
}

/// The file appears whole or not at all, and is on disk before anything is sealed with it.
fn write_new(path: &Path, text: &str) -> io::Result<()> {
    if path.try_exists()? {
        return Ok(());
    }
    let draft = path.with_added_extension(format!("{:x}", rand::random::<u64>()));
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    let linked = writeln!(file, "{text}").and_then(|()| file.sync_all()).and_then(|()| fs::hard_link(&draft, path));
    fs::remove_file(&draft)?;
    match linked {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => File::open(std::path::absolute(path)?.with_file_name("."))?.sync_all(),
    }
}

fn file_error(path: &Path, why: &dyn std::fmt::Display) -> Error {
    Error::new(code::CONFIG_FILE, format!("could not use the key file \"{}\": {why}", path.display()))
        .hint("The file that \"webhooks.key_file\" names holds what webhooks.export_key() gave, and is readable by the server's user.")
}
