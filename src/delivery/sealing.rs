//! Secrets at rest: AES-256-GCM, stored as a version byte, the nonce, the ciphertext and the tag.

use aes_gcm::aead::{Aead, KeyInit};
use aes_gcm::{Aes256Gcm, Nonce};
use rand::TryRng;
use zeroize::Zeroizing;

const VERSION: u8 = 1;
const NONCE_LENGTH: usize = 12;

pub struct Key(Zeroizing<[u8; 32]>);

impl Key {
    pub fn generate() -> Self {
        Self(Zeroizing::new(random_bytes()))
    }

    /// Reads 64 hex digits, with whatever an editor put around them.
    pub fn parse(text: &str) -> Option<Self> {
        let mut bytes = Zeroizing::new([0; 32]);
        hex::decode_to_slice(text.trim_start_matches('\u{feff}').trim(), &mut *bytes).ok()?;
        Some(Self(bytes))
    }

    pub fn to_text(&self) -> Zeroizing<String> {
        Zeroizing::new(hex::encode(self.0.as_slice()))
    }

    pub fn seal(&self, plain: &str) -> Vec<u8> {
        let nonce: [u8; NONCE_LENGTH] = random_bytes();
        let ciphertext = self.cipher().encrypt(&Nonce::from(nonce), plain.as_bytes()).expect("a short message");
        [&[VERSION], nonce.as_slice(), &ciphertext].concat()
    }

    /// `None` means another key or a damaged value.
    pub fn open(&self, sealed: &[u8]) -> Option<Zeroizing<String>> {
        let (nonce, ciphertext) = sealed.strip_prefix(&[VERSION])?.split_first_chunk::<NONCE_LENGTH>()?;
        let plain = self.cipher().decrypt(&Nonce::from(*nonce), ciphertext).ok()?;
        String::from_utf8(plain).ok().map(Zeroizing::new)
    }

    fn cipher(&self) -> Aes256Gcm {
        Aes256Gcm::new((&*self.0).into())
    }
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    rand::rngs::SysRng.try_fill_bytes(&mut bytes).expect("the system provides random bytes");
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_key_file_may_be_saved_by_any_editor() {
        let text = Key::generate().to_text();
        let key = Key::parse(&format!("\u{feff} {}\r\n", text.to_uppercase())).unwrap();
        assert_eq!(key.to_text(), text);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn only_the_whole_value_opens_and_only_with_its_key(plain in r"\PC{0,40}", at: prop::sample::Index) {
            let key = Key::generate();
            let mut sealed = key.seal(&plain);
            prop_assert_eq!(&*key.open(&sealed).unwrap(), &plain);
            prop_assert!(Key::generate().open(&sealed).is_none());
            let at = at.index(sealed.len());
            prop_assert!(key.open(&sealed[..at]).is_none());
            sealed[at] ^= 1;
            prop_assert!(key.open(&sealed).is_none());
        }
    }
}
