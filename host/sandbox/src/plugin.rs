//! A compiled component, and how an instance of it starts.

use crate::abi;
use crate::guest::Guest;
use crate::runner::*;
use std::sync::Arc;
use wasmill_engine::{LoadError, Logic, Manifest, Program, printable};
use wasmill_pipeline::{Op, Step};
use wasmtime::Store;
use wasmtime::component::{
    Component, ComponentExportIndex, ComponentNamedList, InstancePre, Lift, Linker, Lower,
    TypedFunc,
};

pub struct Plugin {
    compiled: Arc<Compiled>,
    manifest: Manifest,
}

pub struct Compiled {
    pre: InstancePre<Guest>,
    lifecycle: ComponentExportIndex,
    interface: ComponentExportIndex,
    pub step: Step,
    setup: abi::Setup,
}

impl Plugin {
    pub fn load(
        linker: &Linker<Guest>,
        bytes: &[u8],
        step: &Step,
        config: &serde_json::Value,
    ) -> Result<Plugin, LoadError> {
        let component = compile(linker, bytes).map_err(LoadError::Logic)?;
        let (lifecycle, interface) = find_exports(&component, step).map_err(LoadError::Logic)?;
        let pre = linker.instantiate_pre(&component).map_err(|error| {
            LoadError::Logic(format!(
                "the component imports what a plugin cannot have: {}. A plugin may import only \
                 Wasmill's `log`, `state` and `timers`; build it for wasm32-unknown-unknown",
                printable(&format!("{error:#}"))
            ))
        })?;
        let setup = abi::Setup {
            config: config.to_string(),
            inputs: step.inputs.iter().map(|input| input.name.clone()).collect(),
            outputs: step.outputs.clone(),
        };
        let compiled = Arc::new(Compiled { pre, lifecycle, interface, step: step.clone(), setup });
        let manifest = match step.op {
            Op::Transform => compiled.start::<TransformExports>()?.manifest,
            Op::Aggregate => compiled.start::<AggregateExports>()?.manifest,
            Op::Join => compiled.start::<JoinExports>()?.manifest,
            Op::Process => compiled.start::<ProcessExports>()?.manifest,
        };
        Ok(Plugin { compiled, manifest })
    }
}

fn compile(linker: &Linker<Guest>, bytes: &[u8]) -> Result<Component, String> {
    const REMEDY: &str = "make one from the plugin's source folder with `wasmill build`";
    match bytes {
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
            Err(format!("this is a core WebAssembly module, not a component; {REMEDY}"))
        }
        [0, b'a', b's', b'm', ..] => {
            Component::from_binary(linker.engine(), bytes).map_err(|error| {
                format!(
                    "this is not a valid WebAssembly component: {}",
                    printable(&format!("{error:#}"))
                )
            })
        }
        _ => Err(format!("this is not a WebAssembly component; {REMEDY}")),
    }
}

fn find_exports(
    component: &Component,
    step: &Step,
) -> Result<(ComponentExportIndex, ComponentExportIndex), String> {
    let export =
        |interface: &str| component.get_export_index(None, abi::interface(interface).as_str());
    let lacks = |interface: &str| {
        let name = abi::interface(interface);
        format!(
            "the component does not export `{name}`; build it with the Wasmill SDK's export macro"
        )
    };
    let lifecycle = export("lifecycle").ok_or_else(|| lacks("lifecycle"))?;
    let Some(interface) = export(&step.op.to_string()) else {
        let other = Op::ALL.iter().find(|op| export(&op.to_string()).is_some());
        return Err(match other {
            Some(op) => format!(
                "this plugin is for op = \"{op}\", but step `{}` has op = \"{}\"",
                step.name, step.op
            ),
            None => lacks(&step.op.to_string()),
        });
    };
    Ok((lifecycle, interface))
}

impl Program for Plugin {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn instantiate(&self) -> Logic {
        let compiled = self.compiled.clone();
        match compiled.step.op {
            Op::Transform => Logic::Transform(Box::new(Runner::<TransformExports>::new(compiled))),
            Op::Aggregate => Logic::Aggregate(Box::new(Runner::<AggregateExports>::new(compiled))),
            Op::Join => Logic::Join(Box::new(Runner::<JoinExports>::new(compiled))),
            Op::Process => Logic::Process(Box::new(Runner::<ProcessExports>::new(compiled))),
        }
    }
}

pub struct Instance<E> {
    pub store: Store<Guest>,
    pub exports: E,
    manifest: Manifest,
}

/// Finds the functions of a step's interface in a new instance, and checks their types.
pub struct Binder<'a> {
    store: &'a mut Store<Guest>,
    instance: wasmtime::component::Instance,
    interface: &'a ComponentExportIndex,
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
    pub fn start<E: Exports>(&self) -> Result<Instance<E>, LoadError> {
        let failed = |failure| LoadError::Logic(format!("the plugin does not start: {failure}"));
        let unlike = |error| {
            LoadError::Logic(format!(
                "the component's exports do not match Wasmill's WIT: {error:#}"
            ))
        };
        let mut store = Guest::store(self.pre.engine(), &self.step);
        let instance =
            Guest::enter(&mut store, None, |store| self.pre.instantiate(store)).map_err(failed)?;
        let exports =
            E::bind(&mut Binder { store: &mut store, instance, interface: &self.interface })
                .map_err(unlike)?;
        let mut lifecycle = Binder { store: &mut store, instance, interface: &self.lifecycle };
        let init = lifecycle
            .function::<(&abi::Setup,), (Result<abi::Manifest, String>,)>("init")
            .map_err(unlike)?;
        let (answer,) = Guest::enter(&mut store, None, |store| init.call(store, (&self.setup,)))
            .map_err(failed)?;
        let manifest = answer.map_err(|reason| LoadError::Config(printable(&reason)))?.into();
        Ok(Instance { store, exports, manifest })
    }
}
