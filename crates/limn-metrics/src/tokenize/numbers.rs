//! Numbers, fractions, dates and telephone numbers.

use super::cursor::{Cursor, furthest, is_digit};
use super::{Offer, Spelling};

/// "-5", ".5", "23,750" and "10:14".
pub fn number(start: Cursor) -> Option<Offer> {
    fn group(at: Cursor) -> Option<Cursor> {
        at.one_of(".,:")?.run(is_digit)
    }
    let unsigned = start.maybe(|at| at.one_of("+-"));
    Some(Offer::to(unsigned.run(is_digit).or_else(|| group(unsigned))?.repeat(group)))
}

/// "1 1/2" and "2-3/4".
pub fn fraction(start: Cursor) -> Option<Offer> {
    let numerator = start.maybe(|at| at.counted(1..=4, is_digit)?.one_of(" -")).counted(1..=4, is_digit)?;
    numerator.one_of("/⁄")?.counted(1..=4, is_digit).map(Offer::to)
}

/// "12/25-2010": the separators need not agree.
pub fn date(start: Cursor) -> Option<Offer> {
    let year = start.counted(1..=2, is_digit)?.one_of("-/")?.counted(1..=2, is_digit)?.one_of("-/")?;
    year.counted(2..=4, is_digit).map(Offer::to)
}

/// "(555) 123-4567" and "555 123 4567".
pub fn phone(start: Cursor) -> Option<Offer> {
    fn code(at: Cursor) -> Option<Cursor> {
        at.counted(2..=4, is_digit)?.one_of(" -")
    }
    fn bracketed_code(at: Cursor) -> Option<Cursor> {
        Some(at.one_of("(")?.counted(2..=3, is_digit)?.one_of(")")?.maybe(|at| at.one_of(" ")))
    }
    fn local(at: Cursor) -> Option<Cursor> {
        let in_two = || at.counted(3..=4, is_digit)?.one_of(" -")?.counted(3..=5, is_digit);
        in_two().or_else(|| at.counted(6..=9, is_digit))
    }
    let one_code = code(start.maybe(|at| at.one_of("+")));
    let end = furthest([bracketed_code(start), one_code, one_code.and_then(code)].map(|at| local(at?)))?;
    Some(Offer::to(end).spelled(Spelling::Treebank))
}
