//! The tables that hold an index.
//!
//! | Table | Holds |
//! | --- | --- |
//! | `_chunks` | the core's chunks, by rowid |
//! | `_pending` | the queue: changed keys in plain columns, each with a random token |
//! | `_queue` | the same, in its place, in a snapshot and under the triggers of [format 1](super::format1) |
//! | `_state` | named values: `manifest`, `detached`, `gaps`, `changes`, and in a snapshot `pages` |
//!
//! All but `_pending` are shadow tables, which no trigger may write. In the queue, a negative `bytes`
//! marks the values of a watched table. A next generation keeps its chunks among the live index's, so
//! that taking over moves no data and frees none at once.

use std::ops::Range;

use inlay_core::host::{Change, Entry, EntryId};
use inlay_core::{Error, Key, Result, Value, Written};

use super::{Declaration, live_of};
use crate::ffi::{self, Connection, Prepared, Query};
use crate::schema::{Name, join};
#[cfg(target_family = "wasm")]
use crate::snapshot::pages::{PAGES, PageMap};

pub const SHADOW_TABLES: &[&str] = &["chunks", "queue", "state"];
pub const PLAIN_QUEUE: &str = "pending";

/// The id of a row in the queue that is no entry. It says that `REPLACE` may have evicted rows through
/// a unique index that the triggers do not know.
pub const DOUBT: i64 = -1;
/// The id of another, which is always there unless someone else has emptied the queue, as a test cleaner
/// does. Its `bytes` is NULL, which tells it from an entry that has since got its id.
const SENTINEL: i64 = 0;

/// The rowid and the value of the row `gaps`, which says that the source's implicit rowids are not
/// 1, 2, 3…. Whatever renumbers those renumbers this row too.
const GAPS_ROWID: i64 = 1 << 40;

/// What the storage says of itself.
#[derive(Clone)]
pub struct Health {
    /// Why any of the stored rows may be out of date.
    pub alarm: Option<String>,
    pub has_doubt: bool,
    pub has_manifest: bool,
    pub queue_length: usize,
}

pub struct Storage {
    db: Connection,
    /// The chunks, the queue and the state.
    pub tables: [Name; 3],
    key_columns: usize,
    has_sentinel: bool,
    /// How many columns each entry of `watch` queues.
    watch_columns: Vec<usize>,
    read_chunk: Prepared,
    write_chunk: Prepared,
    delete_chunks: Prepared,
    read_queue: Prepared,
    measure_queue: Prepared,
    read_last_id: Prepared,
    measure_tail: Prepared,
    enqueue: Prepared,
    dequeue: Prepared,
    clear_queue: Prepared,
    read_manifest: Prepared,
    write_state: Prepared,
    read_health: Prepared,
    note_gaps: Prepared,
    count_changes: Prepared,
    #[cfg(target_family = "wasm")]
    page_map: std::cell::OnceCell<PageMap>,
}

impl Storage {
    /// Without a declaration, only the state can be used.
    pub fn new(db: Connection, name: &Name, declaration: Option<&Declaration>) -> Self {
        let has_plain_triggers = declaration.is_some_and(Declaration::has_plain_triggers);
        let tables = table_names(name, has_plain_triggers);
        let [chunks, queue, state] = tables.each_ref().map(Name::sql);
        let key_columns = declaration.map_or(0, |declaration| declaration.key().len());
        let watches = declaration.iter().flat_map(|declaration| &declaration.definition.watch);
        let watch_columns: Vec<usize> = watches.map(|watch| watch.columns.len()).collect();
        let key = key_names(key_columns).join(", ");
        let key_values = join(0..key_columns, ", ", |_| "?".to_owned());
        let first_entry = format!("SELECT min(id) FROM {queue} WHERE id > {SENTINEL}");
        let or_update = "ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        Self {
            db,
            tables,
            key_columns,
            has_sentinel: has_plain_triggers && declaration.is_some_and(|own| !own.is_format_1),
            watch_columns,
            #[cfg(target_family = "wasm")]
            page_map: Default::default(),
            read_chunk: db.prepared(format!("SELECT bytes FROM {chunks} WHERE id = ?")),
            // Upkeep that fails cannot roll back, and leaves chunks that no manifest names.
            write_chunk: db.prepared(format!("REPLACE INTO {chunks} VALUES (?, ?)")),
            delete_chunks: db.prepared(format!("DELETE FROM {chunks} WHERE id >= ? AND id < ?")),
            read_queue: db.prepared(format!("SELECT * FROM {queue} WHERE id >= ? ORDER BY id")),
            measure_queue: db
                .prepared(format!("SELECT (SELECT max(id) FROM {queue}) - ({first_entry}) + 1")),
            read_last_id: db.prepared(format!("SELECT max(id) FROM {queue}")),
            measure_tail: db.prepared(format!(
                "SELECT count(*), total(max(bytes, 0)) FROM {queue} WHERE id > ?"
            )),
            enqueue: db
                .prepared(format!("INSERT INTO {queue} ({key}, bytes) VALUES ({key_values}, ?)")),
            dequeue: db.prepared(format!(
                "DELETE FROM {queue} WHERE id BETWEEN ?1 AND ?2 \
                 AND EXISTS (SELECT 1 FROM {queue} WHERE id = ?2 AND token = ?3)"
            )),
            clear_queue: db.prepared(format!("DELETE FROM {queue} WHERE id <> {SENTINEL}")),
            read_manifest: db
                .prepared(format!("SELECT value FROM {state} WHERE +name = 'manifest'")),
            write_state: db.prepared(format!("INSERT INTO {state} VALUES (?, ?) {or_update}")),
            read_health: db.prepared(format!(
                "SELECT max(CASE name WHEN 'detached' THEN value END), \
                 max(CASE name WHEN 'gaps' THEN rowid <> value END), max(name = 'manifest'), \
                 (SELECT max(id) FROM {queue}) - ({first_entry}) + 1, \
                 (SELECT min(id) FROM {queue}) <= {DOUBT}, \
                 (SELECT bytes IS NULL FROM {queue} WHERE id = {SENTINEL}) FROM {state} NOT INDEXED"
            )),
            note_gaps: db.prepared(format!(
                "INSERT OR IGNORE INTO {state} (rowid, name, value) \
                 VALUES ({GAPS_ROWID}, 'gaps', {GAPS_ROWID})"
            )),
            count_changes: db.prepared(format!(
                "WITH RECURSIVE n(i) AS (SELECT ? UNION ALL SELECT i - 1 FROM n WHERE i > 1) \
                 INSERT INTO {state} SELECT 'changes', i FROM n WHERE i > 0 {or_update}"
            )),
        }
    }

    /// Creates the tables that are missing. A replayed schema may list them before the index.
    pub fn create(&self) -> Result<()> {
        let queue = format!(
            "id INTEGER PRIMARY KEY, token INTEGER DEFAULT (random()), bytes INTEGER, {}",
            key_names(self.watch_columns.iter().fold(self.key_columns, |most, &n| most.max(n)))
                .join(", ")
        );
        let columns =
            ["id INTEGER PRIMARY KEY, bytes BLOB", &queue, "name TEXT PRIMARY KEY, value"];
        self.tables.iter().zip(columns).try_for_each(|(table, columns)| {
            self.db.execute(&format!("CREATE TABLE IF NOT EXISTS {}({columns})", table.sql()))
        })?;
        self.place_sentinel()
    }

    fn place_sentinel(&self) -> Result<()> {
        if !self.has_sentinel {
            return Ok(());
        }
        self.db.execute(&format!("REPLACE INTO {} (id) VALUES ({SENTINEL})", self.tables[1].sql()))
    }

    /// Takes over the manifest and the queue of a generation with the same definition.
    pub fn take_over(&self, next: &Self) -> Result<()> {
        let [(_, queue, state), (_, next_queue, next_state)] =
            [self, next].map(|storage| <(_, _, _)>::from(storage.tables.each_ref().map(Name::sql)));
        self.clear_queue.run(&[])?;
        self.db.execute(&format!("REPLACE INTO {queue} SELECT * FROM {next_queue}"))?;
        self.db.execute(&format!("DELETE FROM {state} WHERE name = 'manifest'"))?;
        self.db.execute(&format!(
            "INSERT INTO {state} SELECT * FROM {next_state} WHERE name = 'manifest'"
        ))
    }

    /// Takes the database's write lock, waiting as the busy handler allows.
    pub fn lock(&self) -> Result<()> {
        // If the table is missing, creating it again will take the lock.
        ffi::only_fatal(self.delete_chunks(0..0))
    }

    pub fn read_chunk(&self, id: i64, into: &mut Vec<u8>) -> Result<bool> {
        #[cfg(target_family = "wasm")]
        if self.page_map()?.read_chunk(id, into)? {
            return Ok(true);
        }
        let Some(row) = self.read_chunk.first(&[id.into()])? else { return Ok(false) };
        append_bytes(&row, into).map(|()| true)
    }

    #[cfg(target_family = "wasm")]
    fn page_map(&self) -> Result<&PageMap> {
        if let Some(map) = self.page_map.get() {
            return Ok(map);
        }
        let sql = format!("SELECT value FROM {} WHERE +name = '{PAGES}'", self.tables[2].sql());
        let json = self.db.rows(&sql, |row| row.text(0))?.concat();
        Ok(self.page_map.get_or_init(|| serde_json::from_str(&json).unwrap_or_default()))
    }

    pub fn write_state(&self, name: &str, value: Value<'_>) -> Result<()> {
        self.write_state.run(&[name.into(), value])
    }

    pub fn write_chunk(&self, id: i64, bytes: &[u8]) -> Result<()> {
        self.write_chunk.run(&[id.into(), Value::Bytes(bytes.into())])
    }

    pub fn delete_chunks(&self, ids: Range<i64>) -> Result<()> {
        self.delete_chunks.run(&[ids.start.into(), ids.end.into()])
    }

    /// An entry's id is its rowid, which a rollback frees, followed by its token.
    pub fn entries(&self, after: Option<EntryId>, limit: usize) -> Result<Vec<Entry>> {
        let mut row =
            self.read_queue.query(&[after.map_or(0, rowid_of).max(SENTINEL + 1).into()])?;
        let mut entries = Vec::new();
        while entries.len() < limit && row.step()? {
            let id =
                EntryId::from(row.integer(0) as u64) << 64 | EntryId::from(row.integer(1) as u64);
            if after.is_some_and(|after| id <= after) {
                continue;
            }
            let change = match row.integer(2) {
                bytes @ 0.. => {
                    let key = read_key(&row, 3..3 + self.key_columns)?;
                    Change::Key { key, bytes: bytes.min(u32::MAX.into()) as u32 }
                }
                marker => {
                    let watch = (-1 - marker) as usize;
                    let columns = self.watch_columns.get(watch).copied().unwrap_or(0);
                    Change::Watched { watch, values: read_key(&row, 3..3 + columns)? }
                }
            };
            entries.push(Entry { id, change });
        }
        Ok(entries)
    }

    /// The rowid of the queue's last entry, or 0.
    pub fn last_id(&self) -> Result<i64> {
        Ok(self.read_last_id.first(&[])?.map_or(0, |row| row.integer(0)))
    }

    /// What the queue holds after the entry with this rowid.
    pub fn queued_after(&self, id: i64) -> Result<Written> {
        let read =
            |row: Query| Written { rows: row.integer(0) as u64, bytes: row.integer(1) as u64 };
        Ok(self.measure_tail.first(&[id.into()])?.map(read).unwrap_or_default())
    }

    /// Entries leave from the front, so the span of their rowids is their number.
    pub fn queue_length(&self) -> Result<usize> {
        Ok(self.measure_queue.first(&[])?.map_or(0, |row| row.integer(0).max(0) as usize))
    }

    pub fn enqueue(&self, mut key: Vec<Value<'_>>, bytes: i64) -> Result<()> {
        key.push(bytes.into());
        self.enqueue.run(&key)
    }

    pub fn manifest(&self) -> Result<Option<Vec<u8>>> {
        let Some(row) = self.read_manifest.first(&[])? else { return Ok(None) };
        let mut manifest = Vec::new();
        append_bytes(&row, &mut manifest).map(|()| Some(manifest))
    }

    pub fn publish(&self, manifest: &[u8], consumed: &[EntryId], drained: bool) -> Result<()> {
        self.write_state("manifest", Value::Bytes(manifest.into()))?;
        if drained {
            return self.clear_queue.run(&[]);
        }
        let is_next = |a: &EntryId, b: &EntryId| rowid_of(*a).wrapping_add(1) == rowid_of(*b);
        for run in consumed.chunk_by(is_next) {
            if !self.dequeue(run)? {
                run.chunks(1).try_for_each(|entry| self.dequeue(entry).map(drop))?;
            }
        }
        Ok(())
    }

    /// Removes consecutive entries, unless the last is gone. Another worker may have emptied the
    /// queue since they were read, and then their rowids belong to newer ones.
    fn dequeue(&self, run: &[EntryId]) -> Result<bool> {
        let (first, last) = (run[0], run[run.len() - 1]);
        self.dequeue.run(&[rowid_of(first).into(), rowid_of(last).into(), (last as i64).into()])?;
        Ok(self.db.changes() > 0)
    }

    pub fn health(&self) -> Result<Health> {
        let row = self.read_health.first(&[])?.expect("an aggregate gives a row");
        let is_renumbered = row.integer(1) != 0;
        let renumbered =
            is_renumbered.then(|| "a dump and restore renumbered its rowids".to_owned());
        let has_manifest = row.integer(2) != 0;
        let is_emptied = self.has_sentinel && has_manifest && row.integer(5) == 0;
        let emptied =
            is_emptied.then(|| format!("table \"{}\" was emptied", self.tables[1].object));
        Ok(Health {
            alarm: Some(row.text(0)).filter(|reason| !reason.is_empty()).or(renumbered).or(emptied),
            has_doubt: row.integer(4) != 0,
            has_manifest,
            queue_length: row.integer(3).max(0) as usize,
        })
    }

    pub fn clear_doubt(&self) -> Result<()> {
        self.db.execute(&format!("DELETE FROM {} WHERE id <= {DOUBT}", self.tables[1].sql()))
    }

    /// Records that a write went unrecorded, which putting the schema back does not undo.
    pub fn raise_alarm(&self, cause: &Error) -> Result<()> {
        let reason = match cause {
            Error::Detached(what) | Error::Damaged(what) => what.clone(),
            other => other.to_string(),
        };
        let reason = format!("a write went unrecorded: {reason}");
        // Without its state table the index cannot answer anyway.
        ffi::only_fatal(self.write_state.run(&["detached".into(), reason.into()]))
    }

    pub fn note_gaps(&self) -> Result<()> {
        self.note_gaps.run(&[])
    }

    /// Starts afresh for an index that is about to be filled.
    pub fn clear_alarm(&self, may_have_gaps: bool) -> Result<()> {
        let state = self.tables[2].sql();
        self.db.execute(&format!("DELETE FROM {state} WHERE name IN ('detached', 'gaps')"))?;
        self.place_sentinel()?;
        if may_have_gaps { self.note_gaps() } else { Ok(()) }
    }

    /// Makes `changes()` answer `count`. Only a statement that changes so many rows can.
    pub fn set_changes(&self, count: i64) -> Result<()> {
        self.count_changes.run(&[count.into()])
    }
}

/// The key that these columns of a row hold.
pub fn read_key(row: &Query, columns: Range<usize>) -> Result<Key> {
    if columns.len() == 1 {
        return Ok(Key::new(&[row.value(columns.start)?]));
    }
    Ok(Key::new(&columns.map(|column| row.value(column)).collect::<Result<Vec<_>>>()?))
}

/// The chunks, the queue and the state of the index `name`.
pub fn table_names(name: &Name, has_plain_triggers: bool) -> [Name; 3] {
    let queue = if has_plain_triggers { PLAIN_QUEUE } else { "queue" };
    [live_of(name).as_ref().unwrap_or(name).part("chunks"), name.part(queue), name.part("state")]
}

/// The `bytes` of an entry for this entry of `watch`.
pub fn watch_marker(watch: usize) -> i64 {
    -1 - watch as i64
}

/// Columns with no type keep each value as it is.
pub fn key_names(count: usize) -> Vec<String> {
    (1..=count).map(|number| format!("key{number}")).collect()
}

fn rowid_of(entry: EntryId) -> i64 {
    (entry >> 64) as i64
}

/// Anything but a blob is damage, which the core's checksum will find.
fn append_bytes(row: &Query, into: &mut Vec<u8>) -> Result<()> {
    if let Value::Bytes(bytes) | Value::Text(bytes) = row.value(0)? {
        into.extend_from_slice(&bytes);
    }
    Ok(())
}
