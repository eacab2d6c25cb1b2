//! MSK's IAM login. Its token is a presigned URL that asks for `kafka-cluster:Connect`.

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use bytes::Bytes;
use openssl::hash::MessageDigest;
use reqsign_aws_v4::{Credential, DefaultCredentialProvider};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, OsEnv, ProvideCredential,
};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use url::Url;
use wasmill_web::{Service, Token};

type Result<T, E = Error> = std::result::Result<T, E>;

const LIFE: Duration = Duration::from_secs(900);

pub(super) struct Signer {
    region: String,
    context: Context,
    provider: DefaultCredentialProvider,
}

/// A broker's name ends in `kafka.REGION.amazonaws.com`, or has `kafka-serverless` there.
fn region_of(brokers: &str) -> Option<String> {
    let (name, _) = brokers.split_once(".amazonaws.com")?;
    let (rest, region) = name.rsplit_once('.')?;
    rest.rsplit('.').next()?.starts_with("kafka").then(|| region.to_owned())
}

impl Signer {
    pub fn new(brokers: &str) -> Result<Signer, String> {
        let set =
            || ["AWS_REGION", "AWS_DEFAULT_REGION"].iter().find_map(|it| std::env::var(it).ok());
        let region = region_of(brokers).or_else(set);
        let system =
            System(Arc::new(Service::new(None, None, None).map_err(|error| error.to_string())?));
        Ok(Signer {
            region: region
                .ok_or("the brokers' names do not show their AWS region; set AWS_REGION")?,
            context: (Context::new().with_env(OsEnv).with_file_read(system.clone()))
                .with_http_send(system.clone())
                .with_command_execute(system.clone())
                .with_crypto(system),
            provider: DefaultCredentialProvider::new(),
        })
    }

    /// With the credentials as they are now, since they may have been rotated.
    pub fn sign(&self) -> Result<Token, String> {
        let found = futures_executor::block_on(self.provider.provide_credential(&self.context));
        let credential = found.map_err(|error| error.to_string())?.ok_or(
            "there are no AWS credentials in the environment, the profile, or the role of this pod, task or instance",
        )?;
        let now = SystemTime::now();
        let ends =
            credential.expires_in.map_or(now + LIFE, |it| it.as_system_time().min(now + LIFE));
        let url = self.presign(credential, now).map_err(|error| error.to_string())?;
        Ok(Token::new(BASE64_URL_SAFE_NO_PAD.encode(url.as_str()), ends))
    }

    fn presign(&self, own: Credential, now: SystemTime) -> Result<Url, Box<dyn std::error::Error>> {
        let address = format!("https://kafka.{}.amazonaws.com/", self.region);
        let mut url = Url::parse_with_params(&address, [("Action", "kafka-cluster:Connect")])?;
        let (id, secret) = (own.access_key_id, own.secret_access_key);
        let identity = Credentials::new(id, secret, own.session_token, None, "wasmill").into();
        let mut settings = SigningSettings::default();
        (settings.signature_location, settings.expires_in) =
            (SignatureLocation::QueryParams, Some(LIFE));
        let params = SigningParams::builder().identity(&identity).region(&self.region);
        let params = params.name("kafka-cluster").time(now).settings(settings).build()?.into();
        let request = SignableRequest::new(
            "GET",
            url.as_str(),
            std::iter::empty(),
            SignableBody::Bytes(&[]),
        )?;
        let (signing, _) = aws_sigv4::http_request::sign(request, &params)?.into_parts();
        url.query_pairs_mut().extend_pairs(signing.params()).append_pair("User-Agent", "wasmill");
        Ok(url)
    }
}

/// What the search for credentials needs of this machine.
#[derive(Clone)]
struct System(Arc<Service>);

impl std::fmt::Debug for System {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("System")
    }
}

fn failure(error: impl ToString) -> Error {
    Error::unexpected(error.to_string())
}

impl FileRead for System {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(path).map_err(|error| failure(&error).with_source(error))
    }
}

impl HttpSend for System {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        Ok(self.0.exchange(request.map(Vec::from)).map_err(failure)?.map(Bytes::from))
    }
}

impl CommandExecute for System {
    async fn command_execute<'a>(
        &'a self,
        program: &'a str,
        args: &'a [&'a str],
    ) -> Result<CommandOutput> {
        let output = std::process::Command::new(program).args(args).output().map_err(failure)?;
        let std::process::Output { status, stdout, stderr } = output;
        Ok(CommandOutput { status: status.code().unwrap_or(-1), stdout, stderr })
    }
}

fn hmac<const N: usize>(digest: MessageDigest, key: &[u8], input: &[u8]) -> Result<[u8; N]> {
    let (key, mut code) = (openssl::pkey::PKey::hmac(key).map_err(failure)?, [0; N]);
    let mut signer = openssl::sign::Signer::new(digest, &key).map_err(failure)?;
    signer.sign_oneshot(&mut code, input).map_err(failure)?;
    Ok(code)
}

impl CryptoProvider for System {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        Ok(openssl::sha::sha1(input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        Ok(openssl::sha::sha256(input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        hmac(MessageDigest::sha1(), key, input)
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        hmac(MessageDigest::sha256(), key, input)
    }
}
