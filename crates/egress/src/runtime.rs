//! The threads that do network work. They start on first use, so a session that never connects pays nothing.

use std::io;
use std::sync::{OnceLock, mpsc};

use tokio::runtime::{Builder, Handle, Runtime};

const WORKERS: usize = 2;

pub(super) fn handle() -> io::Result<&'static Handle> {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    if let Some(runtime) = RUNTIME.get() {
        return Ok(runtime.handle());
    }
    let mut spare = Some(Builder::new_multi_thread().worker_threads(WORKERS).thread_name("net").enable_all().build()?);
    let runtime = RUNTIME.get_or_init(|| spare.take().expect("it was just built"));
    if let Some(lost_the_race) = spare {
        lost_the_race.shutdown_background();
    }
    Ok(runtime.handle())
}

/// Runs `register` so that the sockets it hands to tokio are served by the network threads.
pub(super) fn within<T>(register: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let _entered = handle()?.enter();
    register()
}

/// Runs `work` on the network threads and blocks until it is done. The caller may belong to another runtime.
pub fn wait<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> io::Result<T> {
    let (sender, receiver) = mpsc::channel();
    handle()?.spawn(async move { sender.send(work.await).is_ok() });
    receiver.recv().map_err(|_| io::Error::other("a network task panicked"))
}
