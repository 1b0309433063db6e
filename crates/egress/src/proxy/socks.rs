//! The server side of SOCKS5 (RFC 1928), with its password method (RFC 1929). Only CONNECT is offered.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{GREETING_TIMEOUT, Password, Visit};
use crate::rule::{ConnectError, Target};

pub(super) const VERSION: u8 = 5;
const NO_PASSWORD: u8 = 0;
const PASSWORD: u8 = 2;
const NO_METHOD: u8 = 0xff;
const PASSWORD_VERSION: u8 = 1;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

#[derive(Clone, Copy)]
enum Outcome {
    Connected = 0,
    NotAllowed = 2,
    Unreachable = 4,
    UnknownCommand = 7,
    UnknownAddress = 8,
}

pub(super) async fn serve(visit: Visit, password: &Password, mut client: TcpStream) -> io::Result<()> {
    let greeting = async {
        log_in(password, &mut client).await?;
        read_request(&mut client).await
    };
    let target = match tokio::time::timeout(GREETING_TIMEOUT, greeting).await?? {
        Ok(target) => target,
        Err(outcome) => return reply(&mut client, outcome).await,
    };
    match visit.tunnel(&target).await {
        Ok(tunnel) => {
            reply(&mut client, Outcome::Connected).await?;
            visit.relay(client, tunnel).await;
            Ok(())
        }
        Err(ConnectError::Refused(_)) => reply(&mut client, Outcome::NotAllowed).await,
        Err(_) => reply(&mut client, Outcome::Unreachable).await,
    }
}

async fn log_in(password: &Password, client: &mut TcpStream) -> io::Result<()> {
    client.read_u8().await?;
    let method = if password.accepts(None) { NO_PASSWORD } else { PASSWORD };
    let mut accepted = read_counted(client).await?.contains(&method);
    client.write_all(&[VERSION, if accepted { method } else { NO_METHOD }]).await?;
    if accepted && method == PASSWORD {
        client.read_u8().await?;
        let _user = read_counted(client).await?;
        accepted = password.accepts(Some(&read_counted(client).await?));
        client.write_all(&[PASSWORD_VERSION, u8::from(!accepted)]).await?;
    }
    if accepted { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
}

async fn read_request(client: &mut TcpStream) -> io::Result<Result<Target, Outcome>> {
    let [_, command, _, address_kind] = client.read_u32().await?.to_be_bytes();
    let host = match address_kind {
        IPV4 => Ipv4Addr::from(client.read_u32().await?).to_string(),
        IPV6 => Ipv6Addr::from(client.read_u128().await?).to_string(),
        NAME => String::from_utf8_lossy(&read_counted(client).await?).into_owned(),
        _ => return Ok(Err(Outcome::UnknownAddress)),
    };
    let target = Target::new(&host, client.read_u16().await?).ok_or(Outcome::UnknownAddress);
    Ok(if command == CONNECT { target } else { Err(Outcome::UnknownCommand) })
}

async fn read_counted(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

/// The bound address is left as zeros: it is the host's, and no client needs it.
async fn reply(client: &mut TcpStream, outcome: Outcome) -> io::Result<()> {
    client.write_all(&[VERSION, outcome as u8, 0, IPV4, 0, 0, 0, 0, 0, 0]).await
}
