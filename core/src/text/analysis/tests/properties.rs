//! What holds for any text.

use fastrand::Rng;
use icu_normalizer::DecomposingNormalizerBorrowed;

use super::{Analyzer, Language, Word, finds, indexed, word};
use crate::common::effort::Effort;
use crate::common::limits;
use crate::text::analysis::scan::Scanner;
use crate::text::analysis::{Stems, fold, signs};

const ASCII: &[&str] = &[
    " ", " ", " ", " ", "a", "s", "the", "Fox", "running", "HTML", "C", "1", "25", "000", "-", ".",
    ",", "'", "`", "#", "+", "++", "_", "\n", "\0", "@", "[", "{", "/", ":",
];
const OTHER: &[&str] = &[
    "’", "ʼ", "é", "É", "\u{301}", "\u{ad}", "\u{200b}", "\u{200d}", "ж", "Й", "Σ", "ά", "北",
    "京", "が", "タ", "ー", "ｶﾞ", "서", "กิ", "น", "दि", "أَ", "３", "．", "٢", "👍", "🏽", "🇺", "—",
    "ﬃ",
];

/// A text of up to `pieces` pieces, of which about one in `rarity` is not ASCII.
pub fn random_text(rng: &mut Rng, pieces: u32, rarity: u32) -> String {
    (0..rng.u32(..=pieces))
        .map(|_| {
            let pieces = if rng.u32(..rarity) == 0 { OTHER } else { ASCII };
            let piece = pieces[rng.u32(..pieces.len() as u32) as usize];
            piece.repeat(if rng.u32(..100) == 0 { rng.u32(..150) as usize } else { 1 })
        })
        .collect()
}

/// The same, with the signs and scripts that only later rules know. The digest of rules 1 is taken
/// over [`random_text`], which so cannot change.
pub fn richer_text(rng: &mut Rng, pieces: u32, rarity: u32) -> String {
    const MORE: [&str; 14] = [
        "&",
        " & ",
        "&",
        " #",
        " @",
        "PDFs",
        "Id",
        "ה",
        "ובית",
        "ال",
        "درخت",
        "\u{200c}",
        "圖",
        "न्द",
    ];
    let piece = |rng: &mut Rng| match rng.u32(..4) {
        0 => MORE[rng.u32(..if rarity > 8 { 7 } else { 14 }) as usize].to_owned(),
        _ => random_text(rng, 2, rarity),
    };
    (0..rng.u32(..=pieces)).map(|_| piece(rng)).collect()
}

/// Words that end in the ways that a language's stemmer looks for, and in many others.
pub fn random_words(language: Language, count: usize) -> impl Iterator<Item = String> {
    let letters: Vec<char> = match language {
        Language::Arabic => "االلووننييتتمهكبفسةأىءؤئ",
        Language::Greek => "ααεεηιιοουωσστττμννκλρπδζθγβφχξψ",
        Language::Russian | Language::Ukrainian => "ааееииііооуяюїєыйьввмннттслшщхгк'",
        Language::Armenian => "աաեեիիոոււնննրրվմկցթյդը",
        Language::Hindi | Language::Nepali => "कतननरगयएओलहमाािीीुूेेों्ँ़",
        Language::Persian => "ااننهههییمترردگشآ\u{200c}",
        Language::Yiddish => "אאעעיינןטרגסהוקלדשַָ",
        Language::Tamil => "அஇஉஎககஙசடணததநபமயரலவளழறன்்்ாிிீுுெேைொோ",
        _ => "aaaeeeiiioouuybcdfghjkllmnnprrssttvzäéı'",
    }
    .chars()
    .collect();
    let mut rng = Rng::with_seed(7);
    (0..count).map(move |_| {
        (0..rng.u32(1..10)).map(|_| letters[rng.u32(..letters.len() as u32) as usize]).collect()
    })
}

fn assert_sound(word: &Word, source: &str) {
    for form in [&word.spelling, &word.folded, &word.term] {
        let fits = (1..=limits::WORD_BYTES).contains(&form.len());
        assert!(fits && !form.contains(char::is_control), "{source:?} gives {word:?}");
    }
    let analyzer = Analyzer::new(Language::None);
    if !signs::is_ampersand(&word.spelling) {
        assert_eq!(analyzer.fold(signs::unsigned(&word.spelling)), word.folded, "{source:?}");
    }
    assert_eq!(analyzer.fold(&word.folded), word.folded, "{source:?}");
}

#[test]
fn the_fast_path_agrees_with_the_general_one() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..20_000 {
        let rarity = 1 << rng.u32(1..12);
        // Long plain stretches put the hard cases at every place in a block.
        let text: String = (0..3)
            .map(|_| "ab Cde FG 1 ".repeat(9).split_off(rng.usize(..108)))
            .collect::<Vec<_>>()
            .into_iter()
            .map(|plain| plain + &richer_text(&mut rng, 12, rarity))
            .collect();
        assert_scanned_alike(&text, rng.bool());
    }
}

fn assert_scanned_alike(text: &str, separates: bool) {
    let (mut fast, mut general) = (Vec::new(), Vec::new());
    let keep = |tokens: &mut Vec<_>, token, role| {
        tokens.push((token, role));
        true
    };
    let analyzer = Analyzer::new(if separates { Language::French } else { Language::English });
    Scanner::new(text, analyzer, |token, role| keep(&mut fast, token, role)).run();
    Scanner::new(text, analyzer, |token, role| keep(&mut general, token, role))
        .run_without_fast_path();
    assert_eq!(fast, general, "{text:?}");
}

#[test]
fn alphabets_are_read_as_the_general_rules_have_it() {
    let mut rng = Rng::with_seed(4);
    let (mut fast, mut general) = (String::new(), String::new());
    for _ in 0..100_000 {
        let near = rng.u32(..0x7e0);
        let mut any = || match rng.u32(..8) {
            0 => rng.choice(" #+'`.aZ1".chars().collect::<Vec<_>>()),
            _ => char::from_u32(near + rng.u32(..0x40)),
        };
        let text: String = (0..near % 6).filter_map(|_| any()).collect();
        fold::fold_into(&text, &mut fast);
        fold::fold_by_rules(&text, &mut general);
        assert_eq!(fast, general, "{text:?}");
        fold::spell_into(&text, &mut fast);
        fold::spell_by_rules(&text, &mut general);
        assert_eq!(fast, general, "{text:?}");
        assert_scanned_alike(&text, false);
    }
}

#[test]
fn a_remembered_word_has_the_same_forms() {
    for language in [Language::English, Language::Turkish, Language::Ukrainian] {
        let (analyzer, mut stems) = (Analyzer::new(language), Stems::default());
        let (mut remembered, mut plain) = (Word::default(), Word::default());
        for token in random_words(language, 30_000) {
            let effort = Effort::uninterrupted();
            analyzer
                .analyze_remembering(&token, &mut remembered, Some(&mut stems), &effort)
                .unwrap();
            analyzer.analyze(&token, &mut plain);
            assert_eq!(remembered, plain);
        }
    }
}

/// The dictionary keeps only a word's spelling, from which a query works out its term again.
#[test]
fn a_spelling_gives_the_term_of_its_word() {
    let (mut rng, mut again) = (Rng::with_seed(6), Word::default());
    for _ in 0..10_000 {
        let (text, language) = (richer_text(&mut rng, 8, 2), *rng.choice(Language::ALL).unwrap());
        let analyzer = Analyzer::new(Language::English).in_language(language);
        for (_, word) in indexed(analyzer, &text) {
            analyzer.analyze(&word.spelling, &mut again);
            assert_eq!(again.term, word.term, "{language:?}: {text:?}");
        }
    }
}

#[test]
fn any_text_gives_sound_tokens_and_finds_itself() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..5_000 {
        let text = richer_text(&mut rng, 16, 3);
        let language = *rng.choice(Language::ALL).unwrap();
        let words = indexed(Analyzer::new(language), &text);
        let mut next_ordinal = 0;
        for (ordinal, word) in &words {
            assert!(*ordinal == next_ordinal || ordinal + 1 == next_ordinal, "{text:?}");
            next_ordinal = ordinal + 1;
            assert_sound(word, &text);
        }
        for query in [text.clone(), format!("\" {text} \""), format!("{text} *")] {
            assert_eq!(finds(language, &query, &text), !words.is_empty(), "{query:?}");
        }
    }
}

#[test]
fn case_encoding_and_soft_hyphens_do_not_change_a_query() {
    let analyzer = Analyzer::new(Language::English);
    let groups = |text: &str| -> Vec<Vec<(u32, String)>> {
        let term = |token| word(analyzer, text, token).term;
        let groups = analyzer.query_groups(text).into_iter();
        groups.map(|group| group.iter().map(|&t| (t.ordinal, term(t))).collect()).collect()
    };
    let mut rng = Rng::with_seed(3);
    for _ in 0..5_000 {
        // A ligature is one letter and its capitals are several; a flag cannot be hyphenated.
        let text = richer_text(&mut rng, 16, 3).replace(['ﬃ', '🇺', '👍'], "");
        let decomposed = DecomposingNormalizerBorrowed::new_nfd().normalize(&text).into_owned();
        let hyphenated = text.chars().flat_map(|c| [c, '\u{ad}']).collect();
        for variant in [text.to_uppercase(), text.to_lowercase(), decomposed, hyphenated] {
            assert_eq!(groups(&variant), groups(&text), "{variant:?} and {text:?}");
        }
    }
}

#[test]
fn every_character_gives_sound_words() {
    let analyzer = Analyzer::new(Language::None);
    for c in ('\0'..='\u{1ffff}').chain('\u{e0000}'..='\u{e01ff}') {
        let text = format!("{c} a{c}b");
        indexed(analyzer, &text).iter().for_each(|(_, word)| assert_sound(word, &text));
    }
}

#[test]
fn no_stemmer_panics_or_gives_an_empty_term() {
    for &language in Language::ALL {
        for text in random_words(language, 10_000).chain(["ίσαισε ισαισαμε".to_owned()])
        {
            let words = indexed(Analyzer::new(language), &text);
            words.iter().for_each(|(_, word)| assert_sound(word, &text));
        }
    }
}

/// Each of these would take minutes if some rule read the text again for every repeat.
#[test]
fn repetitive_texts_are_read_to_the_end() {
    let analyzer = Analyzer::new(Language::English);
    for piece in [
        "a",
        "aB",
        "1",
        "1.",
        "a&",
        "#\u{301}",
        "100,",
        "a'",
        "\u{301}\u{316}",
        "北",
        "ก",
        "🇺",
        "👍\u{200d}",
    ] {
        let text = format!("x {} 1{}1 end", piece.repeat(100_000), piece.repeat(100_000));
        assert_eq!(indexed(analyzer, &text).pop().unwrap().1.term, "end");
        assert_eq!(analyzer.query_groups(&text).pop().unwrap()[0].end, text.len());
    }
}

#[test]
fn where_promised_a_term_starts_as_its_ascii_token_does() {
    let mut rng = Rng::with_seed(9);
    for &language in Language::ALL.iter().filter(|language| language.keeps_ascii_initials()) {
        let analyzer = Analyzer::new(language);
        let texts = (0..3000).map(|_| random_text(&mut rng, 12, 4));
        for text in texts.chain(random_words(language, 20_000)) {
            analyzer.tokenize(&text, |token| {
                let initial = text.as_bytes()[token.start].to_ascii_lowercase();
                let term = word(analyzer, &text, token).term;
                assert!(
                    !initial.is_ascii_alphanumeric() || term.as_bytes()[0] == initial,
                    "{text:?}: {term}"
                );
            });
        }
    }
}

#[test]
fn a_long_text_folds_the_same_in_pieces() {
    let mut rng = fastrand::Rng::with_seed(9);
    let letters: Vec<char> =
        "aÉßﷺ한ᄒ\u{1161}\u{11ab}йи\u{306}\u{301}\u{200d}か\u{3099}`´ＡΣ٣".chars().collect();
    for _ in 0..20 {
        let text: String = (0..5000).map(|_| letters[rng.usize(..letters.len())]).collect();
        let mut pieces = String::new();
        let Ok(()) = crate::text::analysis::fold_in_pieces(&text, |piece| {
            pieces.push_str(piece);
            Ok::<_, std::convert::Infallible>(())
        });
        assert_eq!(pieces, crate::text::analysis::fold(&text));
    }
}
