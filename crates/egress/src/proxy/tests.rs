//! The protocols, spoken to an entrance on loopback. Every target is a listener that the test holds.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::*;
use crate::rule::{Client, Rule};
use crate::upstream::Upstream;
use ctxbox_policy::host::Host;
use ctxbox_policy::hosts::HostList;

struct Setup {
    entrance: Entrance,
    gate: Arc<Gate>,
    record: Arc<Record>,
    server: TcpListener,
    target: SocketAddr,
}

fn rule(entries: &[&str]) -> Rule {
    Rule::new(Client::Code, HostList::parse(entries.iter().copied()).unwrap(), false)
}

impl Setup {
    fn new() -> Self {
        let server = TcpListener::bind(ANY_LOOPBACK_PORT).unwrap();
        let target = server.local_addr().unwrap();
        let host = Host::from_variables([("HOME".to_owned(), "/nowhere".to_owned())]).unwrap();
        let gate = Gate::new(rule(&[&target.to_string()]), Upstream::of(&host).unwrap());
        let record = Arc::<Record>::default();
        Self { entrance: Entrance::on_host(gate.clone(), record.clone()).unwrap(), gate, record, server, target }
    }

    fn client(&self) -> TcpStream {
        let client = TcpStream::connect(self.entrance.address).unwrap();
        client.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        client
    }

    fn login(&self) -> String {
        let login = BASE64_STANDARD.encode(format!("any:{}", self.entrance.password().unwrap()));
        format!("Proxy-Authorization: Basic {login}\r\n")
    }

    fn connect(&self, headers: &str) -> (TcpStream, String) {
        let mut client = self.client();
        // The proxy may hang up on a request that is too long before it is all sent.
        client.write_all(format!("CONNECT {} HTTP/1.1\r\n{headers}\r\n", self.target).as_bytes()).ok();
        let head = read_head(&client);
        (client, head)
    }

    fn socks(&self, password: &str, port: u16) -> Vec<u8> {
        let mut client = self.client();
        let login = [&[5, 1, 2, 1, 1, b'u', password.len() as u8], password.as_bytes()].concat();
        let request = [&[5, 1, 0, 3, 9], &b"127.0.0.1"[..], &port.to_be_bytes()].concat();
        client.write_all(&login).unwrap();
        let mut answer = vec![0; 4];
        client.read_exact(&mut answer).unwrap();
        if answer[3] == 0 {
            client.write_all(&request).unwrap();
            client.take(2).read_to_end(&mut answer).unwrap();
        }
        answer
    }
}

fn read_head(stream: &TcpStream) -> String {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

fn is_closed(mut stream: &TcpStream) -> bool {
    stream.read(&mut [0]).map_or_else(|error| error.kind() == io::ErrorKind::ConnectionReset, |count| count == 0)
}

#[test]
fn on_the_host_both_protocols_need_the_password() {
    let setup = Setup::new();
    assert!(setup.connect("").1.starts_with("HTTP/1.1 407"));
    assert!(setup.connect("Proxy-Authorization: Basic YTpi\r\n").1.starts_with("HTTP/1.1 407"));
    assert!(setup.connect(&setup.login()).1.starts_with("HTTP/1.1 200"));
    let password = setup.entrance.password().unwrap();
    assert_eq!(setup.socks("wrong", setup.target.port()), [5, 2, 1, 1]);
    assert_eq!(setup.socks(password, setup.target.port()), [5, 2, 1, 0, 5, 0]);
    let unlisted = TcpListener::bind(ANY_LOOPBACK_PORT).unwrap();
    assert_eq!(setup.socks(password, unlisted.local_addr().unwrap().port()), [5, 2, 1, 0, 5, 2]);
}

#[test]
fn a_greeting_vouches_only_with_the_password() {
    let setup = Setup::new();
    for (password, is_served) in [(setup.entrance.password().unwrap(), true), ("wrong", false)] {
        let (mut client, greeting) = (setup.client(), Greeting { password: password.into(), errand: Errand::Proxy });
        let request = format!("CONNECT {} HTTP/1.1\r\n\r\n", setup.target);
        client.write_all(&[greeting.to_bytes(), request.into()].concat()).unwrap();
        assert_eq!(read_head(&client).starts_with("HTTP/1.1 200"), is_served);
    }
}

#[test]
fn each_request_on_a_connection_is_checked_and_carries_the_checked_host() {
    let setup = Setup::new();
    let mut client = setup.client();
    write!(client, "GET http://{}/a?b HTTP/1.1\r\nHost: other.test\r\n{}\r\n", setup.target, setup.login()).unwrap();
    let (mut served, _) = setup.server.accept().unwrap();
    assert_eq!(read_head(&served), format!("GET /a?b HTTP/1.1\nHost: {}", setup.target));
    served.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
    assert!(read_head(&client).starts_with("HTTP/1.1 204"));

    let unlisted = TcpListener::bind(ANY_LOOPBACK_PORT).unwrap();
    let address = unlisted.local_addr().unwrap();
    write!(client, "GET http://{address}/ HTTP/1.1\r\nHost: {}\r\n{}\r\n", setup.target, setup.login()).unwrap();
    assert!(read_head(&client).starts_with("HTTP/1.1 403"));
    assert_eq!(setup.record.refusals()[0].subject, address.to_string());
}

#[test]
fn a_failed_tunnel_says_why_in_its_status_line() {
    let setup = Setup::new();
    setup.gate.set_rule(rule(&["example.com"]));
    let head = setup.connect(&setup.login()).1;
    assert!(head.starts_with(&format!("HTTP/1.1 403 {} was refused: add", setup.target)), "{head}");
}

#[test]
fn headers_are_bounded() {
    let setup = Setup::new();
    let padded = |bytes| setup.connect(&format!("{}X: {}\r\n", setup.login(), "a".repeat(bytes))).1;
    assert!(padded(http::MAX_HEADER_BYTES / 2).starts_with("HTTP/1.1 200"));
    assert!(!padded(http::MAX_HEADER_BYTES * 4).contains("200"));
}

#[test]
fn a_connection_past_the_limit_waits_for_a_free_place() {
    let setup = Setup::new();
    let _taken = setup.gate.places().try_acquire_many_owned(gate::MAX_CONNECTIONS as u32 - 1).unwrap();
    let last = setup.client();
    let mut waiting = setup.client();
    waiting.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    waiting.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
    assert_eq!(read_head(&waiting), "");
    drop(last);
    waiting.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    assert!(read_head(&waiting).starts_with("HTTP/1.1 407"));
}

#[test]
fn a_tunnel_ends_when_its_host_leaves_the_rule_and_not_before() {
    let setup = Setup::new();
    let (mut client, _) = setup.connect(&setup.login());
    let (mut served, _) = setup.server.accept().unwrap();
    setup.gate.set_rule(rule(&[&setup.target.to_string(), "example.com"]));
    served.write_all(b"x").unwrap();
    client.read_exact(&mut [0]).unwrap();
    setup.gate.set_rule(rule(&["example.com"]));
    assert!(is_closed(&client));
}

#[test]
fn a_tunnel_ends_with_its_run() {
    let setup = Setup::new();
    let (client, head) = setup.connect(&setup.login());
    assert!(head.starts_with("HTTP/1.1 200"));
    drop(setup.entrance);
    assert!(is_closed(&client));
}

#[test]
fn each_form_of_a_request_that_libraries_send_is_served() {
    for (line, heard) in
        [("GET http://@?a", "GET /?a"), ("GET HTTP://me:pw@@", "GET /"), ("GET ws://@/chat", "GET /chat")]
    {
        let setup = Setup::new();
        let (before, after) = line.rsplit_once('@').unwrap();
        let mut client = setup.client();
        write!(client, "{before}{}{after} HTTP/1.0\r\n{}\r\n", setup.target, setup.login()).unwrap();
        assert!(read_head(&setup.server.accept().unwrap().0).starts_with(&format!("{heard} HTTP/1.")), "{line}");
    }
}

#[test]
fn an_upgraded_connection_carries_bytes_both_ways_and_is_counted() {
    let setup = Setup::new();
    let (mut client, upgrade) = (setup.client(), "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n");
    write!(client, "GET http://{}/ HTTP/1.1\r\n{}{upgrade}", setup.target, setup.login()).unwrap();
    let (mut served, _) = setup.server.accept().unwrap();
    assert!(read_head(&served).contains("Upgrade: websocket"));
    write!(served, "HTTP/1.1 101 Switching Protocols\r\n{upgrade}").unwrap();
    assert!(read_head(&client).starts_with("HTTP/1.1 101"));
    client.write_all(b"ping\n\n").unwrap();
    assert_eq!(read_head(&served), "ping");
    served.write_all(b"pong\n\n").unwrap();
    assert_eq!(read_head(&client), "pong");
    assert_eq!(setup.record.connections(), [(setup.target.to_string(), 1)].into());
}
