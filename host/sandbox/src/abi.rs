//! The types of `wit/0.1`, written by hand so that what goes in is borrowed: each column is then
//! copied once, straight into guest memory. wasmtime checks them against every component.

use wasmill_engine::{self as engine, Failure};
use wasmtime::component::{ComponentType, Lift, Lower};

const _: () = assert!(cfg!(target_endian = "little"), "columns cross as the host holds them");

pub fn interface(name: &str) -> String {
    format!("wasmill:plugin/{name}@0.1.0")
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct ColumnIn<'a> {
    data: &'a [u8],
    ends: &'a [u8],
    kinds: &'a [u8],
}

impl<'a> From<&'a engine::Column> for ColumnIn<'a> {
    fn from(column: &'a engine::Column) -> Self {
        let (data, ends, kinds) = column.parts();
        ColumnIn { data, ends: bytemuck::cast_slice(ends), kinds }
    }
}

#[derive(Default, ComponentType, Lift, Lower)]
#[component(record)]
pub struct Column {
    data: Vec<u8>,
    ends: Vec<u8>,
    kinds: Vec<u8>,
}

impl From<&engine::Column> for Column {
    fn from(column: &engine::Column) -> Self {
        let ColumnIn { data, ends, kinds } = column.into();
        Column { data: data.to_vec(), ends: ends.to_vec(), kinds: kinds.to_vec() }
    }
}

impl Column {
    pub fn checked(self) -> Result<engine::Column, Failure> {
        let ends = unpack(&self.ends, u32::from_le_bytes)?;
        engine::Column::from_parts(self.data, ends, self.kinds).map_err(Failure::malformed)
    }
}

fn unpack<T, const N: usize>(
    packed: &[u8],
    number: impl Fn([u8; N]) -> T,
) -> Result<Vec<T>, Failure> {
    match packed.as_chunks() {
        (numbers, []) => Ok(numbers.iter().map(|&bytes| number(bytes)).collect()),
        _ => Err(Failure::malformed("a list of numbers ends part-way through one")),
    }
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Batch<'a> {
    keys: ColumnIn<'a>,
    values: ColumnIn<'a>,
    headers: ColumnIn<'a>,
    times: &'a [u8],
    windows: &'a [u8],
    inputs: &'a [u8],
}

impl<'a> From<&'a engine::Batch> for Batch<'a> {
    fn from(rows: &'a engine::Batch) -> Self {
        Batch {
            keys: (&rows.keys).into(),
            values: (&rows.values).into(),
            headers: (&rows.headers).into(),
            times: bytemuck::cast_slice(&rows.times),
            windows: bytemuck::cast_slice(&rows.windows),
            inputs: &rows.inputs,
        }
    }
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Emitted {
    keys: Column,
    values: Column,
    headers: Column,
    times: Vec<u8>,
    origins: Vec<u8>,
    branches: Vec<u8>,
}

impl Emitted {
    pub fn checked(self) -> Result<engine::Emitted, Failure> {
        Ok(engine::Emitted {
            keys: self.keys.checked()?,
            values: self.values.checked()?,
            headers: self.headers.checked()?,
            times: unpack(&self.times, i64::from_le_bytes)?,
            origins: unpack(&self.origins, u32::from_le_bytes)?,
            branches: self.branches,
        })
    }
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Slots<'a> {
    keys: ColumnIn<'a>,
    windows: &'a [u8],
    accumulators: ColumnIn<'a>,
}

impl<'a> From<&'a engine::Plan> for Slots<'a> {
    fn from(plan: &'a engine::Plan) -> Self {
        Slots {
            keys: (&plan.keys).into(),
            windows: bytemuck::cast_slice(&plan.windows),
            accumulators: (&plan.accumulators).into(),
        }
    }
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Stale<'a> {
    cell: Option<&'a str>,
    keys: ColumnIn<'a>,
    windows: &'a [u8],
    values: ColumnIn<'a>,
}

impl<'a> From<&'a engine::Stale> for Stale<'a> {
    fn from(stale: &'a engine::Stale) -> Self {
        Stale {
            cell: stale.cell.as_deref(),
            keys: (&stale.keys).into(),
            windows: bytemuck::cast_slice(&stale.windows),
            values: (&stale.values).into(),
        }
    }
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Reply {
    pub results: Column,
    pub kept: Column,
}

impl Reply {
    pub fn checked(self) -> Result<engine::Reply, Failure> {
        Ok(engine::Reply { results: self.results.checked()?, kept: self.kept.checked()? })
    }
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Progress {
    pub emitted: Emitted,
    pub taken: u32,
}

impl Progress {
    pub fn checked(self) -> Result<(engine::Emitted, usize), Failure> {
        Ok((self.emitted.checked()?, self.taken as usize))
    }
}

#[derive(Clone, Copy, ComponentType, Lift, Lower)]
#[component(enum)]
#[repr(u8)]
pub enum Domain {
    #[component(name = "event")]
    Event,
    #[component(name = "wall")]
    Wall,
}

impl From<Domain> for engine::Domain {
    fn from(domain: Domain) -> Self {
        match domain {
            Domain::Event => engine::Domain::Event,
            Domain::Wall => engine::Domain::Wall,
        }
    }
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct GuestFailure {
    pub row: Option<u32>,
    pub message: String,
}

/// What an exported `run` returns.
pub type Outcome<T> = (Result<T, GuestFailure>,);

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Setup {
    pub config: String,
    pub inputs: Vec<String>,
    pub outputs: Vec<String>,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Manifest {
    #[component(name = "state-version")]
    state_version: u32,
    abilities: Vec<String>,
    #[component(name = "migrates-from")]
    migrates_from: Vec<u32>,
    #[component(name = "migrates-to")]
    migrates_to: Vec<u32>,
}

impl Manifest {
    pub fn can(&self, wanted: &str) -> bool {
        self.abilities.iter().any(|ability| ability == wanted)
    }
}

impl From<Manifest> for engine::Manifest {
    fn from(manifest: Manifest) -> Self {
        engine::Manifest {
            state_version: manifest.state_version,
            merges: manifest.can("merge"),
            subtracts: manifest.can("subtract"),
            migrates_from: manifest.migrates_from,
            migrates_to: manifest.migrates_to,
            layout: None,
        }
    }
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
#[expect(dead_code, reason = "only guests make these")]
pub enum Level {
    #[component(name = "debug")]
    Debug,
    #[component(name = "info")]
    Info,
    #[component(name = "warn")]
    Warn,
    #[component(name = "error")]
    Error,
}
