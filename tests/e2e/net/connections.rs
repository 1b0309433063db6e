//! Nothing leaves the machine unasked, because only a few files can open a connection.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

/// What dials, sends a datagram, asks a resolver or starts a program that would.
const OPENERS: &str = r#"(?x) \b(TcpStream|UnixStream)::connect | \bTcpSocket\b | \b(UdpSocket|UnixDatagram)::(bind|unbound|from_std)
    | \b(send_to|sendto|lookup_host|to_socket_addrs|getaddrinfo|HttpConnector)\b | \bClient(Builder)?::(new|default|builder)\(\) | \breqwest::get\b
    | \b(libc|net|socket)::connect\b | [^.:\w]connect\([^&] | Command::new\("(curl|wget|nc|ssh)"\)"#;

const KNOWN: &[&str] = &[
    "crates/egress/src/dial.rs",        // a checked route, or the user's upstream proxy, for code
    "crates/egress/src/download.rs",    // the same for the fetch tool
    "crates/egress/src/inbound.rs",     // to a server of the session's own
    "crates/egress/src/proxy/names.rs", // answers to code, inside its network
    "crates/egress/src/rule/mod.rs",    // the one look-up of an allowed name
    "crates/sandbox/src/canaries.rs",   // confined probes of their own listeners
    "crates/sandbox/src/linux/broker/connect.rs", // for code, to the session's own servers and the proxy
    "crates/sandbox/src/linux/broker/lookups.rs", // to the proxy, with code's DNS questions
    "crates/sandbox/src/linux/broker/sockets.rs", // a trial of a muted socket, on loopback
    "crates/sandbox/src/linux/seccomp.rs", // only names the calls that it refuses
    "crates/sandbox/src/network.rs",    // to the session's own servers
    "crates/sandbox/src/linux/namespaces.rs", // a socket for bringing the sandbox's loopback up
    "crates/sandbox/src/linux/network.rs", // binds inside the sandbox's network
    "src/agents/shell/keeper.rs",       // its own socket in the data folder
];

#[test]
fn only_the_known_files_can_open_a_connection() {
    let (top, openers) = (Path::new(env!("CARGO_MANIFEST_DIR")), Regex::new(OPENERS).unwrap());
    let mut found = BTreeSet::new();
    for entry in ignore::WalkBuilder::new(top.join("src")).add(top.join("crates")).build().map(Result::unwrap) {
        let name = entry.path().strip_prefix(top).unwrap().to_str().unwrap().to_owned();
        if name.ends_with(".rs") && !name.ends_with("tests.rs") {
            let text = std::fs::read_to_string(entry.path()).unwrap();
            let shipped = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            found.extend(openers.is_match(shipped).then_some(name));
        }
    }
    assert_eq!(found, KNOWN.iter().map(ToString::to_string).collect());
}
