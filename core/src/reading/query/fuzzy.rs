//! The option `fuzzy`: how many typing errors a word of each length may have.

use crate::common::options::{Options, excerpt};
use crate::{Error, Result};

/// The numbers of letters from which a word may have one typing error, and two.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Fuzzy {
    one: usize,
    two: usize,
}

impl Fuzzy {
    pub const DEFAULT: Self = Self { one: 4, two: 9 };

    /// Takes the option `fuzzy`. Returns `None` if it is false or absent.
    pub fn take(options: &mut Options) -> Result<Option<Self>> {
        let Some(text) = options.take_text("fuzzy") else { return Ok(None) };
        // SQLite has no booleans, and JavaScript's drivers bind every number as a real.
        match text.get() {
            "false" | "0" | "0.0" => Ok(None),
            "true" | "1" | "1.0" => Ok(Some(Self::DEFAULT)),
            object if object.starts_with('{') => match Self::from_lengths(object) {
                Err(error) if !error.is_stop() => {
                    Err(Error::Invalid(format!("in the option \"fuzzy\": {error}")))
                }
                outcome => outcome.map(Some),
            },
            other => Err(Error::Invalid(format!(
                "option \"fuzzy\" must be true or false, or the word lengths for one typing error \
                 and for two, such as {{\"one\": 5, \"two\": 9}}, not {}",
                excerpt(other)
            ))),
        }
    }

    /// Reads `{"one": 5, "two": 9}`. A length that is left out keeps its default, as far as the
    /// other allows.
    fn from_lengths(object: &str) -> Result<Self> {
        let mut lengths = Options::parse(Some(object))?;
        let (one, two) = (lengths.take_count("one", 1)?, lengths.take_count("two", 1)?);
        lengths.finish()?;
        let one = one.unwrap_or(Self::DEFAULT.one.min(two.unwrap_or(usize::MAX)));
        let two = two.unwrap_or(Self::DEFAULT.two.max(one));
        if two < one {
            return Err(Error::Invalid(format!(
                "\"two\" is {two}, but must be at least \"one\", which is {one}"
            )));
        }
        Ok(Self { one, two })
    }

    /// How many typing errors a word or prefix may have. Digits and spaces do not count towards its
    /// length.
    pub fn typos(self, folded: &str) -> u8 {
        let letters = folded.chars().filter(|&c| !c.is_numeric() && c != ' ').count();
        u8::from(letters >= self.one) + u8::from(letters >= self.two)
    }
}
