//! An [`Archive`] in a folder or an S3 bucket.

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::runtime::Runtime;
use wasmill_pipeline::Location;
use wasmill_runtime::{Archive, Error, Result};

/// For one request. Its caller tries again if it can afford to.
const RETRY_TIME_MAX: Duration = Duration::from_secs(15);

pub struct ObjectArchive {
    location: Location,
    store: Box<dyn ObjectStore>,
    /// Only a drop takes it.
    runtime: Option<Runtime>,
}

impl ObjectArchive {
    /// It changes nothing there, and a folder need not exist yet.
    pub fn open(location: &Location) -> Result<Arc<dyn Archive>> {
        let store = match location {
            Location::Folder(path) => folder(path),
            Location::S3 { bucket, path } => s3(bucket, path),
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let unusable = |why: String| Error::refused(format!("cannot use {location}: {why}"));
        Ok(Arc::new(ObjectArchive {
            location: location.clone(),
            store: store.map_err(|error| unusable(error.to_string()))?,
            runtime: Some(runtime.map_err(|error| unusable(error.to_string()))?),
        }))
    }

    fn run<T>(&self, verb: &str, work: impl Future<Output = object_store::Result<T>>) -> Result<T> {
        let runtime = self.runtime.as_ref().ok_or_else(|| Error::retry("it has been closed"))?;
        runtime.block_on(work).map_err(|error| {
            let remedy = match self.location {
                Location::Folder(_) => "check the path, its permissions and the room on its disk",
                Location::S3 { .. } => {
                    "check the bucket, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL"
                }
            };
            let cause = wasmill_engine::printable(&error.to_string());
            Error::refused(format!("cannot {verb} {}: {cause}; {remedy}", self.location))
        })
    }
}

/// The last owner may be a request's task, where a runtime must not wait for its threads.
impl Drop for ObjectArchive {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

type Opened = Result<Box<dyn ObjectStore>, Box<dyn std::error::Error>>;

fn folder(path: &std::path::Path) -> Opened {
    // An object's path has no `..`, and only what exists can be resolved.
    let path = std::path::absolute(path)?;
    let resolved = path
        .ancestors()
        .find_map(|it| Some(it.canonicalize().ok()?.join(path.strip_prefix(it).ok()?)));
    let prefix = Path::from_absolute_path(resolved.unwrap_or(path))?;
    Ok(Box::new(PrefixStore::new(LocalFileSystem::new().with_fsync(true), prefix)))
}

fn s3(bucket: &str, path: &str) -> Opened {
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    let endpoints = [AmazonS3ConfigKey::S3Endpoint, AmazonS3ConfigKey::Endpoint];
    let endpoint = endpoints.iter().find_map(|key| builder.get_config_value(key));
    if endpoint.as_deref().is_some_and(|it| !url::Url::parse(it).is_ok_and(|url| url.has_host())) {
        return Err("AWS_ENDPOINT_URL must be a URL such as https://storage.example:9000".into());
    }
    let retry = RetryConfig { retry_timeout: RETRY_TIME_MAX, max_retries: 5, ..Default::default() };
    let is_plain = endpoint.is_some_and(|it| it.starts_with("http://"));
    let store = builder.with_allow_http(is_plain).with_retry(retry).build()?;
    Ok(Box::new(PrefixStore::new(store, Path::parse(path)?)))
}

impl Archive for ObjectArchive {
    fn location(&self) -> String {
        self.location.to_string()
    }

    fn list(&self, folder: &str) -> Result<BTreeMap<String, u64>> {
        let listed = self.run("list", self.store.list_with_delimiter(Some(&folder.into())))?;
        let objects = listed.objects.into_iter();
        Ok(objects.filter_map(|it| Some((it.location.filename()?.to_owned(), it.size))).collect())
    }

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>> {
        self.run("read", async {
            match self.store.get(&name.into()).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                found => Ok(Some(found?.bytes().await?.into())),
            }
        })
    }

    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.run("write to", self.store.put(&name.into(), bytes.into())).map(drop)
    }

    fn delete(&self, name: &str) -> Result<()> {
        self.run("delete from", async {
            match self.store.delete(&name.into()).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                outcome => outcome,
            }
        })
    }
}
