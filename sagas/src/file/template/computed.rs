//! Expressions that work something out. MiniJinja evaluates them, on a budget.

use std::collections::BTreeSet;

use minijinja::{Error, ErrorKind, Value};

use super::Scope;
use super::exact::Decimals;
use super::library::{FILTERS, LIBRARY, TESTS};
use super::operands::checked;
use super::scope::Variable;
use super::tokens::Token;
use crate::file::mistake::suggest;
use crate::file::tree::typing_hint;

pub(super) const MISSING: &str = "the value is missing";

pub(super) struct Computed(minijinja::Expression<'static, 'static>);

impl Computed {
    pub fn compile(source: &str, tokens: &[Token]) -> Result<Self, String> {
        let malformed = |error| {
            let hint = match typing_hint(source) {
                "" if source.contains(['&', '!']) || source.contains("||") => {
                    "; the words are `and`, `or` and `not`"
                }
                hint => hint,
            };
            format!("`{source}` is not an expression: {}{hint}", describe(&error))
        };
        LIBRARY.compile_expression(source).map_err(malformed)?;
        for at in 0..tokens.len() {
            use Token::{Sign, Word};
            let (what, name, known): (_, _, &[_]) = match tokens[at..] {
                [Sign('|'), Word(name), ..] => ("filter", name, &FILTERS),
                [Word("is"), Word("not"), Word(name), ..] | [Word("is"), Word(name), ..] => {
                    ("test", name, &TESTS)
                }
                [Sign('.'), Word(name), Sign('('), ..] => {
                    return Err(format!(
                        "values have no methods, such as `{name}`; use `| FILTER`"
                    ));
                }
                _ => continue,
            };
            if !known.contains(&name) {
                return Err(format!("there is no {what} `{name}`; {}", suggest(name, known)));
            }
        }
        LIBRARY.compile_expression_owned(checked(source)).map(Self).map_err(malformed)
    }

    pub fn variables(&self, tokens: &[Token]) -> BTreeSet<String> {
        // The library overlooks a variable that is sliced, as in `input.card[-4:]`.
        let is_named = |name: &&str| {
            let is_field = |at: usize| at > 0 && tokens[at - 1] == Token::Sign('.');
            (0..tokens.len()).any(|at| tokens[at] == Token::Word(name) && !is_field(at))
        };
        let ours = Variable::ALL.into_iter().map(Variable::name).filter(is_named).map(String::from);
        ours.chain(self.0.undeclared_variables(false)).collect()
    }

    pub fn evaluate(&self, variables: &[Variable], scope: &Scope) -> Result<String, String> {
        let decimals = Decimals::default();
        let given = variables.iter().filter_map(|it| Some((it.name(), scope.get(*it)?)));
        let context = Value::from_pairs(given.map(|(name, json)| (name, decimals.value(&json))));
        let value = self.0.eval(context).map_err(|error| describe(&error))?;
        let mut json = String::new();
        decimals.write(&value, &mut json, 0).map(|()| json)
    }
}

pub(super) fn describe(error: &Error) -> String {
    match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => "it takes too much work; leave that to a service".into(),
        (ErrorKind::UndefinedError, None) => MISSING.into(),
        (_, Some(detail)) => detail.into(),
        (kind, None) => kind.to_string(),
    }
}
