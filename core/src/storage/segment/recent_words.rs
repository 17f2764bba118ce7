//! The terms that a segment has for the last few words that allowed typing errors. A search box sends
//! its finished words again with each keystroke, and finding their terms takes a long walk.

use std::cell::RefCell;

use crate::Result;

const MOST_WORDS: usize = 6;
/// More terms than this are not kept. They cost more to read than to find.
const MOST_TERMS: usize = 256;

/// A folded word, and the errors that it allows.
type Word = (Vec<u8>, u8);
type Terms = Vec<Vec<u8>>;

/// The most recently used last.
#[derive(Default)]
pub(crate) struct RecentWords(RefCell<Vec<(Word, Terms)>>);

impl RecentWords {
    pub fn terms_of(&self, word: Word, find: impl FnOnce() -> Result<Terms>) -> Result<Terms> {
        let known = self.0.borrow_mut().extract_if(.., |known| known.0 == word).next();
        let terms = known.map_or_else(find, |known| Ok(known.1))?;
        if terms.len() <= MOST_TERMS {
            let mut all = self.0.borrow_mut();
            if all.len() == MOST_WORDS {
                all.remove(0);
            }
            all.push((word, terms.clone()));
        }
        Ok(terms)
    }
}
