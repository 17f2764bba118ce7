//! Packs the language data of other crates into plain strings. Linked as they are, those crates
//! would add every language and a pointer for each word to the browser's module.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use hanconv::RawDictionary;

/// The tags of the languages that have a list of stop words.
const STOP_WORD_TAGS: &str = "ar ca cs da de el en eo es et eu fa fi fr ga hi hu hy id it lt ne nl \
                              no pl pt ro ru st sv ta tr uk";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo names the output's folder"));
    let write = |name: &str, text: String| {
        fs::write(folder.join(name), text).expect("the output's folder can be written");
    };
    write("stop_words.txt", stop_words());
    write("simplified.txt", simplified());
}

/// A line for each language: its tag and then its stop words, with spaces between them. The crate
/// gives NLTK's list, or that of Stopwords ISO for a language that NLTK lacks.
fn stop_words() -> String {
    let mut lines = String::new();
    for tag in STOP_WORD_TAGS.split(' ') {
        let entries = stop_words::get(tag).iter().map(|entry| entry.trim());
        let mut words: Vec<&str> = entries.filter(|entry| !entry.contains(' ')).collect();
        words.sort_unstable();
        words.dedup();
        writeln!(lines, "{tag} {}", words.join(" ")).expect("writing to a string cannot fail");
    }
    lines
}

/// Pairs of a Chinese character and its simplified form, from OpenCC's tables. No character is both
/// the first of a pair and the second of one.
fn simplified() -> String {
    let character = |text: &str| text.parse::<char>().expect("the tables list single characters");
    let characters = |(from, to)| (character(from), character(to));
    let mut table: BTreeMap<_, _> = RawDictionary::TSCharacters.iter().map(characters).collect();
    let follow = |table: &BTreeMap<char, char>, start: char| {
        let next = |c: &char| table.get(c).copied().filter(|next| next != c);
        std::iter::successors(Some(start), next).last().unwrap_or(start)
    };
    // Taiwan and Hong Kong write some characters otherwise than OpenCC's traditional standard.
    for region in [RawDictionary::TWVariants, RawDictionary::HKVariants] {
        for (regional, standard) in region.inv_iter().map(characters) {
            let (from, to) = (follow(&table, regional), follow(&table, standard));
            table.insert(from, to);
        }
    }
    let pairs = table.keys().map(|&from| [from, follow(&table, from)]);
    pairs.filter(|[from, to]| from != to).flatten().collect()
}
