//! The steps from which token rules are built. Each returns the cursor after its match, or `None`.

use std::ops::RangeInclusive;

/// How far a rule may read when it can still fail afterwards.
const LOOKAHEAD: usize = 128;

/// A position in a text.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a [char],
    position: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [char], position: usize) -> Self {
        Cursor { text, position }
    }

    pub fn position(self) -> usize {
        self.position
    }

    /// Hides distant text. Rules that read far and then fail would otherwise take quadratic time on "a,a,a,…".
    pub fn bounded(self) -> Self {
        Cursor { text: &self.text[..self.text.len().min(self.position + LOOKAHEAD)], ..self }
    }

    pub fn peek(self) -> Option<char> {
        self.text.get(self.position).copied()
    }

    /// Whether the next character is in `set`.
    pub fn sees(self, set: &str) -> bool {
        self.one_of(set).is_some()
    }

    /// Whether a space or the end of the text comes next.
    pub fn at_gap(self) -> bool {
        self.peek().is_none_or(|c| c == ' ')
    }

    pub fn one(self, accepts: impl Fn(char) -> bool) -> Option<Self> {
        self.peek().filter(|&c| accepts(c)).map(|_| self.advance(1))
    }

    pub fn one_of(self, set: &str) -> Option<Self> {
        self.one(|c| set.contains(c))
    }

    /// As many accepted characters as there are, and at least one.
    pub fn run(self, accepts: impl Fn(char) -> bool) -> Option<Self> {
        self.counted(1..=usize::MAX, accepts)
    }

    /// As many accepted characters as `counts` allows.
    pub fn counted(self, counts: RangeInclusive<usize>, accepts: impl Fn(char) -> bool) -> Option<Self> {
        let count = self.text[self.position..].iter().take(*counts.end()).take_while(|&&c| accepts(c)).count();
        counts.contains(&count).then(|| self.advance(count))
    }

    /// The lower-case `literal`, written in any case.
    pub fn literal(self, literal: &str) -> Option<Self> {
        literal.chars().try_fold(self, |cursor, wanted| cursor.one(|c| c.to_ascii_lowercase() == wanted))
    }

    /// The longest of the lower-case `literals`, written in any case.
    pub fn any_literal(self, literals: &[&str]) -> Option<Self> {
        furthest(literals.iter().map(|literal| self.literal(literal)))
    }

    /// Takes `step` if it matches.
    pub fn maybe(self, step: impl Fn(Self) -> Option<Self>) -> Self {
        step(self).unwrap_or(self)
    }

    /// Takes `step` for as long as it matches.
    pub fn repeat(mut self, step: impl Fn(Self) -> Option<Self>) -> Self {
        while let Some(next) = step(self) {
            self = next;
        }
        self
    }

    /// Stays here, provided that the next character is not `refused`.
    pub fn not_before(self, refused: impl Fn(char) -> bool) -> Option<Self> {
        self.one(refused).is_none().then_some(self)
    }

    /// Steps back over trailing characters in `set`, but not past `floor`.
    pub fn trim_back(self, floor: Self, set: &str) -> Self {
        let count = self.since(floor).iter().rev().take_while(|&&c| set.contains(c)).count();
        self.back(count)
    }

    pub fn back(self, count: usize) -> Self {
        Cursor { position: self.position - count, ..self }
    }

    /// The text from `start` to here.
    pub fn since(self, start: Self) -> &'a [char] {
        &self.text[start.position..self.position]
    }

    fn advance(self, count: usize) -> Self {
        Cursor { position: self.position + count, ..self }
    }
}

/// The longest of several alternative matches.
pub fn furthest<'a>(ends: impl IntoIterator<Item = Option<Cursor<'a>>>) -> Option<Cursor<'a>> {
    ends.into_iter().flatten().max_by_key(|end| end.position)
}

/// Letters of the Basic Multilingual Plane, with combining accents but without Roman numerals and circled letters.
pub fn is_letter(c: char) -> bool {
    match c {
        '\u{300}'..='\u{36f}' => true,
        '\u{2160}'..='\u{2bff}' | '\u{10000}'.. => false,
        _ => c.is_alphabetic(),
    }
}

pub fn is_digit(c: char) -> bool {
    matches!(c, '0'..='9' | '٠'..='٩' | '۰'..='۹' | '०'..='९' | '０'..='９')
}

pub fn is_letter_or_digit(c: char) -> bool {
    is_letter(c) || is_digit(c)
}
