//! Credential files, `requests` rules, and requests to an injected credential's host, which is a server in this process.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::LazyLock;
use std::time::Duration;

use ctxbox_egress::{Egress, Grant};
use ctxbox_policy::credentials::RequestRule;
use ctxbox_policy::{Capabilities, Tier};

use crate::world::World;
use crate::{stretched, with_knob};

const SECRET: &str = "9f1c7be04a6d35e8821b";
const KEY_LINE: &str = "secret_access_key = ";

/// Injects `~/.own`. Each redirect in the grant leads to one of the definition's hosts, and nowhere else.
fn inject(world: &World, file: &[u8], definition: &str) -> Grant {
    fs::create_dir_all(world.home.join(".config/ctxbox")).unwrap();
    let policy =
        format!("credentials.inject = ['own']\ncredentials.define.own = {{ files = ['~/.own'], {definition} }}");
    fs::write(world.home.join(".config/ctxbox/policy.toml"), policy).unwrap();
    fs::write(world.home.join(".own"), file).unwrap();
    let (workspace, can) = (&world.call.workspace, Capabilities::of(Tier::Landlock, true));
    Egress::default().open(&workspace.host, &workspace.policy().unwrap(), can, None).unwrap()
}

/// Whatever else a file holds, the copy for code lacks the secret.
pub fn files(input: &[u8]) {
    static WORLD: LazyLock<World> = LazyLock::new(World::create);
    let (knob, rest) = with_knob(input);
    let keys = ["", ", secret_keys = ['secret_access_key']"][knob % 2];
    let file = [&stretched(rest, 20), format!("\n{KEY_LINE}{SECRET}\n").as_bytes()].concat();
    for (_, copy) in inject(&WORLD, &file, &format!("hosts = ['a.test']{keys}")).home_files {
        assert!(!String::from_utf8_lossy(&copy).contains(SECRET));
    }
}

/// A rule for one folder allows nothing that a URL's parser would resolve to another.
pub fn requests(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let (rule, path) = text.split_once('\n').unwrap_or((&text, &text));
    if let Ok(rule) = RequestRule::parse(rule) {
        assert!(!rule.allows("GET", &format!("{path}/../x")));
    }
    static FOLDER: LazyLock<RequestRule> = LazyLock::new(|| RequestRule::parse("GET /v1/**").unwrap());
    let path = format!("/v1/{path}");
    if path.bytes().all(|byte| byte.is_ascii_graphic() && !b"?#".contains(&byte)) && FOLDER.allows("GET", &path) {
        assert!(url::Url::parse(&format!("https://a.test{path}")).unwrap().path().starts_with("/v1/"));
    }
}

/// A server that sends each request's head back never shows code the real value. `\x02` stands for the stand-in.
pub fn injection(input: &[u8]) {
    static GRANTS: LazyLock<[Grant; 2]> = LazyLock::new(|| {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let shared = format!("secret_keys = ['secret_access_key'], hosts = ['{}']", server.local_addr().unwrap());
        std::thread::spawn(move || server.incoming().flatten().for_each(echo));
        let file = format!("{KEY_LINE}{SECRET}");
        ["", ", signature = 'aws'"].map(|more| inject(&World::create(), file.as_bytes(), &format!("{shared}{more}")))
    });
    let (knob, rest) = with_knob(input);
    let grant = &GRANTS[knob % 2];
    let headers = rest.split(|byte| *byte == 2).collect::<Vec<_>>().join(&grant.home_files[0].1[KEY_LINE.len()..]);
    let mut client = TcpStream::connect(("127.0.0.1", grant.loopback_redirects[0].1)).unwrap();
    // The input may announce a body that never comes.
    client.set_read_timeout(Some(Duration::from_millis(200))).unwrap();
    let request = [&b"GET / HTTP/1.1\r\nConnection: close\r\nAuthorization: "[..], &headers, b"\r\n\r\n"].concat();
    let mut answer = Vec::new();
    drop(client.write_all(&request).and_then(|()| client.read_to_end(&mut answer)));
    assert!(!String::from_utf8_lossy(&answer).contains(SECRET));
}

fn echo(mut stream: TcpStream) {
    let lines = BufReader::new(&stream).split(b'\n').map_while(Result::ok).take_while(|line| line.len() > 1);
    let head = lines.collect::<Vec<_>>().concat();
    drop(stream.write_all(&[&b"HTTP/1.0 200 OK\r\n\r\n"[..], &head].concat()));
}
