//! Text that is fit for a terminal.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::ops::Add;

use console::Style;
use indicatif::HumanCount;
use sagafold::Status;
use sagafold::model::Progress;
use sagafold_projections::audit::{Moment, Tone};

/// Escapes whatever could move the cursor, recolour the screen, fake a line or reorder the text.
///
/// The escapes are JSON's, so a line of JSON keeps its value.
pub fn safe(text: &str) -> Cow<'_, str> {
    let acts =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            '\n' => escaped.push_str("\\n"),
            c if acts(c) => _ = write!(escaped, "\\u{:04x}", u32::from(c)),
            c => escaped.push(c),
        }
    }
    escaped.into()
}

/// A number of things: `1 saga`, `1,000 sagas`.
pub fn count(number: u64, thing: &str) -> String {
    format!("{} {thing}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// [Safe](safe) text, with colours of our own if standard output takes them. Join pieces with `+`.
#[derive(Clone, Default)]
pub struct Text(String);

impl Text {
    pub fn styled(text: impl fmt::Display, style: Style) -> Self {
        Self(style.apply_to(safe(&text.to_string())).to_string())
    }

    pub fn bold(text: impl fmt::Display) -> Self {
        Self::styled(text, Style::new().bold())
    }

    pub fn dim(text: impl fmt::Display) -> Self {
        Self::styled(text, Style::new().dim())
    }

    pub(super) fn width(&self) -> usize {
        console::measure_text_width(&self.0)
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(safe(text).into_owned())
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<Status> for Text {
    fn from(status: Status) -> Self {
        let style = match status {
            Status::Completed => Style::new().green(),
            Status::Compensating | Status::Compensated => Style::new().yellow(),
            Status::Stuck | Status::Abandoned => Style::new().red(),
            Status::Running | Status::Waiting | Status::Committing => Style::new().cyan(),
        };
        Self::styled(status, style)
    }
}

impl From<Progress> for Text {
    fn from(progress: Progress) -> Self {
        let style = match progress {
            Progress::Pending | Progress::Skipped => Style::new().dim(),
            Progress::Done => Style::new().green(),
            Progress::Compensating | Progress::Compensated => Style::new().yellow(),
            Progress::Failed | Progress::Stuck => Style::new().red(),
            Progress::Waiting | Progress::Running => Style::new().cyan(),
        };
        Self::styled(progress, style)
    }
}

impl From<&Moment> for Text {
    fn from(moment: &Moment) -> Self {
        let style = match moment.tone() {
            Tone::Routine => Style::new(),
            Tone::Success => Style::new().green(),
            Tone::Setback => Style::new().yellow(),
            Tone::Trouble => Style::new().red(),
            Tone::Intervention => Style::new().magenta(),
        };
        Self::styled(moment.summary(), style)
    }
}

impl<T: Into<Text>> Add<T> for Text {
    type Output = Self;

    fn add(self, more: T) -> Self {
        Self(self.0 + &more.into().0)
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.trim_end_matches(' '))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_json_keeps_its_value_and_loses_its_control_codes() {
        let value = "\u{1b}[2J \u{9b}31m \u{7f} \u{202e}txt\n naïve 日本";
        let line = serde_json::to_string(value).unwrap();
        assert_eq!(safe(&line), r#""\u001b[2J \u009b31m \u007f \u202etxt\n naïve 日本""#);
        assert_eq!(serde_json::from_str::<String>(&safe(&line)).unwrap(), value);
    }
}
