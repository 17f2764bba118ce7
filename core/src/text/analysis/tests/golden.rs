//! Fails when a change to the rules, or to a crate after them, would change a stored index.

use fastrand::Rng;
use xxhash_rust::xxh3::Xxh3;

use super::properties::{random_text, random_words, richer_text};
use super::{Analyzer, Language, indexed};
use crate::text::analysis::Rules;
use crate::text::analysis::guesses::accented_endings;

/// The digest of each version of the rules. Never edit that of a released one.
const DIGESTS: [u64; Rules::ALL.len()] = [10_716_507_447_462_950_570, 8_399_465_275_970_899_411];

#[test]
fn the_rules_change_only_with_their_version() {
    assert_eq!(
        Rules::ALL.map(digest_of),
        DIGESTS,
        "texts now give other terms: undo that, or make the change only in unreleased `Rules`"
    );
}

fn digest_of(rules: Rules) -> u64 {
    let mut digest = Xxh3::new();
    let mut add = |language: Language, text: &str| {
        for (ordinal, word) in indexed(Analyzer::with_rules(language, rules), text) {
            digest.update(&ordinal.to_le_bytes());
            for form in [word.spelling, word.folded, word.term] {
                digest.update(form.as_bytes());
                digest.update(b"\n");
            }
        }
    };
    for c in ('\0'..='\u{33fff}').chain('\u{e0000}'..='\u{e01ff}') {
        add(Language::None, &format!("ab{c}{c}"));
    }
    let mut rng = Rng::with_seed(4);
    let languages = if rules == Rules::One { &Language::ALL[..20] } else { Language::ALL };
    for &language in languages {
        (0..500).for_each(|_| add(language, &random_text(&mut rng, 30, 4)));
        random_words(language, 5_000).for_each(|word| add(language, &word));
        for (ending, _) in accented_endings(language) {
            add(language, &format!("kalamar{ending} terem{ending} bon{ending}"));
        }
    }
    if rules > Rules::One {
        for &language in Language::ALL {
            (0..500).for_each(|_| add(language, &richer_text(&mut rng, 30, 4)));
        }
    }
    digest.digest()
}

#[test]
fn rules_are_outdated_for_just_the_languages_in_which_they_differ() {
    let mut rng = Rng::with_seed(5);
    let texts: Vec<String> = (0..200).map(|_| random_text(&mut rng, 30, 4)).collect();
    for &language in Language::ALL {
        let words = |rules| {
            Vec::from_iter(
                texts.iter().map(|text| indexed(Analyzer::with_rules(language, rules), text)),
            )
        };
        for rules in Rules::ALL {
            let differs = words(rules) != words(Rules::CURRENT);
            assert_eq!(rules.is_outdated_for(language), differs, "{rules:?}, {language:?}");
        }
    }
}
