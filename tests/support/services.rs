//! What a Kafka shop has beside its brokers.

use super::{Outcome, eventually, free_port, root, run};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

/// A folder with `ca.pem`, an unrelated `other.pem`, and `server` and `client` as `.pem` and `.key`.
pub fn certificates() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("certificates");
        std::fs::create_dir_all(&folder).unwrap();
        let script = r#"
            make() { name=$1; shift; openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=$name -keyout $name.key -out $name.pem "$@"; }
            make ca; make other
            for name in server client; do
                make $name -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
            done
            cat server.key server.pem > server.both"#;
        run(Command::new("sh").args(["-ec", script]).current_dir(&folder), "").succeeds();
        folder
    })
}

pub struct Registry {
    pub url: String,
    pub tls_url: String,
    _keeper: Child,
}

/// A real one, shared by all tests of the process.
pub fn registry() -> &'static Registry {
    static REGISTRY: OnceLock<Registry> = OnceLock::new();
    REGISTRY.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("registry");
        std::fs::create_dir_all(&folder).unwrap();
        let ([port, tls_port], keys) = ([free_port(), free_port()], certificates().display());
        // The pipe closes when the process ends, and that stops it.
        let script = format!(
            r#"tar -xf "$WASMILL_REGISTRY_ARCHIVES"/*.tar.gz
            java -Xmx400m -XX:TieredStopAtLevel=1 -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port={port} \
                -Dquarkus.http.ssl-port={tls_port} '-Dquarkus.http.ssl.certificate.file={keys}/server.pem' \
                '-Dquarkus.http.ssl.certificate.key-file={keys}/server.key' -jar *-runner.jar >log 2>&1 &
            cat; kill $!"#
        );
        let keeper = Command::new("sh").args(["-ec", &script]).current_dir(&folder).stdin(Stdio::piped()).spawn().unwrap();
        let [url, tls_url] = [("http", port), ("https", tls_port)].map(|(scheme, port)| format!("{scheme}://127.0.0.1:{port}/apis/ccompat/v6"));
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        eventually(|| "the registry".into(), || agent.get(format!("{url}/subjects")).call().ok());
        Registry { url, tls_url, _keeper: keeper }
    })
}

/// Serves HTTP, and returns its URL. `answer` gets a request's head and body, and gives a status and a body.
pub fn serve(answer: impl Fn(&str, &str) -> (u16, String) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (mut reader, mut head, mut body) =
                (BufReader::new(&stream), String::new(), String::new());
            while reader.read_line(&mut head).is_ok_and(|count| count > 2) {}
            let length =
                head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let _ = reader.take(length.unwrap_or(0)).read_to_string(&mut body);
            let (status, body) = answer(&head, &body);
            let _ = write!(
                stream,
                "HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    url
}

/// Runs a script of `tests/shop`, which uses Confluent's own client.
pub fn shop_client(script: &str, arguments: &[&str], input: &str) -> Outcome {
    let mut python = Command::new("python3");
    python
        .arg("-B")
        .arg(script)
        .args(arguments)
        .current_dir(root().join("tests/shop"))
        .env("NO_PROXY", "*");
    run(&mut python, input).succeeds()
}

/// A real KDC for the realm `SHOP`, with `broker.keytab` and `root.keytab` in its folder.
pub struct Realm {
    pub folder: tempfile::TempDir,
    _keeper: Child,
}

impl Realm {
    pub fn start() -> Realm {
        let (folder, port) = (tempfile::TempDir::new().unwrap(), free_port());
        let home = folder.path().display();
        let config = format!(
            "[libdefaults]\ndefault_realm = SHOP\ndns_canonicalize_hostname = false\nrdns = false\nqualify_shortname = \"\"\n\
             [realms]\nSHOP = {{\nkdc = 127.0.0.1:{port}\nkdc_listen = 127.0.0.1:{port}\nkdc_tcp_listen = 127.0.0.1:{port}\n\
             database_name = {home}/principals\nkey_stash_file = {home}/stash\n}}\n"
        );
        std::fs::write(folder.path().join("krb5.conf"), config).unwrap();
        let script = r#"export KRB5_CONFIG=$PWD/krb5.conf KRB5_KDC_PROFILE=$PWD/krb5.conf
            exec >log 2>&1
            kdb5_util create -s -P secret
            add() { kadmin.local -q "addprinc -randkey $1"; kadmin.local -q "ktadd -k $2 $1"; }
            add kafka/127.0.0.1 broker.keytab; add root root.keytab
            krb5kdc -n & cat; kill $!"#;
        let mut shell = Command::new("sh");
        let keeper =
            shell.args(["-ec", script]).current_dir(&folder).stdin(Stdio::piped()).spawn().unwrap();
        let log = || std::fs::read_to_string(folder.path().join("log")).unwrap();
        eventually(
            || format!("the KDC:\n{}", log()),
            || std::net::TcpStream::connect(("127.0.0.1", port)).ok(),
        );
        Realm { folder, _keeper: keeper }
    }
}

/// A real S3 server, which wants signed requests. It has the bucket `backups`.
pub struct S3 {
    endpoint: String,
    _keeper: Child,
}

impl S3 {
    pub fn start() -> S3 {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("s3");
        let _none_yet = std::fs::remove_dir_all(&folder);
        std::fs::create_dir_all(&folder).unwrap();
        let login = r#"{"identities": [{"name": "tester", "actions": ["Admin", "Read", "Write", "List"],
            "credentials": [{"accessKey": "tester", "secretKey": "sesame"}]}]}"#;
        std::fs::write(folder.join("login.json"), login).unwrap();
        let parts = ["s3", "master", "volume", "filer"].map(|part| (part, free_port()));
        let ports =
            parts.map(|(it, port)| format!("-{it}.port={port} -{it}.port.grpc={}", free_port()));
        // The pipe closes when the test ends, and that stops it.
        let script = format!(
            "weed server -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -s3 -s3.config=login.json -s3.port.iceberg=0 \
             -master.telemetry=false -master.volumeSizeLimitMB=64 -master.raftHashicorp {} >log 2>&1 &
             cat; kill -9 $!",
            ports.join(" ")
        );
        let mut keeper = Command::new("sh");
        let keeper = keeper.args(["-ec", &script]).current_dir(&folder).stdin(Stdio::piped());
        let s3 = S3 {
            endpoint: format!("http://127.0.0.1:{}", parts[0].1),
            _keeper: keeper.spawn().unwrap(),
        };
        let create = "import botocore.session; botocore.session.get_session().create_client('s3').create_bucket(Bucket='backups')";
        eventually(
            || "the S3 server".into(),
            || std::net::TcpStream::connect(("127.0.0.1", parts[0].1)).ok(),
        );
        run(s3.log_in(Command::new("python3").args(["-c", create])), "").succeeds();
        s3
    }

    /// With a fixed login, so that nothing asks a metadata address for one.
    pub fn log_in<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.envs([
            ("AWS_ENDPOINT_URL", &*self.endpoint),
            ("AWS_ACCESS_KEY_ID", "tester"),
            ("AWS_SECRET_ACCESS_KEY", "sesame"),
            ("AWS_DEFAULT_REGION", "us-east-1"),
            ("NO_PROXY", "127.0.0.1"),
        ])
    }
}
