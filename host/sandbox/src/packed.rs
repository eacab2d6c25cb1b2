//! A call with all of its lists in one, and with the fields that the plugin has declared. See `packed` in the WIT.

use crate::abi::{self, Outcome};
use bytemuck::cast_slice;
use std::sync::Arc;
use wasmill_engine::{Batch, Column, FIELDS_MAX, Failure, Plan, printable};
use wasmill_formats::Pointer;
use wasmtime::component::{ComponentType, Lift, TypedFunc};

/// Past this, the copy costs more than the lists would.
const BYTES_MAX: usize = 32 << 10;
/// A larger buffer is not kept for the next call.
const KEPT_BYTES_MAX: usize = 1 << 20;
const POINTER_BYTES_MAX: usize = 1024;

pub type Run = TypedFunc<(&'static [u8],), Outcome<Answer>>;

#[derive(ComponentType, Lift)]
#[component(variant)]
pub enum Answer {
    #[component(name = "transform")]
    Transform(abi::Emitted),
    #[component(name = "aggregate")]
    Aggregate((abi::Column, abi::Column)),
    #[component(name = "join")]
    Join(abi::Column),
    #[component(name = "process")]
    Process((abi::Emitted, u32)),
}

pub fn other_op() -> Failure {
    Failure::malformed("it is the answer of another op")
}

pub fn parse_fields(texts: &[String]) -> Result<Arc<[Pointer]>, String> {
    if texts.len() > FIELDS_MAX || texts.iter().any(|text| text.len() > POINTER_BYTES_MAX) {
        return Err(format!(
            "a plugin may declare {FIELDS_MAX} fields of up to {POINTER_BYTES_MAX} bytes each; it can read others without declaring them"
        ));
    }
    let parse = |text: &String| {
        text.parse().map_err(|error| printable(&format!("it declares the field `{text}`: {error}")))
    };
    texts.iter().map(parse).collect()
}

/// One instance's function, and the lists of its next call.
pub struct PackedCall {
    pub run: Run,
    pub fields: Arc<[Pointer]>,
    lists: Vec<u8>,
}

impl PackedCall {
    pub fn new(run: Run, fields: Arc<[Pointer]>) -> PackedCall {
        PackedCall { run, fields, lists: Vec::new() }
    }

    /// Whether a call of about this size is better packed.
    pub fn is_worth(&self, bytes: usize) -> bool {
        !self.fields.is_empty() || bytes <= BYTES_MAX
    }

    pub fn lists(&self) -> &[u8] {
        &self.lists
    }

    pub fn clear(&mut self) {
        self.lists.clear();
        self.lists.shrink_to(KEPT_BYTES_MAX);
    }

    #[inline]
    pub fn list(&mut self, list: &[u8]) -> &mut PackedCall {
        self.lists.extend((list.len() as u32).to_le_bytes());
        self.lists.extend_from_slice(list);
        self
    }

    fn column(&mut self, column: &Column) -> &mut PackedCall {
        let (data, ends, kinds) = column.parts();
        self.list(data).list(cast_slice(ends)).list(kinds)
    }

    pub fn batch(&mut self, rows: &Batch) -> &mut PackedCall {
        self.column(&rows.keys).column(&rows.values).column(&rows.headers);
        self.list(cast_slice(&rows.times)).list(cast_slice(&rows.windows)).list(&rows.inputs);
        let fields = rows.fields(&self.fields);
        self.list(&fields.kinds).list(cast_slice(&fields.places)).list(cast_slice(&fields.numbers))
    }

    pub fn plan(&mut self, plan: &Plan) -> &mut PackedCall {
        self.column(&plan.keys).list(cast_slice(&plan.windows)).column(&plan.accumulators);
        self.list(cast_slice(&plan.steps))
    }
}
