//! Punctuation, emoticons and other signs.

use super::cursor::{Cursor, furthest};
use super::{Offer, Spelling};

const CURLY_QUOTES: &str = "`‘’‛“”„‚‟«»‹›";

/// ":)", ";-D" and "^_^".
pub fn emoticon(start: Cursor) -> Option<Offer> {
    let sideways = || {
        let nose = start.maybe(|at| at.one_of("<>")).one_of(":;=")?.maybe(|at| at.one_of("-o*'"));
        nose.one_of("()[]{DPdpO\\|@")?.not_before(|c| c.is_ascii_alphanumeric())
    };
    let upright = || start.one_of("^-x=~<>'")?.one_of("_")?.one_of("^-x=~<>'");
    Some(Offer::to(sideways().or_else(upright)?).spelled(Spelling::Treebank))
}

/// Marks that form one token when they come together: "?!", "***", "...".
pub fn repeated(start: Cursor) -> Option<Offer> {
    let first = start.peek()?;
    let same = |c| c == first;
    let fixed = |end, text| Offer::to(end).spelled(Spelling::Fixed(text));
    match first {
        '?' | '!' => start.run(|c| c == '?' || c == '!').map(Offer::to),
        '*' | '#' | '@' | '_' => start.run(same).map(Offer::to),
        '<' | '>' | '\'' => start.counted(2..=2, same).map(Offer::to),
        '.' => start.counted(3..=usize::MAX, same).map(|end| fixed(end, "...")),
        '-' => {
            let ruled_line = start.counted(5..=usize::MAX, same);
            let bracket = start.any_literal(&["-lrb-", "-rrb-", "-lsb-", "-rsb-", "-lcb-", "-rcb-"]);
            furthest([ruled_line, bracket]).map(Offer::to).or_else(|| Some(fixed(start.run(same)?, "--")))
        }
        _ => Some(Offer::to(start.counted(1..=2, |c| CURLY_QUOTES.contains(c))?).spelled(Spelling::Treebank)),
    }
}

/// Any other sign, under its Treebank name if it has one. Emoji and invisible characters are no token at all.
pub fn single(start: Cursor) -> Option<Offer> {
    let name = match start.peek()? {
        '(' => "-lrb-",
        ')' => "-rrb-",
        '[' => "-lsb-",
        ']' => "-rsb-",
        '{' => "-lcb-",
        '}' => "-rcb-",
        '"' => "''",
        '–' | '—' | '―' => "--",
        '…' => "...",
        '£' => "#",
        '€' | '¤' | '₠' => "$",
        '¢' => "cents",
        '¼' => "1/4",
        '½' => "1/2",
        '¾' => "3/4",
        '⅓' => "1/3",
        '⅔' => "2/3",
        _ => return start.one(is_sign).map(Offer::to),
    };
    Some(Offer::to(start.one(|_| true)?).spelled(Spelling::Fixed(name)))
}

fn is_sign(c: char) -> bool {
    matches!(c,
        '!'..='~' | '¡'..='÷' | '،' | '؛' | '؟' | '।' | '॥' | '฿'
        | '‖' | '‗' | '†'..='‣' | '‰'..='‸' | '※' | '‾'..='⁂' | '⁄' | '⁰'..='₎' | '₤'
        | '℀'..='⅏' | '⅓'..='⅞' | '←'..='\u{2bff}' | '、' | '。' | '・' | '！'..='･' | '￠' | '￡' | '￥' | '￦')
}
