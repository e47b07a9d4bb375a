//! Penn Treebank tokenisation, as pycocoevalcap applies it to captions.
//!
//! At each position every rule offers a token and the one that has read furthest wins; the earlier rule wins a tie.

mod abbreviations;
mod apostrophes;
mod cursor;
mod numbers;
mod symbols;
mod web;
mod words;

use cursor::Cursor;

/// Stands for the space inside a token such as "1 1/2".
pub(crate) const TOKEN_JOINER: char = '\u{a0}';
const SOFT_HYPHEN: char = '\u{ad}';

/// The punctuation that is not scored.
const DROPPED: [&str; 13] = ["'", "''", "`", "``", ".", "?", "!", ",", ":", ";", "-", "--", "..."];

/// A rule's offer for the token at the cursor.
#[derive(Clone, Copy)]
struct Offer {
    /// Where the token ends.
    end: usize,
    /// Where the text that justifies the token ends: "do" is a token because "n't" follows.
    reach: usize,
    spelling: Spelling,
}

/// How a token's text is rewritten, apart from lower-casing.
#[derive(Clone, Copy)]
enum Spelling {
    AsWritten,
    /// Curly quotes become straight ones, and round brackets their Treebank names.
    Treebank,
    Fixed(&'static str),
}

impl Offer {
    fn to(end: Cursor) -> Offer {
        Offer::before(end, end)
    }

    fn before(end: Cursor, reach: Cursor) -> Offer {
        Offer { end: end.position(), reach: reach.position(), spelling: Spelling::AsWritten }
    }

    fn spelled(self, spelling: Spelling) -> Offer {
        Offer { spelling, ..self }
    }
}

const RULES: &[fn(Cursor) -> Option<Offer>] = &[
    words::run_together,
    apostrophes::stem,
    words::word,
    apostrophes::clitic,
    apostrophes::elision,
    apostrophes::inner_apostrophe,
    web::url,
    web::site,
    web::email,
    web::handle,
    web::markup_tag,
    web::entity,
    numbers::number,
    numbers::fraction,
    numbers::date,
    numbers::phone,
    abbreviations::listed,
    abbreviations::initials,
    words::hyphenated,
    words::dotted_then_hyphenated,
    words::prefix,
    words::slashed,
    words::capitals,
    web::file_name,
    symbols::emoticon,
    symbols::repeated,
    symbols::single,
];

/// Splits `text` into the lower-case tokens that are scored, without punctuation.
///
/// Line breaks of every kind are spaces. The time taken is linear in the length of `text`.
///
/// ```
/// assert_eq!(limn_metrics::tokenize("The dog's wet, isn't it?"), ["the", "dog", "'s", "wet", "is", "n't", "it"]);
/// ```
pub fn tokenize(text: &str) -> Vec<String> {
    let chars: Vec<char> =
        text.chars().filter(|&c| c != SOFT_HYPHEN).map(|c| if c.is_whitespace() { ' ' } else { c }).collect();
    let mut tokens = Vec::new();
    let mut start = 0;
    while start < chars.len() {
        let Some(offer) = best_offer(Cursor::new(&chars, start)) else {
            start += 1;
            continue;
        };
        let token = spell(&chars[start..offer.end], offer.spelling);
        if !DROPPED.contains(&token.as_str()) {
            tokens.push(token);
        }
        start = offer.end;
    }
    tokens
}

fn best_offer(start: Cursor) -> Option<Offer> {
    if start.sees(" ") {
        return None;
    }
    // Nearly every token is letters up to a space, which only two rules can match.
    if let Some(end) = start.run(|c| c.is_ascii_alphabetic()).filter(|end| end.at_gap()) {
        return words::run_together(start).or(Some(Offer::to(end)));
    }
    RULES.iter().filter_map(|rule| rule(start)).reduce(|best, next| if next.reach > best.reach { next } else { best })
}

fn spell(chars: &[char], spelling: Spelling) -> String {
    let mut token = String::with_capacity(chars.len());
    for &c in chars {
        match (spelling, c) {
            (Spelling::Fixed(text), _) => return text.to_owned(),
            (Spelling::Treebank, '(') => token.push_str("-lrb-"),
            (Spelling::Treebank, ')') => token.push_str("-rrb-"),
            (Spelling::Treebank, '’' | '›') => token.push('\''),
            (Spelling::Treebank, '‘' | '‛' | '‹') => token.push('`'),
            (Spelling::Treebank, '”' | '»') => token.push_str("''"),
            (Spelling::Treebank, '“' | '«') => token.push_str("``"),
            (_, ' ') => token.push(TOKEN_JOINER),
            _ => token.push(c.to_ascii_lowercase()),
        }
    }
    if token.is_ascii() { token } else { token.to_lowercase() }
}
