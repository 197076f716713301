//! Credentials outlive the targets that use them, so that an edit or a rotation costs no access token.

use crate::delivery::transport::credentials::Credentials;
use crate::postgres::datum::Bytes;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Their pooled connections last as long.
const KEEP_UNUSED: Duration = Duration::from_secs(60);
/// Above this, only those in use are kept.
const MAX_ENTRIES: usize = 8192;
/// A sealed value ends in its tag, which no other value shares, even one of the same text.
const TAG_LENGTH: usize = 16;

type Tags = [Option<[u8; TAG_LENGTH]>; 3];

#[derive(Default)]
pub struct Cache {
    entries: HashMap<Tags, (Arc<Credentials>, Instant)>,
    pub holds_access_token: bool,
}

impl Cache {
    pub fn get_or_build<E>(
        &mut self,
        sealed: &[Option<Bytes>; 3],
        build: impl FnOnce() -> Result<Credentials, E>,
    ) -> Result<Option<Arc<Credentials>>, E> {
        if sealed.iter().all(Option::is_none) {
            return Ok(None);
        }
        let tags = sealed.each_ref().map(|value| value.as_ref()?.0.last_chunk().copied());
        let credentials = match self.entries.get(&tags) {
            Some((known, _)) => known.clone(),
            None => build()?.into(),
        };
        self.entries.insert(tags, (credentials.clone(), Instant::now()));
        Ok(Some(credentials))
    }

    pub fn forget_unused(&mut self) {
        let (now, has_room) = (Instant::now(), self.entries.len() <= MAX_ENTRIES);
        self.holds_access_token = false;
        self.entries.retain(|_, (credentials, loaded)| {
            let has_token = credentials.tokens.as_ref().is_some_and(|tokens| tokens.cached().is_some());
            self.holds_access_token |= has_token;
            Arc::strong_count(credentials) > 1 || (has_room && (has_token || now - *loaded < KEEP_UNUSED))
        });
    }
}
