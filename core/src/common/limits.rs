//! The stated limits. Each is far above real use, and keeps time and memory bounded.

/// Bytes in one indexed field of one row. A larger field is left out and reported as a failure.
pub const FIELD_BYTES: usize = 32 << 20;
/// Bytes in an encoded key. A row with a longer key is left out and reported as a failure.
pub const KEY_BYTES: usize = 3000;
/// Bytes kept of one word. A longer word is indexed by its start and a hash of the whole.
pub const WORD_BYTES: usize = 128;
/// Fields in an index.
pub const FIELDS: usize = 255;
/// Numbers in a vector.
pub const DIMENSIONS: usize = 16_384;
/// Bytes in a query.
pub const QUERY_BYTES: usize = 1 << 20;
/// Words in a query.
pub const QUERY_WORDS: usize = 10_000;
/// Queries in the option `also`. Their bytes and words count towards those of the query.
pub const ALSO_QUERIES: usize = 100;
/// Boosts in the option `boost`.
pub const BOOSTS: usize = 16;
/// Entries in the option `sort`.
pub const SORT_KEYS: usize = 16;
/// Facets of one page.
pub const FACETS: usize = 256;
/// Buckets of one facet's ranges or histogram, the empty ones included.
pub const BUCKETS: usize = 10_000;
/// Words in the option `synonyms`, and words that one query looks up or gains through it.
pub const SYNONYM_WORDS: usize = 200_000;
/// How often the prefixes, typing errors and synonyms of a query may match each row, on average.
/// A table counts as having at least 100,000 rows.
pub const EXPANSIONS_PER_ROW: u64 = 100;
/// Matches in one highlighted text, beyond four for each of its words.
pub const EXTRA_MARKS: usize = 1_000_000;
/// How often one phrase with gaps may be tried at each word of a highlighted text, on average. A text
/// counts as having at least 100,000 words.
pub const PHRASE_STEPS_PER_WORD: usize = 32;
/// Bytes that the markers add to one highlighted text.
pub const MARKER_BYTES: usize = 256 << 20;
/// Depth of parentheses in a query.
pub const QUERY_DEPTH: usize = 64;
/// Bytes in the JSON text of options.
pub const OPTIONS_BYTES: usize = 16 << 20;
/// Levels of JSON in a filter.
pub const FILTER_DEPTH: usize = 128;
/// Bytes in a regular expression.
pub const REGEX_BYTES: usize = 4096;
/// Levels of groups, repeats and alternatives in one. Compiling it recurses.
pub const REGEX_DEPTH: u32 = 48;
/// Bytes that it takes when compiled.
pub const COMPILED_REGEX_BYTES: usize = 4 << 20;
/// Rows that a search indexes for itself while they wait for `inlay_work`. With more it fails.
pub const BACKLOG_ROWS: usize = 100_000;
/// Bytes of text in those rows.
pub const BACKLOG_BYTES: usize = 256 << 20;
/// Times that a row with a failure is indexed before `inlay_work` leaves it alone.
pub const ATTEMPTS: u32 = 3;
