//! DNS, where no name server is in the run's reach. No question leaves the machine.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use super::{Answer, Broker, Caller, Result, errno};
use crate::greeting::{Errand, Greeting, Proxy};
use crate::{Refused, sys};

/// How long one socket is served. A resolver then sees it closed, and takes another.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_MESSAGE_BYTES: usize = 1232;

impl Broker {
    /// Swaps code's socket for one that leads here. The proxy answers its questions. Without a proxy, the first one only
    /// shows which host code wanted.
    pub(super) fn take_lookups(&self, caller: &Caller) -> Result<Answer> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let (ours, theirs) = net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
        self.add_thread().map_err(errno)?;
        let slot = sys::Slot::Replacing(caller.arguments[0] as RawFd);
        sys::add_descriptor(self.parts.listener.as_fd(), caller.id, theirs.as_fd(), slot, true)?;
        drop(theirs);
        self.send(caller.id, Answer::Done)?;
        let deadline = Instant::now() + PATIENCE;
        while let Some(question) = self.next_question(&ours, deadline) {
            let Some(proxy) = &self.setup.proxy else {
                name_asked(&question).map(|name| self.refuse(Refused::Lookup(name), Errno::NETUNREACH));
                break;
            };
            let Ok(answer) = ask(proxy, question) else { break };
            let _ = net::send(&ours, &answer, SendFlags::NOSIGNAL);
        }
        Ok(Answer::Sent)
    }

    fn next_question(&self, socket: &OwnedFd, deadline: Instant) -> Option<Vec<u8>> {
        let mut question = [0; MAX_MESSAGE_BYTES];
        while Instant::now() < deadline {
            let _ = self.interruptibly(|| Ok(poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], 100_u16)));
            match net::recv(socket, &mut question, RecvFlags::empty()) {
                Err(Errno::AGAIN) => {}
                Ok((length @ 1.., _)) => return Some(question[..length].into()),
                _ => break,
            }
        }
        None
    }
}

fn ask(proxy: &Proxy, question: Vec<u8>) -> io::Result<Vec<u8>> {
    let mut stream = TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, proxy.port).into(), PATIENCE)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(&Greeting { password: proxy.password.clone(), errand: Errand::Lookup(question) }.to_bytes())?;
    let mut answer = Vec::new();
    stream.take(MAX_MESSAGE_BYTES as u64).read_to_end(&mut answer).map(|_| answer)
}

/// After a header of 12 bytes, each label has its length before it (RFC 1035, 4.1.2).
fn name_asked(question: &[u8]) -> Option<String> {
    let (mut rest, mut labels) = (question.get(12..)?, Vec::new());
    while let [length @ 1..64, after @ ..] = rest {
        let label;
        (label, rest) = after.split_at_checked(usize::from(*length))?;
        let is_plain = label.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(byte));
        labels.push(str::from_utf8(label).ok().filter(|_| is_plain)?);
    }
    (!labels.is_empty()).then(|| labels.join(".").to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_name_is_taken_from_a_question() {
        let asked = |name: &[u8]| name_asked(&[&[0; 12], name].concat());
        assert_eq!(asked(b"\x03API\x07example\x00\x00\x01").as_deref(), Some("api.example"));
        assert_eq!([asked(b"\x03a b\x00"), asked(b"\x09short"), asked(b"\x00"), name_asked(b"")], [const { None }; 4]);
    }
}
