//! Wasmill's own imports: `log`, `state`, `timers`, `tables` and `grouping`.

use crate::abi::{self, Level};
use crate::guest::Guest;
use std::borrow::Cow;
use wasmill_engine::Failure;
use wasmtime::component::Linker;
use wasmtime::{Result, StoreContextMut};

type Context<'a> = StoreContextMut<'a, Guest>;

pub fn add_to(linker: &mut Linker<Guest>) -> Result<()> {
    let mut log = linker.instance(&abi::interface("log"))?;
    log.func_wrap("write", |context: Context, (level, message): (Level, String)| {
        context.data().log.iter().for_each(|log| log.write(level, &message));
        Ok(())
    })?;
    log.func_wrap("failing", |mut context: Context, (row, message): (Option<u32>, String)| {
        let cause = format!("the plugin {message}").into();
        context.data_mut().failure = Some(Failure::Record { row, cause });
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

    type Scan = (String, Vec<u8>, Option<Vec<u8>>, u32);
    let mut tables = linker.instance(&abi::interface("tables"))?;
    tables.func_wrap("get", |mut context: Context, (table, key): (String, Vec<u8>)| {
        context
            .data_mut()
            .with_tables(|tables| Ok((abi::Column::from(&tables.get(&table, &key)?),)))
    })?;
    tables.func_wrap("scan", |mut context: Context, (table, start, end, limit): Scan| {
        context.data_mut().with_tables(|tables| {
            let (keys, values) = tables.scan(&table, &start, end.as_deref(), limit)?;
            Ok(((abi::Column::from(&keys), abi::Column::from(&values)),))
        })
    })?;

    let mut grouping = linker.instance(&abi::interface("grouping"))?;
    grouping.func_wrap("input-keys", |context: Context, (): ()| {
        Ok((abi::Column::from(&context.data().input_keys),))
    })?;

    let mut state = linker.instance(&abi::interface("state"))?;
    state.func_wrap("get", |mut context: Context, (cell, key): (String, Vec<u8>)| {
        context.data_mut().with_cells(|cells| Ok((cells.get(&cell, &key)?.map(Cow::into_owned),)))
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
    state.func_wrap("scan", |mut context: Context, (cell, start, end, limit): Scan| {
        context.data_mut().with_cells(|cells| {
            let (keys, values) = cells.scan(&cell, &start, end.as_deref(), limit)?;
            Ok(((abi::Column::from(&keys), abi::Column::from(&values)),))
        })
    })
}
