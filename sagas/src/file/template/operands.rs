//! Makes operators refuse values of the wrong type.
//!
//! To MiniJinja `null <= 5000` and `"-5" > 0` are true, `"5" * 100` is a hundred fives, and
//! `"5" + "6"` is `"56"`. It has no hook for operators, so a checking filter is written into the source.

use minijinja::{Environment, Error, ErrorKind, Value};

use super::tokens::Token::{self, Other, Quoted, Sign, Word};
use super::tokens::tokens;

/// What ends an operand of a comparison, and what also ends one of a product.
const WORDS: [&str; 6] = ["and", "else", "if", "in", "not", "or"];
const LOOSE_SIGNS: &str = ",:=!<>";
const SIGNS: &str = ",:=!<>+-~*/%";

const OPENING: &str = "([{";
const CLOSING: &str = ")]}";

pub(super) fn add_checks(library: &mut Environment<'static>) {
    let refuse = |why: String| Err(Error::new(ErrorKind::InvalidOperation, why));
    library.add_filter("_like", move |right: Value, left: Value| {
        let (first, second) = (left.kind(), right.kind());
        if left.is_undefined() || right.is_undefined() || (first == second && !left.is_none()) {
            return Ok(right);
        }
        refuse(format!("{first} and {second} have no order; `| int` makes a number of text"))
    });
    library.add_filter("_factor", move |value: Value| {
        match value.is_number() || value.is_undefined() {
            true => Ok(value),
            false => refuse(format!(
                "{} cannot be multiplied; `| int` makes a number of text",
                value.kind()
            )),
        }
    });
    library.add_filter("_term", move |value: Value| match value.as_str() {
        Some(_) => {
            refuse("text cannot be added; `| int` makes a number of it, and `~` joins it".into())
        }
        None => Ok(value),
    });
}

/// The source of an expression that is known to parse, with its operands checked.
pub(super) fn checked(source: &str) -> String {
    let (mut offsets, tokens): (Vec<_>, Vec<_>) = tokens(source).unzip();
    offsets.push(source.len());
    // Its exponent may have a sign, which is no operator.
    let is_number = |at: usize| source[offsets[at]..].starts_with(|c: char| c.is_ascii_digit());
    let mut insertions = Vec::new();
    for at in 1..tokens.len().saturating_sub(1) {
        match tokens[at - 1..=at + 1] {
            [_, Sign('<' | '>'), next] => {
                let left = operand(&tokens, (0..at).rev(), CLOSING, LOOSE_SIGNS);
                let left = &source[offsets[at - left]..offsets[at]];
                let start = at + 1 + usize::from(next == Sign('='));
                let end = start + operand(&tokens, start..tokens.len(), OPENING, LOOSE_SIGNS);
                insertions.extend([(start, "(".into()), (end, format!(")|_like({left}) "))]);
            }
            [Sign('*' | '(' | ','), Sign('*'), _] | [_, Sign('*'), Sign('*')] => {}
            [_, Sign('*'), _] => {
                insertions.push((at, "|_factor".into()));
                if !matches!(tokens[at + 1], Sign('-')) && !is_number(at + 1) {
                    let end = at + 1 + operand(&tokens, at + 1..tokens.len(), OPENING, SIGNS);
                    insertions.push((end, "|_factor ".into()));
                }
            }
            // Text that is written out shows that joining is meant.
            [Quoted(_) | Other, Sign('+'), _] | [_, Sign('+'), Quoted(_)] => {}
            [_, Sign('+'), _] => insertions.push((at, "|_term".into())),
            _ => {}
        }
    }
    // From the end, so that offsets hold. Where operands end together, the inner one was noted last.
    insertions.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    let mut source = source.to_owned();
    insertions.iter().for_each(|(at, text)| source.insert_str(offsets[*at], text));
    source
}

/// How many tokens an operand takes up, going away from its operator. Going backwards, it is the
/// closing brackets that lead `inwards`.
fn operand(
    tokens: &[Token],
    places: impl Iterator<Item = usize>,
    inwards: &str,
    ends: &str,
) -> usize {
    let mut depth = 0;
    let within = |&at: &usize| {
        let is_name = at > 0 && matches!(tokens[at - 1], Sign('.' | '|') | Word("is"));
        match tokens[at] {
            Sign(sign) if inwards.contains(sign) => depth += 1,
            Sign(sign) if OPENING.contains(sign) || CLOSING.contains(sign) => depth -= 1,
            Sign(sign) if depth == 0 => return !ends.contains(sign),
            Word(word) if depth == 0 => return is_name || !WORDS.contains(&word),
            _ => {}
        }
        depth >= 0
    };
    places.take_while(within).count()
}
