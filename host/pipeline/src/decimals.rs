//! TOML rounds a number with a fraction to a float. A built-in gets every digit, as a string.

use toml::de::{DeTable, DeValue};
use wasmill_formats::Number;

pub(crate) fn keep_digits(file: &mut DeTable) {
    for step in table_at(file, "step").into_iter().flat_map(|steps| steps.iter_mut()) {
        if let DeValue::Table(step) = step.1.get_mut()
            && step.contains_key("builtin")
            && let Some(config) = table_at(step, "config")
        {
            config.iter_mut().for_each(|(_, value)| quote_if_long(value.get_mut()));
        }
    }
}

fn table_at<'a, 'i>(table: &'a mut DeTable<'i>, key: &str) -> Option<&'a mut DeTable<'i>> {
    match table.get_mut(key)?.get_mut() {
        DeValue::Table(inner) => Some(inner),
        _ => None,
    }
}

fn quote_if_long(value: &mut DeValue) {
    if let DeValue::Float(float) = value
        && let Ok(exact) = float.as_str().parse::<Number>()
        && Number::from_f64(exact.as_f64()) != Some(exact)
    {
        *value = DeValue::String(exact.to_string().into());
    }
}
