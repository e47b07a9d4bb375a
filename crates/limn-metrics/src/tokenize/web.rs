//! The addresses and markup that turn up in alt-text.

use super::cursor::{Cursor, furthest, is_digit, is_letter, is_letter_or_digit};
use super::{Offer, Spelling};

const NOT_IN_ADDRESS: &str = " \"<>|(){}";

const EXTENSIONS: &str = "bat bmp c cgi class cpp dll doc docx exe gif gz h htm html jar java jpeg jpg mov mp3 pdf php \
    pl png ppt ps py sql tar txt wav x xml zip";

const ENTITIES: [(&str, &str); 8] = [
    ("&amp;", "&"),
    ("&apos;", "'"),
    ("&gt;", ">"),
    ("&lt;", "<"),
    ("&mdash;", "--"),
    ("&nbsp;", "."), // A space, so any dropped token will do.
    ("&ndash;", "--"),
    ("&quot;", "''"),
];

/// An address with a scheme.
pub fn url(start: Cursor) -> Option<Offer> {
    path(start.any_literal(&["http://", "https://"])?).map(Offer::to)
}

/// An address without a scheme, such as "example.com/photos".
pub fn site(start: Cursor) -> Option<Offer> {
    fn label(at: Cursor) -> Option<Cursor> {
        at.run(|c| c.is_ascii_lowercase() || "#%&*+~".contains(c) || is_letter(c) && !c.is_ascii())?.one_of(".")
    }
    fn www_label(at: Cursor) -> Option<Cursor> {
        at.run(|c| !NOT_IN_ADDRESS.contains(c) && !".!?,/".contains(c))?.one_of(".")
    }
    let start = start.bounded();
    let with_www = || www_label(start.literal("www.")?)?.repeat(www_label).counted(2..=4, |c| c.is_ascii_alphabetic());
    let without = || label(start)?.repeat(label).any_literal(&["com", "edu", "net", "org"]);
    Some(Offer::to(furthest([with_www(), without()])?.maybe(|at| path(at.one_of("/")?))))
}

fn path(start: Cursor) -> Option<Cursor> {
    let end = start.run(|c| !NOT_IN_ADDRESS.contains(c))?.trim_back(start, ".,!?-");
    (end.since(start).len() >= 2).then_some(end)
}

/// Anything with an at sign inside it.
pub fn email(start: Cursor) -> Option<Offer> {
    fn label(at: Cursor) -> Option<Cursor> {
        at.run(|c| c != '.' && !NOT_IN_ADDRESS.contains(c))
    }
    let first = start.bounded().one(|c| c.is_ascii_alphanumeric())?;
    let host = first.maybe(|at| at.run(|c| c != '@' && !NOT_IN_ADDRESS.contains(c))).one_of("@")?;
    Some(Offer::to(label(host)?.repeat(|at| label(at.one_of(".")?))))
}

/// "2010.jpg", which would otherwise split after the number.
pub fn file_name(start: Cursor) -> Option<Offer> {
    let mut longest = None;
    let mut at = start.bounded();
    while let Some(after_dot) = at.run(is_letter_or_digit).and_then(|part| part.one_of(".")) {
        let mut ends = EXTENSIONS.split(' ').filter_map(|extension| after_dot.literal(extension));
        longest = ends.find(|end| end.at_gap() || end.sees(".,!?")).or(longest);
        at = after_dot;
    }
    longest.map(Offer::to)
}

/// "@name" and "#topic".
pub fn handle(start: Cursor) -> Option<Offer> {
    let name = || {
        let first = start.one_of("@")?.one(|c| c.is_ascii_alphabetic() || c == '_')?;
        Some(first.maybe(|at| at.run(|c| c.is_ascii_alphanumeric() || c == '_')))
    };
    name().or_else(|| start.one_of("#")?.run(is_letter)).map(Offer::to)
}

/// An HTML tag with its attributes.
pub fn markup_tag(start: Cursor) -> Option<Offer> {
    fn name(at: Cursor) -> Option<Cursor> {
        at.one(|c| c.is_ascii_alphabetic()).and(at.run(|c| c.is_ascii_alphanumeric() || "_:.-".contains(c)))
    }
    fn value(at: Cursor) -> Option<Cursor> {
        let open = at.one_of("=")?;
        let quote = open.peek().filter(|&c| c == '"' || c == '\'')?;
        open.one(|_| true)?.maybe(|at| at.run(|c| c != quote)).one(|c| c == quote)
    }
    let named = name(start.bounded().any_literal(&["<", "</"])?)?;
    let attributed = named.repeat(|at| Some(name(at.run(|c| c == ' ')?)?.maybe(value)));
    attributed.maybe(|at| at.run(|c| c == ' ')).any_literal(&[">", "/>"]).map(Offer::to)
}

/// "&amp;" and its kin. Numeric entities stay as written.
pub fn entity(start: Cursor) -> Option<Offer> {
    let named = |&(name, text)| Some(Offer::to(start.literal(name)?).spelled(Spelling::Fixed(text)));
    ENTITIES.iter().find_map(named).or_else(|| start.literal("&#")?.run(is_digit)?.one_of(";").map(Offer::to))
}
