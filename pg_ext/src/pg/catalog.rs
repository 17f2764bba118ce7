//! Reads the system catalogue as it is now. Nothing here locks a user's table.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::{PgList, pg_sys};

use super::{Arena, Codec, Oid, Relation, Scalar, Tuple, c_string, name_list, owned_string};

pub const TABLES: Oid = pg_sys::RelationRelationId;
pub const TRIGGERS: Oid = pg_sys::TriggerRelationId;
pub const TYPES: Oid = pg_sys::TypeRelationId;
pub const FUNCTIONS: Oid = pg_sys::ProcedureRelationId;

/// A catalogue, one of its indexes, and the column of type oid to look rows up by.
struct Lookup(u32, u32, i16);

const CLASS_BY_ID: Lookup = Lookup(1259, 2662, 1);
const ATTRIBUTE_BY_TABLE: Lookup = Lookup(1249, 2659, 1);
const INDEX_BY_TABLE: Lookup = Lookup(2610, 2678, 2);
const INHERITS_BY_PARENT: Lookup = Lookup(2611, 2187, 2);
const TRIGGER_BY_ID: Lookup = Lookup(2620, 2702, 1);
const TRIGGER_BY_TABLE: Lookup = Lookup(2620, 2701, 2);
const PROC_BY_ID: Lookup = Lookup(1255, 2690, 1);
const DATABASE_BY_ID: Lookup = Lookup(1262, 2672, 1);
const COLLATION_BY_ID: Lookup = Lookup(3456, 3085, 1);
const OPERATOR_BY_ID: Lookup = Lookup(2617, 2688, 1);
const REWRITE_BY_TABLE: Lookup = Lookup(2618, 2693, 3);
const SCHEMA_BY_ID: Lookup = Lookup(2615, 2685, 1);
const DEPEND_BY_TARGET: Lookup = Lookup(2608, 2674, 4);

impl Lookup {
    /// Reads the rows whose indexed columns, from this one on, hold `ids`.
    fn rows<T>(&self, ids: &[Oid], read: impl Fn(Tuple<'_>) -> Option<T>) -> Vec<T> {
        let &Self(catalogue, index, first_column) = self;
        let catalogue = Relation::open_briefly(catalogue.into()).expect("a catalogue");
        let mut keys = vec![pg_sys::ScanKeyData::default(); ids.len()];
        let mut rows = Vec::new();
        // SAFETY: the keys are on oid columns of the index. The scan's slot holds each row found.
        Arena::scratch(|| unsafe {
            let equal = pg_sys::BTEqualStrategyNumber as u16;
            for ((key, &id), column) in keys.iter_mut().zip(ids).zip(first_column..) {
                pg_sys::ScanKeyInit(key, column, equal, pg_sys::F_OIDEQ.into(), id.into());
            }
            let (count, keys) = (keys.len() as i32, keys.as_mut_ptr());
            let scan = pg_sys::systable_beginscan(
                catalogue.0,
                index.into(),
                true,
                null_mut(),
                count,
                keys,
            );
            while !pg_sys::systable_getnext(scan).is_null() {
                rows.extend(read(Tuple::new((*scan).slot)));
            }
            pg_sys::systable_endscan(scan);
        });
        rows
    }
}

fn flag(row: Tuple<'_>, column: &CStr) -> bool {
    row.named(column).and_then(Scalar::as_bool) == Some(true)
}

fn letter(row: Tuple<'_>, column: &CStr) -> Option<u8> {
    row.named(column)?.as_integer()?.try_into().ok()
}

fn valid(id: Oid) -> Option<Oid> {
    (id != Oid::INVALID).then_some(id)
}

#[derive(Debug, Clone)]
pub struct Table {
    pub id: Oid,
    pub name: String,
    pub schema: Oid,
    pub owner: Oid,
    pub kind: u8,
    pub persistence: u8,
    pub is_heap: bool,
    pub replica_identity: u8,
    pub row_security: RowSecurity,
}

/// Whom a table's policies apply to, from the loosest setting to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RowSecurity {
    Off,
    Enabled,
    /// They apply to the table's owner too.
    Forced,
}

impl Table {
    pub fn get(id: Oid) -> Option<Self> {
        let read = |row: Tuple<'_>| {
            Some(Self {
                id,
                name: row.named(c"relname")?.as_string()?,
                schema: row.named(c"relnamespace")?.as_oid()?,
                owner: row.named(c"relowner")?.as_oid()?,
                kind: letter(row, c"relkind")?,
                persistence: letter(row, c"relpersistence")?,
                is_heap: row.named(c"relam")?.as_oid()? == pg_sys::HEAP_TABLE_AM_OID,
                replica_identity: letter(row, c"relreplident")?,
                row_security: match (
                    flag(row, c"relrowsecurity"),
                    flag(row, c"relforcerowsecurity"),
                ) {
                    (false, _) => RowSecurity::Off,
                    (true, false) => RowSecurity::Enabled,
                    (true, true) => RowSecurity::Forced,
                },
            })
        };
        CLASS_BY_ID.rows(&[id], read).pop()
    }

    pub fn named(schema: Oid, name: &str) -> Option<Self> {
        let name = c_string(name);
        // SAFETY: a catalogue look-up.
        Self::get(valid(unsafe { pg_sys::get_relname_relid(name.as_ptr(), schema) })?)
    }

    /// Checks no privilege, so the new owner need not be able to create in its schema.
    pub fn give_to(&self, owner: Oid) {
        // SAFETY: raises an error if the relation is gone.
        unsafe {
            pg_sys::ATExecChangeOwner(self.id, owner, true, pg_sys::AccessExclusiveLock as i32)
        };
    }

    /// Renames a table or an index, and checks no privilege.
    pub fn rename(&self, name: &str) {
        let (name, is_index) = (c_string(name), self.kind == pg_sys::RELKIND_INDEX);
        // SAFETY: raises an error if the relation is gone, or the name is taken.
        unsafe { pg_sys::RenameRelationInternal(self.id, name.as_ptr(), false, is_index) };
        super::transaction::next_command();
    }

    /// The tables that were created `OF` this composite type.
    pub fn typed_tables(&self) -> Vec<Self> {
        let tables = DEPEND_BY_TARGET.rows(&[TYPES, self.row_type()], |row| {
            let is_whole_table = row.named(c"classid")?.as_oid()? == TABLES
                && row.named(c"objsubid")?.as_integer()? == 0;
            if is_whole_table { Self::get(row.named(c"objid")?.as_oid()?) } else { None }
        });
        tables.into_iter().filter(|table| table.id != self.id).collect()
    }

    pub fn row_type(&self) -> Oid {
        // SAFETY: a catalogue look-up.
        unsafe { pg_sys::get_rel_type_id(self.id) }
    }

    pub fn is_partitioned(&self) -> bool {
        self.kind == pg_sys::RELKIND_PARTITIONED_TABLE
    }

    pub fn is_view(&self) -> bool {
        self.kind == pg_sys::RELKIND_VIEW
    }

    /// Whether this view may check its reader's privileges, in place of its owner's.
    pub fn may_be_invokers(&self) -> bool {
        let has_option = |row: Tuple<'_>| {
            let options = row.named(c"reloptions")?;
            Some(
                Codec::new(options.type_id())
                    .value(Some(options))
                    .to_text()?
                    .contains("security_invoker"),
            )
        };
        CLASS_BY_ID.rows(&[self.id], has_option) == [true]
    }

    pub fn is_unlogged(&self) -> bool {
        self.persistence == pg_sys::RELPERSISTENCE_UNLOGGED
    }

    pub fn sql_name(&self) -> String {
        qualify(self.schema, &self.name)
    }

    pub fn columns(&self) -> Vec<Column> {
        ATTRIBUTE_BY_TABLE.rows(&[self.id], |row| {
            let column = Column {
                name: row.named(c"attname")?.as_string()?,
                number: row.named(c"attnum")?.as_integer()? as i16,
                type_id: row.named(c"atttypid")?.as_oid()?,
                collation: row.named(c"attcollation")?.as_oid()?,
                is_required: flag(row, c"attnotnull"),
            };
            (column.number > 0 && !flag(row, c"attisdropped")).then_some(column)
        })
    }

    /// The indexes that keep plain columns unique in every row at every moment, primary key first.
    pub fn unique_indexes(&self) -> Vec<UniqueIndex> {
        let mut indexes = INDEX_BY_TABLE.rows(&[self.id], |row| {
            let count = row.named(c"indnkeyatts")?.as_integer()? as usize;
            let index = UniqueIndex {
                id: row.named(c"indexrelid")?.as_oid()?,
                columns: row.named(c"indkey")?.as_int2vector()?[..count].to_vec(),
                is_primary: flag(row, c"indisprimary"),
            };
            let is_unique =
                [c"indisunique", c"indimmediate", c"indisvalid"].iter().all(|c| flag(row, c));
            let is_plain = row.named(c"indpred").is_none()
                && row.named(c"indexprs").is_none()
                && !flag(row, c"indisexclusion");
            (is_unique && is_plain).then_some(index)
        });
        indexes.sort_by_key(|index| !index.is_primary);
        indexes
    }

    /// The partitions or inheriting tables directly beneath, and whether each is being detached.
    pub fn children(&self) -> Vec<(Self, bool)> {
        INHERITS_BY_PARENT.rows(&[self.id], |row| {
            Some((Self::get(row.named(c"inhrelid")?.as_oid()?)?, flag(row, c"inhdetachpending")))
        })
    }

    /// This table and all beneath it, parents first.
    pub fn with_descendants(&self) -> Vec<Self> {
        let children = self.children().into_iter().flat_map(|(child, _)| child.with_descendants());
        std::iter::once(self.clone()).chain(children).collect()
    }

    pub fn triggers(&self) -> Vec<Trigger> {
        TRIGGER_BY_TABLE.rows(&[self.id], Trigger::read)
    }
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    pub number: i16,
    pub type_id: Oid,
    pub collation: Oid,
    pub is_required: bool,
}

impl Column {
    /// The column's collation as SQL, if that is not its type's.
    pub fn own_collation(&self) -> Option<String> {
        // SAFETY: a catalogue look-up.
        if self.collation == unsafe { pg_sys::get_typcollation(self.type_id) } {
            return None;
        }
        let name = |row: Tuple<'_>| {
            Some(qualify(
                row.named(c"collnamespace")?.as_oid()?,
                &row.named(c"collname")?.as_string()?,
            ))
        };
        COLLATION_BY_ID.rows(&[self.collation], name).pop()
    }
}

#[derive(Debug, Clone)]
pub struct UniqueIndex {
    pub id: Oid,
    pub columns: Vec<i16>,
    pub is_primary: bool,
}

#[derive(Debug, Clone)]
pub struct Trigger {
    pub id: Oid,
    pub name: String,
    pub table: Oid,
    pub function: Oid,
    /// The first argument.
    pub argument: String,
    /// When and for what it fires, as `TRIGGER_TYPE_*` bits.
    pub events: u32,
    /// In which sessions it fires, as `TRIGGER_FIRES_*` says.
    pub enabled: u8,
    /// Whether it fires for each such event, at once, in every session.
    pub always_fires: bool,
    /// Whether it is a partition's copy of its parent's trigger.
    pub is_clone: bool,
}

impl Trigger {
    pub fn get(id: Oid) -> Option<Self> {
        TRIGGER_BY_ID.rows(&[id], Self::read).pop()
    }

    fn read(row: Tuple<'_>) -> Option<Self> {
        let argument = row.named(c"tgargs")?.as_bytes()?.split(|&byte| byte == 0).next()?;
        Some(Self {
            id: row.named(c"oid")?.as_oid()?,
            name: row.named(c"tgname")?.as_string()?,
            table: row.named(c"tgrelid")?.as_oid()?,
            function: row.named(c"tgfoid")?.as_oid()?,
            argument: String::from_utf8_lossy(argument).into_owned(),
            events: row.named(c"tgtype")?.as_integer()? as u32,
            enabled: letter(row, c"tgenabled")?,
            always_fires: letter(row, c"tgenabled")? == pg_sys::TRIGGER_FIRES_ALWAYS
                && row.named(c"tgqual").is_none()
                && row.named(c"tgattr")?.as_int2vector()?.is_empty()
                && !flag(row, c"tgdeferrable"),
            is_clone: valid(row.named(c"tgparentid")?.as_oid()?).is_some(),
        })
    }
}

#[derive(Debug, Clone)]
pub struct Function {
    pub id: Oid,
    pub name: String,
    pub schema: Oid,
    pub owner: Oid,
}

impl Function {
    pub fn get(id: Oid) -> Option<Self> {
        let read = |row: Tuple<'_>| {
            Some(Self {
                id,
                name: row.named(c"proname")?.as_string()?,
                schema: row.named(c"pronamespace")?.as_oid()?,
                owner: row.named(c"proowner")?.as_oid()?,
            })
        };
        PROC_BY_ID.rows(&[id], read).pop()
    }

    pub fn find(schema: Oid, name: &str, parameters: &[Oid]) -> Option<Oid> {
        let name = c_string(name);
        // SAFETY: the keys have the types that this cache takes.
        valid(unsafe {
            let parameters = pg_sys::buildoidvector(parameters.as_ptr(), parameters.len() as i32);
            let id = pg_sys::GetSysCacheOid(
                pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as i32,
                pg_sys::Anum_pg_proc_oid as i16,
                name.as_ptr().into(),
                parameters.into(),
                schema.into(),
                pg_sys::Datum::null(),
            );
            pg_sys::pfree(parameters.cast());
            id
        })
    }

    /// Whether the schema has any function of this name.
    pub fn exists(schema: &str, name: &str) -> bool {
        let names = name_list([schema, name]);
        // SAFETY: a catalogue look-up.
        !unsafe { pg_sys::FuncnameGetCandidates(names, -1, null_mut(), false, false, false, true) }
            .is_null()
    }

    /// The parsed body of a function written with `BEGIN ATOMIC`, in the current memory context.
    pub(super) fn parsed_body(&self) -> Option<*mut pg_sys::Node> {
        let body =
            PROC_BY_ID.rows(&[self.id], |row| row.named(c"prosqlbody")?.as_string()).pop()?;
        // SAFETY: the server wrote this text from a tree.
        Some(unsafe { pg_sys::stringToNode(c_string(&body).as_ptr()) }.cast())
    }

    /// Whether its body runs for any arguments, as its caller and under the caller's settings.
    pub(super) fn runs_as_called(&self) -> bool {
        let read = |row: Tuple<'_>| {
            let is_set = |column| row.named(column).and_then(Scalar::as_bool) != Some(false);
            Some(
                !is_set(c"prosecdef")
                    && !is_set(c"proisstrict")
                    && row.named(c"proconfig").is_none(),
            )
        };
        PROC_BY_ID.rows(&[self.id], read) == [true]
    }

    /// The function's name and parameters, as `ALTER FUNCTION` takes them.
    pub fn sql_signature(&self) -> String {
        // SAFETY: returns a string.
        unsafe { owned_string(pg_sys::format_procedure_qualified(self.id)) }.unwrap_or_default()
    }
}

/// A view's query, as the server writes out a tree.
pub(super) fn view_action(view: Oid) -> Option<String> {
    let action = |row: Tuple<'_>| {
        row.named(c"rulename")?.as_string().filter(|name| name == "_RETURN")?;
        row.named(c"ev_action")?.as_string()
    };
    REWRITE_BY_TABLE.rows(&[view], action).pop()
}

/// The objects in the catalogue `class` that call a function.
pub fn callers(function: Oid, class: Oid) -> Vec<Oid> {
    DEPEND_BY_TARGET.rows(&[FUNCTIONS, function], |row| {
        if row.named(c"classid")?.as_oid()? == class { row.named(c"objid")?.as_oid() } else { None }
    })
}

/// Whether any column, type, function or view refers to this type, or to an array of it.
pub fn is_type_used(type_id: Oid) -> bool {
    const NORMAL: u8 = b'n';
    // SAFETY: a catalogue look-up.
    let array = unsafe { pg_sys::get_array_type(type_id) };
    [type_id, array].into_iter().filter_map(valid).any(|id| {
        DEPEND_BY_TARGET.rows(&[TYPES, id], |row| letter(row, c"deptype")).contains(&NORMAL)
    })
}

/// Drops an object without checking privileges. Fails if another depends on it.
pub fn drop_object(class: Oid, id: Oid) {
    delete(class, id, pg_sys::DropBehavior::DROP_RESTRICT);
}

/// Drops an object and all that depends on it, without checking privileges.
pub fn drop_with_dependents(class: Oid, id: Oid) {
    delete(class, id, pg_sys::DropBehavior::DROP_CASCADE);
}

fn delete(class: Oid, id: Oid, behavior: pg_sys::DropBehavior::Type) {
    let address = pg_sys::ObjectAddress { classId: class, objectId: id, objectSubId: 0 };
    // SAFETY: raises an error if there is no such object.
    unsafe { pg_sys::performDeletion(&address, behavior, 0) };
}

pub fn schema(name: &str) -> Option<Oid> {
    let name = c_string(name);
    // SAFETY: a catalogue look-up.
    valid(unsafe { pg_sys::get_namespace_oid(name.as_ptr(), true) })
}

pub fn schema_owner(schema: Oid) -> Oid {
    let owner = SCHEMA_BY_ID.rows(&[schema], |row| row.named(c"nspowner")?.as_oid()).pop();
    owner.expect("the schema exists")
}

/// Keeps others who call this waiting until the transaction ends. It holds up no use of the schema.
pub fn lock_schema(schema: Oid) {
    let mode = pg_sys::ShareUpdateExclusiveLock as i32;
    // SAFETY: any id can be locked.
    unsafe { pg_sys::LockDatabaseObject(pg_sys::NamespaceRelationId, schema, 0, mode) };
}

pub fn schema_name(schema: Oid) -> String {
    // SAFETY: returns a string or null.
    unsafe { owned_string(pg_sys::get_namespace_name(schema)) }.unwrap_or_default()
}

/// `schema.name`, as SQL.
pub fn qualify(schema: Oid, name: &str) -> String {
    format!("{}.{}", super::sql::identifier(&schema_name(schema)), super::sql::identifier(name))
}

/// The schemas in which a name without one is sought, in order.
pub fn search_path() -> Vec<Oid> {
    // SAFETY: the server returns a list of ids.
    unsafe { PgList::<()>::from_pg(pg_sys::fetch_search_path(true)) }.iter_oid().collect()
}

/// The schema in which `CREATE` would put an object with this name. Raises an error if none.
pub fn creation_schema<'a>(name: impl IntoIterator<Item = &'a str>) -> Oid {
    // SAFETY: takes a list of strings, and sets the pointer to the last.
    unsafe { pg_sys::QualifiedNameGetCreationNamespace(name_list(name), &mut null_mut()) }
}

/// Whether the search path has none of the user's schemas, as in a restore.
pub fn is_path_restricted() -> bool {
    let is_systems =
        |id: Oid| id.to_u32() == pg_sys::PG_CATALOG_NAMESPACE || is_temporary_schema(id);
    search_path().into_iter().all(is_systems)
}

pub fn is_temporary_schema(schema: Oid) -> bool {
    // SAFETY: a catalogue look-up.
    unsafe { pg_sys::isAnyTempNamespace(schema) }
}

/// Whether text in this collation sorts by its bytes.
pub fn sorts_bytewise(collation: Oid) -> bool {
    const POSIX: Oid = Oid::from_u32(951);
    if collation != pg_sys::DEFAULT_COLLATION_OID {
        return [pg_sys::C_COLLATION_OID, POSIX].contains(&collation);
    }
    let is_bytewise = |row: Tuple<'_>| match letter(row, c"datlocprovider")? {
        b'c' => Some(["C", "POSIX"].contains(&&*row.named(c"datcollate")?.as_string()?)),
        provider => Some(provider == b'b'),
    };
    let (_, database) = super::transaction::database_identity();
    DATABASE_BY_ID.rows(&[database.into()], is_bytewise) == [true]
}

/// Text that differs between collations that may sort differently, in this cluster or another.
pub fn describe_collation(collation: Oid) -> String {
    if collation != pg_sys::DEFAULT_COLLATION_OID {
        // SAFETY: returns a string or null.
        return unsafe { owned_string(pg_sys::get_collation_name(collation)) }.unwrap_or_default();
    }
    let describe = |row: Tuple<'_>| {
        let columns = [c"datcollate", c"daticulocale", c"datlocale", c"datcollversion"];
        Some(columns.iter().filter_map(|column| row.named(column)?.as_string()).collect::<String>())
    };
    let (_, database) = super::transaction::database_identity();
    DATABASE_BY_ID.rows(&[database.into()], describe).concat()
}

/// The schema of the operators by which `ORDER BY` compares values of a type.
pub fn operator_schema(type_id: Oid) -> String {
    // SAFETY: returns an entry that is never freed, or raises an error for an unknown type.
    let less =
        unsafe { (*pg_sys::lookup_type_cache(type_id, pg_sys::TYPECACHE_LT_OPR as i32)).lt_opr };
    let schema = OPERATOR_BY_ID.rows(&[less], |row| row.named(c"oprnamespace")?.as_oid()).pop();
    schema.map_or_else(|| "pg_catalog".to_owned(), schema_name)
}

/// Takes in what other transactions have changed in the catalogue.
pub fn refresh() {
    // SAFETY: valid anywhere in a transaction.
    unsafe { pg_sys::AcceptInvalidationMessages() };
}
