//! One command on a keeper's socket: a line of JSON goes in, and frames come back until one says how it ended.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use anyhow::Context;
use rustix::net::{RecvFlags, recv};

use crate::tools::shell::{Ending, Listener, Request};
use ctxbox_run::Stream;

/// A frame is one of these, its length as four bytes, and its content.
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const ENDING: u8 = 3;

/// Sends the command, and copies its output to this process's own.
pub fn ask(mut socket: UnixStream, request: &Request) -> anyhow::Result<Ending> {
    writeln!(socket, "{}", serde_json::to_string(request)?)?;
    let mut frames = BufReader::new(socket);
    loop {
        let mut head = [0; 5];
        frames.read_exact(&mut head).context("the process that ran this command has ended")?;
        let [kind, length @ ..] = head;
        let mut content = frames.by_ref().take(u32::from_le_bytes(length).into());
        match kind {
            STDOUT => io::copy(&mut content, &mut io::stdout()).and_then(|_| io::stdout().flush())?,
            STDERR => io::copy(&mut content, &mut io::stderr()).map(drop)?,
            _ => return Ok(serde_json::from_reader(content)?),
        }
    }
}

/// The keeper's end.
pub struct Asker(pub UnixStream);

impl Asker {
    pub fn request(&self) -> anyhow::Result<Request> {
        let mut line = String::new();
        BufReader::new(&self.0).read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    /// A failure means that the asker has gone, which the next tick finds.
    fn send(&mut self, kind: u8, content: &[u8]) {
        self.0.write_all(&[&[kind][..], &(content.len() as u32).to_le_bytes(), content].concat()).ok();
    }
}

impl Listener for Asker {
    fn output(&mut self, stream: Stream, data: &[u8]) {
        self.send(if stream == Stream::Stdout { STDOUT } else { STDERR }, data);
    }

    fn end(&mut self, ending: Ending) {
        self.send(ENDING, &serde_json::to_vec(&ending).unwrap_or_default());
    }

    /// It sends nothing after its request, so anything but "try again" is its end.
    fn has_gone(&self) -> bool {
        recv(&self.0, &mut [0; 1], RecvFlags::DONTWAIT).err() != Some(rustix::io::Errno::AGAIN)
    }
}
