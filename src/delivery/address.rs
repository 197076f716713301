//! Which IP addresses a public endpoint may have.

use ipnet::IpNet;
use std::net::{IpAddr, Ipv4Addr};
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

/// One private answer condemns the host, because we cannot tell which is the real one.
pub fn all_public(addresses: &[IpAddr]) -> bool {
    addresses.iter().copied().all(is_public)
}

fn is_public(address: IpAddr) -> bool {
    if let IpAddr::V6(v6) = address {
        match v6.segments() {
            // NAT64 reaches the IPv4 address in the last 32 bits.
            [0x64, 0xff9b, 0, 0, 0, 0, ..] => return is_public(Ipv4Addr::from_bits(v6.to_bits() as u32).into()),
            [0x2000..=0x3fff, ..] => {}
            _ => return false,
        }
    }
    !NETWORKS.iter().any(|network| network.contains(&address))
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
            assert!(!is_public(address), "{address}");
        }
    }

    #[test]
    fn their_neighbours_are_public() {
        let public = "1.0.0.0 11.0.0.0 100.63.255.255 100.128.0.0 168.63.129.17 172.15.255.255 \
            172.32.0.0 198.20.0.0 223.255.255.255 2001:200::1 2606:4700::1 3fff:1000::1 64:ff9b::808:808";
        for address in parsed(public) {
            assert!(is_public(address), "{address}");
        }
    }

    #[test]
    fn a_mixed_answer_is_blocked() {
        assert!(!all_public(&parsed("8.8.8.8 10.0.0.1")));
    }
}
