use super::routes;
use crate::cli::DEFAULT_ADDRESS;
use crate::exit::usage;
use anyhow::{Context, Result};
use std::io::ErrorKind;
use std::net::{TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;
use tokio::sync::oneshot;
use wasmill_runtime::Job;

/// With no address given, a second host on one machine takes a free port.
pub fn bind(address: Option<&str>, has_peers: bool) -> Result<TcpListener> {
    let Some(address) = address else {
        return match TcpListener::bind(DEFAULT_ADDRESS) {
            Err(error) if error.kind() == ErrorKind::AddrInUse => {
                tracing::warn!("{DEFAULT_ADDRESS} is taken, so commands for this host need --host");
                bind(Some("127.0.0.1:0"), has_peers)
            }
            outcome => outcome.context(format!("cannot listen on {DEFAULT_ADDRESS}")),
        };
    };
    let resolved = address.to_socket_addrs().ok().and_then(|mut all| all.next());
    let resolved = resolved
        .ok_or_else(|| usage(format!("`{address}` is not an address such as {DEFAULT_ADDRESS}")))?;
    if !resolved.ip().is_loopback() && !has_peers {
        return Err(usage(format!(
            "a run on files has no other hosts to answer, so it listens on loopback only; use an address such as {DEFAULT_ADDRESS}"
        )));
    }
    TcpListener::bind(resolved)
        .with_context(|| format!("cannot listen on {address}; pass another --listen"))
}

/// Serves until it is dropped.
pub struct Server(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

pub fn serve(listener: TcpListener, job: Arc<Job>, secret: Option<String>) -> Result<Server> {
    tracing::info!("listening on http://{}", listener.local_addr()?);
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(2 * super::admission::REQUESTS_AT_ONCE_MAX)
        .thread_stack_size(wasmill_sandbox::THREAD_STACK_BYTES)
        .build()?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    let service =
        routes::router(job, secret).into_make_service_with_connect_info::<std::net::SocketAddr>();
    runtime.spawn(axum::serve(listener, service).into_future());
    let (stop, stopped) = oneshot::channel();
    let thread = std::thread::Builder::new().name("http".into()).spawn(move || {
        let _ = runtime.block_on(stopped);
        runtime.shutdown_timeout(Duration::from_secs(2));
    })?;
    Ok(Server(Some((stop, thread))))
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
