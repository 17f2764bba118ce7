//! The languages in which a query is read.

use smallvec::{SmallVec, smallvec};

use super::Fields;
use crate::Result;
use crate::schema::Schema;
use crate::schema::definition::Definition;
use crate::text::analysis::{Analyzer, Language, Word};

/// What the parser may ask of the rows that the statement sees. No other row may change an answer.
pub(crate) trait Lexicon {
    /// The languages that rows are read in, in the order of [`Language::ALL`].
    fn languages(&self) -> Result<Vec<Language>>;

    /// The words, in any language, whose folded text is this one.
    fn words_folding_to(&self, folded: &str) -> Result<Vec<Word>>;

    /// How many rows hold a term. In a minimal index a row counts once for each of its forms.
    fn rows_holding(&self, term: &str) -> Result<u64>;
}

/// One for each language. There is at least one, and the first names the query's terms.
pub(crate) type Analyzers = SmallVec<[Analyzer; 2]>;

/// Whether a search in the `named` language reads a text field, given any language of its `own`.
pub(crate) fn is_searched_in(
    definition: &Definition,
    named: Language,
    own: Option<Language>,
) -> bool {
    let own = own.unwrap_or(definition.language);
    // Names and codes are the same in every language.
    own == named || own == Language::None || definition.language_field().is_some()
}

/// The analyzers for a query in the `named` language, or else in all that the rows are in, and the
/// fields that it searches.
pub(super) fn choose(
    schema: &Schema,
    named: Option<Language>,
    lexicon: &dyn Lexicon,
) -> Result<(Analyzers, Fields)> {
    let definition = schema.definition();
    let is_by_row = definition.language_field().is_some();
    if !is_by_row && definition.field_languages().all(|own| own.is_none()) {
        return Ok((smallvec![schema.analyzer], Fields::ALL));
    }
    let (mut languages, mut fields, mut is_all) = (Vec::from_iter(named), Fields::NONE, true);
    for (field, own) in (0..=u8::MAX).zip(definition.field_languages()) {
        if named.is_none_or(|named| is_searched_in(definition, named, own)) {
            languages.push(own.or(named.filter(|_| is_by_row)).unwrap_or(definition.language));
            fields = fields.union(Fields::only(field));
        } else {
            is_all = false;
        }
    }
    if is_by_row && named.is_none() {
        languages.extend(lexicon.languages()?);
    }
    if !is_all {
        definition.require_full("option \"language\"", "each word's fields")?;
    }
    let first = named.unwrap_or(definition.language);
    languages.sort_by_key(|&language| (language != first, language as u8));
    languages.dedup();
    let mut analyzers =
        Analyzers::from_iter(languages.iter().map(|&own| schema.analyzer.in_language(own)));
    if analyzers.is_empty() {
        analyzers.push(schema.analyzer);
    }
    Ok((analyzers, if is_all { Fields::ALL } else { fields }))
}
