//! Times as people type and read them. The program works in UTC throughout.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use sagafold::model::Time;

/// Reads `2027-03-01`, `2027-03-01 14:30`, `2027-03-01T14:30:00+02:00`, `2h` (ago) or `now`.
pub fn parse(text: &str) -> Result<Time, String> {
    parse_at(text.trim(), Utc::now()).ok_or_else(|| {
        "give a date (2027-03-01), a time in UTC (\"2027-03-01 14:30\"), a time with an offset \
         (2027-03-01T14:30:00+02:00), or how long ago (90s, 15m, 2h, 7d)"
            .into()
    })
}

fn parse_at(text: &str, now: Time) -> Option<Time> {
    if text == "now" {
        return Some(now);
    }
    // A bare number is refused: it could be a year, a version, or any unit of time.
    if text.ends_with(char::is_alphabetic)
        && let Ok(ago) = humantime::parse_duration(text.trim_end_matches("ago"))
    {
        return now.checked_sub_signed(TimeDelta::from_std(ago).ok()?);
    }
    // The format's year takes any number of digits, and would read 01-03-27 as the year 1.
    text.get(..4)?.parse::<u16>().ok()?;
    let text = text.trim_end_matches(" UTC").replacen(['T', 't'], " ", 1);
    let with_time = |format: &str| {
        let zoned = DateTime::parse_from_str(&text, &format!("{format} %#z"));
        let utc = || NaiveDateTime::parse_from_str(&text, format).map(|time| time.and_utc());
        zoned.map(|time| time.to_utc()).or_else(|_| utc()).ok()
    };
    let midnight = || Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN).and_utc());
    ["%F %T%.f", "%F %R"].into_iter().find_map(with_time).or_else(midnight)
}

/// A time to the second, in a form that [`parse`] reads.
pub fn shown(time: Time) -> String {
    time.format("%F %T UTC").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_type_them() {
        let now: Time = "2027-03-01T12:00:00Z".parse().unwrap();
        for (typed, meant) in [
            ("now", "2027-03-01T12:00:00Z"),
            ("2h", "2027-03-01T10:00:00Z"),
            ("1h 30m ago", "2027-03-01T10:30:00Z"),
            ("2027-02-03", "2027-02-03T00:00:00Z"),
            ("2027-02-03 04:05", "2027-02-03T04:05:00Z"),
            ("2027-02-03T04:05:06.789Z", "2027-02-03T04:05:06.789Z"),
            ("2027-02-03T04:05+02:00", "2027-02-03T02:05:00Z"),
            ("2027-02-03 04:05:06 -0130", "2027-02-03T05:35:06Z"),
            (&shown(now), "2027-03-01T12:00:00Z"),
        ] {
            assert_eq!(parse_at(typed, now), meant.parse().ok(), "{typed}");
        }
        for unclear in ["", "0", "2027", "01/02/2027", "01-03-27", "2027-02-30", "999999999y"] {
            assert_eq!(parse_at(unclear, now), None, "{unclear}");
        }
    }
}
