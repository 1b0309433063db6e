//! A made-up internet, for tests that need names, public addresses or the ports 80 and 443.
//!
//! The test runs again in network and mount namespaces of its own, which have no way out. Names come from a name
//! server that the test runs, and lead to a range reserved for documentation.

use std::net::{Ipv4Addr, UdpSocket};
use std::process::Command;
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rustls::ServerConfig;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};

use super::mock::{Mock, Request};
use crate::harness::World;

const INSIDE: &str = "CTXBOX_TEST_HAS_OWN_NETWORK";
const SET_UP: &str = r#"PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && ip route add local 203.0.113.0/24 dev lo &&
    ip route add local 10.9.0.0/24 dev lo && mount --bind "$1" /etc/resolv.conf && shift && exec "$@""#;

pub struct Internet {
    names: Arc<Mutex<Vec<(String, Ipv4Addr)>>>,
    asked: Arc<Mutex<Vec<String>>>,
    authority: CertifiedIssuer<'static, KeyPair>,
}

pub fn with_internet(test: impl FnOnce(&Internet)) {
    if std::env::var_os(INSIDE).is_some() {
        return test(&Internet::start());
    }
    let resolver = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&resolver, "nameserver 127.0.0.1\nsearch corp.test\n").unwrap();
    let flags = if nix::unistd::geteuid().is_root() { "-nm" } else { "-rnm" };
    let mut command = Command::new("unshare");
    command.args([flags, "sh", "-c", SET_UP, "sh"]).arg(resolver.path()).arg(std::env::current_exe().unwrap());
    let output = command.args(["--exact", std::thread::current().name().unwrap()]).env(INSIDE, "1").output().unwrap();
    crate::harness::Reply::from(output).holds("test result: ok. 1 passed");
}

impl Internet {
    fn start() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.distinguished_name.push(DnType::CommonName, "Test authority");
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let internet = Self { names: Arc::default(), asked: Arc::default(), authority };
        let (names, asked, socket) =
            (internet.names.clone(), internet.asked.clone(), UdpSocket::bind("127.0.0.1:53").unwrap());
        std::thread::spawn(move || {
            let mut bytes = [0; 1500];
            while let Ok((length, asker)) = socket.recv_from(&mut bytes) {
                let query = Packet::parse(&bytes[..length]).unwrap();
                let question = query.questions[0].clone();
                asked.lock().unwrap().push(question.qname.to_string());
                let mut reply = query.into_reply();
                reply.set_flags(PacketFlag::AUTHORITATIVE_ANSWER | PacketFlag::RECURSION_AVAILABLE);
                match names.lock().unwrap().iter().find(|(name, _)| *name == question.qname.to_string()) {
                    Some((_, address)) if question.qtype == QTYPE::TYPE(TYPE::A) => {
                        reply.answers.push(ResourceRecord::new(
                            question.qname,
                            CLASS::IN,
                            0,
                            RData::A((*address).into()),
                        ));
                    }
                    Some(_) => {}
                    None => *reply.rcode_mut() = RCODE::NameError,
                }
                socket.send_to(&reply.build_bytes_vec().unwrap(), asker).unwrap();
            }
        });
        internet
    }

    pub fn name(&self, name: &str, address: Ipv4Addr) {
        self.names.lock().unwrap().push((name.to_owned(), address));
    }

    /// Serves `name` at a public address of its own, over TLS if the port is 443.
    pub fn site(&self, name: &str, port: u16, answer: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static) -> Mock {
        self.service(name, port, move |request| answer(request.target()))
    }

    pub fn service(&self, name: &str, port: u16, answer: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static) -> Mock {
        let address = Ipv4Addr::new(203, 0, 113, 1 + self.names.lock().unwrap().len() as u8);
        self.name(name, address);
        let tls = (port == 443).then(|| self.tls(name));
        Mock::serving(&format!("{address}:{port}"), tls, move |request, stream| {
            drop(stream.write_all(&answer(request)))
        })
    }

    pub fn was_asked_about(&self, name: &str) -> bool {
        self.asked.lock().unwrap().iter().any(|asked| asked.contains(name))
    }

    /// A user whose tools trust this internet's authority.
    pub fn world(&self) -> World {
        let mut world = World::new();
        let file = world.write("~/company/ca.pem", self.authority.pem());
        for name in [
            "SSL_CERT_FILE",
            "REQUESTS_CA_BUNDLE",
            "NODE_EXTRA_CA_CERTS",
            "npm_config_cafile",
            "GIT_SSL_CAINFO",
            "CARGO_HTTP_CAINFO",
            "AWS_CA_BUNDLE",
        ] {
            world.set(name, &file);
        }
        world
    }

    pub fn tls(&self, name: &str) -> Arc<ServerConfig> {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(&key, &self.authority).unwrap();
        #[expect(deprecated, reason = "ring is the provider this crate is built with")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        Arc::new(
            config.with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap()).unwrap(),
        )
    }
}
