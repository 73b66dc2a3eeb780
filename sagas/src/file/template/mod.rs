//! Templates: text and JSON with `{{ expressions }}` in them.
//!
//! An expression only ever gives a value. Where that value lands, and how it is escaped there, is
//! fixed when the file is read, so no value can become syntax.

mod computed;
mod exact;
mod expression;
mod json;
mod library;
mod names;
mod operands;
mod parts;
mod scope;
mod text;
mod tokens;
mod url;

use sagafold::Payload;
use sagafold::limits::VALUE_BYTES;

pub(super) use expression::Expression;
pub(super) use json::{Json, scalar};
pub(super) use names::{Names, Place, Reads, Stage};
pub(super) use parts::Parts;
pub(super) use scope::Scope;
pub(super) use text::{Escape, Text};
pub(super) use url::UrlTemplate;

/// Text with expressions over a saga's input, such as `order-{{ input.order }}`.
pub struct InputTemplate(Text);

impl InputTemplate {
    /// The text for this input, or the cause and the remedy.
    pub fn render(&self, input: &Payload) -> Result<String, String> {
        self.0.to_string(&Scope::of(input), Escape::Nothing, VALUE_BYTES)
    }
}

impl std::str::FromStr for InputTemplate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Text::parse(text, &mut Names::default().at(Stage::Start)).map(Self)
    }
}
