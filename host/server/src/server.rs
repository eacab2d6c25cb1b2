//! The listening socket, TLS, and the bounds on connections.

use crate::Subject;
use crate::flags::{DEFAULT_ADDRESS, Serving};
use crate::gate::{Gate, REQUESTS_AT_ONCE};
use crate::misuse::usage;
use crate::routes::{self};
use crate::tokens::Tokens;
use anyhow::{Context, Result};
use axum::Router;
use axum::extract::ConnectInfo;
use hyper::body::Body;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use openssl::ssl::{Ssl, SslAcceptor, SslFiletype, SslMethod};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::path::Path;
use std::pin::{Pin, pin};
use std::thread::JoinHandle;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_openssl::SslStream;

const CONNECTIONS_MAX: usize = 384;
const HEAD_BYTES_MAX: usize = 64 << 10;
/// For a handshake, and for a request's head. Longer than our clients keep an idle connection.
const HEAD_WAIT_MAX: Duration = Duration::from_secs(20);
/// A connection takes requests for this long, and then has as long again to finish the last.
const CONNECTION_AGE_MAX: Duration = Duration::from_secs(300);

/// Bound, with all of its settings checked, before there is a job to serve.
pub struct Listener {
    socket: TcpListener,
    tls: Option<SslAcceptor>,
    query_rate: Option<u32>,
    origins: Vec<HeaderValue>,
    pub(crate) address: SocketAddr,
    pub(crate) tokens: Tokens,
}

impl Listener {
    pub fn bind(serving: &Serving) -> Result<Listener> {
        let tokens = Tokens::of_host(serving)?;
        let tls = serving
            .tls_cert
            .as_deref()
            .zip(serving.tls_key.as_deref())
            .map(acceptor)
            .transpose()?;
        let socket = match &serving.listen {
            Some(address) => bind_to(address, &tokens)?,
            None => bind_default()?,
        };
        let address = socket.local_addr()?;
        if tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!("without --tls-cert, tokens and state cross the network in the clear");
        }
        Ok(Listener {
            socket,
            tls,
            query_rate: serving.query_rate,
            origins: serving.allow_origin.clone(),
            address,
            tokens,
        })
    }

    pub(crate) fn scheme(&self) -> &'static str {
        if self.tls.is_some() { "https" } else { "http" }
    }

    pub fn url(&self) -> String {
        format!("{}://{}", self.scheme(), self.address)
    }

    /// Queries call plugins, so their threads need a stack of `stack_bytes`.
    pub fn serve(self, subject: Subject, stack_bytes: usize) -> Result<Server> {
        tracing::info!("listening on {}", self.url());
        self.socket.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .max_blocking_threads(REQUESTS_AT_ONCE)
            .thread_stack_size(stack_bytes)
            .build()?;
        let socket = runtime.block_on(async { tokio::net::TcpListener::from_std(self.socket) })?;
        let router = routes::router(subject, Gate::new(self.tokens, self.origins, self.query_rate));
        runtime.spawn(accept(socket, self.tls, router));
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("http".into()).spawn(move || {
            let _ = runtime.block_on(stopped);
            runtime.shutdown_timeout(Duration::from_secs(2));
        })?;
        Ok(Server(Some((stop, thread))))
    }
}

/// A second host on one machine takes a free port.
fn bind_default() -> Result<TcpListener> {
    match TcpListener::bind(DEFAULT_ADDRESS) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => {
            tracing::warn!("{DEFAULT_ADDRESS} is taken, so commands for this host need --host");
            TcpListener::bind("127.0.0.1:0").context("cannot listen on loopback")
        }
        outcome => outcome.context(format!("cannot listen on {DEFAULT_ADDRESS}")),
    }
}

fn bind_to(address: &str, tokens: &Tokens) -> Result<TcpListener> {
    let resolved = address.to_socket_addrs().ok().and_then(|mut all| all.next());
    let resolved = resolved
        .ok_or_else(|| usage(format!("`{address}` is not an address such as {DEFAULT_ADDRESS}")))?;
    if !resolved.ip().is_loopback() && tokens.is_empty() {
        return Err(usage(format!(
            "listening on {address}, beyond loopback, needs a token: set WASMILL_READ_TOKEN and \
             WASMILL_DEPLOY_TOKEN, or give --read-token-file and --deploy-token-file"
        )));
    }
    TcpListener::bind(resolved)
        .with_context(|| format!("cannot listen on {address}; pass another --listen"))
}

fn acceptor((chain, key): (&Path, &Path)) -> Result<SslAcceptor> {
    let unusable = |flag: &str, path: &Path, what: &str, errors: openssl::error::ErrorStack| {
        let reason =
            errors.errors().first().and_then(|error| error.reason()).unwrap_or("it cannot be read");
        usage(format!("{flag} {} is not {what} ({reason})", path.display()))
    };
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server())?;
    (acceptor.set_certificate_chain_file(chain))
        .map_err(|errors| unusable("--tls-cert", chain, "a certificate in PEM", errors))?;
    (acceptor
        .set_private_key_file(key, SslFiletype::PEM)
        .and_then(|()| acceptor.check_private_key()))
    .map_err(|errors| unusable("--tls-key", key, "that certificate's key in PEM", errors))?;
    Ok(acceptor.build())
}

async fn accept(socket: tokio::net::TcpListener, tls: Option<SslAcceptor>, router: Router) {
    let mut open = VecDeque::<tokio::task::JoinHandle<()>>::new();
    loop {
        let Ok((stream, caller)) = socket.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        // The oldest gives way, or a client that leaks connections would shut out the probes.
        if open.len() >= CONNECTIONS_MAX {
            open.pop_front().inspect(|oldest| oldest.abort());
            tokio::task::yield_now().await;
        }
        let (tls, router, _optional) = (tls.clone(), router.clone(), stream.set_nodelay(true));
        open.push_back(tokio::spawn(async move {
            match tls {
                None => converse(stream, caller, router).await,
                Some(tls) => {
                    if let Some(stream) = handshake(&tls, stream).await {
                        converse(stream, caller, router).await;
                    }
                }
            }
        }));
    }
}

async fn handshake(tls: &SslAcceptor, stream: TcpStream) -> Option<SslStream<TcpStream>> {
    let mut stream = SslStream::new(Ssl::new(tls.context()).ok()?, stream).ok()?;
    timeout(HEAD_WAIT_MAX, Pin::new(&mut stream).accept()).await.ok()?.ok()?;
    Some(stream)
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, caller: SocketAddr, router: Router) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(ConnectInfo(caller));
        let (has_body, answer) = (!request.body().is_end_stream(), router.call(request));
        async move {
            let Ok(mut response) = answer.await;
            // A refusal leaves the body unread, which ends the connection. Told so, a client will not reuse it.
            if has_body && !response.status().is_success() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_WAIT_MAX).max_buf_size(HEAD_BYTES_MAX);
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
    if timeout(CONNECTION_AGE_MAX, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _cut_off = timeout(CONNECTION_AGE_MAX, connection).await;
    }
}

/// Serves until it is dropped.
pub struct Server(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
