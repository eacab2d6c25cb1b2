//! A plain client of a host's HTTP API.

use super::{Host, certificates};
use serde_json::Value;
use std::process::Command;

pub const READ_TOKEN: &str = "token-that-may-only-read";
pub const DEPLOY_TOKEN: &str = "token-that-may-also-deploy";

pub fn with_tokens(command: &mut Command) -> &mut Command {
    command.env("WASMILL_READ_TOKEN", READ_TOKEN).env("WASMILL_DEPLOY_TOKEN", DEPLOY_TOKEN)
}

#[derive(Clone)]
pub struct Api {
    pub url: String,
    agent: ureq::Agent,
    headers: Vec<(&'static str, String)>,
}

pub struct Reply {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {}", self.text))
    }

    /// The sum of the metric's samples that have all of these labels.
    pub fn metric(&self, name: &str, labels: &[&str]) -> Option<f64> {
        let start = format!("wasmill_{name}{{");
        let samples = self
            .text
            .lines()
            .filter(|line| line.starts_with(&start) && labels.iter().all(|it| line.contains(it)));
        samples
            .map(|line| line.rsplit(' ').next().unwrap().parse().unwrap())
            .reduce(|a: f64, b| a + b)
    }
}

impl Api {
    pub fn of(host: &mut Host) -> Api {
        let url = host.url().replace("0.0.0.0", "127.0.0.1");
        let ca = url.starts_with("https").then(|| certificates().join("ca.pem"));
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent =
            config.tls_config(wasmill_web::tls(ca.as_deref(), None).unwrap()).build().into();
        Api { url, agent, headers: Vec::new() }
    }

    pub fn with(&self, name: &'static str, value: &str) -> Api {
        Api { headers: [&self.headers[..], &[(name, value.into())]].concat(), ..self.clone() }
    }

    pub fn showing(&self, token: &str) -> Api {
        self.with("authorization", &format!("Bearer {token}"))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: &str) -> Reply {
        let request =
            ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = self
            .headers
            .iter()
            .fold(request, |request, (name, value)| request.header(*name, value));
        let mut response = match body {
            "" => self.agent.run(request.body(()).unwrap()),
            _ => self
                .agent
                .run(request.header("content-type", "application/json").body(body).unwrap()),
        }
        .unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        Reply { status: response.status().as_u16(), headers: response.headers().clone(), text }
    }
}
