use super::*;

fn list(entries: &[&str]) -> HostList {
    HostList::parse(entries.iter().copied()).unwrap()
}

#[test]
fn a_wildcard_matches_below_its_name_and_nothing_that_only_looks_like_it() {
    let hosts = list(&["*.example.com"]);
    for host in ["a.example.com", "a.b.example.com", "A.Example.COM."] {
        assert_eq!(hosts.rule_for(host, Some(443)).as_deref(), Some("*.example.com"), "{host}");
    }
    for host in ["example.com", "badexample.com", "a.example.com.test", "x.test\0.example.com", "x.test#.example.com"] {
        assert_eq!(hosts.rule_for(host, Some(443)), None, "{host:?}");
    }
}

#[test]
fn a_port_narrows_an_entry() {
    let hosts = list(&["example.org:8443", "[::1]:80", "example.net"]);
    assert!(hosts.rule_for("example.org", Some(8443)).is_some());
    assert!(hosts.rule_for("example.org", Some(443)).is_none());
    assert!(hosts.rule_for("::1", Some(80)).is_some());
    assert!(hosts.rule_for("[::1]", Some(81)).is_none());
    assert!(hosts.rule_for("example.net", Some(22)).is_some());
}

#[test]
fn a_denial_wins_over_every_entry() {
    let hosts = list(&["*", "a.example.com"]).except(list(&["*.example.com", "example.org:22"]));
    assert!(hosts.rule_for("a.example.com", Some(443)).is_none() && hosts.rule_for("example.org", Some(22)).is_none());
    assert!(hosts.rule_for("example.org", Some(443)).is_some() && hosts.rule_for("example.org", None).is_some());
}

#[test]
fn entries_are_read_as_users_type_them() {
    let hosts = list(&[" Example.ORG. ", "example.org", "bücher.example", "::1", "10.1.2.3/8:5432", "fd00::/8"]);
    let entries: Vec<_> = hosts.entries().collect();
    assert_eq!(entries, ["example.org", "xn--bcher-kva.example", "[::1]", "10.0.0.0/8:5432", "[fd00::/8]"]);
    assert_eq!(HostList::parse(entries.iter().map(String::as_str)).unwrap(), hosts);
}

#[test]
fn a_bad_entry_is_named_with_advice() {
    for (entry, advice) in [
        ("https://example.com/", "scheme"),
        ("example.com:0", "port"),
        ("example.com:https", "port"),
        ("api.*.example.com", "*.name"),
        ("example.com/path", "*.name"),
        ("", "*.name"),
    ] {
        let error = HostList::parse([entry]).unwrap_err().to_string();
        assert!(error.contains(entry) && error.contains(advice), "{error}");
    }
}

#[test]
fn only_an_address_a_range_or_localhost_names_an_address() {
    let address = "127.0.0.1:8080".parse().unwrap();
    for entry in ["127.0.0.1", "127.0.0.1:8080", "127.0.0.0/8", "localhost:8080", "0x7f.1"] {
        assert!(list(&[entry]).names_address(address), "{entry}");
    }
    assert!(!list(&["*", "example.org", "127.0.0.1:8081"]).names_address(address));
}

#[test]
fn a_list_covers_only_entries_that_allow_nothing_new() {
    let hosts = list(&["*.example.com", "example.org:443", "10.0.0.0/8"]);
    for entry in ["a.example.com:80", "*.a.example.com", "example.org:443", "10.1.0.0/16", "10.0.0.1"] {
        assert!(hosts.covers(entry), "{entry}");
    }
    for entry in ["example.com", "example.org", "*", "11.0.0.1", "not a host"] {
        assert!(!hosts.covers(entry), "{entry}");
    }
    assert!(list(&["*"]).covers("example.org"));
    assert!(!list(&["*"]).covers("127.0.0.1:22") && !list(&["*"]).covers("localhost"));
}
