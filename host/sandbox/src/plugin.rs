//! A compiled component, and the instances that workers run it in.

use crate::abi::{self, Outcome};
use crate::guest::Guest;
use std::sync::Arc;
use wasmill_engine::{
    Aggregate, Batch, Cells, Emitted, Failure, LoadError, Logic, Manifest, Plan, Program, Reply,
    StoreError, Transform, printable,
};
use wasmill_pipeline::{Op, Step};
use wasmtime::Store;
use wasmtime::component::{
    Component, ComponentExportIndex, ComponentNamedList, InstancePre, Lift, Linker, Lower,
    TypedFunc,
};

type TransformCall<'a> = (abi::Batch<'a>,);
type AggregateCall<'a> = (abi::Batch<'a>, abi::Slots<'a>, &'a [u8]);

pub struct Plugin {
    compiled: Arc<Compiled>,
    manifest: Manifest,
}

struct Compiled {
    pre: InstancePre<Guest>,
    init: ComponentExportIndex,
    run: ComponentExportIndex,
    step: Step,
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
        let (init, run) = find_exports(&component, step).map_err(LoadError::Logic)?;
        let pre = linker.instantiate_pre(&component).map_err(|error| {
            LoadError::Logic(format!(
                "the component imports what a plugin cannot have: {}. A plugin may import only \
                 Wasmill's `log` and `state`; build it for wasm32-unknown-unknown",
                printable(&format!("{error:#}"))
            ))
        })?;
        let setup = abi::Setup {
            config: config.to_string(),
            inputs: step.inputs.iter().map(|input| input.name.clone()).collect(),
            outputs: step.outputs.clone(),
        };
        let compiled = Arc::new(Compiled { pre, init, run, step: step.clone(), setup });
        let manifest = match step.op {
            Op::Transform => compiled.start::<TransformCall, abi::Emitted>()?.manifest,
            Op::Aggregate => compiled.start::<AggregateCall, abi::Reply>()?.manifest,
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
    let export = |interface: &str, function: &str| {
        let interface = component.get_export_index(None, abi::interface(interface).as_str())?;
        component.get_export_index(Some(&interface), function)
    };
    let lacks = |interface: &str| {
        let name = abi::interface(interface);
        format!(
            "the component does not export `{name}`; build it with the Wasmill SDK's export macro"
        )
    };
    let init = export("lifecycle", "init").ok_or_else(|| lacks("lifecycle"))?;
    let Some(run) = export(&step.op.to_string(), "run") else {
        let other = Op::ALL.iter().find(|op| export(&op.to_string(), "run").is_some());
        return Err(match other {
            Some(op) => format!(
                "this plugin is for op = \"{op}\", but step `{}` has op = \"{}\"",
                step.name, step.op
            ),
            None => lacks(&step.op.to_string()),
        });
    };
    Ok((init, run))
}

impl Program for Plugin {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn instantiate(&self) -> Logic {
        let compiled = self.compiled.clone();
        match compiled.step.op {
            Op::Transform => Logic::Transform(Box::new(Runner { compiled, instance: None })),
            Op::Aggregate => Logic::Aggregate(Box::new(Runner { compiled, instance: None })),
        }
    }
}

struct Instance<Call, Answer> {
    store: Store<Guest>,
    run: TypedFunc<Call, Outcome<Answer>>,
    manifest: Manifest,
}

impl Compiled {
    fn start<Call: ComponentNamedList + Lower, Answer: Lift>(
        &self,
    ) -> Result<Instance<Call, Answer>, LoadError> {
        let failed = |failure| LoadError::Logic(format!("the plugin does not start: {failure}"));
        let unlike = |error| {
            LoadError::Logic(format!(
                "the component's exports do not match Wasmill's WIT: {error:#}"
            ))
        };
        let mut store = Guest::store(self.pre.engine(), &self.step);
        let instance =
            Guest::enter(&mut store, None, |store| self.pre.instantiate(store)).map_err(failed)?;
        let run = instance.get_typed_func(&mut store, self.run).map_err(unlike)?;
        let init = instance.get_typed_func::<(&abi::Setup,), (Result<abi::Manifest, String>,)>(
            &mut store, self.init,
        );
        let init = init.map_err(unlike)?;
        let (answer,) = Guest::enter(&mut store, None, |store| init.call(store, (&self.setup,)))
            .map_err(failed)?;
        let manifest = answer.map_err(|reason| LoadError::Config(printable(&reason)))?.into();
        Ok(Instance { store, run, manifest })
    }
}

/// Keeps an instance for as long as its calls succeed.
struct Runner<Call, Answer> {
    compiled: Arc<Compiled>,
    instance: Option<Instance<Call, Answer>>,
}

impl<Call: ComponentNamedList + Lower, Answer: Lift> Runner<Call, Answer> {
    fn call<T>(
        &mut self,
        cells: Option<Cells>,
        call: impl FnOnce(
            TypedFunc<Call, Outcome<Answer>>,
            &mut Store<Guest>,
        ) -> wasmtime::Result<Outcome<Answer>>,
        check: fn(Answer) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut instance = match self.instance.take() {
            Some(instance) => instance,
            // It started once, so the machine is at fault, and `on_error` must not drop records.
            None => self.compiled.start().or_else(|_| self.compiled.start()).map_err(|error| {
                StoreError(format!("step `{}`: {error}", self.compiled.step.name))
            })?,
        };
        let run = instance.run;
        let (answer,) = Guest::enter(&mut instance.store, cells, |store| call(run, store))?;
        let checked = check(answer?)?;
        self.instance = Some(instance);
        Ok(checked)
    }
}

impl Transform for Runner<TransformCall<'static>, abi::Emitted> {
    fn run(&mut self, rows: &Batch) -> Result<Emitted, Failure> {
        self.call(None, |run, store| run.call(store, (rows.into(),)), abi::Emitted::checked)
    }
}

impl Aggregate for Runner<AggregateCall<'static>, abi::Reply> {
    fn run(&mut self, rows: &Batch, plan: &Plan, cells: Cells) -> Result<Reply, Failure> {
        let arguments = (rows.into(), plan.into(), bytemuck::cast_slice(&plan.steps));
        self.call(Some(cells), |run, store| run.call(store, arguments), abi::Reply::checked)
    }
}
