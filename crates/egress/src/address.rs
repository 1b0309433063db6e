//! What kind of place an address is, after IANA's special-purpose address registries.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use ipnet::{Ipv4Net, Ipv6Net};

/// Ordered from the most open to the most guarded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    Public,
    Private,
    Loopback,
    /// Never reachable. Holds the word for what it is.
    Forbidden(&'static str),
}

const METADATA: Class = Class::Forbidden("cloud metadata");
const LINK_LOCAL: Class = Class::Forbidden("link-local");
const MULTICAST: Class = Class::Forbidden("multicast");
const RESERVED: Class = Class::Forbidden("reserved");

const fn v4(octets: [u8; 4], prefix: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::from_octets(octets), prefix)
}

const fn v6(first: u16, second: u16, third: u16, prefix: u8) -> Ipv6Net {
    Ipv6Net::new_assert(Ipv6Addr::new(first, second, third, 0, 0, 0, 0, 0), prefix)
}

/// The first match decides.
const V4_RANGES: [(Ipv4Net, Class); 14] = [
    (v4([100, 100, 100, 200], 32), METADATA), // Alibaba Cloud
    (v4([168, 63, 129, 16], 32), METADATA),   // Azure's WireServer
    (v4([192, 0, 0, 192], 32), METADATA),     // Oracle Cloud
    (v4([169, 254, 0, 0], 16), LINK_LOCAL),
    (v4([0, 0, 0, 0], 8), RESERVED), // 0.0.0.0 reaches loopback
    (v4([224, 0, 0, 0], 4), MULTICAST),
    (v4([240, 0, 0, 0], 4), RESERVED),
    (v4([127, 0, 0, 0], 8), Class::Loopback),
    (v4([10, 0, 0, 0], 8), Class::Private),
    (v4([172, 16, 0, 0], 12), Class::Private),
    (v4([192, 168, 0, 0], 16), Class::Private),
    (v4([100, 64, 0, 0], 10), Class::Private),
    (v4([192, 0, 0, 0], 24), Class::Private),
    (v4([198, 18, 0, 0], 15), Class::Private),
];

const V6_RANGES: [(Ipv6Net, Class); 7] = [
    (v6(0xfd00, 0xec2, 0, 32), METADATA), // AWS
    (v6(0xfd20, 0xce, 0, 32), METADATA),  // Google Cloud
    (v6(0xfe80, 0, 0, 10), LINK_LOCAL),
    (v6(0xff00, 0, 0, 8), MULTICAST),
    (v6(0xfc00, 0, 0, 7), Class::Private),
    (v6(0xfec0, 0, 0, 10), Class::Private),
    (v6(0x64, 0xff9b, 1, 48), Class::Private),
];

pub fn classify(address: IpAddr) -> Class {
    match address {
        IpAddr::V4(address) => {
            V4_RANGES.iter().find(|(range, _)| range.contains(&address)).map_or(Class::Public, |(_, class)| *class)
        }
        IpAddr::V6(Ipv6Addr::LOCALHOST) => Class::Loopback,
        IpAddr::V6(address) => {
            let own = V6_RANGES.iter().find(|(range, _)| range.contains(&address)).map(|(_, class)| *class);
            own.max(embedded(address).map(|inner| classify(inner.into()))).unwrap_or(Class::Public)
        }
    }
}

/// The IPv4 address at which an IPv6 transition mechanism would deliver.
fn embedded(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let joined = |high: u16, low: u16| Some(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)));
    match address.segments() {
        // Compatible, mapped and translated.
        [0, 0, 0, 0, 0, 0 | 0xffff, high, low] | [0, 0, 0, 0, 0xffff, 0, high, low] => joined(high, low),
        // NAT64 (RFC 6052, RFC 8215).
        [0x64, 0xff9b, .., high, low] => joined(high, low),
        // 6to4 (RFC 3056).
        [0x2002, high, low, ..] => joined(high, low),
        // Teredo (RFC 4380) inverts the bits.
        [0x2001, 0, .., high, low] => joined(!high, !low),
        // ISATAP (RFC 5214).
        [.., 0 | 0x200, 0x5efe, high, low] => joined(high, low),
        _ => None,
    }
}

/// The addresses of this machine's interfaces. A service bound to all of them is as private as one on loopback.
pub fn own_addresses() -> std::io::Result<Vec<IpAddr>> {
    let addresses = nix::ifaddrs::getifaddrs()?.filter_map(|interface| {
        let address = interface.address?;
        address.as_sockaddr_in().map(|v4| v4.ip().into()).or(address.as_sockaddr_in6().map(|v6| v6.ip().into()))
    });
    Ok(addresses.collect())
}

/// Where this machine's TCP servers listen, from the kernel's tables and with no connection made.
#[cfg(target_os = "linux")]
pub fn listening() -> Vec<SocketAddr> {
    let sockets = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
    sockets.filter(|socket| socket.state == procfs::net::TcpState::Listen).map(|socket| socket.local_address).collect()
}

#[cfg(not(target_os = "linux"))]
pub fn listening() -> Vec<SocketAddr> {
    Vec::new()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn class(text: &str) -> Class {
        classify(text.parse().unwrap())
    }

    #[test]
    fn each_range_has_its_class_up_to_its_edges() {
        for public in ["203.0.113.7", "172.15.255.255", "172.32.0.0", "100.128.0.0", "169.255.0.0", "2001:db8::1"] {
            assert_eq!(class(public), Class::Public, "{public}");
        }
        for private in ["10.0.0.1", "172.31.255.255", "192.168.0.1", "100.64.0.1", "fd12::1", "fec0::1"] {
            assert_eq!(class(private), Class::Private, "{private}");
        }
        for loopback in ["127.0.0.1", "127.255.0.1", "::1"] {
            assert_eq!(class(loopback), Class::Loopback, "{loopback}");
        }
        for forbidden in ["169.254.169.254", "100.100.100.200", "168.63.129.16", "fd00:ec2::254"] {
            assert!(matches!(class(forbidden), Class::Forbidden(_)), "{forbidden}");
        }
        for forbidden in ["0.0.0.0", "::", "224.0.0.1", "255.255.255.255", "fe80::1", "ff02::1"] {
            assert!(matches!(class(forbidden), Class::Forbidden(_)), "{forbidden}");
        }
    }

    #[test]
    fn an_address_inside_an_ipv6_one_keeps_its_class() {
        for inner in ["169.254.169.254", "127.0.0.1", "10.1.2.3", "203.0.113.7"] {
            let bits = inner.parse::<Ipv4Addr>().unwrap().to_bits();
            let hex = |bits: u32| format!("{:x}:{:x}", bits >> 16, bits & 0xffff);
            for outer in [
                format!("::ffff:{inner}"),
                format!("::{inner}"),
                format!("::ffff:0:{inner}"),
                format!("64:ff9b::{inner}"),
                format!("2002:{}::1", hex(bits)),
                format!("2001:0:1:2:3:4:{}", hex(!bits)),
                format!("2001:db8::5efe:{inner}"),
            ] {
                assert_eq!(class(&outer), class(inner), "{outer}");
            }
        }
    }
}
