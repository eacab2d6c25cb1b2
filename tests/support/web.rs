//! A service for lookups, which keeps its connections open and answers many calls at once.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

#[derive(Debug, Clone)]
pub struct WebRequest {
    pub method: String,
    pub path: String,
    /// With their names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl WebRequest {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|it| it.0 == name).map(|it| &*it.1)
    }
}

#[derive(Clone, Default)]
pub struct WebService {
    pub url: String,
    requests: Arc<Mutex<Vec<WebRequest>>>,
    open: Arc<AtomicUsize>,
    most_open: Arc<AtomicUsize>,
}

/// A status, which more headers may follow, and a body. With no status the connection is cut.
type Answer = (&'static str, String);

impl WebService {
    pub fn start(answer: impl Fn(&WebRequest) -> Answer + Send + Sync + 'static) -> WebService {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let service = WebService { url, ..WebService::default() };
        let (own, answer) = (service.clone(), Arc::new(answer));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (own, answer) = (own.clone(), answer.clone());
                std::thread::spawn(move || own.converse(&stream, &*answer));
            }
        });
        service
    }

    /// It answers with the file at each path.
    pub fn of_folder(folder: PathBuf) -> WebService {
        WebService::start(move |request| {
            let text = std::fs::read_to_string(folder.join(&request.path[1..]));
            text.map_or(("404", String::new()), |text| ("200", text))
        })
    }

    pub fn requests(&self) -> Vec<WebRequest> {
        self.requests.lock().unwrap().clone()
    }

    pub fn paths(&self) -> Vec<String> {
        self.requests().into_iter().map(|request| request.path).collect()
    }

    /// The most calls that it has had at one time.
    pub fn most_open(&self) -> usize {
        self.most_open.load(Ordering::SeqCst)
    }

    fn converse(
        &self,
        mut stream: &TcpStream,
        answer: &dyn Fn(&WebRequest) -> Answer,
    ) -> Option<()> {
        let mut reader = BufReader::new(stream);
        loop {
            let request = read_request(&mut reader)?;
            self.requests.lock().unwrap().push(request.clone());
            self.most_open
                .fetch_max(self.open.fetch_add(1, Ordering::SeqCst) + 1, Ordering::SeqCst);
            let (status, body) = answer(&request);
            self.open.fetch_sub(1, Ordering::SeqCst);
            let (code, headers) = status.split_at_checked(3)?;
            let head = format!("HTTP/1.1 {code} -{headers}\r\ncontent-length: {}", body.len());
            stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok()?;
        }
    }
}

fn read_request(reader: &mut impl BufRead) -> Option<WebRequest> {
    let lines: Vec<_> =
        reader.lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let mut words = lines.first()?.split(' ').map(str::to_owned);
    let headers = lines[1..].iter().filter_map(|line| line.split_once(':'));
    let headers =
        headers.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
    let mut request =
        WebRequest { method: words.next()?, path: words.next()?, headers, body: String::new() };
    let length = request.header("content-length").map_or(0, |it| it.parse().unwrap());
    reader.take(length).read_to_string(&mut request.body).ok()?;
    Some(request)
}
