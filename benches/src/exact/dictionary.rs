//! Sorted texts, to find those that start with a word or are near it.

pub(super) struct Dictionary<T> {
    entries: Vec<(String, T)>,
    /// Each entry's [`letters`].
    letters: Vec<u32>,
}

impl<T> FromIterator<(String, T)> for Dictionary<T> {
    fn from_iter<I: IntoIterator<Item = (String, T)>>(entries: I) -> Self {
        let mut entries = Vec::from_iter(entries);
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Self { letters: entries.iter().map(|entry| letters(&entry.0)).collect(), entries }
    }
}

impl<T> Dictionary<T> {
    /// The entries that start with `start`, in order.
    pub fn starting(&self, start: &str) -> impl Iterator<Item = &(String, T)> {
        let from = &self.entries[self.entries.partition_point(|entry| *entry.0 < *start)..];
        from[..from.partition_point(|entry| entry.0.starts_with(start))].iter()
    }

    pub fn get(&self, text: &str) -> Option<&T> {
        self.starting(text).next().filter(|entry| entry.0 == text).map(|entry| &entry.1)
    }

    /// The entries that start with `start`, and go on.
    pub fn longer(&self, start: &str) -> impl Iterator<Item = &T> {
        self.starting(start).filter(move |entry| entry.0 != start).map(|entry| &entry.1)
    }

    /// Entries among which are all that are `typos` errors from `typed`, or start so: one error can
    /// take away only one of its letters.
    pub fn maybe_near(&self, typed: &str, typos: usize) -> impl Iterator<Item = &(String, T)> {
        let (typed, entries) = (letters(typed), self.entries.iter().zip(&self.letters));
        let near = entries.filter(move |(_, own)| (typed & !**own).count_ones() as usize <= typos);
        near.map(|(entry, _)| entry)
    }
}

/// A bit for each character. Several may share one.
fn letters(text: &str) -> u32 {
    text.chars().fold(0, |bits, c| bits | 1 << (c as u32 % 32))
}
