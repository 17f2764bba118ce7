//! Errors, sorted by what the user can do about them. Each message names the cause and the remedy.

/// An error lists the valid names if none is close, and they are this few.
const MOST_LISTED: usize = 40;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A wrong argument: a name, an option, JSON text.
    #[error("{0}")]
    Invalid(String),
    /// Input past one of [`crate::common::limits`].
    #[error("{0}")]
    Limit(String),
    /// No index has this name.
    #[error("there is no index named \"{name}\"; {hint}")]
    NoIndex { name: String, hint: String },
    /// An index has this name already. `index` finds it, and `message` is for the user.
    #[error("{message}")]
    Taken { index: String, message: String },
    /// So much of an index is gone that it cannot be opened.
    #[error(
        "the storage of index {0} is missing or altered; remove it with inlay_drop and create it again"
    )]
    Lost(String),
    /// Stored bytes are not what was written.
    #[error("the index is damaged ({0}); rebuild it with inlay_repair")]
    Damaged(String),
    /// The source may have changed without firing the triggers.
    #[error("the index no longer follows its table ({0}); mend it with inlay_repair")]
    Detached(String),
    #[error(
        "the index has {what} version {found}, but this release of Inlay reads up to version {supported}; \
         upgrade Inlay, or rebuild the index with inlay_reindex"
    )]
    Version { what: &'static str, found: u32, supported: u32 },
    #[error(
        "more rows wait to be indexed than a search takes on ({} rows, or {} MB); call \
         inlay_work until it returns 0, or pass the option {{\"stale\": true}} to leave them out",
        crate::common::limits::BACKLOG_ROWS,
        crate::common::limits::BACKLOG_BYTES >> 20
    )]
    Backlog,
    /// The statement has spent its [`Budget`](super::budget::Budget) of so many bytes.
    #[error(
        "the statement needs more memory than its budget of {} MB; ask for less at once, or raise \
         the budget (inlay.statement_memory on PostgreSQL, inlay_statement_memory() on SQLite)",
        bytes >> 20
    )]
    OverBudget { bytes: usize },
    #[error(
        "out of memory: the system cannot spare what the statement needs; ask for less at once, \
         shrink Inlay's cache, or give the database more memory"
    )]
    OutOfMemory,
    #[error("interrupted")]
    Interrupted,
    /// The host's own error, with its own code.
    #[error("{message}")]
    Host { code: i32, message: String },
}

impl Error {
    #[cold]
    pub(crate) fn damaged(what: &str) -> Self {
        Self::Damaged(what.to_owned())
    }

    /// Whether the statement was stopped, by its user or for want of memory. That says nothing
    /// about the index or its rows.
    pub fn is_stop(&self) -> bool {
        matches!(self, Self::Interrupted | Self::OverBudget { .. } | Self::OutOfMemory)
    }

    /// The error wherever [`CAN_WRITE`](crate::CAN_WRITE) is false.
    pub fn only_reads() -> Self {
        Self::Invalid(
            "this build of Inlay only reads snapshots; make one with inlay snapshot build".into(),
        )
    }

    /// An error for a name that is none of `valid`, offering the nearest, or all if none is close.
    pub fn unknown<S: AsRef<str>>(
        what: &str,
        name: &str,
        valid: impl IntoIterator<Item = S>,
    ) -> Self {
        let mut valid: Vec<String> = valid.into_iter().map(|name| name.as_ref().into()).collect();
        let mut listed = hashbrown::HashSet::new();
        valid.retain(|name| listed.insert(name.clone()));
        let is_far = |near: &str| {
            !near.contains(name)
                && (name.len() > 64 || strsim::osa_distance(name, near) > near.len() / 3)
        };
        let remedy = match nearest(name, &valid) {
            Some(near) if is_far(&near) && (2..=MOST_LISTED).contains(&valid.len()) => {
                format!("choose from: {}", valid.join(", "))
            }
            Some(near) => format!("did you mean \"{near}\"?"),
            None => "there is none to choose".to_owned(),
        };
        Self::Invalid(format!("unknown {what} \"{name}\"; {remedy}"))
    }

    /// An error for a name that an index has already. `index` finds it, and users write it `shown`.
    pub fn index_taken(index: String, shown: &str) -> Self {
        let message = format!(
            "index {shown} already exists; change it with inlay_ensure, remove it with inlay_drop, \
             or choose another name"
        );
        Self::Taken { index, message }
    }

    /// An error for a missing index, offering the nearest of the indexes that exist.
    pub fn no_index<S: AsRef<str>>(name: &str, existing: impl IntoIterator<Item = S>) -> Self {
        let hint = match nearest(name, existing) {
            Some(near) => format!("did you mean \"{near}\"?"),
            None => "create it with inlay_create".to_owned(),
        };
        Self::NoIndex { name: name.to_owned(), hint }
    }
}

fn nearest<S: AsRef<str>>(name: &str, valid: impl IntoIterator<Item = S>) -> Option<String> {
    // Edit distance is quadratic, and a name can be any text.
    let comparable = |text: &str| text.chars().take(128).collect::<String>().to_lowercase();
    let name = comparable(name);
    valid
        .into_iter()
        .min_by_key(|candidate| {
            let candidate = comparable(candidate.as_ref());
            (!candidate.starts_with(&name), strsim::osa_distance(&name, &candidate))
        })
        .map(|near| near.as_ref().to_owned())
}
