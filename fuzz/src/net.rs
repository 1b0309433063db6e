//! Proxy requests and DNS questions. Every socket is one that this process holds on loopback.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ctxbox_egress::proxy::{Bridge, Entrance, Gate, Inside};
use ctxbox_egress::rule::{Client, Rule};
use ctxbox_egress::upstream::Upstream;
use ctxbox_policy::host::Host;
use ctxbox_policy::hosts::HostList;
use simple_dns::Packet;

const ANY_PORT: &str = "127.0.0.1:0";
const PATIENCE: Option<Duration> = Some(Duration::from_secs(20));
/// Asks for the address of `a.test`, under the id 0xfffe.
const KNOWN_QUESTION: &[u8] = b"\xff\xfe\x01\0\0\x01\0\0\0\0\0\0\x01a\x04test\0\0\x01\0\x01";

/// Stands in for a sandbox's network, with a free port for each address.
struct Loopback {
    resolver: UdpSocket,
}

impl Loopback {
    fn new() -> Self {
        Self { resolver: UdpSocket::bind(ANY_PORT).unwrap() }
    }
}

impl Inside for Loopback {
    fn listen_tcp(&self, _: SocketAddr) -> io::Result<TcpListener> {
        TcpListener::bind(ANY_PORT)
    }

    fn bind_udp(&self, _: SocketAddr) -> io::Result<UdpSocket> {
        self.resolver.try_clone()
    }
}

fn gate(allowed: &[&str]) -> Arc<Gate> {
    let host = Host::from_variables([("HOME".to_owned(), "/nowhere".to_owned())]).unwrap();
    let rule = Rule::new(Client::Code, HostList::parse(allowed.iter().copied()).unwrap(), false);
    Gate::new(rule, Upstream::of(&host).unwrap())
}

/// With no host allowed, every request is refused in its own protocol, and the connection ends.
pub fn proxy(input: &[u8]) {
    static ENTRANCE: LazyLock<Entrance> =
        LazyLock::new(|| Entrance::inside(&Loopback::new(), gate(&[]), Arc::default()).unwrap());
    let mut client = TcpStream::connect(ENTRANCE.address).unwrap();
    client.set_read_timeout(PATIENCE).unwrap();
    let mut answer = Vec::new();
    let talked = client
        .write_all(input)
        .and_then(|()| client.shutdown(Shutdown::Write))
        .and_then(|()| client.read_to_end(&mut answer));
    // The proxy may hang up before it has read everything, but must not stay silent.
    assert!(!talked.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock));
    match answer.as_slice() {
        [] | [5, _] => {}
        [5, 0, 5, outcome, ..] => assert_ne!(*outcome, 0),
        http => assert!(http.starts_with(b"HTTP/1.") && http[9] == b'4', "{}", String::from_utf8_lossy(http)),
    }
}

/// An answer is well formed, only the allowed name gets an address, and the responder goes on answering.
pub fn dns(input: &[u8]) {
    static RESPONDER: LazyLock<(Bridge, UdpSocket)> = LazyLock::new(|| {
        let (inside, asker) = (Loopback::new(), UdpSocket::bind(ANY_PORT).unwrap());
        asker.connect(inside.resolver.local_addr().unwrap()).unwrap();
        asker.set_read_timeout(PATIENCE).unwrap();
        (Bridge::start(Arc::new(inside), gate(&["a.test"])).unwrap(), asker)
    });
    let (asker, known_id) = (&RESPONDER.1, &KNOWN_QUESTION[..2]);
    if input.starts_with(known_id) {
        return;
    }
    asker.send(input).unwrap();
    asker.send(KNOWN_QUESTION).unwrap();
    let mut bytes = [0; 2048];
    while !bytes.starts_with(known_id) {
        let length = match asker.recv(&mut bytes) {
            // libFuzzer's own alarm.
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => continue,
            received => received.unwrap(),
        };
        let answer = Packet::parse(&bytes[..length]).unwrap();
        let name = answer.questions[0].qname.to_string();
        let host = ctxbox_policy::hosts::HostName::parse(&name).map(|host| host.to_string()).unwrap_or_default();
        assert!(answer.answers.is_empty() || host == "a.test" || host.ends_with(".localhost"), "{name:?}");
    }
}
