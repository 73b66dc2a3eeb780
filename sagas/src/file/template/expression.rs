//! What stands between `{{` and `}}`.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::value::RawValue;

use super::computed::{self, Computed};
use super::json::kind_of;
use super::scope::{CALL_FIELDS, Variable};
use super::tokens::{self, Key, Token};
use super::{Place, Scope};
use crate::file::mistake::{nearest, suggest};

/// Parsing recurses, and these keep it shallow.
const MOST_TOKENS: usize = 256;
const MOST_NESTING: usize = 16;

pub(crate) struct Expression {
    source: String,
    variables: Vec<Variable>,
    form: Form,
}

enum Form {
    /// A part of a variable, which is copied byte for byte.
    Path(Variable, Vec<Key>),
    Computed(Computed),
}

impl Expression {
    /// Takes the braces as optional, for a key whose whole value is an expression.
    pub fn parse_bare(text: &str, place: &mut Place) -> Result<Self, String> {
        let inside = text.trim().strip_prefix("{{").and_then(|it| it.strip_suffix("}}"));
        let source = inside.filter(|it| !it.contains("{{")).unwrap_or(text);
        if source.contains("{{") {
            return Err("write one expression, such as `input.amount > 100`, without braces".into());
        }
        Self::parse(source, place)
    }

    pub(super) fn parse(source: &str, place: &mut Place) -> Result<Self, String> {
        let source = source.trim();
        let tokens: Vec<_> =
            tokens::tokens(source).map(|(_, it)| it).take(MOST_TOKENS + 1).collect();
        check_size(&tokens)?;
        let computed = Computed::compile(source, &tokens)?;
        let mut variables = Vec::new();
        for name in computed.variables(&tokens) {
            let dashed = tokens.windows(2).any(|it| it == [Token::Sign('-'), Token::Word(&name)]);
            variables.push(place.variable(&name).map_err(|problem| match dashed {
                true => format!(
                    "{problem}; for a name with a dash, write `steps['a-b']` or `input['a-b']`"
                ),
                false => problem,
            })?);
        }
        note_uses(&tokens, place)?;
        place.names.checks_input |= variables == [Variable::Input];
        let form = match (&tokens[..], &variables[..]) {
            ([Token::Word(_), keys @ ..], &[root]) if let Some(keys) = tokens::path(keys) => {
                Form::Path(root, keys)
            }
            _ => Form::Computed(computed),
        };
        Ok(Self { source: source.into(), variables, form })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn is_known(&self, scope: &Scope) -> bool {
        !scope.rehearsal || self.variables.iter().all(|it| *it == Variable::Input)
    }

    /// Its value as JSON, or `None` in a rehearsal that does not have what it needs.
    pub fn value<'a>(&self, scope: &Scope<'a>) -> Result<Option<Cow<'a, str>>, String> {
        if !self.is_known(scope) {
            return Ok(None);
        }
        let value = match &self.form {
            Form::Computed(computed) => computed.evaluate(&self.variables, scope).map(Cow::Owned),
            Form::Path(root, keys) => match scope.get(*root) {
                Some(Cow::Borrowed(json)) => follow(*root, json, keys).map(Cow::Borrowed),
                Some(Cow::Owned(json)) => follow(*root, &json, keys).map(|it| it.to_owned().into()),
                None => Err(computed::MISSING.into()),
            },
        };
        value.map(Some).map_err(|why| {
            let in_doubt = scope.output.is_none() && self.variables.contains(&Variable::Output);
            let cause = "; there is no `output`, since the action's outcome is unknown";
            format!("`{}`: {why}{}", self.source, if in_doubt { cause } else { "" })
        })
    }

    /// Its value, which must be a `T`; `wanted` says so in words.
    pub fn read<T: serde::de::DeserializeOwned>(
        &self,
        scope: &Scope,
        wanted: &str,
    ) -> Result<Option<T>, String> {
        let read = |json: Cow<str>| {
            let misfit = |_| format!("`{}` is {}, and not {wanted}", self.source, kind_of(&json));
            serde_json::from_str(&json).map_err(misfit)
        };
        self.value(scope)?.map(read).transpose()
    }
}

fn check_size(tokens: &[Token]) -> Result<(), String> {
    let depths = tokens.iter().scan(0_usize, |depth, token| {
        match token {
            Token::Sign('(' | '[' | '{') => *depth += 1,
            Token::Sign(')' | ']' | '}') => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    if tokens.len() > MOST_TOKENS || depths.max() > Some(MOST_NESTING) {
        return Err(format!(
            "an expression may have {MOST_TOKENS} words and signs, in {MOST_NESTING} levels of \
             brackets; leave the rest to a service"
        ));
    }
    Ok(())
}

/// Checks and notes the values that an expression reads, and how it treats `output`.
fn note_uses(tokens: &[Token], place: &mut Place) -> Result<(), String> {
    let (mut uses_output, mut tests_output) = (false, false);
    for (at, token) in tokens.iter().enumerate() {
        if at > 0 && tokens[at - 1] == Token::Sign('.') {
            continue;
        }
        let rest = &tokens[at + 1..];
        match (token, tokens::key(rest)) {
            (Token::Word("input"), _) => place.reads.input.note(rest),
            (Token::Word("steps"), key) => {
                if let Some((Key::Field(step), _)) = key {
                    place.check_step(&step)?;
                }
                place.reads.steps.note(rest);
            }
            (Token::Word("call"), Some((Key::Field(it), _))) if !CALL_FIELDS.contains(&&*it) => {
                return Err(format!("`call` has no `{it}`; {}", suggest(&it, &CALL_FIELDS)));
            }
            (Token::Word("output"), _) => {
                uses_output = true;
                tests_output |= matches!(
                    rest,
                    [Token::Word("is"), ..] | [Token::Sign('|'), Token::Word("default"), ..]
                );
            }
            _ => {}
        }
    }
    place.trusts_output |= uses_output && !tests_output;
    Ok(())
}

fn follow<'a>(root: Variable, mut json: &'a str, keys: &[Key]) -> Result<&'a str, String> {
    for (depth, key) in keys.iter().enumerate() {
        let found = match key {
            Key::Field(name) => match serde_json::from_str::<HashMap<String, &RawValue>>(json) {
                Ok(fields) => fields.get(name).copied().ok_or_else(|| {
                    if (root, depth) == (Variable::Steps, 0) {
                        return format!("step `{name}` was skipped or failed, and has no output");
                    }
                    let near =
                        nearest(name, &fields.keys().map(String::as_str).collect::<Vec<_>>());
                    let near = near.map(|near| format!(", though there is a `{near}`"));
                    format!("the field `{name}` is missing{}", near.unwrap_or_default())
                }),
                Err(_) => Err(format!("{} has no field `{name}`", kind_of(json))),
            },
            Key::Index(index) => {
                let items = serde_json::from_str::<Vec<&RawValue>>(json).unwrap_or_default();
                items.get(*index).copied().ok_or_else(|| format!("item {index} is missing"))
            }
        };
        json = found?.get();
    }
    Ok(json)
}
