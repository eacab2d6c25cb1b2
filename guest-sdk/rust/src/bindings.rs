//! Generated from the WIT. Public only because the export macros name it.
//!
//! One crate can generate an exported interface only once, so the plugin worlds are put together
//! from parts: what they share, and one part for each op.

pub mod shared {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package wasmill:sdk-shared; world shared {
            import wasmill:plugin/log@0.1.0;
            import wasmill:plugin/state@0.1.0;
            import wasmill:plugin/timers@0.1.0;
            import wasmill:plugin/tables@0.1.0;
            import wasmill:plugin/grouping@0.1.0;
            export wasmill:plugin/lifecycle@0.1.0;
            export wasmill:plugin/packed@0.1.0;
        }",
        generate_all,
        pub_export_macro: true,
    });
}

pub mod aggregate {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package wasmill:sdk-aggregate;
            world aggregate-part { export wasmill:plugin/aggregate@0.1.0; }",
        with: { "wasmill:plugin/types@0.1.0": crate::bindings::types },
        generate_all,
        pub_export_macro: true,
    });
}

pub mod migrate {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package wasmill:sdk-migrate;
            world migrate-part { export wasmill:plugin/migrate@0.1.0; }",
        with: { "wasmill:plugin/types@0.1.0": crate::bindings::types },
        generate_all,
        pub_export_macro: true,
    });
}

pub mod transform {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package wasmill:sdk-transform;
            world transform-part { export wasmill:plugin/transform@0.1.0; }",
        with: { "wasmill:plugin/types@0.1.0": crate::bindings::types },
        generate_all,
        pub_export_macro: true,
    });
}

pub mod join {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package wasmill:sdk-join;
            world join-part { export wasmill:plugin/join@0.1.0; }",
        with: { "wasmill:plugin/types@0.1.0": crate::bindings::types },
        generate_all,
        pub_export_macro: true,
    });
}

pub mod process {
    wit_bindgen::generate!({
        path: "wit",
        inline: "package wasmill:sdk-process;
            world process-part { export wasmill:plugin/process@0.1.0; }",
        with: {
            "wasmill:plugin/types@0.1.0": crate::bindings::types,
            "wasmill:plugin/timers@0.1.0": crate::bindings::timers,
        },
        generate_all,
        pub_export_macro: true,
    });
}

pub(crate) use shared::exports::wasmill::plugin::{lifecycle, packed};
#[cfg(target_arch = "wasm32")]
pub(crate) use shared::wasmill::plugin::{grouping, state, tables};
pub(crate) use shared::wasmill::plugin::{log, timers, types};

#[doc(hidden)]
#[macro_export]
macro_rules! export_part {
    ($exported:ty: $($part:ident),+) => {
        #[allow(dead_code)]
        type WasmillExport = $exported;
        #[cfg(target_arch = "wasm32")]
        $crate::bindings::shared::export!(WasmillExport with_types_in $crate::bindings::shared);
        $(
            #[cfg(target_arch = "wasm32")]
            const _: () = {
                $crate::bindings::$part::export!(WasmillExport with_types_in $crate::bindings::$part);
            };
        )+
    };
}
