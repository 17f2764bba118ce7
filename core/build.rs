//! Packs the language data of other crates into plain strings. Linked as they are, those crates
//! would add every language and a pointer for each word to the browser's module.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

/// The tags of the languages that have a list of stop words.
const STOP_WORD_TAGS: &str = "ar da de el en es fi fr hu it nl no pt ro ru sv ta tr uk";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo names the output's folder"));
    let write = |name: &str, text: String| {
        fs::write(folder.join(name), text).expect("the output's folder can be written");
    };
    write("stop_words.txt", stop_words());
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
