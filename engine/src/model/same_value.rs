//! Equality of JSON values. `serde_json::Value` would round large numbers until they were equal.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

pub(super) fn same(a: &RawValue, b: &RawValue) -> bool {
    a.get() == b.get() || same_spelled_differently(a, b).unwrap_or(false)
}

fn same_spelled_differently(a: &RawValue, b: &RawValue) -> Option<bool> {
    Some(match a.get().as_bytes().first()? {
        b'{' => {
            let (a, b) = both::<BTreeMap<String, &RawValue>>(a, b)?;
            a.keys().eq(b.keys()) && a.values().zip(b.values()).all(|(a, b)| same(a, b))
        }
        b'[' => {
            let (a, b) = both::<Vec<&RawValue>>(a, b)?;
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        b'"' => both::<String>(a, b).map(|(a, b)| a == b)?,
        _ => decimal(a.get())? == decimal(b.get())?,
    })
}

fn both<'a, T: Deserialize<'a>>(a: &'a RawValue, b: &'a RawValue) -> Option<(T, T)> {
    serde_json::from_str(a.get()).ok().zip(serde_json::from_str(b.get()).ok())
}

/// A number as its sign, its significant digits and the power of ten of the last one.
fn decimal(text: &str) -> Option<(bool, String, i64)> {
    let unsigned = text.trim_start_matches('-');
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if !whole.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let digits = format!("{whole}{fraction}");
    let trimmed = digits.trim_end_matches('0');
    if trimmed.is_empty() {
        return Some((false, String::new(), 0));
    }
    let shift = (digits.len() - trimmed.len()) as i64 - fraction.len() as i64;
    let power = exponent.parse::<i64>().ok()?.checked_add(shift)?;
    Some((text.starts_with('-'), trimmed.trim_start_matches('0').into(), power))
}

#[cfg(test)]
mod tests {
    use crate::model::Payload;

    fn same(a: &str, b: &str) -> bool {
        a.parse::<Payload>().unwrap().same_value(&b.parse().unwrap())
    }

    #[test]
    fn spelling_does_not_matter() {
        assert!(same(r#"{"a":[1.50,"é"],"b":-0}"#, r#"{"b":0.0,"a":[15e-1,"\u00e9"]}"#));
        assert!(same("10", "0.1e2"));
    }

    #[test]
    fn values_do() {
        assert!(!same("100000000000000000000001", "100000000000000000000002"));
        assert!(!same(r#"{"a":1}"#, r#"{"a":1,"b":null}"#));
        assert!(!same("[1,2]", "[2,1]"));
        assert!(!same("true", "false"));
        assert!(!same("1", "\"1\""));
        assert!(!same("10", "-10"));
    }
}
