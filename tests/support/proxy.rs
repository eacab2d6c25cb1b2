//! Stands between one host and a test's broker, and can cut or slow the connections.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::{sleep, spawn};
use std::time::Duration;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Link {
    Sound,
    /// Connections are closed as soon as they are used.
    Cut,
    /// Requests arrive, and the connection is closed in place of the answer.
    LosingAnswers,
    Delayed(Duration),
    /// Bytes a second for each connection, towards the broker.
    Narrow(u32),
}

pub struct Proxy {
    pub address: String,
    link: Arc<Mutex<Link>>,
}

impl Proxy {
    pub fn to(broker: &str) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (own, broker): (SocketAddr, SocketAddr) =
            (listener.local_addr().unwrap(), broker.parse().unwrap());
        let link = Arc::new(Mutex::new(Link::Sound));
        let shared = link.clone();
        spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(broker) else { continue };
                for (from, to, ports) in [
                    (&client, &server, None),
                    (&server, &client, Some([broker.port(), own.port()])),
                ] {
                    let (from, to, link) =
                        (from.try_clone().unwrap(), to.try_clone().unwrap(), shared.clone());
                    spawn(move || {
                        let _ = relay(&from, &to, ports, &link);
                        let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
                    });
                }
            }
        });
        Proxy { address: own.to_string(), link }
    }

    pub fn set(&self, link: Link) {
        *self.link.lock().unwrap() = link;
    }
}

/// Answers name the broker's address, and `ports` puts the proxy's in its place.
fn relay(
    mut from: &TcpStream,
    mut to: &TcpStream,
    ports: Option<[u16; 2]>,
    link: &Mutex<Link>,
) -> io::Result<()> {
    to.set_nodelay(true)?;
    loop {
        let mut length = [0; 4];
        from.read_exact(&mut length)?;
        let mut frame = length.to_vec();
        frame.resize(4 + u32::from_be_bytes(length) as usize, 0);
        from.read_exact(&mut frame[4..])?;
        let link = *link.lock().unwrap();
        match (link, ports) {
            (Link::Cut, _) | (Link::LosingAnswers, Some(_)) => return Ok(()),
            (Link::Delayed(delay), _) => sleep(delay),
            (Link::Narrow(rate), None) => sleep(Duration::from_secs(frame.len() as u64) / rate),
            _ => {}
        }
        if let Some([old, new]) = ports
            .map(|ports| ports.map(|port| [&b"127.0.0.1\0\0"[..], &port.to_be_bytes()].concat()))
        {
            for start in memchr::memmem::find_iter(&frame, &old).collect::<Vec<_>>() {
                frame[start..start + new.len()].copy_from_slice(&new);
            }
        }
        to.write_all(&frame)?;
    }
}
