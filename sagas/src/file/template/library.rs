//! The filters and tests that expressions have.

use std::sync::LazyLock;

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, UndefinedBehavior, Value};

use super::operands;

/// One unit pays for an instruction, an item of a list, or about 64 bytes.
const FUEL: u64 = 1_000_000;

/// Stored plans may use these for good, so the lists are ours rather than the library's.
pub(super) const FILTERS: [&str; 29] = [
    "abs",
    "default",
    "first",
    "float",
    "format",
    "int",
    "items",
    "join",
    "last",
    "length",
    "list",
    "lower",
    "map",
    "max",
    "min",
    "reject",
    "rejectattr",
    "replace",
    "reverse",
    "round",
    "select",
    "selectattr",
    "sort",
    "split",
    "string",
    "sum",
    "trim",
    "unique",
    "upper",
];
pub(super) const TESTS: [&str; 15] = [
    "boolean",
    "defined",
    "divisibleby",
    "endingwith",
    "even",
    "false",
    "integer",
    "mapping",
    "none",
    "number",
    "odd",
    "startingwith",
    "string",
    "true",
    "undefined",
];

static STOCK: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut library = Environment::new();
    library.set_undefined_behavior(UndefinedBehavior::Strict);
    library.set_fuel(Some(FUEL));
    // Only then does an error say which value was missing.
    library.set_debug(true);
    library
});

/// The stock library, less its ways of making a quiet wrong answer of bad data.
pub(super) static LIBRARY: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut library = STOCK.clone();
    operands::add_checks(&mut library);
    for (filter, attribute_at) in [("join", 2), ("max", 2), ("min", 2), ("sum", 1)] {
        library.add_filter(filter, move |state: &State, arguments: Rest<ValueOrKwargs>| {
            let arguments = arguments.into_values();
            check_items(state, filter, &items(&arguments, attribute_at)?)?;
            STOCK.empty_state().apply_filter(filter, &arguments)
        });
    }
    for filter in ["float", "int"] {
        library.add_filter(filter, move |arguments: Rest<ValueOrKwargs>| {
            let arguments = arguments.into_values();
            // The stock `int` makes 0 of both `null` and "NaN".
            let is_finite = |text: &str| text.parse().map_or(true, f64::is_finite);
            if let [value] = &arguments[..]
                && (value.is_none() || !value.as_str().is_none_or(is_finite))
            {
                let why = format!("it is not a number; `| {filter}(0)` takes null for 0");
                return Err(Error::new(ErrorKind::InvalidOperation, why));
            }
            STOCK.empty_state().apply_filter(filter, &arguments)
        });
    }
    library
});

/// The list that a filter works on: its first argument, or the `attribute` of each item of that.
fn items(arguments: &[Value], attribute_at: usize) -> Result<Value, Error> {
    let list = arguments.first().cloned().unwrap_or_default();
    let named = arguments.last().filter(|it| it.is_kwargs()).map(|it| it.get_attr("attribute"));
    let placed = arguments.get(attribute_at).filter(|it| !it.is_kwargs()).cloned();
    let Some(attribute) = placed.or(named.transpose()?).filter(|it| !it.is_undefined()) else {
        return Ok(list);
    };
    let attribute = Kwargs::from_iter([("attribute", attribute)]);
    STOCK.empty_state().apply_filter("map", &[list, attribute.into()])
}

/// The stock filters pass over a missing item, which would make a total too small, and put all
/// text above all numbers.
fn check_items(state: &State, filter: &str, items: &Value) -> Result<(), Error> {
    let mut first = None;
    for item in items.try_iter()? {
        state.consume_fuel(1)?;
        let (kind, first) = (item.kind(), *first.get_or_insert(item.kind()));
        if item.is_undefined() {
            let why = format!("an item of the list for `{filter}` is missing");
            return Err(Error::new(ErrorKind::UndefinedError, why));
        } else if matches!(filter, "max" | "min") && kind != first {
            let why = format!("the list for `{filter}` mixes {first} and {kind}");
            return Err(Error::new(ErrorKind::InvalidOperation, why));
        }
    }
    Ok(())
}
