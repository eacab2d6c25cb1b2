use super::signature::{Arguments, Function};
use crate::order::{compare, equals};
use crate::value::Type::{Any, Bool};
use crate::{Outcome, Value};
use serde::de::IgnoredAny;
use std::cmp::Ordering;

pub(super) static ALL: &[Function] = &[
    Function::new(&["!"], &[Bool], |it| Ok(Value::Bool(it.0[0] == Value::Bool(false)))),
    Function::new(&["is same"], &[Any, Any], is_same).taking_null(),
    Function::new(&["is between"], &[Any, Any, Any], is_between).taking_null(),
    Function::new(&["as boolean"], &[Any], |it| match it.0[0] {
        Value::Number(number) => Ok(Value::Bool(number != 0.into())),
        ref other => Ok(other.truth()?.into()),
    }),
    Function::new(&["nullif"], &[Any, Any], |it| {
        let is_equal = equals(&it.0[0], &it.0[1])? == Some(true);
        Ok(if is_equal { Value::Null } else { it.0[0].clone().into_owned() })
    })
    .taking_null(),
    Function::new(&["greatest"], &[Any], |it| extreme(it, Ordering::Greater))
        .variadic()
        .taking_null(),
    Function::new(&["least"], &[Any], |it| extreme(it, Ordering::Less)).variadic().taking_null(),
    Function::new(&["cardinality", "array_length"], &[Any], cardinality),
];

fn is_same(it: Arguments) -> Outcome<Value<'static>> {
    let are_null = it.0[0].is_null() && it.0[1].is_null();
    Ok(Value::Bool(equals(&it.0[0], &it.0[1])?.unwrap_or(are_null)))
}

fn is_between(it: Arguments) -> Outcome<Value<'static>> {
    let above = compare(&it.0[0], &it.0[1])?.map(Ordering::is_ge);
    let below = compare(&it.0[0], &it.0[2])?.map(Ordering::is_le);
    Ok(if [above, below].contains(&Some(false)) { Some(false) } else { above.and(below) }.into())
}

fn extreme(it: Arguments, wanted: Ordering) -> Outcome<Value<'static>> {
    let mut best = &Value::Null;
    for value in it.0.iter().filter(|value| !value.is_blank()) {
        if compare(value, best)?.is_none_or(|order| order == wanted) {
            best = value;
        }
    }
    Ok(best.clone().into_owned())
}

fn cardinality(it: Arguments) -> Outcome<Value<'static>> {
    let items = match &it.0[0] {
        Value::Json(json) => serde_json::from_str::<Vec<IgnoredAny>>(json).ok(),
        _ => None,
    };
    let items = items.ok_or_else(|| format!("{} is not an array", it.0[0].shown()))?;
    Ok((items.len() as i64).into())
}
