//! Runs a search, and yields its rows.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

use inlay_core::{Cursor, Error, Hit, IS_REMOTE, Key, Result, SearchRequest, Value};

use super::layout::Column;
use super::planner::{
    COLLATED, KEY, LIMIT, OFFSET, OPTIONS, QUERY, QUERY_MISWRITTEN, QUERY_UNPASSED, WHOLE_ROWS,
    promised_order,
};
use super::{Live, conditions, withheld};
use crate::ffi::{Argument, Query, Reply, TableCursor};
use crate::index::{Attachment, IndexHost, recovery};
use crate::schema::Affinity;

pub struct SearchCursor {
    live: Result<Rc<Live>>,
    search: Option<Search>,
}

struct Search {
    live: Rc<Live>,
    attachment: Rc<Attachment>,
    query: Value<'static>,
    options: Value<'static>,
    hits: Cursor,
    hit: Option<Hit>,
    reads_whole_rows: bool,
    /// The source's row for `hit`, once one of its fields has been read.
    row: Option<Query>,
}

impl Search {
    /// Leaves the reply NULL if the row has gone since the search began, or the field fails.
    fn reply_field(&mut self, field: usize, reply: &Reply) -> Result<()> {
        let (source, Some(hit)) = (self.attachment.source()?, &self.hit) else { return Ok(()) };
        let send = |row: &Query, column| row.value(column).map(|value| reply.set(&value));
        let stored = if self.reads_whole_rows { source.stored_column(field) } else { None };
        let Some(column) = stored else {
            return source.field(field, &hit.key)?.map_or(Ok(()), |row| send(&row, 0));
        };
        if self.row.is_none() {
            self.row = source.stored_fields(&hit.key)?;
        }
        self.row.as_ref().map_or(Ok(()), |row| send(row, column))
    }

    /// In a browser a row that has not been fetched fails, and its neighbours among the hits should
    /// come in the same round trip.
    fn ask_for_upcoming(&self, field: usize) {
        if IS_REMOTE && let Ok(source) = self.attachment.source() {
            self.hits.upcoming().for_each(|hit| drop(source.field(field, &hit.key)));
        }
    }
}

impl SearchCursor {
    pub(super) fn new(live: Result<Rc<Live>>) -> Self {
        Self { live, search: None }
    }

    fn hit(&self) -> Option<&Hit> {
        self.search.as_ref()?.hit.as_ref()
    }
}

impl TableCursor for SearchCursor {
    fn start(&mut self, flags: u32, conditions: &str, mut arguments: &[Argument]) -> Result<()> {
        self.search = None;
        let live = self.live.clone()?;
        let (db, name) = (live.handle.db, &live.handle.name);
        if flags & QUERY_MISWRITTEN != 0
            || (flags & QUERY_UNPASSED != 0 && withheld::is_possible(db, name)?)
        {
            return Err(Error::Invalid(format!(
                "SQLite cannot pass the query to \"{name}\" here; write it as name('query') and \
                 not with MATCH, and put it on the left of a LEFT JOIN in place of a RIGHT JOIN"
            )));
        }
        // Tools that list or copy every table read this one without a query.
        if flags & QUERY == 0 {
            return Ok(());
        }
        let mut take = |flag: u32, count: usize| {
            arguments.split_off(..if flags & flag == 0 { 0 } else { count }).unwrap_or_default()
        };
        let (query, options) = (only(take(QUERY, 1))?, only(take(OPTIONS, 1))?);
        let key = take(KEY, live.layout.key_columns);
        let expected_rows = match (only(take(LIMIT, 1))?, only(take(OFFSET, 1))?) {
            (Value::Integer(limit @ 0..), Value::Integer(offset @ 0..)) => {
                limit.checked_add(offset)
            }
            (Value::Integer(limit), _) => Some(limit),
            _ => None,
        };
        let (mut attachment, mut stamp) = live.handle.current()?;
        if recovery::before_reading(&live.handle, stamp)? {
            (attachment, stamp) = live.handle.current()?;
        }
        let (query_text, options_text) = (query.to_text(), options.to_text());
        let request = SearchRequest {
            conditions: conditions::read(&live.layout, conditions, arguments)?,
            query: query_text.as_deref(),
            options: options_text.as_deref(),
            expected_rows: expected_rows.and_then(|rows| rows.try_into().ok()),
            order: promised_order(&live.layout, flags),
            only_key: only_key(&live, &attachment, key, flags & COLLATED != 0)?,
        };
        let (hits, hit) = live.handle.shared.progress.during(|| {
            let index = IndexHost::searching(&live.handle, attachment.clone(), stamp);
            let mut hits = index.search(request)?;
            let first = hits.next().transpose()?;
            Ok((hits, first))
        })?;
        let (query, options) = (query.into_owned(), options.into_owned());
        self.search = Some(Search {
            live,
            attachment,
            query,
            options,
            hits,
            hit,
            reads_whole_rows: flags & WHOLE_ROWS != 0,
            row: None,
        });
        Ok(())
    }

    fn advance(&mut self) -> Result<()> {
        if let Some(search) = &mut self.search {
            search.row = None;
            search.hit = search.hits.next().transpose()?;
        }
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.hit().is_none()
    }

    fn column(&mut self, column: usize, reply: &Reply) -> Result<()> {
        let Some(search) = &mut self.search else { return Ok(()) };
        let Some(hit) = &search.hit else { return Ok(()) };
        match search.live.layout.column(column) {
            Column::Key(part) => match hit.key.as_integer() {
                Some(integer) => reply.set(&integer.into()),
                None => reply.set(hit.key.parts()?.get(part).unwrap_or(&Value::Null)),
            },
            Column::Field(field) => {
                search.reply_field(field, reply).inspect_err(|_| search.ask_for_upcoming(field))?
            }
            Column::Score => reply.set(&hit.score.into()),
            Column::Query => reply.set(&search.query),
            Column::Options => reply.set(&search.options),
        }
        Ok(())
    }

    /// SQLite tells rows apart by this when it joins the sides of an `OR`, or an outer join.
    fn rowid(&self) -> i64 {
        let hash = |key: &Key| BuildHasherDefault::<DefaultHasher>::new().hash_one(key) as i64;
        self.hit().map_or(0, |hit| hit.key.as_integer().unwrap_or_else(|| hash(&hit.key)))
    }
}

fn only(arguments: &[Argument]) -> Result<Value<'_>> {
    arguments.first().map_or(Ok(Value::Null), Argument::get)
}

/// The only key that can equal `arguments`, if that is sure. SQLite compares the row itself.
fn only_key(
    live: &Live,
    attachment: &Attachment,
    arguments: &[Argument],
    is_collated: bool,
) -> Result<Option<Key>> {
    if arguments.is_empty() {
        return Ok(None);
    }
    let source = attachment.source()?;
    let columns = live.handle.declaration.key();
    let values = arguments.iter().map(Argument::get).collect::<Result<Vec<_>>>()?;
    // A migration may have retyped the key since the virtual table was connected.
    if source.located.table.behind.is_none() && columns != source.located.declaration.key() {
        return Ok(None);
    }
    if let (true, &[Value::Integer(rowid)]) = (columns[0].is_rowid, &values[..]) {
        return Ok(Some(Key::from_integer(rowid)));
    }
    // A number from a numeric column makes SQLite read text keys as numbers: '1' and '01' equal 1.
    let may_convert_key = columns.iter().zip(&values).any(|(column, value)| {
        matches!(value, Value::Integer(_) | Value::Real(_))
            && matches!(Affinity::of(&column.declared_type), Affinity::Text | Affinity::Blob)
            && !column.is_rowid
    });
    if may_convert_key || (is_collated && !source.has_key_collations) {
        return Ok(None);
    }
    // With no such row the search still runs, so that a wrong option or a detached index is reported.
    Ok(Some(source.find_key(&values)?.unwrap_or_else(|| Key::new(&values))))
}
