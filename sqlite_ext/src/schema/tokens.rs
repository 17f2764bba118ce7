//! Splits SQL into tokens, for the few facts that SQLite offers only as the text of its DDL.

use std::borrow::Cow;

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    /// Where it starts in the SQL.
    pub at: usize,
}

impl<'a> Token<'a> {
    /// Whether this is `word`, a keyword or a sign, with no quotes.
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    /// The name that this could be, without its quotes.
    pub fn name(&self) -> Option<Cow<'a, str>> {
        match self.text.chars().next()? {
            '"' | '`' | '[' => self.unquoted().map(Cow::Owned),
            first => (is_in_word(first) && !first.is_ascii_digit()).then_some(self.text.into()),
        }
    }

    pub fn names(&self, name: &str) -> bool {
        self.name().is_some_and(|own| own.eq_ignore_ascii_case(name))
    }

    /// The text of a string literal.
    pub fn string(&self) -> Option<String> {
        self.text.starts_with('\'').then(|| self.unquoted())?
    }

    pub fn end(&self) -> usize {
        self.at + self.text.len()
    }

    fn unquoted(&self) -> Option<String> {
        let quote = self.text.get(..1)?;
        let inside = self.text.get(1..self.text.len() - 1)?;
        Some(if quote == "[" { inside.into() } else { inside.replace(&quote.repeat(2), quote) })
    }
}

/// The tokens of `sql`, less spaces and comments. An operator comes as its single characters.
pub fn split(sql: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut at = 0;
    while let Some(first) = sql[at..].chars().next() {
        let rest = &sql[at..];
        let through = |from: usize, end: &str| {
            rest[from..].find(end).map_or(rest.len(), |found| from + found + end.len())
        };
        let (length, is_token) = match first {
            '-' if rest.starts_with("--") => (through(2, "\n"), false),
            '/' if rest.starts_with("/*") => (through(2, "*/"), false),
            '[' => (through(1, "]"), true),
            '\'' | '"' | '`' => {
                let mut length = 0;
                while rest[length..].starts_with(first) {
                    length = through(length + 1, &rest[..1]);
                }
                (length, true)
            }
            _ if is_in_word(first) => (rest.find(|c| !is_in_word(c)).unwrap_or(rest.len()), true),
            _ => (1, !first.is_ascii_whitespace()),
        };
        if is_token {
            tokens.push(Token { text: &rest[..length], at });
        }
        at += length;
    }
    tokens
}

/// Whether two statements differ only in spacing, comments, case and the quoting of names.
pub fn is_same(a: &str, b: &str) -> bool {
    let (a, b) = (split(a), split(b));
    let same = |(a, b): (&Token<'_>, &Token<'_>)| match a.name() {
        Some(name) => b.names(&name),
        None => a.text == b.text,
    };
    a.len() == b.len() && a.iter().zip(&b).all(same)
}

/// Whether `sql` has these words in a row.
pub fn has_words(sql: &str, words: &[&str]) -> bool {
    split(sql).windows(words.len()).any(|run| run.iter().zip(words).all(|(a, word)| a.is(word)))
}

/// The items of the first list in parentheses, and the tokens that follow it.
pub fn first_list<'t, 'a>(tokens: &'t [Token<'a>]) -> (Vec<&'t [Token<'a>]>, &'t [Token<'a>]) {
    let mut items = Vec::new();
    let (mut depth, mut start) = (0, 0);
    for (at, token) in tokens.iter().enumerate() {
        match (token.text, depth) {
            ("(", 0) => (depth, start) = (1, at + 1),
            ("(", _) => depth += 1,
            ("," | ")", 1) => {
                items.push(&tokens[start..at]);
                start = at + 1;
                if token.is(")") {
                    return (items, &tokens[start..]);
                }
            }
            (")", _) => depth -= 1,
            _ => {}
        }
    }
    (items, &[])
}

/// The text of `sql` that a run of its tokens covers.
pub fn span<'a>(sql: &'a str, run: &[Token<'_>]) -> &'a str {
    run.first().zip(run.last()).map_or("", |(first, last)| &sql[first.at..last.end()])
}

/// Date functions count as deterministic, and SQLite notices `date('now')` only when it runs.
pub fn reads_clock(tokens: &[Token<'_>]) -> bool {
    const FUNCTIONS: [&str; 7] =
        ["date", "time", "datetime", "julianday", "unixepoch", "strftime", "timediff"];
    let is_clock = |text: String| {
        ["now", "localtime", "utc"].iter().any(|word| word.eq_ignore_ascii_case(&text))
    };
    tokens.windows(2).enumerate().any(|(at, call)| {
        call[1].is("(") && FUNCTIONS.iter().any(|name| call[0].names(name)) && {
            let (arguments, _) = first_list(&tokens[at..]);
            let time = arguments.get(usize::from(call[0].names("strftime")));
            time.is_none_or(|time| time.is_empty())
                || arguments.iter().copied().flatten().filter_map(|t| t.string()).any(is_clock)
        }
    })
}

fn is_in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '$' || !c.is_ascii()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_comments_hide_punctuation() {
        let sql = "CREATE INDEX \"a(\"\"b\" ON [t,)] (f(x, ')''') /* ) */ DESC, é -- ,\n) WHERE y";
        let tokens = split(sql);
        assert_eq!(tokens[2].name().unwrap(), "a(\"b");
        let (items, rest) = first_list(&tokens);
        let items: Vec<&str> = items.iter().map(|item| span(sql, item)).collect();
        assert_eq!(items, ["f(x, ')''') /* ) */ DESC", "é"]);
        assert_eq!(span(sql, rest), "WHERE y");
    }

    #[test]
    fn unclosed_text_ends_with_the_sql() {
        for sql in ["'", "\"é", "[", "a /*", "'a''"] {
            let tokens = split(sql);
            assert_eq!(tokens.len(), 1, "{sql}");
            let _ = (tokens[0].name(), tokens[0].string());
        }
    }
}
