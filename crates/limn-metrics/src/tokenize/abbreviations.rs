//! The words that keep their full stop.

use super::Offer;
use super::cursor::{Cursor, is_digit};

/// Titles and the like, which join a word that follows without a space: "st.louis".
const TITLES: &str = "adj adm adv alex assoc asst atty attys ave brig capt cf cie cmdr col comdr cpl dept det dr drs \
    elec ens ft gen gov govs hon insp invt jos lieut lt maj messrs mfg mlle mme mr mrs ms msgr mt mtg natl pfc ph pres \
    prof profs pvt rep reps rev sen sens sfc sgt spc st ste supt supts treas vs wm";

/// Abbreviations that may end a sentence.
const CLOSING: &str = "al ala apr ariz assn aug bancorp bhd bldg blvd bros calif co colo conn corp cos ct dak dec esq \
    est etc ext feb fla fri ga inc ind intl jan jr jul jun kan kans ky ltd mar md mich minn mo mon mont neb nev nov \
    oct okla penn plc ppte ppty pte ptes pty ptys rd rt sep sept seq sq sr sys tel tenn thu thurs tue tues univ va vt \
    wed wis wisc wyo";

/// American states that are ordinary words in lower case.
const CAPITALISED: &str = "ark az del ill la mass miss ore pa tex wash";

/// Abbreviations only when a number follows: "no. 5".
const BEFORE_NUMBERS: &str = "art ca fig figs no nos op pp prop";

/// Words that, with a capital, show that the stop after a single letter ended a sentence.
const SENTENCE_OPENERS: &str = "a about according additionally after an as at but earlier he her here however if in it \
    last many more mr. ms. now once one other our she since so some such that the their then there these they this we \
    what when while yet you";

/// "St.", "etc.", "Ph.D." and "No. 5".
pub fn listed(start: Cursor) -> Option<Offer> {
    if let Some(end) = start.any_literal(&["ph.d.", "ed.d."]) {
        return Some(Offer::to(end));
    }
    let end = start.run(|c| c.is_ascii_alphabetic())?.one_of(".")?;
    let is_in = |list: &str| list.split(' ').any(|word| start.literal(word).is_some_and(|at| at.sees(".")));
    if is_in(CLOSING) || (is_capital(start) && is_in(CAPITALISED)) {
        // These outweigh a word that is up to one character longer: "etc.a" splits, "etc.and" does not.
        return Some(Offer { reach: end.position() + 2, ..Offer::to(end) });
    }
    let before_number = end.maybe(|at| at.one_of(" ")).one(is_digit).is_some();
    (is_in(TITLES) || (before_number && is_in(BEFORE_NUMBERS))).then(|| Offer::to(end))
}

/// "U.S.", "a.m." and the "J." of a name.
pub fn initials(start: Cursor) -> Option<Offer> {
    let end = dotted_letters(start)?.one_of(".")?;
    let ends_sentence = end.since(start).len() == 2 && end.run(|c| c == ' ').is_some_and(opens_sentence);
    (!ends_sentence).then(|| Offer::to(end))
}

/// Single letters with stops between them, leaving the last stop.
pub fn dotted_letters(start: Cursor) -> Option<Cursor> {
    let letter = |c: char| c.is_ascii_alphabetic();
    Some(start.one(letter)?.repeat(|at| at.one_of(".")?.one(letter).filter(|next| next.sees("."))))
}

fn opens_sentence(at: Cursor) -> bool {
    is_capital(at) && SENTENCE_OPENERS.split(' ').any(|word| at.literal(word).is_some_and(Cursor::at_gap))
}

fn is_capital(at: Cursor) -> bool {
    at.peek().is_some_and(|c| c.is_ascii_uppercase())
}
