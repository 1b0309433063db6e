//! A group of listeners and connections that end together.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::runtime;
use ctxbox_sandbox::lock::locked;

/// After an error such as running out of descriptors, which only time cures.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Dropping it tells the tasks to end.
#[derive(Default)]
pub(crate) struct Tasks {
    stop: CancellationToken,
    /// Those that hold a bound socket.
    listening: Mutex<Vec<JoinHandle<Option<()>>>>,
}

impl Tasks {
    pub fn spawn(&self, listen: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
        let task = runtime::handle()?.spawn(self.stop.clone().run_until_cancelled_owned(listen));
        locked(&self.listening).push(task);
        Ok(())
    }

    /// Serves each connection. With all `places` taken, further ones wait in the kernel's queue.
    pub fn accept<Serving: Future<Output = ()> + Send + 'static>(
        &self,
        listener: std::net::TcpListener,
        places: Arc<Semaphore>,
        serve: impl Fn(TcpStream) -> Serving + Send + 'static,
    ) -> io::Result<()> {
        listener.set_nonblocking(true)?;
        let listener = runtime::within(|| TcpListener::from_std(listener))?;
        let stop = self.stop.clone();
        self.spawn(async move {
            loop {
                let Ok((client, _)) = listener.accept().await else {
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                    continue;
                };
                // Only a matter of latency.
                client.set_nodelay(true).ok();
                let place = places.clone().acquire_owned().await;
                let serving = stop.clone().run_until_cancelled_owned(serve(client));
                tokio::spawn(async move {
                    serving.await;
                    drop(place);
                });
            }
        })
    }

    /// Ends the tasks, and blocks until their addresses can be bound again.
    pub fn close(&self) {
        self.stop.cancel();
        // A task may start another just before it ends.
        loop {
            let tasks = std::mem::take(&mut *locked(&self.listening));
            if tasks.is_empty() || runtime::wait(futures_util::future::join_all(tasks)).is_err() {
                return;
            }
        }
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}
