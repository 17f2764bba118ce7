//! What an index covers, which never changes while the index exists.

pub mod definition;
pub(crate) mod layout;

use std::rc::Rc;

use self::definition::{Definition, Field};
use self::layout::Layout;
use crate::text::analysis::{Analyzer, Language, Rules};

/// A definition, and all that follows from it under one version of the text rules.
/// Building a segment and parsing a query need nothing
/// else of an index.
pub(crate) struct Schema {
    pub definition: Rc<Definition>,
    pub layout: Layout,
    /// That of the default language.
    pub analyzer: Analyzer,
}

impl Schema {
    pub fn new(definition: Rc<Definition>, rules: Rules) -> Self {
        let layout = Layout::new(&definition);
        let analyzer =
            Analyzer::of_index(definition.language, definition.possible_languages(), rules);
        Self { definition, layout, analyzer }
    }

    pub fn definition(&self) -> &Definition {
        &self.definition
    }

    /// The language that a text field has in every row, if the field is known and has one.
    pub fn language_of_field(&self, field: Option<u8>) -> Option<Language> {
        let own = self.definition.field_languages().nth(field?.into())?;
        own.or(self.definition.language_field().is_none().then_some(self.definition.language))
    }

    /// The analyzer of a text that a function is given with the options `field` and `language`.
    pub fn analyzer_of_text(&self, field: Option<u8>, named: Option<Language>) -> Analyzer {
        let language = self.language_of_field(field).or(named);
        self.analyzer.in_language(language.unwrap_or(self.definition.language))
    }

    /// The analyzer of a text field in a row of this language.
    pub fn analyzer_of(&self, field: &Field, of_row: Language) -> Analyzer {
        self.analyzer.in_language(field.language.unwrap_or(of_row))
    }
}
