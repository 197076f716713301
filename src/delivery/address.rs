//! Which IP addresses a public endpoint may have.

use crate::invalid::quoted;
use ipnet::{IpNet, Ipv6Net};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::LazyLock;

const RESERVED: [&str; 20] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "168.63.129.16/32",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/4",
    "240.0.0.0/4",
    "2001::/23",
    "2001:db8::/32",
    "2002::/16",
    "3fff::/20",
];

static NETWORKS: LazyLock<[IpNet; 20]> =
    LazyLock::new(|| RESERVED.map(|network| network.parse().expect("a valid network")));

const WELL_KNOWN_NAT64: Ipv6Net = Ipv6Net::new_assert(Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0), 96);

/// The networks, beside the well-known one, whose addresses a NAT64 gateway turns into IPv4.
#[derive(Default)]
pub struct Nat64Prefixes(Vec<Ipv6Net>);

impl Nat64Prefixes {
    pub fn parse(list: &str) -> Result<Self, String> {
        let prefixes = list.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(|entry| {
            let prefix = entry
                .parse::<Ipv6Net>()
                .ok()
                .filter(|prefix| matches!(prefix.prefix_len(), 32 | 40 | 48 | 56 | 64 | 96));
            prefix.ok_or_else(|| {
                format!(
                    "{} is not a prefix such as \"64:ff9b:1::/48\", of 32, 40, 48, 56, 64 or 96 bits.",
                    quoted(entry)
                )
            })
        });
        prefixes.collect::<Result<_, _>>().map(Self)
    }
}

/// One private answer condemns the host, because we cannot tell which is the real one.
pub fn all_public(addresses: &[IpAddr], nat64: &Nat64Prefixes) -> bool {
    addresses.iter().all(|&address| is_public(address, nat64))
}

fn is_public(address: IpAddr, nat64: &Nat64Prefixes) -> bool {
    if let IpAddr::V6(v6) = address {
        let prefixes = nat64.0.iter().chain([&WELL_KNOWN_NAT64]).filter(|prefix| prefix.contains(&v6));
        if let Some(length) = prefixes.map(Ipv6Net::prefix_len).max() {
            return embedded(v6, length).is_some_and(|v4| is_public(v4.into(), nat64));
        } else if !matches!(v6.segments()[0], 0x2000..=0x3fff) {
            return false;
        }
    }
    !NETWORKS.iter().any(|network| network.contains(&address))
}

/// RFC 6052 puts the IPv4 address after the prefix, around the ninth byte. Gateways often use the
/// first /96 of a shorter prefix instead. An address that could be read both ways is refused.
fn embedded(address: Ipv6Addr, prefix_length: u8) -> Option<Ipv4Addr> {
    let (bytes, start) = (address.octets(), usize::from(prefix_length / 8));
    if bytes[start..12].iter().all(|&byte| byte == 0) {
        return Some(Ipv4Addr::from_bits(address.to_bits() as u32));
    }
    let after_prefix = [&bytes[start..8], &bytes[9..]].concat();
    let (v4, suffix) = after_prefix.split_first_chunk::<4>()?;
    (bytes[8] == 0 && suffix.iter().all(|&byte| byte == 0)).then(|| (*v4).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(addresses: &str) -> Vec<IpAddr> {
        addresses.split_whitespace().map(|address| address.parse().unwrap()).collect()
    }

    #[test]
    fn private_and_reserved_addresses_are_blocked() {
        let blocked = "0.1.2.3 10.255.255.255 100.64.0.0 100.127.255.255 127.0.0.1 168.63.129.16 \
            169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.8 192.0.2.1 192.88.99.1 192.168.0.1 \
            198.19.255.255 198.51.100.1 203.0.113.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00::1 \
            ff02::1 ::ffff:8.8.8.8 2001::1 2001:1ff::1 2001:db8::1 2002:808:808::1 3fff:fff::1 \
            4000::1 64:ff9b::a00:1 64:ff9b:1::808:808";
        for address in parsed(blocked) {
            assert!(!is_public(address, &Default::default()), "{address}");
        }
    }

    #[test]
    fn their_neighbours_are_public() {
        let public = "1.0.0.0 11.0.0.0 100.63.255.255 100.128.0.0 168.63.129.17 172.15.255.255 \
            172.32.0.0 198.20.0.0 223.255.255.255 2001:200::1 2606:4700::1 3fff:1000::1 64:ff9b::808:808";
        for address in parsed(public) {
            assert!(is_public(address, &Default::default()), "{address}");
        }
    }

    #[test]
    fn a_mixed_answer_is_blocked() {
        assert!(!all_public(&parsed("8.8.8.8 10.0.0.1"), &Default::default()));
    }

    #[test]
    fn under_a_named_nat64_prefix_the_embedded_address_is_judged() {
        for (prefix, public, blocked) in [
            ("64:ff9b::/32", "64:ff9b:808:808::", "64:ff9b:a00:1::"),
            ("64:ff9b:100::/40", "64:ff9b:108:808:8::", "64:ff9b:10a:0:1::"),
            ("64:ff9b:1::/48", "64:ff9b:1:808:8:800:: 64:ff9b:1::808:808", "64:ff9b:1:a00:0:100:: 64:ff9b:1::a00:1"),
            ("64:ff9b:1::/48", "64:ff9b::808:808", "64:ff9b:1:808:8:800:a00:1 64:ff9b:2::808:808"),
            ("64:ff9b:1::/56", "64:ff9b:1:8:8:808::", "64:ff9b:1:a:0:1::"),
            ("64:ff9b:1::/64", "64:ff9b:1:0:8:808:800:0", "64:ff9b:1:0:a:0:100:0"),
            (" 2606:4700::/96, ", "2606:4700::808:808", "2606:4700::7f00:1"),
        ] {
            let nat64 = Nat64Prefixes::parse(prefix).unwrap();
            assert!(all_public(&parsed(public), &nat64), "{public}");
            assert!(!parsed(blocked).into_iter().any(|address| is_public(address, &nat64)), "{blocked}");
        }
        assert!(["64:ff9b:1::", "64:ff9b:1::/47", "10.0.0.0/8"].iter().all(|list| Nat64Prefixes::parse(list).is_err()));
    }
}
