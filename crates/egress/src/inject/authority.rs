//! A certificate authority that only one session's code trusts. Its key never leaves this process's memory.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use ipnet::IpNet;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CidrSubnet, DnType, ExtendedKeyUsagePurpose, GeneralSubtree,
    IsCa, KeyPair, KeyUsagePurpose, NameConstraints,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

use crate::certificates::provider;
use ctxbox_policy::hosts::{HostList, HostName, LOCALHOST};

pub(super) struct Authority {
    pub hosts: HostList,
    issuer: CertifiedIssuer<'static, KeyPair>,
}

impl Authority {
    pub fn new(hosts: HostList) -> anyhow::Result<Self> {
        let mut params = CertificateParams::default();
        // Clients look an issuer up by its name, and a session may have several.
        params
            .distinguished_name
            .push(DnType::CommonName, format!("ctxbox session {}", hex::encode(crate::random(8)?)));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.name_constraints = Some(constraints(&hosts));
        Ok(Self { hosts, issuer: CertifiedIssuer::self_signed(params, KeyPair::generate()?)? })
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    pub fn certify(&self, host: &HostName) -> anyhow::Result<Arc<ServerConfig>> {
        // A forwarded port does not tell which name of this machine the client used.
        let names = match host.is_this_machine() {
            true => LOCALHOST.iter().map(ToString::to_string).chain(["localhost".into()]).collect(),
            false => vec![host.without_brackets()],
        };
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name.push(DnType::CommonName, "ctxbox proxy");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python refuses a certificate without it from 3.13 on.
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        let mut config = builder.with_no_client_auth().with_single_cert(chain, key.into())?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        // Each connection has a configuration of its own, so none could be resumed.
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

/// RFC 5280, 4.2.1.10. A kind of name with no permitted entry would be unconstrained.
fn constraints(hosts: &HostList) -> NameConstraints {
    let (mut names, mut ranges) = hosts.domains_and_ranges();
    if hosts.allows(&HostName::Name("localhost".into()), None) {
        names.push("localhost".into());
        ranges.extend(LOCALHOST.map(IpNet::from));
    }
    if names.is_empty() {
        names.push("invalid".into());
    }
    if ranges.is_empty() {
        ranges.extend([
            IpNet::from(std::net::IpAddr::V4(Ipv4Addr::UNSPECIFIED)),
            IpNet::V6(Ipv6Addr::UNSPECIFIED.into()),
        ]);
    }
    let subnet =
        |range: IpNet| GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(range.addr(), range.prefix_len()));
    let permitted_subtrees =
        names.into_iter().map(GeneralSubtree::DnsName).chain(ranges.into_iter().map(subnet)).collect();
    NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() }
}

#[cfg(test)]
mod tests {
    use rustls::pki_types::ServerName;
    use rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConnection};

    use super::*;

    fn is_accepted(authority: &Authority, name: &str) -> bool {
        let mut roots = RootCertStore::empty();
        roots.add(authority.issuer.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
        let config = Arc::new(builder.with_root_certificates(roots).with_no_client_auth());
        let mut client = ClientConnection::new(config, ServerName::try_from(name.to_owned()).unwrap()).unwrap();
        let mut server = ServerConnection::new(authority.certify(&HostName::parse(name).unwrap()).unwrap()).unwrap();
        let (mut hello, mut answer) = (Vec::new(), Vec::new());
        client.write_tls(&mut hello).unwrap();
        server.read_tls(&mut &hello[..]).unwrap();
        server.process_new_packets().unwrap();
        server.write_tls(&mut answer).unwrap();
        client.read_tls(&mut &answer[..]).unwrap();
        client.process_new_packets().is_ok() && !client.is_handshaking()
    }

    #[test]
    fn an_authority_vouches_only_for_its_hosts() {
        let of = |entry| Authority::new(HostList::parse([entry]).unwrap()).unwrap();
        let (names, local) = (of("*.a.test:443"), of("127.0.0.1:8443"));
        assert!(
            is_accepted(&names, "api.a.test") && is_accepted(&local, "localhost") && is_accepted(&local, "127.0.0.1")
        );
        for other in ["b.test", "203.0.113.7"] {
            assert!(!is_accepted(&names, other) && !is_accepted(&local, other), "{other}");
        }
    }
}
