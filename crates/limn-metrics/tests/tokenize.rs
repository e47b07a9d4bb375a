//! The expected tokens are what pycocoevalcap gives for the same text.

use limn_metrics::tokenize;

#[track_caller]
fn check(text: &str, expected: &str) {
    assert_eq!(tokenize(text).join(" "), expected);
}

#[test]
fn case_and_punctuation_go() {
    check("A \"Big\" dog, wet; running... fast -- why?", "a big dog wet running fast why");
    check("“Café” — it’s open…", "café it 's open");
    check(" . , ", "");
}

#[test]
fn contractions_split() {
    check("He can't, won't and shouldn't've", "he ca n't wo n't and should n't 've");
    check("I'm gonna say they're the dogs' 1960's", "i 'm gon na say they 're the dogs 1960 's");
    check("Cannot cannoted y'all", "can not cannoted y' all");
}

#[test]
fn some_apostrophes_stay() {
    check("O'Neil at five o'clock, ma'am", "o'neil at five o'clock ma'am");
    check("rock'n'roll of the '90s, 'red' 5'10\"", "rock 'n' roll of the '90s red 5 10");
}

#[test]
fn compounds_stay_whole() {
    check("t-shirt table/desk a/b/c/d 3.5-inch U.S.-made", "t-shirt table/desk a/b/c / d 3.5-inch u.s.-made");
    check("AT&T at&t board.Cabbage sushi,with", "at&t at & t board.cabbage sushi with");
}

#[test]
fn numbers_keep_inner_marks() {
    check("$23,750.50 at 5:54pm, -5 or 3.5mm.", "$ 23,750.50 at 5:54 pm -5 or 3.5 mm");
    check("1 1/2 cups, ½ off, £5", "1\u{a0}1/2 cups 1/2 off # 5");
    check("(555) 123-4567", "-lrb-555-rrb-\u{a0}123-4567");
}

#[test]
fn abbreviations_keep_their_stop() {
    check("Mr. Li of St. Louis, U.S., etc.", "mr. li of st. louis u.s. etc.");
    check("No. 5 said no. Wash. car wash.", "no. 5 said no wash. car wash");
    check("John F. Kennedy had plan B. The end", "john f. kennedy had plan b the end");
}

#[test]
fn brackets_and_signs_are_scored() {
    check("(a) [b] {c}", "-lrb- a -rrb- -lsb- b -rsb- -lcb- c -rcb-");
    check("wow!! 5% :) a😀b", "wow !! 5 % :-rrb- a b");
}

#[test]
fn web_text() {
    check("see http://example.com/a?b=c. or example.com/shop", "see http://example.com/a?b=c or example.com/shop");
    check("me@example.com @bob #sun <b> a&amp;b", "me@example.com @bob #sun <b> a & b");
    check("2010.JPG, 2010.raw anti- non- etc.a", "2010.jpg 2010 raw anti- non etc. a");
}

/// A rule that rereads the rest of the text at each token needs ten billion steps here.
#[test]
fn long_repetitive_text_is_quick() {
    for unit in ["a", "a,", "a.", "1,a", "a'", "a;", "<a ", "-", "a/", "%", "%.", "www.a/;", "1 ", "a.1"] {
        let started = std::time::Instant::now();
        std::hint::black_box(tokenize(&unit.repeat(200_000 / unit.len())));
        assert!(started.elapsed().as_secs() < 10, "{unit:?} repeated took {:?}", started.elapsed());
    }
}
