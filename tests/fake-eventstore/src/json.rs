//! How the server rewrites the JSON that it is given.

use chrono::DateTime;
use indexmap::IndexMap;
use serde_json::{Value, value::RawValue};

const MOST_LEVELS: usize = 62;

/// The text that is stored for an event's data or metadata, or `None` if the request is refused.
pub fn stored(sent: &RawValue) -> Option<String> {
    let sent = sent.get();
    if let Ok(text) = serde_json::from_str::<String>(sent) {
        let holds_json =
            text.starts_with(['{', '[']) && serde_json::from_str::<&RawValue>(&text).is_ok();
        return if holds_json { rewrite(&text, 0, true) } else { Some(text) };
    }
    let reference = members(sent).is_some_and(|members| members.contains_key("$ref"));
    if reference || !sent.starts_with(['{', '[']) {
        Some("".into())
    } else {
        rewrite(sent, 0, false)
    }
}

/// An object's members in order, with the last value of a repeated key.
fn members(json: &str) -> Option<IndexMap<String, &RawValue>> {
    serde_json::from_str(json).ok()
}

fn rewrite(json: &str, level: usize, parse_dates: bool) -> Option<String> {
    let inner = |value: &RawValue| rewrite(value.get(), level + 1, parse_dates);
    let indent = |lines: Vec<String>, open, close| {
        let margin = "  ".repeat(level);
        match lines.join(&format!(",\n  {margin}")) {
            lines if lines.is_empty() => format!("{open}{close}"),
            lines => format!("{open}\n  {margin}{lines}\n{margin}{close}"),
        }
    };
    Some(match json.as_bytes()[0] {
        b'{' | b'[' if level == MOST_LEVELS => return None,
        b'{' => {
            let member =
                |(key, value): (String, _)| Some(format!("{}: {}", quote(key), inner(value)?));
            indent(members(json)?.into_iter().map(member).collect::<Option<_>>()?, '{', '}')
        }
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
            indent(items.into_iter().map(inner).collect::<Option<_>>()?, '[', ']')
        }
        b'"' => {
            let text = serde_json::from_str(json).unwrap_or_else(|_| String::from('\u{fffd}'));
            quote(parse_dates.then(|| date(&text)).flatten().unwrap_or(text))
        }
        b'-' | b'0'..=b'9' if json.contains(['.', 'e', 'E']) => {
            let number = json.parse::<f64>().ok().filter(|number| number.is_finite())?;
            format!("{:?}", number + 0.0)
        }
        _ => json.replace("-0", "0"),
    })
}

fn quote(text: String) -> String {
    let escapes = [("\u{85}", "\\u0085"), ("\u{2028}", "\\u2028"), ("\u{2029}", "\\u2029")];
    let quoted = Value::from(text).to_string();
    if quoted.is_ascii() {
        return quoted;
    }
    escapes.iter().fold(quoted, |text, (plain, escaped)| text.replace(plain, escaped))
}

/// A date as the server writes it back, if it takes the text for one.
fn date(text: &str) -> Option<String> {
    let (time, zone) = match text.strip_prefix("/Date(").and_then(|rest| rest.strip_suffix(")/")) {
        Some(millis) => (DateTime::from_timestamp_millis(millis.parse().ok()?)?, "Z"),
        None => {
            let time = DateTime::parse_from_rfc3339(text).ok()?.to_utc();
            (time, if text.ends_with('Z') { "Z" } else { "+00:00" })
        }
    };
    let digits = time.format("%FT%T%.9f").to_string();
    Some(format!("{}{zone}", digits.trim_end_matches('0').trim_end_matches('.')))
}
