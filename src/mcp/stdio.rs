//! MCP on standard input and output.

mod input;

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{RoleServer, ServiceExt};
use tokio::io::{Empty, Stdout};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::handler::Handler;
use super::roots::Roots;
use crate::tools::{Session, Workspaces};

/// How long calls in flight have to answer once the client has closed its end.
const GRACE: Duration = Duration::from_secs(3);

pub fn serve(workspaces: Arc<Workspaces>) -> anyhow::Result<()> {
    let session = Session::fresh();
    let runtime = super::runtime()?;
    let served = runtime.block_on(until_closed(Handler::new(workspaces, session.clone(), Roots::of_client())));
    session.close();
    // A call that is still going must not hold up the exit.
    runtime.shutdown_background();
    served
}

async fn until_closed(handler: Handler) -> anyhow::Result<()> {
    let closed = CancellationToken::new();
    let transport = Stdio::open(closed.clone())?;
    let serving = async {
        match handler.serve(transport).await {
            Ok(service) => service.waiting().await.map(drop).map_err(anyhow::Error::from),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    };
    let grace_over = async {
        closed.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        served = serving => served,
        () = grace_over => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

/// rmcp's transport, with our own reading of the [`input`].
struct Stdio {
    input: mpsc::Receiver<input::Received>,
    output: AsyncRwTransport<RoleServer, Empty, Stdout>,
}

impl Stdio {
    /// Cancels `closed` when the input ends, which rmcp keeps to itself until its own longer grace is over.
    /// It is cancelled too when the output loses its reader, as a process that outlives the client may hold the input.
    fn open(closed: CancellationToken) -> io::Result<Self> {
        let abandoned = closed.clone();
        std::thread::Builder::new().spawn(move || wait_for_hang_up().then(|| abandoned.cancel()))?;
        let (send, input) = mpsc::channel(1);
        std::thread::Builder::new().spawn(move || {
            let _at_the_end = closed.drop_guard();
            input::messages(io::stdin().lock()).try_for_each(|received| send.blocking_send(received).ok())
        })?;
        Ok(Self { input, output: AsyncRwTransport::new(tokio::io::empty(), tokio::io::stdout()) })
    }
}

/// Blocks until nobody can read the output. False if the system cannot tell.
fn wait_for_hang_up() -> bool {
    let stdout = io::stdout();
    // These two events are reported without being asked for (poll(2)).
    let gone = PollFlags::POLLERR | PollFlags::POLLHUP;
    let mut watched = [PollFd::new(stdout.as_fd(), PollFlags::empty())];
    while poll(&mut watched, PollTimeout::NONE) == Err(Errno::EINTR) {}
    watched[0].revents().is_some_and(|events| events.intersects(gone))
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.output.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            match self.input.recv().await? {
                Ok(message) => return Some(message),
                // In a task of its own, as this future may be dropped at any await.
                Err(refusal) => drop(tokio::spawn(self.output.send(*refusal))),
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.close().await
    }
}
