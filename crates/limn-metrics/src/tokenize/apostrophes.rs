//! Contractions, possessives and the words that keep their apostrophe.

use super::cursor::{Cursor, furthest, is_digit, is_letter};
use super::words::word_end;
use super::{Offer, Spelling};

const APOSTROPHE: &str = "'’";
/// Apostrophes, and the marks that are typed for one inside a word.
pub const ANY_APOSTROPHE: &str = "'’`‘‛";
const VOWELS: &str = "aeiouAEIOU";

/// The "dog" of "dog's" or the "ca" of "can't".
pub fn stem(start: Cursor) -> Option<Offer> {
    let negated = || {
        let end = start.run(|c| c.is_ascii_alphabetic())?.back(1);
        end.since(start).last().filter(|c| !c.eq_ignore_ascii_case(&'n'))?;
        Some(Offer::before(end, negation(end)?))
    };
    negated().or_else(|| word_end(start).and_then(|end| Some(Offer::before(end, short_verb(end)?))))
}

/// "'s", "'ll", "n't" and the like.
pub fn clitic(start: Cursor) -> Option<Offer> {
    let end = short_verb(start).or_else(|| negation(start))?;
    // Before more letters, a straight apostrophe opens a quotation instead.
    let quotation = start.sees("'") && end.one(|c| c.is_ascii_alphabetic()).is_some();
    (!quotation).then(|| Offer::to(end).spelled(Spelling::Treebank))
}

fn short_verb(at: Cursor) -> Option<Cursor> {
    at.one_of(APOSTROPHE)?.any_literal(&["s", "m", "d", "re", "ve", "ll"])
}

fn negation(at: Cursor) -> Option<Cursor> {
    at.literal("n")?.one_of(ANY_APOSTROPHE)?.literal("t")
}

/// Words cut at the front or back: "'em", "'90s", "rock 'n' roll", "ol'".
pub fn elision(start: Cursor) -> Option<Offer> {
    let end = match start.one_of(APOSTROPHE) {
        Some(at) => furthest([
            at.any_literal(&["em", "til", "till", "cause"]),
            at.literal("n").and_then(|n| n.one_of(APOSTROPHE).or((n.at_gap() || start.sees("’")).then_some(n))),
            at.one_of("23456789").and_then(|decade| decade.literal("0s")),
            at.counted(2..=2, is_digit).filter(|year| year.at_gap()),
        ]),
        None => furthest([
            start.any_literal(&["d", "j", "l", "ol", "dunkin", "somethin"]).and_then(|at| at.one_of(APOSTROPHE)),
            start.literal("y").and_then(|at| at.one_of(APOSTROPHE)).filter(|at| at.one(is_letter).is_some()),
        ]),
    };
    end.map(Offer::to)
}

/// "O'Neil", "ma'am", "Hawai'i" and a few fixed spellings.
pub fn inner_apostrophe(start: Cursor) -> Option<Offer> {
    let name = || {
        let initial = start.one(|c| c == 'n' || (c.is_ascii_uppercase() && !"IY".contains(c)))?;
        initial.one_of(ANY_APOSTROPHE)?.counted(2..=usize::MAX, is_letter)
    };
    let between_vowels = || {
        let head = start.counted(2..=usize::MAX, is_letter)?;
        head.back(1).one(|c| VOWELS.contains(c) || "yY".contains(c))?;
        let tail = head.one_of(ANY_APOSTROPHE)?.one(|c| VOWELS.contains(c) || c.is_ascii_uppercase())?;
        Some(tail.maybe(|at| at.run(is_letter)))
    };
    let fixed = start.any_literal(&["c'mon", "e'er", "ev'ry", "li'l", "nat'l", "nor'easter", "s'mores"]);
    furthest([name(), between_vowels(), fixed]).map(Offer::to)
}
