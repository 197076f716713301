//! Ids: a prefix, then a UUIDv7 in lower-case base32hex, which sorts as the UUID does.
//!
//! The UUID's twelve spare bits hold the microsecond, so an id gives back its exact time.

use arrayvec::ArrayString;
use data_encoding::BASE32_DNSSEC;

pub type Id = ArrayString<36>;

/// How our tables and the worker name an endpoint, whose id is unique only in its account.
pub type EndpointKey = i32;

pub const EVENT: &str = "evt_";
pub const TEST_EVENT: &str = "evt_test_";
pub const DELIVERY: &str = "dlv_";

const ENCODED_LENGTH: usize = 26;

pub fn new(prefix: &str, unix_micros: i64) -> Id {
    encode(prefix, unix_micros, rand::random())
}

/// Sorts before every id of that time or later, and after every earlier one.
pub fn first_at(prefix: &str, unix_micros: i64) -> Id {
    encode(prefix, unix_micros, [0; 8])
}

pub fn unix_micros(id: &str) -> Option<i64> {
    let (_, encoded) = id.rsplit_once('_')?;
    let uuid = uuid::Uuid::from_slice(&BASE32_DNSSEC.decode(encoded.as_bytes()).ok()?).ok()?;
    let (high, _) = uuid.as_u64_pair();
    Some(((high >> 16) * 1000 + (high & 0xfff) / 4) as i64)
}

fn encode(prefix: &str, unix_micros: i64, random: [u8; 8]) -> Id {
    let micros = unix_micros.clamp(0, (1 << 47) * 1000) as u64;
    let mut tail = [0; 10];
    tail[..2].copy_from_slice(&((micros % 1000 * 4) as u16).to_be_bytes());
    tail[2..].copy_from_slice(&random);
    let uuid = uuid::Builder::from_unix_timestamp_millis(micros / 1000, &tail).into_uuid();
    let mut id = Id::new();
    id.push_str(prefix);
    id.push_str(BASE32_DNSSEC.encode_mut_str(uuid.as_bytes(), &mut [0; ENCODED_LENGTH]));
    id
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn ids_sort_by_time_and_give_it_back(time in 0..1_i64 << 52) {
            let id = new(EVENT, time);
            prop_assert!(first_at(EVENT, time) <= id && id < first_at(EVENT, time + 1));
            prop_assert_eq!(unix_micros(&id), Some(time));
        }
    }
}
