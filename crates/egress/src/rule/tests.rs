//! Nothing here dials: names resolve through a script, and a route is only inspected.

use std::collections::VecDeque;

use hyper_util::client::proxy::matcher::Matcher;

use super::*;

const OWN_ADDRESS: &str = "198.51.100.9";

/// Gives each answer once, in order.
struct Scripted(Mutex<VecDeque<Vec<IpAddr>>>);

impl Resolver for Scripted {
    fn resolve(&self, _: &str) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> {
        let answer = self.0.lock().unwrap().pop_front().expect("the resolver was not to be asked");
        async { Ok(answer) }.boxed()
    }

    fn own_addresses(&self) -> io::Result<Vec<IpAddr>> {
        Ok(vec![OWN_ADDRESS.parse().unwrap()])
    }
}

fn rule(client: Client, entries: &[&str], answers: &[&[&str]]) -> Rule {
    let answers = answers.iter().map(|answer| answer.iter().map(|address| address.parse().unwrap()).collect());
    Rule::new(client, HostList::parse(entries.iter().copied()).unwrap(), false)
        .with_resolver(Arc::new(Scripted(Mutex::new(answers.collect()))))
}

fn strict(rule: Rule) -> Rule {
    Rule { public_only: true, ..rule }
}

fn route_via(rule: &Rule, host: &str, port: u16, upstream: Option<Intercept>) -> Result<Vec<String>, String> {
    let route = rule.route(&Target::new(host, port).unwrap(), upstream).now_or_never().unwrap();
    route.map(|route| route.addresses.iter().map(SocketAddr::to_string).collect()).map_err(|error| error.to_string())
}

fn route(rule: &Rule, host: &str, port: u16) -> Result<Vec<String>, String> {
    route_via(rule, host, port, None)
}

#[test]
fn an_unlisted_name_never_reaches_the_resolver() {
    let refusal = route(&rule(Client::Code, &["a.test"], &[]), "b.test", 443).unwrap_err();
    assert_eq!(refusal, "b.test:443 was refused: add \"b.test\" to network.allow");
    assert!(
        route(&rule(Client::Fetch, &[], &[]), "b.test", 8443).unwrap_err().contains("\"b.test:8443\" to fetch.allow")
    );
}

#[test]
fn a_name_that_rebinds_is_judged_by_each_answer_and_routed_to_the_one_checked() {
    let rule = rule(Client::Code, &["a.test"], &[&["203.0.113.7"], &["127.0.0.1"]]);
    assert_eq!(route(&rule, "a.test", 443).unwrap(), ["203.0.113.7:443"]);
    assert!(route(&rule, "a.test", 443).unwrap_err().contains("add \"127.0.0.1:443\" to network.allow"));
}

#[test]
fn code_reaches_a_private_address_only_if_that_address_is_listed() {
    for address in ["127.0.0.1", "10.0.0.5", "fd12::1", "::ffff:10.0.0.5", OWN_ADDRESS] {
        assert!(route(&rule(Client::Code, &["*"], &[&[address]]), "a.test", 80).is_err(), "{address}");
        assert!(route(&rule(Client::Code, &["*"], &[]), address, 80).is_err(), "{address}");
        let listed = address.trim_start_matches("::ffff:");
        assert!(route(&rule(Client::Code, &["a.test", listed], &[&[address]]), "a.test", 80).is_ok(), "{address}");
        assert!(route(&rule(Client::Fetch, &["*"], &[&[address]]), "a.test", 80).is_ok(), "{address}");
    }
}

#[test]
fn one_private_answer_among_public_ones_refuses_the_name() {
    assert!(route(&rule(Client::Code, &["a.test"], &[&["203.0.113.7", "10.0.0.5"]]), "a.test", 80).is_err());
    let picked = rule(Client::Code, &["a.test", "10.0.0.5"], &[&["fd12::1", "10.0.0.5"]]);
    assert_eq!(route(&picked, "a.test", 80).unwrap(), ["10.0.0.5:80"]);
}

#[test]
fn metadata_link_local_and_multicast_are_refused_even_when_listed() {
    for client in [Client::Code, Client::Fetch] {
        for address in ["169.254.169.254", "::ffff:169.254.169.254", "fd00:ec2::254", "224.0.0.1", "0.0.0.0"] {
            let rule = rule(client, &["*", address], &[&[address]]);
            assert!(route(&rule, address, 80).unwrap_err().contains("never reachable"), "{address}");
            assert!(route(&rule, "a.test", 80).unwrap_err().contains("never reachable"), "{address}");
        }
        for spelling in ["2852039166", "0xa9.0xfe.0xa9.0xfe", "Metadata.Google.Internal."] {
            assert!(route(&rule(client, &["*"], &[]), spelling, 80).unwrap_err().contains("never reachable"));
        }
    }
}

#[test]
fn strict_mode_refuses_private_addresses_to_both_clients_whatever_is_listed() {
    for client in [Client::Code, Client::Fetch] {
        let rule = strict(rule(client, &["*", "127.0.0.1", "10.0.0.5"], &[&["10.0.0.5"], &["203.0.113.7"]]));
        for host in ["127.0.0.1", "localhost", "app.localhost", "a.test"] {
            assert!(route(&rule, host, 80).unwrap_err().contains("CTX_FETCH_STRICT"), "{host}");
        }
        assert!(route(&rule, "b.test", 80).is_ok());
    }
}

#[test]
fn a_reserved_address_is_refused_under_every_spelling() {
    reserve("127.0.0.1:7".parse().unwrap());
    reserve("0.0.0.0:9".parse().unwrap());
    let rule = rule(Client::Fetch, &["*"], &[]);
    for (host, port) in
        [("127.0.0.1", 7), ("localhost", 7), ("::ffff:127.0.0.1", 7), ("127.0.0.2", 9), (OWN_ADDRESS, 9)]
    {
        assert!(route(&rule, host, port).unwrap_err().contains("own server"), "{host}");
    }
    assert!(route(&rule, "127.0.0.1", 8).is_ok());
}

#[test]
fn an_upstream_proxy_may_resolve_a_name_but_does_not_excuse_a_known_address() {
    let upstream = || Matcher::builder().all("http://proxy.test").build().intercept(&"http://a.test".parse().unwrap());
    let rule = rule(Client::Code, &["a.test"], &[&[], &[], &["10.0.0.5"], &[]]);
    assert!(route(&rule, "a.test", 80).unwrap_err().contains("cannot resolve"));
    assert!(route_via(&rule, "a.test", 80, upstream()).unwrap().is_empty());
    assert!(route_via(&rule, "a.test", 80, upstream()).unwrap_err().contains("10.0.0.5"));
    assert!(route_via(&strict(rule), "a.test", 80, upstream()).unwrap_err().contains("CTX_FETCH_STRICT"));
}

#[test]
fn with_private_addresses_listed_the_fetch_tool_is_held_as_code_is() {
    let rule = rule(Client::Fetch, &["*", "10.0.0.6"], &[&["10.0.0.5"], &["10.0.0.6"], &["203.0.113.7"]]);
    let rule = Rule { private: PrivateAddresses::Listed, ..rule };
    assert!(route(&rule, "a.test", 80).unwrap_err().contains("add \"10.0.0.5:80\" to fetch.allow"));
    assert!(route(&rule, "b.test", 80).is_ok() && route(&rule, "c.test", 80).is_ok());
    assert!(route(&rule, "localhost", 80).is_err() && route(&rule, OWN_ADDRESS, 80).is_err());
}

#[test]
fn the_user_is_asked_only_about_what_a_yes_would_open() {
    let mut rule = Rule { asks: true, ..rule(Client::Code, &["listed.test"], &[]) };
    rule.hosts = rule.hosts.except(HostList::parse_denials(["denied.test"]).unwrap());
    let question = |host, port| rule.question_for(&Target::new(host, port).unwrap());
    assert_eq!(question("a.test", 443).unwrap(), "a.test");
    assert_eq!(question("a.test", 5432).unwrap(), "a.test:5432");
    assert_eq!(question("203.0.113.7", 443).unwrap(), "203.0.113.7:443");
    for host in [
        "listed.test",
        "denied.test",
        "localhost",
        "a.localhost",
        "nas",
        "10.0.0.5",
        "169.254.169.254",
        "metadata.goog",
        OWN_ADDRESS,
    ] {
        assert_eq!(question(host, 80), None, "{host}");
    }
}
