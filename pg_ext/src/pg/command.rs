//! What an event trigger learns of a DDL command.

use std::ffi::CStr;
use std::ptr::null_mut;

use inlay_core::Result;
use pgrx::pg_sys::{self, AlterTableType as Alter, NodeTag};

use super::call::Call;
use super::catalog::Table;
use super::{Oid, items, node_as, owned_string};

pub enum Moment {
    Start,
    /// The rows of this table are about to be written anew.
    Rewrite(Oid),
    End {
        /// Whether the command says `CASCADE`.
        cascades: bool,
    },
}

/// The commands that can change what an index covers, with their names resolved as of now.
pub enum Command {
    AlterTable(Table, Vec<Step>),
    /// A column, or an attribute of a composite type.
    RenameColumn {
        table: Table,
        before: String,
    },
    /// A table or a composite type, whose schema the command names.
    CreateRelation {
        schema: String,
        name: String,
    },
    /// `ALTER TYPE … OWNER TO`, on a composite type.
    ChangeTypeOwner(Table, Oid),
    DropTables(Vec<Table>),
    DropViews,
    /// Drops functions, types or the like, which an expression may use.
    DropDefinitions,
    /// Gives such a thing, or a schema, another name or schema.
    RenameDefinition,
    DefineFunction,
    /// `CREATE UNIQUE INDEX` on this table.
    AddUniqueIndex(Table),
    RenameEnumLabel(Oid),
    /// `CREATE [OR REPLACE] VIEW`.
    DefineView(Table),
    /// A relation gets another name or schema.
    MoveTable(Table),
}

pub enum Step {
    ChangeOwner(Oid),
    /// Any change to when triggers fire, but to `ALWAYS`.
    WeakenTriggers,
    /// `ENABLE ALWAYS TRIGGER`.
    StrengthenTrigger,
    /// Row-level security is enabled or forced.
    TightenRowSecurity,
    LoosenRowSecurity,
    AddPrimaryKey,
    ChangeType(String),
    /// A new expression for a generated column.
    #[cfg_attr(any(feature = "pg15", feature = "pg16"), expect(dead_code))]
    ChangeExpression(String),
    /// `SET LOGGED` or `SET UNLOGGED`.
    ChangeLogging,
    Attach(Table),
    Detach(Table),
}

impl Call {
    pub fn command(&self) -> Result<(Moment, Option<Command>)> {
        let event = self.event()?;
        // SAFETY: the server passes the event's name and the command's tree. The function called
        // takes no argument, and is meant for this event.
        unsafe {
            let moment = match CStr::from_ptr(event.event).to_bytes() {
                b"ddl_command_start" => Moment::Start,
                b"table_rewrite" => {
                    let function = pg_sys::F_PG_EVENT_TRIGGER_TABLE_REWRITE_OID;
                    let table = pg_sys::OidFunctionCall0Coll(function, Oid::INVALID);
                    Moment::Rewrite(Oid::from_u32(table.value() as u32))
                }
                _ => Moment::End { cascades: cascades(event.parsetree) },
            };
            let command = command(event.parsetree, matches!(moment, Moment::End { .. }));
            Ok((moment, command))
        }
    }
}

/// # Safety
/// `tree` is a raw utility statement.
unsafe fn command(tree: *mut pg_sys::Node, has_run: bool) -> Option<Command> {
    // SAFETY: the caller's promise; each cast follows the tag.
    unsafe {
        Some(match (*tree).type_ {
            NodeTag::T_AlterTableStmt => {
                let alter = &*tree.cast::<pg_sys::AlterTableStmt>();
                let table = table(alter.relation)?;
                Command::AlterTable(
                    table,
                    items(alter.cmds).into_iter().filter_map(|s| step(&*s)).collect(),
                )
            }
            NodeTag::T_RenameStmt => {
                let rename = &*tree.cast::<pg_sys::RenameStmt>();
                match rename.renameType {
                    pg_sys::ObjectType::OBJECT_COLUMN | pg_sys::ObjectType::OBJECT_ATTRIBUTE => {
                        Command::RenameColumn {
                            table: table(rename.relation)?,
                            before: owned_string(rename.subname)?,
                        }
                    }
                    kind if is_definition(kind) => Command::RenameDefinition,
                    pg_sys::ObjectType::OBJECT_TABLE | pg_sys::ObjectType::OBJECT_VIEW => {
                        let old = rename.relation.as_ref()?;
                        let relname = if has_run { rename.newname } else { old.relname };
                        Command::MoveTable(table(&pg_sys::RangeVar { relname, ..*old })?)
                    }
                    _ => return None,
                }
            }
            NodeTag::T_AlterObjectSchemaStmt => {
                let alter = &*tree.cast::<pg_sys::AlterObjectSchemaStmt>();
                let Some(old) = alter.relation.as_ref() else {
                    return is_definition(alter.objectType).then_some(Command::RenameDefinition);
                };
                let schemaname = if has_run { alter.newschema } else { old.schemaname };
                Command::MoveTable(table(&pg_sys::RangeVar { schemaname, ..*old })?)
            }
            NodeTag::T_ViewStmt => {
                Command::DefineView(table((*tree.cast::<pg_sys::ViewStmt>()).view)?)
            }
            NodeTag::T_CreateStmt => creation((*tree.cast::<pg_sys::CreateStmt>()).relation)?,
            NodeTag::T_CreateFunctionStmt => Command::DefineFunction,
            NodeTag::T_IndexStmt => {
                let index =
                    Some(&*tree.cast::<pg_sys::IndexStmt>()).filter(|index| index.unique)?;
                Command::AddUniqueIndex(table(index.relation)?)
            }
            NodeTag::T_CompositeTypeStmt => {
                creation((*tree.cast::<pg_sys::CompositeTypeStmt>()).typevar)?
            }
            NodeTag::T_AlterOwnerStmt => {
                let alter = &*tree.cast::<pg_sys::AlterOwnerStmt>();
                if alter.objectType != pg_sys::ObjectType::OBJECT_TYPE {
                    return None;
                }
                let row = table(pg_sys::makeRangeVarFromNameList(alter.object.cast()))?;
                Command::ChangeTypeOwner(row, pg_sys::get_rolespec_oid(alter.newowner, false))
            }
            NodeTag::T_DropStmt => {
                let drop = &*tree.cast::<pg_sys::DropStmt>();
                match drop.removeType {
                    pg_sys::ObjectType::OBJECT_TABLE => {}
                    pg_sys::ObjectType::OBJECT_VIEW | pg_sys::ObjectType::OBJECT_MATVIEW => {
                        return Some(Command::DropViews);
                    }
                    kind => return is_definition(kind).then_some(Command::DropDefinitions),
                }
                let names = items::<pg_sys::List>(drop.objects).into_iter();
                Command::DropTables(
                    names
                        .filter_map(|name| table(pg_sys::makeRangeVarFromNameList(name)))
                        .collect(),
                )
            }
            NodeTag::T_AlterEnumStmt => {
                let alter = &*tree.cast::<pg_sys::AlterEnumStmt>();
                alter.oldVal.as_ref()?;
                let name = pg_sys::makeTypeNameFromNameList(alter.typeName);
                Command::RenameEnumLabel(pg_sys::typenameTypeId(null_mut(), name))
            }
            _ => return None,
        })
    }
}

fn is_definition(kind: pg_sys::ObjectType::Type) -> bool {
    use pg_sys::ObjectType::*;
    [
        OBJECT_AGGREGATE,
        OBJECT_COLLATION,
        OBJECT_DOMAIN,
        OBJECT_EXTENSION,
        OBJECT_FUNCTION,
        OBJECT_OPERATOR,
        OBJECT_ROUTINE,
        OBJECT_SCHEMA,
        OBJECT_TSCONFIGURATION,
        OBJECT_TSDICTIONARY,
        OBJECT_TYPE,
    ]
    .contains(&kind)
}

/// # Safety
/// `tree` is a raw utility statement.
unsafe fn cascades(tree: *mut pg_sys::Node) -> bool {
    const CASCADE: pg_sys::DropBehavior::Type = pg_sys::DropBehavior::DROP_CASCADE;
    // SAFETY: the caller's promise; each cast follows the tag, and that list holds steps.
    unsafe {
        match (*tree).type_ {
            NodeTag::T_DropStmt => (*tree.cast::<pg_sys::DropStmt>()).behavior == CASCADE,
            NodeTag::T_DropOwnedStmt => (*tree.cast::<pg_sys::DropOwnedStmt>()).behavior == CASCADE,
            NodeTag::T_AlterTableStmt => {
                let steps = (*tree.cast::<pg_sys::AlterTableStmt>()).cmds;
                items::<pg_sys::AlterTableCmd>(steps)
                    .iter()
                    .any(|&step| (*step).behavior == CASCADE)
            }
            _ => false,
        }
    }
}

/// # Safety
/// `step` is part of a raw `ALTER TABLE`.
unsafe fn step(step: &pg_sys::AlterTableCmd) -> Option<Step> {
    // SAFETY: the caller's promise; each kind of step has the parts that its arm reads.
    unsafe {
        let partition =
            || table(node_as::<pg_sys::PartitionCmd>(step.def, NodeTag::T_PartitionCmd)?.name);
        Some(match step.subtype {
            Alter::AT_ChangeOwner => {
                Step::ChangeOwner(pg_sys::get_rolespec_oid(step.newowner, false))
            }
            Alter::AT_EnableTrig
            | Alter::AT_EnableReplicaTrig
            | Alter::AT_EnableTrigAll
            | Alter::AT_EnableTrigUser
            | Alter::AT_DisableTrig
            | Alter::AT_DisableTrigAll
            | Alter::AT_DisableTrigUser => Step::WeakenTriggers,
            Alter::AT_EnableAlwaysTrig => Step::StrengthenTrigger,
            Alter::AT_EnableRowSecurity | Alter::AT_ForceRowSecurity => Step::TightenRowSecurity,
            Alter::AT_DisableRowSecurity | Alter::AT_NoForceRowSecurity => Step::LoosenRowSecurity,
            Alter::AT_AddConstraint => {
                let constraint = node_as::<pg_sys::Constraint>(step.def, NodeTag::T_Constraint)?;
                if constraint.contype != pg_sys::ConstrType::CONSTR_PRIMARY {
                    return None;
                }
                Step::AddPrimaryKey
            }
            Alter::AT_AlterColumnType => Step::ChangeType(owned_string(step.name)?),
            #[cfg(any(feature = "pg17", feature = "pg18"))]
            Alter::AT_SetExpression => Step::ChangeExpression(owned_string(step.name)?),
            Alter::AT_SetLogged | Alter::AT_SetUnLogged => Step::ChangeLogging,
            Alter::AT_AttachPartition => Step::Attach(partition()?),
            Alter::AT_DetachPartition | Alter::AT_DetachPartitionFinalize => {
                Step::Detach(partition()?)
            }
            _ => return None,
        })
    }
}

/// # Safety
/// `name` is null or valid.
unsafe fn creation(name: *const pg_sys::RangeVar) -> Option<Command> {
    // SAFETY: the caller's promise.
    unsafe {
        let name = name.as_ref()?;
        let (schema, name) = (owned_string(name.schemaname)?, owned_string(name.relname)?);
        Some(Command::CreateRelation { schema, name })
    }
}

/// # Safety
/// `name` is null or valid.
unsafe fn table(name: *const pg_sys::RangeVar) -> Option<Table> {
    let (lock, flags) = (pg_sys::NoLock as i32, pg_sys::RVROption::RVR_MISSING_OK);
    // SAFETY: the caller's promise.
    Table::get(unsafe {
        pg_sys::RangeVarGetRelidExtended(name.as_ref()?, lock, flags, None, null_mut())
    })
}
