//! How the program ends.

use std::fmt;
use std::io::{Write, stderr};
use std::process::ExitCode;

use console::style;

use crate::output::safe;

/// An ending other than success or plain failure. Raise one with `bail!`.
#[derive(Debug)]
pub enum Exit {
    /// The command worked, and found something wrong. It exits with 1 even if nobody is reading.
    Finding(String),
    /// The command was given something that makes no sense. It exits with 2.
    Misuse(String),
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Finding(message) | Self::Misuse(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for Exit {}

/// Tells of a command's error on standard error, and gives its exit status.
pub fn report(result: anyhow::Result<()>, output_is_closed: bool) -> ExitCode {
    let Err(error) = result else { return ExitCode::SUCCESS };
    let status = match error.downcast_ref() {
        Some(Exit::Misuse(_)) => 2,
        // As in `sagafold export | head`: the reader has all that it wants.
        None if output_is_closed => return ExitCode::SUCCESS,
        Some(Exit::Finding(_)) | None => 1,
    };
    let label = style("error:").for_stderr().red().bold();
    _ = writeln!(stderr(), "{label} {}", safe(&format!("{error:#}")));
    ExitCode::from(status)
}
