use anyhow::Result;
use wasmill_sandbox::Sandbox;

/// One that keeps large plugins' compiled code in the user's cache.
pub fn open() -> Result<Sandbox> {
    let (sandbox, cache) = (Sandbox::new()?, dirs::cache_dir());
    Ok(sandbox.caching_in(cache.map(|cache| cache.join("wasmill/compiled"))))
}
