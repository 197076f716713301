//! What prepared transactions have done. One that is crowded out of the list only costs a full sweep.

use super::inbox::Unlisted;
use bytemuck::Zeroable;
use sha2::{Digest, Sha256};
use std::ffi::CStr;

const CAPACITY: usize = 1024;

#[derive(Zeroable)]
pub struct Prepared([([u8; 16], Unlisted); CAPACITY]);

impl Prepared {
    /// The name may belong to another transaction, in which case this one will fail and the other's note must last.
    pub fn note(&mut self, gid: &CStr, unlisted: Unlisted) {
        let (digest, entry) = self.entry(gid);
        let earlier = if entry.0 == digest { entry.1 } else { Unlisted::zeroed() };
        *entry = (digest, unlisted.merged(earlier));
    }

    pub fn take(&mut self, gid: &CStr) -> Option<Unlisted> {
        let (digest, entry) = self.entry(gid);
        (entry.0 == digest).then(|| std::mem::replace(entry, Zeroable::zeroed()).1)
    }

    fn entry(&mut self, gid: &CStr) -> ([u8; 16], &mut ([u8; 16], Unlisted)) {
        let digest = *Sha256::digest(gid.to_bytes()).first_chunk().expect("a digest has 32 bytes");
        (digest, &mut self.0[u128::from_le_bytes(digest) as usize % CAPACITY])
    }
}
