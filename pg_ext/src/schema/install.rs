//! Creates, mends and removes the objects of an index. DDL outside `inlay_storage` runs as the
//! caller, so the server checks their privileges.

use inlay_core::definition::Definition;
use inlay_core::{Error, Result};
use pgrx::pg_sys::FLOAT8OID;

use super::layout::Layout;
use super::own_ddl::unobserved;
use super::record::{Origin, Record, Text};
use super::signature::{self, Shown};
use super::watching::{Behind, Watched};
use super::wrappers::{self, Wrapper};
use super::{INTERNAL_SCHEMA, attachment, names, protection, registry, storage_schema, triggers};
use crate::pg::catalog::{self, Table};
use crate::pg::{self, Codec, Lock, Oid, Snapshot, roles, sql, transaction};
use crate::storage::state::{self, Event};
use crate::storage::{self, DISCARD_FUNCTION, Part, SCHEMA, Storage};

/// Refuses a table or view that an index cannot follow. Tells whether it is unlogged.
pub fn check_table(table: &Table) -> Result<bool> {
    if table.is_view() {
        return Behind::of(table).check().map(|()| false).map_err(|problem| {
            Error::Invalid(format!(
                "{problem}, so Inlay cannot follow its rows; index a view that reads only its \
                 owner's ordinary or partitioned tables, with only deterministic functions"
            ))
        });
    }
    attachment::check_kind(&table.with_descendants()).map_err(|problem| {
        Error::Invalid(format!(
            "{problem}, so Inlay cannot follow its rows; index an ordinary or partitioned table"
        ))
    })
}

/// A record, and the type of each of its fields.
pub type Derived = (Record, Vec<Oid>);

/// What a definition means on a table, under the caller's settings.
pub fn derive(table: &Table, definition: &Definition) -> Result<Derived> {
    let (json, text) = (serde_json::json!(definition), Text::from(definition));
    roles::run_as(table.owner, || Record::derive(table, json, &text))
}

/// An index's table, and what its record means on that today.
pub fn derive_again(layout: &Layout) -> Result<(&Table, Derived)> {
    let Some(table) = layout.source.as_ref().map(|source| &source.table) else {
        return Err(Error::Invalid(format!(
            "{} {} is missing, or {} does not own it; put it back, give inlay_ensure another, or remove the index with inlay_drop",
            layout.source_kind(),
            layout.source_name(),
            roles::name(layout.storage.owner),
        )));
    };
    // The record follows renames, while a table that was rebuilt may have the first names again.
    let derive = |text: Text| {
        let json = layout.record.definition.clone();
        transaction::attempt(|| {
            roles::run_pinned_as(table.owner, || Record::derive(table, json, &text))
        })
    };
    let mut definition = layout.record.definition()?;
    let mut derived = derive(layout.record.text()).or_else(|error| {
        if transaction::is_transient(&error) {
            return Err(error);
        }
        derive(Text::from(&definition)).map_err(|_| cannot_mend(&error.to_string()))
    })?;
    let (record, columns, first_key) = (&mut derived.0, table.columns(), definition.key.clone());
    for (key, used) in definition.key.iter_mut().zip(&record.columns) {
        let column = columns.iter().find(|column| column.name == used.name);
        if let Some(codec) = column.map(|column| Codec::new(column.type_id)).filter(Codec::is_key) {
            key.column_type = codec.column_type();
        }
    }
    if definition.key != first_key {
        record.definition = serde_json::json!(definition);
    }
    Ok((table, derived))
}

/// Makes an empty index on a table whose writers are locked out, and gives its storage's name.
pub fn create(schema: Oid, name: &str, table: &Table, definition: &Definition) -> Result<String> {
    let derived = derive(table, definition)?;
    let storage_schema = storage_schema::id()?;
    let is_free = |storage: &String| {
        Table::named(storage_schema, &format!("{storage}{}", signature::ROW_SUFFIX)).is_none()
            && tables_named_for(storage).is_empty()
            && tables_named_for(&names::next_of(storage)).is_empty()
    };
    let storage = names::for_storage(schema, name).find(is_free).expect("the names never run out");
    create_storage(Some((schema, name)), &storage, table, &derived).map(|()| storage)
}

/// Whatever has the name of one of this storage's tables, whoever made it.
fn tables_named_for(storage: &str) -> Vec<Table> {
    let schema = catalog::schema(SCHEMA).unwrap_or(Oid::INVALID);
    let find = |part: Part| Table::named(schema, &format!("{storage}{}", part.suffix()));
    Part::ALL.into_iter().filter_map(find).collect()
}

/// With no `place` for its functions, the index is a next generation.
pub fn create_storage(
    place: Option<(Oid, &str)>,
    storage: &str,
    table: &Table,
    derived: &Derived,
) -> Result<()> {
    if let Some(other) = tables_named_for(storage).iter().find(|t| !storage::has_trigger(t)) {
        return Err(storage_schema::is_taken(other));
    }
    unobserved(|| {
        create_table(storage, Part::State, table.owner, false)?;
        let storage = put_in_place(place, storage, table, derived)?;
        store_record(&storage, &derived.0);
        state::note(&storage, Event::Built, Some(&table.sql_name()))?;
        protection::mirror(&registry::coming(storage, derived.0.clone(), table.clone()));
        Ok(())
    })
}

/// Readies an index to be built again. Its table's writers are locked out, and so is upkeep. A next
/// generation has no `wrapper`.
pub fn mend(layout: &Layout, wrapper: Option<&Wrapper>) -> Result<()> {
    let (table, derived) = derive_again(layout)?;
    unobserved(|| {
        let place = wrapper.map(|wrapper| (wrapper.function.schema, &*wrapper.function.name));
        let storage = put_in_place(place, &layout.storage.name, table, &derived)?;
        let (record, _) = derived;
        let mended = registry::coming(storage, record, table.clone());
        protection::mirror(&mended);
        let storage = &mended.storage;
        if mended.record != layout.record {
            store_record(storage, &mended.record);
        }
        let is_replaced =
            |part| storage.table(part).map(|t| t.id) != layout.storage.table(part).map(|t| t.id);
        if layout.problem.is_some() || Part::CONTENTS.into_iter().any(is_replaced) {
            state::note(storage, Event::Built, Some(&table.sql_name()))?;
        }
        Ok(())
    })
}

pub fn cannot_mend(problem: &str) -> Error {
    Error::Invalid(format!(
        "the index cannot be built: {problem}; change the table, or give the index a new definition with inlay_ensure"
    ))
}

/// Makes whatever is missing or unsound, but for the state table.
pub fn put_in_place(
    place: Option<(Oid, &str)>,
    storage: &str,
    table: &Table,
    derived: &Derived,
) -> Result<Storage> {
    let record = &derived.0;
    let is_unlogged = check_table(table)?;
    let find =
        || Storage::find(storage).ok_or_else(|| Error::Damaged("its tables are missing".into()));
    let old = find()?;
    let is_sound = |part| {
        old.table(part).is_some_and(|table| table.is_unlogged() == is_unlogged)
            && old.open(part, Lock::AccessShare).is_ok_and(|table| table.primary_key().is_some())
    };
    if !Part::CONTENTS.into_iter().all(is_sound) {
        for part in Part::CONTENTS {
            old.table(part).inspect(|table| catalog::drop_object(catalog::TABLES, table.id));
            create_table(storage, part, table.owner, is_unlogged)?;
        }
    }
    let storage = find()?;
    if !table.is_view() {
        triggers::install(&table.with_descendants(), &storage.name);
    }
    for watched in Watched::all(record) {
        let members: Vec<Table> = watched.members.into_iter().map(|(member, _)| member).collect();
        triggers::install(&members, &storage.name);
    }

    let definition = record.definition()?;
    let columns = shown_columns(table, &definition, derived)?;
    place.map(|(schema, name)| signature::install(schema, name, &storage, &columns)).transpose()?;
    Ok(storage)
}

/// The columns of the table function.
pub fn shown_columns<'a>(
    table: &Table,
    definition: &'a Definition,
    (record, field_types): &'a Derived,
) -> Result<Vec<Shown<'a>>> {
    let table_columns = table.columns();
    let mut columns = Vec::new();
    for (key, used) in definition.key.iter().zip(&record.columns) {
        let name = sql::identifier(&used.name);
        let column = table_columns.iter().find(|column| column.name == used.name);
        let column = column
            .filter(|column| Codec::new(column.type_id).column_type() == key.column_type)
            .ok_or_else(|| {
                cannot_mend(&format!("key column {name} holds another kind of value now"))
            })?;
        if !column.is_required && !table.is_view() {
            let table = table.sql_name();
            return Err(Error::Invalid(format!(
                "key column {name} may hold NULL; run ALTER TABLE {table} ALTER {name} SET NOT NULL"
            )));
        }
        columns.push(Shown {
            name: &key.name,
            type_id: column.type_id,
            collation: used.collation.as_deref(),
        });
    }
    let field = |at: usize| {
        let collation = match record.fields[at] {
            Origin::Column(column) => record.columns[column].collation.as_deref(),
            Origin::Sql(_) => None,
        };
        Shown { name: &definition.fields[at].name, type_id: field_types[at], collation }
    };
    columns.extend(shown_fields(definition).map(field));
    columns.push(Shown { name: "_score", type_id: FLOAT8OID, collation: None });
    Ok(columns)
}

/// The position among the fields of each that the table function shows.
pub fn shown_fields(definition: &Definition) -> impl Iterator<Item = usize> {
    definition
        .shown_fields()
        .into_iter()
        .filter_map(|shown| definition.fields.iter().position(|field| field == shown))
}

fn table_name(storage: &str, part: Part) -> String {
    format!("{SCHEMA}.{}", sql::identifier(&format!("{storage}{}", part.suffix())))
}

fn create_table(storage: &str, part: Part, owner: Oid, is_unlogged: bool) -> Result<()> {
    storage_schema::check_creator()?;
    let table = table_name(storage, part);
    let declare = |(name, &type_id)| format!("{name} {}", sql::type_name(type_id));
    let columns: Vec<String> =
        part.column_names().iter().zip(part.column_types()).map(declare).collect();
    let (columns, key) = (columns.join(", "), part.column_names()[0]);
    let unlogged = if is_unlogged { "UNLOGGED" } else { "" };
    let tuning = part.tuning();
    // A subscriber keeps its own index, so it discards its first copy of a publisher's.
    let statements = format!(
        "CREATE {unlogged} TABLE {table} ({columns}, PRIMARY KEY ({key})) USING heap;
         CREATE TRIGGER keep_local BEFORE INSERT OR UPDATE OR DELETE ON {table}
             FOR EACH ROW EXECUTE FUNCTION {INTERNAL_SCHEMA}.{DISCARD_FUNCTION}();
         ALTER TABLE {table} ENABLE REPLICA TRIGGER keep_local {tuning}"
    );
    let name = format!("{storage}{}", part.suffix());
    let created = storage_schema::create(&name, &statements, owner)?;
    revoke_default_grants(&table);
    protection::protect(&created)
}

fn revoke_default_grants(table: &str) {
    let query = format!(
        "SELECT DISTINCT grantee FROM pg_catalog.pg_class, pg_catalog.aclexplode(relacl)
         WHERE oid OPERATOR(pg_catalog.=) {}::pg_catalog.regclass::pg_catalog.oid
             AND grantee OPERATOR(pg_catalog.<>) relowner",
        sql::literal(table)
    );
    let mut grantees = Vec::new();
    transaction::next_command();
    let Ok(()) = sql::each_row(&query, &Snapshot::latest(), |row| {
        grantees.extend(row.get(1).and_then(pg::Scalar::as_oid));
        Ok(())
    }) else {
        unreachable!("the visitor cannot fail")
    };
    for grantee in grantees {
        let role = if grantee == Oid::INVALID {
            "PUBLIC".into()
        } else {
            sql::identifier(&roles::name(grantee))
        };
        sql::run(&format!("REVOKE ALL ON {table} FROM {role}"));
    }
}

pub fn store_record(storage: &Storage, record: &Record) {
    let (table, json) = (table_name(&storage.name, Part::State), sql::literal(&record.to_json()));
    sql::run(&format!("ALTER TABLE {table} ALTER record SET DEFAULT {json}"));
}

pub fn change_owner(storage: &Storage, owner: Oid) {
    storage.tables().chain(&signature::row_type(storage)).for_each(|table| table.give_to(owner));
    let wrappers = wrappers::of(&storage.name);
    let functions =
        wrappers.iter().map(|wrapper| format!("FUNCTION {}", wrapper.function.sql_signature()));
    let owner = sql::identifier(&roles::name(owner));
    for object in functions {
        sql::run(&format!("ALTER {object} OWNER TO {owner}"));
    }
}

/// Drops whatever is left of an index. The caller has checked that this is allowed.
pub fn remove(storage: &str) {
    // Everyone locks the source before the storage.
    let layout = registry::locked_layout(storage, Lock::AccessExclusive);
    if let Some(next) = layout.as_ref().and_then(|layout| registry::next_of(&layout.storage)) {
        remove(&next.storage.name);
    }
    let is_covered = |table| layout.as_ref().is_some_and(|layout| layout.covers(table));
    let is_callers = |table| Table::get(table).is_some_and(|table| roles::acts_as(table.owner));
    unobserved(|| {
        triggers::remove(
            triggers::everywhere(storage)
                .into_iter()
                .filter(|t| is_covered(t.table) || is_callers(t.table)),
        );
        for wrapper in wrappers::of(storage) {
            signature::drop_function(&wrapper, "drop the index")
                .unwrap_or_else(|error| pg::raise(error));
        }
        Storage::find(storage).inspect(signature::drop_row_type);
        let owner = Storage::find(storage).map(|storage| storage.owner);
        for table in tables_named_for(storage) {
            if Part::of(&table).is_some() && (Some(table.owner) == owner || is_callers(table.id)) {
                catalog::drop_object(catalog::TABLES, table.id);
            }
        }
    });
}
