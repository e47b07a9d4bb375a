//! Words, and the compounds that stay in one piece.

use super::Offer;
use super::abbreviations::dotted_letters;
use super::apostrophes::ANY_APOSTROPHE;
use super::cursor::{Cursor, furthest, is_letter, is_letter_or_digit};

const RUN_TOGETHER: [(&str, &str); 8] = [
    ("can", "not"),
    ("gim", "me"),
    ("gon", "na"),
    ("got", "ta"),
    ("lem", "me"),
    ("wan", "na"),
    ("'t", "is"),
    ("'t", "was"),
];

/// The first half of "cannot" or "gonna".
pub fn run_together(start: Cursor) -> Option<Offer> {
    RUN_TOGETHER.iter().find_map(|(first, second)| {
        let end = start.literal(first)?;
        Some(Offer::before(end, end.literal(second)?.not_before(|c| c.is_ascii_alphabetic())?))
    })
}

/// "dog" and "mp3", but also "board.cabbage": a sentence mark between letters does not split.
pub fn word(start: Cursor) -> Option<Offer> {
    word_end(start).map(with_inner_stop)
}

/// Where the [`word`] at `start` ends.
pub fn word_end(start: Cursor) -> Option<Cursor> {
    fn part(at: Cursor) -> Option<Cursor> {
        at.one(is_letter).and(at.run(is_letter_or_digit))
    }
    Some(part(start)?.repeat(|at| part(at.one_of(".!?")?)))
}

/// "4x4", "t-shirt", "snake_case" and "five-o'clock".
pub fn hyphenated(start: Cursor) -> Option<Offer> {
    fn part(at: Cursor) -> Option<Cursor> {
        let elided = || at.one_of("dDlLoO")?.one_of(ANY_APOSTROPHE)?.counted(2..=usize::MAX, is_letter_or_digit);
        elided().or_else(|| at.run(is_letter_or_digit))
    }
    Some(with_inner_stop(part(start)?.repeat(|at| part(at.one_of("-_‐‑")?))))
}

/// "3.5-inch", "1,000-ft" and "U.S.-made".
pub fn dotted_then_hyphenated(start: Cursor) -> Option<Offer> {
    fn tail(at: Cursor) -> Option<Cursor> {
        let at = at.one_of("-")?;
        let acronym = dotted_letters(at).filter(|end| end.since(at).len() > 1).and_then(|end| end.one_of("."));
        furthest([acronym, at.run(|c| c.is_ascii_alphanumeric())])
    }
    start.one(|c| c.is_ascii_alphanumeric())?;
    let head = start.bounded().run(|c| c.is_ascii_alphanumeric() || ".,".contains(c))?;
    Some(with_inner_stop(tail(head)?.repeat(tail)))
}

/// The two prefixes that keep a hanging hyphen.
pub fn prefix(start: Cursor) -> Option<Offer> {
    start.any_literal(&["anti-", "pro-"]).map(Offer::to)
}

/// "table/desk", of up to three parts.
pub fn slashed(start: Cursor) -> Option<Offer> {
    fn suffix(at: Cursor) -> Option<Cursor> {
        at.one_of("-")?.run(|c| c.is_ascii_alphabetic())
    }
    fn part(at: Cursor) -> Option<Cursor> {
        Some(at.run(|c| c.is_ascii_alphanumeric())?.maybe(suffix).maybe(suffix))
    }
    fn next_part(at: Cursor) -> Option<Cursor> {
        part(at.any_literal(&["/", "\\/"])?)
    }
    Some(Offer::to(next_part(part(start)?)?.maybe(next_part)))
}

/// "AT&T" and "US$", which split in lower case, and the programming languages that end in symbols.
pub fn capitals(start: Cursor) -> Option<Offer> {
    fn joined(at: Cursor) -> Option<Cursor> {
        at.one_of("&+")?.run(|c| c.is_ascii_uppercase())
    }
    if let Some(end) = start.any_literal(&["c++", "c#", "f#"]) {
        return Some(Offer::to(end));
    }
    let first = start.run(|c| c.is_ascii_uppercase())?;
    first.one_of("$").map(Offer::to).or_else(|| Some(with_inner_stop(joined(first)?.repeat(joined))))
}

/// A full stop before a comma, colon or semicolon cannot end a sentence, so it stays with its word.
fn with_inner_stop(end: Cursor) -> Offer {
    let stopped = || end.one_of(".").and_then(|stop| Some(Offer::before(stop, stop.one_of(",;:")?)));
    stopped().unwrap_or(Offer::to(end))
}
