//! Code has sockets among the session's own processes, and no others.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use rustix::net::{AddressFamily, SocketType};
use serde_json::json;

use super::{confined_python, python};
use crate::harness::eventually;
use crate::sandbox::{both_tiers, landlock_world};

#[test]
fn a_run_talks_to_itself_over_each_kind_of_socket() {
    let code = r#"
for family, address in (socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_INET, ("", 0)), (socket.AF_UNIX, "lib/own.sock"), \
        (socket.AF_UNIX, os.environ["TMPDIR"] + "/own.sock"), (socket.AF_UNIX, "\0own"):
    server, client = socket.socket(family), socket.socket(family)
    server.bind(address); server.listen()
    assert address[0] in ("", "\0", "127.0.0.1") or os.path.samefile(address, server.getsockname())
    client.connect(address if family == socket.AF_UNIX else ("localhost", server.getsockname()[1]))
    client.send(b"+"); print(server.accept()[0].recv(1).decode(), end="")
probe = socket.socket(); probe.bind(("127.0.0.1", 0)); free = probe.getsockname(); probe.close()
socket.socket().bind(free); print(" port is free again")"#;
    for world in both_tiers() {
        confined_python(&world, code).holds("+++++ port is free again").lacks("sandbox:");
    }
}

#[test]
fn a_jobs_server_is_reached_by_its_session_and_no_other() {
    let serve = "server = socket.create_server(('127.0.0.1', 0))\n\
                 open('lib/port', 'w').write(f'{server.getsockname()[1]}\\n')\n\
                 while True: server.accept()[0].send(b'served\\n')";
    for world in both_tiers() {
        let mut server = world.server();
        server.call("ctx_execute", json!({"language": "shell", "code": python(&world, serve), "background": true}));
        assert!(eventually(|| world.read("lib/port").ends_with('\n')));
        let ask = "head -1 < /dev/tcp/127.0.0.1/$(cat lib/port)";
        server.shell(ask).holds("served");
        assert!(world.server().shell(ask).lacks("served").is_error);
    }
}

#[test]
fn a_socket_that_the_host_opens_in_the_project_during_a_run_is_out_of_reach() {
    let code = "while not os.path.exists('lib/host.sock'): open('lib/begun', 'w').close()\n\
                print('connected' if socket.socket(socket.AF_UNIX).connect_ex('lib/host.sock') == 0 else 'refused')";
    for world in both_tiers() {
        let (mut server, program) = (world.server(), python(&world, code));
        let request = server.start("ctx_execute", json!({"language": "shell", "code": program}));
        assert!(eventually(|| world.path("lib/begun").exists()));
        let _service = UnixListener::bind(world.path("lib/host.sock")).unwrap();
        server.finish(request).holds("refused\n").holds("sandbox: lib/host.sock");
        world.bash(&program).holds("connected");
    }
}

/// Without a network of its own, a run shares the host's loopback.
#[test]
fn a_service_of_the_host_is_neither_reached_by_a_side_door_nor_stood_in_for() {
    let world = landlock_world();
    let service = TcpListener::bind("127.0.0.1:0").unwrap();
    let code = format!(
        r#"
address = ("127.0.0.1", {})
def share():
    beside = socket.socket(); beside.bind(("127.0.0.2", address[1]))
for name, act in ("fast", lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, address)), ("share", share), \
        ("mapped", lambda: socket.socket(socket.AF_INET6).connect(("::ffff:127.0.0.1", address[1]))), \
        ("any", lambda: socket.socket().connect(("0.0.0.0", address[1]))), \
        ("datagram", lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", address)):
    try: act(); print(name, end=" ")
    except OSError: pass
print("tried")"#,
        service.local_addr().unwrap().port()
    );
    assert!(confined_python(&world, &code).text.starts_with("tried"));
    world.bash(&python(&world, &code)).holds("fast share mapped any datagram tried");
}

#[test]
fn a_datagram_socket_takes_no_services_port_and_joins_no_group() {
    let code = r#"
def shared():
    made = socket.socket(type=socket.SOCK_DGRAM); made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1); return made
join = lambda: shared().setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, bytes([239, 1, 2, 3, 127, 0, 0, 1]))
for name, act in ("shared", lambda: shared().bind(("127.0.0.1", int(sys.argv[1])))), ("joined", join):
    try: act(); print(name, end=" ")
    except OSError: pass
print("tried", socket.if_nameindex()[0])"#;
    let (world, service) =
        (landlock_world(), rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None).unwrap());
    rustix::net::sockopt::set_socket_reuseaddr(&service, true).unwrap();
    rustix::net::bind(&service, &std::net::SocketAddr::from(([127, 0, 0, 1], 0))).unwrap();
    let service = std::net::UdpSocket::from(service);
    let program = format!("{} {}", python(&world, code), service.local_addr().unwrap().port());
    assert!(crate::sandbox::confined(&world, &program).text.starts_with("tried (1, 'lo')"));
    world.bash(&program).holds("shared joined tried");
}

#[test]
fn a_server_on_every_address_listens_on_loopback_alone() {
    let code = "server = socket.create_server(('', 0))\n\
                device = lambda: server.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16)\n\
                libc.setsockopt(server.fileno(), socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b'', 0)\n\
                print(device())";
    let world = landlock_world();
    confined_python(&world, code).holds("b'lo");
    world.bash(&python(&world, code)).holds("b''");
}
