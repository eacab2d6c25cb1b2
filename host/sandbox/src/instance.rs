//! Starts a compiled plugin, and binds its exports.

use crate::compiler::compile;
use crate::logging::Log;
use crate::meter::Section;
use crate::packed::{PackedCall, parse_fields};
use crate::{Guest, Meter, abi, cache};
use std::path::Path;
use std::sync::Arc;
use wasmill_engine::{Declared, Failure, LoadError, Manifest, Setup, printable};
use wasmill_pipeline::Op;
use wasmtime::component::{
    ComponentExportIndex, ComponentNamedList, InstancePre, Lift, Linker, Lower, TypedFunc,
};
use wasmtime::{CallHook, Store};

pub struct Compiled {
    pub(crate) linked: Arc<Linked>,
    pub setup: Setup,
    pub(crate) log: Arc<Log>,
    pub meter: Option<Arc<Meter>>,
    pub(crate) reads_input_keys: bool,
}

pub struct Instance<E> {
    pub store: Store<Guest>,
    pub exports: E,
    pub(crate) manifest: Manifest,
    pub(crate) is_unordered: bool,
    pub(crate) packed_call: Option<PackedCall>,
}

impl<E> Instance<E> {
    pub(crate) fn into_description(self) -> (Manifest, Declared) {
        let fields = self.packed_call.map(|it| it.fields).unwrap_or_default();
        (self.manifest, Declared { fields, is_unordered: self.is_unordered })
    }
}

/// Finds the functions of a step's interface in a new instance, and checks their types.
pub struct Binder<'a> {
    pub(crate) store: &'a mut Store<Guest>,
    pub(crate) instance: wasmtime::component::Instance,
    pub(crate) interface: &'a ComponentExportIndex,
}

impl Binder<'_> {
    pub fn function<P: ComponentNamedList + Lower, R: ComponentNamedList + Lift>(
        &mut self,
        name: &str,
    ) -> wasmtime::Result<TypedFunc<P, R>> {
        let index = self.instance.get_export_index(&mut *self.store, Some(self.interface), name);
        let index =
            index.ok_or_else(|| wasmtime::Error::msg(format!("there is no function `{name}`")))?;
        self.instance.get_typed_func(&mut *self.store, index)
    }
}

impl Compiled {
    pub fn start<E: Exports>(&self, logs: bool, patience: u32) -> Result<Instance<E>, LoadError> {
        let variables = &self.setup.variables;
        let failed = |failure: Failure| {
            LoadError::Logic(format!("the plugin does not start: {}", failure.masked(variables)))
        };
        let unlike = |error| {
            LoadError::Logic(format!(
                "the component's exports do not match Wasmill's WIT: {error:#}"
            ))
        };
        let (Linked(pre), Setup { op, config, inputs, outputs, .. }) = (&*self.linked, &self.setup);
        let (lifecycle, interface) =
            (self.linked.export("lifecycle")?, self.linked.export(&E::interface(*op))?);
        let setup = abi::Setup {
            config: config.to_string(),
            inputs: inputs.clone(),
            outputs: outputs.clone(),
        };
        let mut store = Guest::store(pre.engine(), &self.setup, logs.then(|| self.log.clone()));
        store.data_mut().limits.time *= patience;
        let instance =
            Guest::enter(&mut store, None, |store| pre.instantiate(store)).map_err(failed)?;
        let exports = E::bind(&mut Binder { store: &mut store, instance, interface: &interface })
            .map_err(unlike)?;
        let mut lifecycle = Binder { store: &mut store, instance, interface: &lifecycle };
        let init = lifecycle
            .function::<(&abi::Setup,), (Result<abi::Manifest, String>,)>("init")
            .map_err(unlike)?;
        let (answer,) =
            Guest::enter(&mut store, None, |store| init.call(store, (&setup,))).map_err(failed)?;
        let manifest =
            answer.map_err(|reason| LoadError::Config(printable(&variables.mask(&reason))))?;
        let mut packed_call = None;
        if manifest.can("packed") {
            let interface = &self.linked.export("packed")?;
            let mut packed = Binder { store: &mut store, instance, interface };
            let run = packed.function("run").map_err(unlike)?;
            let fields = packed.function::<(), (Vec<String>,)>("fields").map_err(unlike)?;
            let (fields,) =
                Guest::enter(&mut store, None, |store| fields.call(store, ())).map_err(failed)?;
            let refused = |reason| LoadError::Logic(reason).masked(variables);
            packed_call = Some(PackedCall::new(run, parse_fields(&fields).map_err(refused)?));
        }
        store.data_mut().limits = self.setup.limits;
        if let Some(meter) = self.meter.clone() {
            store.call_hook(move |_, hook| {
                meter.enter(match hook {
                    CallHook::CallingWasm | CallHook::ReturningFromHost => Section::Plugin,
                    CallHook::CallingHost => Section::Imports,
                    CallHook::ReturningFromWasm => Section::Boundary,
                });
                Ok(())
            });
        }
        let is_unordered = manifest.can("unordered");
        Ok(Instance { store, exports, manifest: manifest.into(), is_unordered, packed_call })
    }
}

/// The functions of one op. Their lifetimes are written `'static`, and shorten at each call.
pub trait Exports: Copy {
    fn interface(op: Op) -> String {
        op.interface().to_string()
    }

    fn bind(binder: &mut Binder) -> wasmtime::Result<Self>;
}

/// A component that has compiled, and whose imports are all there.
pub struct Linked(InstancePre<Guest>);

/// What a component shows without being run.
#[derive(serde::Serialize)]
pub struct Outline {
    pub op: Op,
    pub wit_version: String,
    pub imports: Vec<String>,
}

impl Linked {
    pub fn new(
        linker: &Linker<Guest>,
        bytes: &[u8],
        cache: Option<&Path>,
    ) -> Result<Linked, String> {
        let (engine, cache) =
            (linker.engine(), cache.filter(|_| bytes.len() >= cache::COMPONENT_BYTES_MIN));
        let entry = cache.and_then(|folder| cache::Entry::find(folder, engine, bytes));
        let component = match entry.as_ref().and_then(|entry| entry.read(engine)) {
            Some(component) => component,
            None => compile(engine, bytes).inspect(|component| {
                if let Some(Err(error)) = entry.map(|entry| entry.write(component)) {
                    tracing::debug!("cannot keep the compiled plugin: {error}");
                }
            })?,
        };
        linker.instantiate_pre(&component).map(Linked).map_err(|error| {
            format!(
                "the component imports what a plugin cannot have: {}. A plugin may import only \
                 Wasmill's `log`, `state`, `timers`, `tables` and `grouping`, and WASI 0.2 without HTTP",
                printable(&format!("{error:#}"))
            )
        })
    }

    pub(crate) fn imports(&self, interface: &str) -> bool {
        let (shape, name) = (self.0.component().component_type(), abi::interface(interface));
        shape.get_import(self.0.engine(), &name).is_some()
    }

    pub fn outline(&self) -> Result<Outline, LoadError> {
        self.export("lifecycle")?;
        let op = Op::ALL.iter().copied().find(|op| self.export(&op.to_string()).is_ok());
        let (shape, engine) = (self.0.component().component_type(), self.0.engine());
        let version = shape
            .exports(engine)
            .find_map(|(name, _)| name.strip_prefix("wasmill:plugin/lifecycle@"));
        Ok(Outline {
            op: op
                .ok_or_else(|| LoadError::Logic("the component exports none of the ops".into()))?,
            wit_version: printable(version.unwrap_or_default()),
            imports: shape.imports(engine).map(|(name, _)| printable(name)).collect(),
        })
    }

    pub(crate) fn export(&self, interface: &str) -> Result<ComponentExportIndex, LoadError> {
        let name = abi::interface(interface);
        self.0.component().get_export_index(None, name.as_str()).ok_or_else(|| {
            LoadError::Logic(format!("the component does not export `{name}`; build it with the Wasmill SDK's export macro"))
        })
    }
}
