//! A small HTTP server that records what it is asked.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub trait Stream: Read + Write {}
impl<T: Read + Write> Stream for T {}

pub struct Request {
    /// The request line and the headers.
    pub head: String,
    pub body: Vec<u8>,
}

impl Request {
    pub fn method(&self) -> &str {
        self.head.split(' ').next().unwrap_or_default()
    }

    pub fn target(&self) -> &str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> &str {
        let mut fields = self.head.lines().skip(1).filter_map(|line| line.split_once(':'));
        fields.find(|(given, _)| given.eq_ignore_ascii_case(name)).map_or("", |(_, value)| value.trim())
    }
}

pub struct Mock {
    pub address: SocketAddr,
    heads: Arc<Mutex<Vec<String>>>,
    connections: Arc<AtomicUsize>,
}

impl Mock {
    /// On loopback. `answer` turns a request's target, such as `/page`, into a whole response.
    pub fn new(answer: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::at("127.0.0.1:0", None, answer)
    }

    pub fn page(content_type: &'static str, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        Self::new(move |_| ok(content_type, &body))
    }

    pub fn at(
        address: &str,
        tls: Option<Arc<ServerConfig>>,
        answer: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        // A client that has seen enough may hang up.
        Self::streaming(address, tls, move |target, stream| drop(stream.write_all(&answer(target))))
    }

    pub fn streaming(
        address: &str,
        tls: Option<Arc<ServerConfig>>,
        serve: impl Fn(&str, &mut dyn Stream) + Send + Sync + 'static,
    ) -> Self {
        Self::serving(address, tls, move |request, stream| serve(request.target(), stream))
    }

    pub fn serving(
        address: &str,
        tls: Option<Arc<ServerConfig>>,
        serve: impl Fn(&Request, &mut dyn Stream) + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).unwrap();
        let mock = Self { address: listener.local_addr().unwrap(), heads: Arc::default(), connections: Arc::default() };
        let (heads, connections, serve) = (mock.heads.clone(), mock.connections.clone(), Arc::new(serve));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                let (heads, serve, tls) = (heads.clone(), serve.clone(), tls.clone());
                std::thread::spawn(move || {
                    let mut stream: Box<dyn Stream> = match tls {
                        Some(config) => Box::new(StreamOwned::new(ServerConnection::new(config).unwrap(), stream)),
                        None => Box::new(stream),
                    };
                    let request = read_request(&mut stream);
                    heads.lock().unwrap().push(request.head.clone());
                    serve(&request, &mut stream);
                });
            }
        });
        mock
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    /// The request lines and headers so far.
    pub fn heard(&self) -> String {
        self.heads.lock().unwrap().join("\n\n")
    }
}

fn read_request(stream: &mut dyn Stream) -> Request {
    let mut reader = BufReader::new(stream);
    let lines: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut request = Request { head: lines.join("\n"), body: Vec::new() };
    if request.header("transfer-encoding") == "chunked" {
        request.body = read_chunks(&mut reader);
    } else {
        drop(reader.take(request.header("content-length").parse().unwrap_or(0)).read_to_end(&mut request.body));
    }
    request
}

pub fn read_chunks(reader: &mut impl BufRead) -> Vec<u8> {
    let mut body = Vec::new();
    while let Some(Ok(line)) = reader.lines().next() {
        let size = u64::from_str_radix(&line, 16).unwrap();
        reader.take(size).read_to_end(&mut body).unwrap();
        reader.skip_until(b'\n').unwrap();
        if size == 0 {
            break;
        }
    }
    body
}

/// `headers` ends with a line break, unless it is empty.
pub fn response(status: &str, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    let head = format!("HTTP/1.1 {status}\r\n{headers}Content-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

pub fn ok(content_type: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    response("200 OK", &format!("Content-Type: {content_type}\r\n"), body)
}

pub fn redirect(to: &str) -> Vec<u8> {
    response("302 Found", &format!("Location: {to}\r\n"), "")
}
