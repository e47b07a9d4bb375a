//! VQA's accuracy (Antol et al. 2015), as its scorer has computed it since March 2021.

const PUNCTUATION: &str = ";/[]\"{}()=+\\_-><@`,?!";
/// The scorer passes a flag where a count belongs, and so removes only this many full stops.
const MOST_STOPS: usize = 32;
const NUMBERS: [&str; 11] = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"];
/// Words that get back one missing apostrophe, as stems with their endings.
const CONTRACTIONS: [(&str, &str); 10] = [
    ("ain aren can couldn didn doesn don hadn hasn haven isn mightn mustn needn oughtn", "'t"),
    ("shan shouldn wasn weren won wouldn", "'t"),
    ("couldn hadn mightn shouldn wouldn", "'t've"),
    ("could might must not should they we what where who would you", "'ve"),
    ("he how it someone something there they where who you", "'d"),
    ("he it she somebody someone something there they we who y'all you", "'d've"),
    ("how it somebody someone something they what who why y'all you", "'ll"),
    ("there they what why you", "'re"),
    ("he how somebody someone that there what when where who why", "'s"),
    ("ma'am o'clock y'all 'ow's'at 'twas", ""),
];

/// The credit, from 0 to 1, for an answer that `agreeing` of `votes` people gave: the mean, over leaving out each of
/// them, of a third for each other who agrees.
pub fn vqa_credit(agreeing: usize, votes: usize) -> f64 {
    let credit = |others: usize| (others as f64 / 3.0).min(1.0);
    let total = agreeing as f64 * credit(agreeing.saturating_sub(1)) + (votes - agreeing) as f64 * credit(agreeing);
    total / votes.max(1) as f64
}

/// The credit for `answer`, given each annotator's. Answers are normalised only if the annotators disagree.
pub fn vqa_accuracy(answer: &str, votes: &[String]) -> f64 {
    let tidy = |text: &str| text.replace(['\n', '\t'], " ").trim().to_owned();
    let (mut answer, mut votes): (String, Vec<String>) = (tidy(answer), votes.iter().map(|vote| tidy(vote)).collect());
    if votes.iter().any(|vote| *vote != votes[0]) {
        votes.iter_mut().chain([&mut answer]).for_each(|text| *text = normalise(text));
    }
    vqa_credit(votes.iter().filter(|vote| **vote == answer).count(), votes.len())
}

fn normalise(text: &str) -> String {
    let text = without_stops(&without_punctuation(text)).to_lowercase();
    let words = text.split_whitespace().filter(|word| !["a", "an", "the"].contains(word)).map(|word| {
        match NUMBERS.iter().position(|number| *number == word) {
            Some(number) => number.to_string(),
            None if word == "none" => "0".into(),
            // The scorer's table has this one entry backwards.
            None if word == "somebody'd" => "somebodyd".into(),
            None => with_apostrophe(word).unwrap_or_else(|| word.into()),
        }
    });
    words.collect::<Vec<_>>().join(" ")
}

/// A mark is deleted if it touches a space anywhere or the text has a number like 1,000; otherwise it parts words.
fn without_punctuation(text: &str) -> String {
    let is_grouped = |run: &[u8]| run[0].is_ascii_digit() && run[1] == b',' && run[2].is_ascii_digit();
    let has_grouped_number = text.as_bytes().windows(3).any(is_grouped);
    PUNCTUATION.chars().filter(|&mark| text.contains(mark)).fold(text.to_owned(), |result, mark| {
        let deleted = has_grouped_number || text.contains(&format!("{mark} ")) || text.contains(&format!(" {mark}"));
        result.replace(mark, if deleted { "" } else { " " })
    })
}

fn without_stops(text: &str) -> String {
    let mut removed = 0;
    let kept = text.char_indices().filter(|&(at, character)| {
        let is_stop = character == '.' && !text[at + 1..].starts_with(|next: char| next.is_ascii_digit());
        removed += usize::from(is_stop);
        !is_stop || removed > MOST_STOPS
    });
    kept.map(|(_, character)| character).collect()
}

fn with_apostrophe(word: &str) -> Option<String> {
    let mut forms = CONTRACTIONS.iter().flat_map(|&(stems, ending)| stems.split(' ').map(move |stem| (stem, ending)));
    forms.find_map(|(stem, ending)| {
        let form = (stem.len() + ending.len() == word.len() + 1).then(|| [stem, ending].concat())?;
        let lacks_one = form.match_indices('\'').any(|(at, _)| [&form[..at], &form[at + 1..]].concat() == word);
        lacks_one.then_some(form)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ten_votes_give_the_published_credits() {
        for (agreeing, expected) in [(0, 0.0), (1, 0.3), (2, 0.6), (3, 0.9), (4, 1.0), (10, 1.0)] {
            assert!((vqa_credit(agreeing, 10) - expected).abs() < 1e-12);
        }
    }

    #[test]
    fn answers_are_normalised_only_where_the_annotators_disagree() {
        let mut votes = vec!["yes".to_owned(); 10];
        assert_eq!([vqa_accuracy(" yes\n", &votes), vqa_accuracy("Yes", &votes)], [1.0, 0.0]);
        votes[0] = "no".into();
        assert_eq!(vqa_accuracy("Yes.", &votes), 1.0);
    }

    #[test]
    fn normalising_follows_the_scorer() {
        for (text, expected) in [
            ("The Two dogs.", "2 dogs"),
            ("none", "0"),
            ("t-shirt", "t shirt"),
            ("t-shirt - red", "tshirt red"),
            ("1,000-foot", "1000foot"),
            ("3.5 at 10:30", "3.5 at 10:30"),
            ("dont couldn'tve oclock", "don't couldn't've o'clock"),
            ("im well shes lets", "im well shes lets"),
        ] {
            assert_eq!(normalise(text), expected);
        }
    }
}
