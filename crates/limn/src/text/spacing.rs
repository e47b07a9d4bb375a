//! Puts words and punctuation back together. WordPiece does not record the spaces around punctuation.

use limn_metrics::is_unspaced;

pub fn join(words: &[String]) -> String {
    let mut text = String::new();
    let (mut attach_next, mut in_quotes) = (true, false);
    for (index, word) in words.iter().enumerate() {
        let next = words.get(index + 1).map_or("", String::as_str);
        let between_digits =
            text.ends_with(|c: char| c.is_ascii_digit()) && next.starts_with(|c: char| c.is_ascii_digit());
        let (to_previous, to_next) = match word.as_str() {
            "-" | "/" | "_" => (true, true),
            "'" | "’" => (true, matches!(next, "s" | "t" | "d" | "m" | "ll" | "re" | "ve" | "clock")),
            "." | "," | ":" => (true, between_digits),
            ";" | "!" | "?" | "%" | ")" | "]" | "”" => (true, false),
            "(" | "[" | "$" | "#" | "“" => (false, true),
            "\"" => {
                in_quotes = !in_quotes;
                (!in_quotes, in_quotes)
            }
            _ => (word.starts_with(is_unspaced) && text.ends_with(is_unspaced), false),
        };
        if !attach_next && !to_previous {
            text.push(' ');
        }
        text.push_str(word);
        attach_next = to_next;
    }
    text
}
