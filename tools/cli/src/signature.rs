//! Who does something, and why, for the record.

use anyhow::Result;
use clap::Args;
use sagafold::model::Note;

use crate::exit::Exit;

#[derive(Args)]
pub struct Signature {
    /// Who is doing this, for the record [default: your login name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// Why, for the record
    #[arg(long, value_name = "TEXT", default_value = "no reason given", hide_default_value = true)]
    why: String,
}

impl Signature {
    pub fn note(&self) -> Result<Note> {
        // A container's user may have a number and no name.
        let by = self.by.clone().or_else(|| whoami::username().ok());
        let note = Note::new(by.as_deref().unwrap_or("unknown"), &self.why);
        Ok(note.map_err(|error| Exit::Misuse(error.to_string()))?)
    }
}
