//! All that a plugin can reach: `log`, `state` and `timers`.

use crate::abi::{self, Level};
use crate::guest::Guest;
use wasmill_engine::{Failure, printable};
use wasmtime::component::Linker;
use wasmtime::{Result, StoreContextMut};

const LOG_LINES_PER_CALL_MAX: u32 = 32;

type Context<'a> = StoreContextMut<'a, Guest>;

pub fn add_to(linker: &mut Linker<Guest>) -> Result<()> {
    let mut log = linker.instance(&abi::interface("log"))?;
    log.func_wrap("write", |mut context: Context, (level, message): (Level, String)| {
        write_line(context.data_mut(), level, &message);
        Ok(())
    })?;
    log.func_wrap("failing", |mut context: Context, (row, message): (Option<u32>, String)| {
        let message = format!("the plugin {message}");
        context.data_mut().failure = Some(Failure::Record { row, message });
        Ok(())
    })?;

    let mut timers = linker.instance(&abi::interface("timers"))?;
    type Timer = (abi::Domain, i64, Vec<u8>);
    timers.func_wrap("set", |mut context: Context, (domain, at, key): Timer| {
        context.data_mut().with_timers(|cells| cells.set_timer(domain.into(), at, &key))
    })?;
    timers.func_wrap("cancel", |mut context: Context, (domain, at, key): Timer| {
        context.data_mut().with_timers(|cells| cells.cancel_timer(domain.into(), at, &key))
    })?;

    let mut state = linker.instance(&abi::interface("state"))?;
    state.func_wrap("get", |mut context: Context, (cell, key): (String, Vec<u8>)| {
        context.data_mut().with_cells(|cells| Ok((cells.get(&cell, &key)?.map(<[u8]>::to_vec),)))
    })?;
    state.func_wrap(
        "put",
        |mut context: Context, (cell, key, value): (String, Vec<u8>, Vec<u8>)| {
            context.data_mut().with_cells(|cells| cells.put(&cell, &key, &value))
        },
    )?;
    state.func_wrap("delete", |mut context: Context, (cell, key): (String, Vec<u8>)| {
        context.data_mut().with_cells(|cells| cells.delete(&cell, &key))
    })?;
    type Scan = (String, Vec<u8>, Option<Vec<u8>>, u32);
    state.func_wrap("scan", |mut context: Context, (cell, start, end, limit): Scan| {
        context.data_mut().with_cells(|cells| {
            let (keys, values) = cells.scan(&cell, &start, end.as_deref(), limit)?;
            Ok(((abi::Column::from(&keys), abi::Column::from(&values)),))
        })
    })
}

fn write_line(guest: &mut Guest, level: Level, message: &str) {
    guest.lines_logged = guest.lines_logged.saturating_add(1);
    let line = match guest.lines_logged.cmp(&LOG_LINES_PER_CALL_MAX) {
        std::cmp::Ordering::Less => printable(message),
        std::cmp::Ordering::Equal => "(more lines from this batch are left out)".into(),
        std::cmp::Ordering::Greater => return,
    };
    let step = &guest.step;
    match level {
        Level::Debug => tracing::debug!("step `{step}`: {line}"),
        Level::Info => tracing::info!("step `{step}`: {line}"),
        Level::Warn => tracing::warn!("step `{step}`: {line}"),
        Level::Error => tracing::error!("step `{step}`: {line}"),
    }
}
