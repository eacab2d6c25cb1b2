use super::{confirm, print};
use crate::cli::Erase;
use anyhow::{Result, bail};
use wasmill_server::{Client, EraseRequest, ErasedKey};

pub fn run(Erase { step, key, base64, yes, remote, json }: &Erase) -> Result<()> {
    let (client, shown) = (Client::new(remote)?, wasmill_engine::printable(key));
    let question =
        format!("This deletes all state that step `{step}` has for the key `{shown}`. Erase it?");
    if !yes && !confirm(&question)? {
        bail!("nothing was erased; answer y, or pass --yes");
    }
    let erased: ErasedKey =
        client.post(step, "erase", &EraseRequest { key: key.clone(), base64: *base64 })?;
    if *json {
        return print(serde_json::to_string(&erased)?);
    }
    print(match erased.entries {
        0 => format!("step `{step}` has nothing for the key `{shown}`"),
        1 => format!("erased the key `{shown}` from step `{step}`: 1 entry"),
        entries => format!("erased the key `{shown}` from step `{step}`: {entries} entries"),
    })?;
    print("Copies may remain in:")?;
    erased.may_remain_in.iter().try_for_each(|place| print(format!("  {place}")))
}
