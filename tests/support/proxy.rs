//! Stands between hosts and a test's broker, and can cut or slow the connections, or
//! change an answer into an error.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::{sleep, spawn};
use std::time::Duration;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Link {
    #[default]
    Sound,
    /// Connections are closed as soon as they are used.
    Cut,
    /// Connections stay open, and nothing gets through.
    Silent,
    /// Connections are closed at this request.
    CutAt(Request),
    /// Requests arrive, and the connection is closed in place of the answer.
    LosingAnswers,
    Delayed(Duration),
    /// Bytes a second for each connection, towards the broker.
    Narrow(u32),
}

/// By their API keys.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Request {
    Produce = 0,
    Heartbeat = 12,
    SaslHandshake = 17,
    InitProducerId = 22,
    AddPartitionsToTxn = 24,
    AddOffsetsToTxn = 25,
    EndTxn = 26,
    TxnOffsetCommit = 28,
    DescribeConfigs = 32,
}

impl Request {
    /// Where an answer has an error code, in the versions that librdkafka 2.16 uses.
    fn error_offset(self, answer: &[u8]) -> usize {
        match self {
            Request::Produce => 15 + usize::from(answer[10]),
            Request::InitProducerId => 13,
            Request::DescribeConfigs => 16,
            Request::TxnOffsetCommit => answer.len() - 5,
            _ => answer.len() - 2,
        }
    }
}

#[derive(Default)]
struct Shared {
    link: Link,
    planted: VecDeque<(Request, i16)>,
    /// How a request names the partition whose next batch is to be refused.
    refused: Option<String>,
    bytes_answered: usize,
}

/// The correlation id of a request on one connection, and the error that it is to get.
type Doomed = Mutex<Option<(Vec<u8>, Request, i16)>>;

pub struct Proxy {
    pub address: String,
    shared: Arc<Mutex<Shared>>,
}

/// By each broker's port, the one at which hosts are told to reach it.
#[derive(Clone, Default)]
pub struct Network(Arc<Mutex<BTreeMap<u16, u16>>>);

impl Proxy {
    pub fn to(broker: &str) -> Proxy {
        Proxy::within(&Network::default(), broker)
    }

    /// From now on, all proxies of the network give this one's address for that broker.
    pub fn within(network: &Network, broker: &str) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (own, broker): (SocketAddr, SocketAddr) =
            (listener.local_addr().unwrap(), broker.parse().unwrap());
        network.0.lock().unwrap().insert(broker.port(), own.port());
        let network = network.clone();
        let shared = Arc::new(Mutex::new(Shared::default()));
        let for_relays = shared.clone();
        spawn(move || {
            for client in listener.incoming().flatten() {
                let (network, shared) = (network.clone(), for_relays.clone());
                // Connecting to a frozen broker can take a minute, which must hold up no other client.
                spawn(move || connect(&client, broker, &network, &shared));
            }
        });
        Proxy { address: own.to_string(), shared }
    }

    pub fn set(&self, link: Link) {
        self.shared.lock().unwrap().link = link;
    }

    /// After those planted before, the next such request takes effect, but is answered with this error code.
    pub fn plant(&self, request: Request, code: i16) {
        self.shared.lock().unwrap().planted.push_back((request, code));
    }

    /// The next batch for this topic's partition 0 is held until others can have followed it. It is then
    /// refused, as by a broker that has yet to hear of the topic.
    pub fn refuse_next_batch(&self, topic: &str) {
        self.shared.lock().unwrap().refused = Some(format!("{topic}\x02\0\0\0\0"));
    }

    pub fn bytes_answered(&self) -> usize {
        self.shared.lock().unwrap().bytes_answered
    }

    pub fn has_planted(&self) -> bool {
        let shared = self.shared.lock().unwrap();
        !shared.planted.is_empty() || shared.refused.is_some()
    }
}

fn connect(client: &TcpStream, broker: SocketAddr, network: &Network, shared: &Mutex<Shared>) {
    let (Ok(server), doomed) = (&TcpStream::connect(broker), &Doomed::default()) else { return };
    std::thread::scope(|scope| {
        for (from, to, network) in [(client, server, None), (server, client, Some(network))] {
            scope.spawn(move || {
                let _ = relay(from, to, network, shared, doomed);
                let _ = (from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both));
            });
        }
    });
}

/// Whether the request is the batch to be refused. If so, it now names a topic that does not exist.
fn misdirect(request: &mut [u8], shared: &Mutex<Shared>) -> bool {
    let refused = &mut shared.lock().unwrap().refused;
    let name = refused.as_ref().filter(|_| request[4..6] == [0, Request::Produce as u8]);
    let Some(start) = name.and_then(|name| memchr::memmem::find(request, name.as_bytes())) else {
        return false;
    };
    (request[start], *refused) = (b'_', None);
    true
}

/// Answers name the brokers' addresses, and are given the `network` to put the proxies' in their place.
fn relay(
    mut from: &TcpStream,
    mut to: &TcpStream,
    network: Option<&Network>,
    shared: &Mutex<Shared>,
    doomed: &Doomed,
) -> io::Result<()> {
    to.set_nodelay(true)?;
    loop {
        let mut length = [0; 4];
        from.read_exact(&mut length)?;
        let mut frame = length.to_vec();
        frame.resize(4 + u32::from_be_bytes(length) as usize, 0);
        from.read_exact(&mut frame[4..])?;
        if network.is_none() && misdirect(&mut frame, shared) {
            sleep(Duration::from_millis(500));
        }
        let mut doomed = doomed.lock().unwrap();
        if network.is_none() {
            let is_this = |(request, _): &mut (Request, i16)| frame[4..6] == [0, *request as u8];
            if let Some((request, code)) = shared.lock().unwrap().planted.pop_front_if(is_this) {
                *doomed = Some((frame[8..12].to_vec(), request, code));
            }
        } else if let Some((_, request, code)) = doomed.take_if(|(id, ..)| frame[4..8] == id[..]) {
            let offset = request.error_offset(&frame);
            frame[offset..offset + 2].copy_from_slice(&code.to_be_bytes());
        }
        drop(doomed);
        shared.lock().unwrap().bytes_answered += network.map_or(0, |_| frame.len());
        while shared.lock().unwrap().link == Link::Silent {
            sleep(Duration::from_millis(100));
        }
        let link = shared.lock().unwrap().link;
        match (link, network) {
            (Link::CutAt(request), None) if frame[4..6] == [0, request as u8] => return Ok(()),
            (Link::Cut, _) | (Link::LosingAnswers, Some(_)) => return Ok(()),
            (Link::Delayed(delay), _) => sleep(delay),
            (Link::Narrow(rate), None) => sleep(Duration::from_secs(frame.len() as u64) / rate),
            _ => {}
        }
        if let Some(Network(ports)) = network {
            const HOST: &[u8] = b"127.0.0.1\0\0";
            for start in memchr::memmem::find_iter(&frame, HOST).collect::<Vec<_>>() {
                let Some(port) = frame[start + HOST.len()..].first_chunk_mut() else { continue };
                *port = ports
                    .lock()
                    .unwrap()
                    .get(&u16::from_be_bytes(*port))
                    .map_or(*port, |new| new.to_be_bytes());
            }
        }
        to.write_all(&frame)?;
    }
}
