//! SQL expressions over the rows of one table. All of it lives in the current memory context.

use std::ptr::null_mut;

use inlay_core::{Error, Result};
use pgrx::pg_sys::{self, NodeTag};

use super::catalog::Function;
use super::{Lock, Oid, Relation, Scalar, c_string, items, node_as, owned_string};

pub struct Expression {
    written: *mut pg_sys::Node,
    /// With virtual generated columns replaced by their own expressions.
    expanded: *mut pg_sys::Node,
}

/// Where an expression is parsed.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub table: &'a Relation,
}

impl Context<'_> {
    pub fn value(self, sql: &str) -> Result<Expression> {
        self.parse(sql, pg_sys::ParseExprKind::EXPR_KIND_INDEX_EXPRESSION)
    }

    pub fn condition(self, sql: &str) -> Result<Expression> {
        self.parse(sql, pg_sys::ParseExprKind::EXPR_KIND_INDEX_PREDICATE)
    }

    fn parse(self, sql: &str, kind: pg_sys::ParseExprKind::Type) -> Result<Expression> {
        let invalid = |problem: &str| Error::Invalid(format!("the expression {sql} {problem}"));
        let text = c_string(&format!("SELECT {sql}"));
        // SAFETY: the steps that CREATE INDEX takes with an expression, on an open table.
        let expression = unsafe {
            let raw = only_target(pg_sys::raw_parser(
                text.as_ptr(),
                pg_sys::RawParseMode::RAW_PARSE_DEFAULT,
            ))
            .ok_or_else(|| invalid("is not one value; check its quotes and parentheses"))?;
            let state = pg_sys::make_parsestate(null_mut());
            let (table, lock) = (self.table.0, Lock::AccessShare as i32);
            let item =
                pg_sys::addRangeTableEntryForRelation(state, table, lock, null_mut(), false, true);
            pg_sys::addNSItemToQuery(state, item, false, true, true);
            let mut written = pg_sys::transformExpr(state, raw, kind);
            if kind == pg_sys::ParseExprKind::EXPR_KIND_INDEX_PREDICATE {
                written = pg_sys::coerce_to_boolean(state, written, c"\"where\"".as_ptr());
            } else if pg_sys::exprType(written) == pg_sys::UNKNOWNOID {
                written = pg_sys::coerce_to_specific_type(
                    state,
                    written,
                    pg_sys::TEXTOID,
                    c"field".as_ptr(),
                );
            }
            pg_sys::assign_expr_collations(state, written);
            #[cfg(feature = "pg18")]
            let expanded = pg_sys::expand_generated_columns_in_expr(written, table, 1);
            #[cfg(not(feature = "pg18"))]
            let expanded = written;
            if pg_sys::contain_mutable_functions(pg_sys::expression_planner(expanded.cast()).cast())
            {
                return Err(invalid(
                    "is not deterministic; use only IMMUTABLE functions and casts",
                ));
            }
            Expression { written, expanded }
        };
        if expression.columns().iter().any(|&column| column <= 0) {
            return Err(invalid(
                "reads a whole row or a system column; name the columns that it needs",
            ));
        }
        Ok(expression)
    }
}

/// The `x` of a script that is just `SELECT x`.
///
/// # Safety
/// `statements` comes from the raw parser.
unsafe fn only_target(statements: *mut pg_sys::List) -> Option<*mut pg_sys::Node> {
    // SAFETY: the caller's promise.
    unsafe {
        let [statement] = items::<pg_sys::RawStmt>(statements)[..] else { return None };
        let select = node_as::<pg_sys::SelectStmt>((*statement).stmt, NodeTag::T_SelectStmt)?;
        let [target] = items::<pg_sys::ResTarget>(select.targetList)[..] else { return None };
        (select.fromClause.is_null() && select.whereClause.is_null()).then(|| (*target).val)
    }
}

impl Expression {
    pub fn type_id(&self) -> Oid {
        // SAFETY: the tree is valid.
        unsafe { pg_sys::exprType(self.written) }
    }

    /// The numbers of the columns that it reads, some perhaps twice.
    pub fn columns(&self) -> Vec<i16> {
        // SAFETY: the trees are valid, and hold no aggregate, so the list holds only Vars.
        let numbers = |tree| unsafe {
            items::<pg_sys::Var>(pg_sys::pull_var_clause(tree, 0))
                .into_iter()
                .map(|var| (*var).varattno)
        };
        numbers(self.written).chain(numbers(self.expanded)).collect()
    }

    /// The column's number, if the expression is just a stored column.
    pub fn as_column(&self) -> Option<i16> {
        // SAFETY: the tree is valid.
        unsafe { node_as::<pg_sys::Var>(self.expanded, NodeTag::T_Var) }.map(|var| var.varattno)
    }

    /// SQL that means the same under the current settings.
    pub fn to_sql(&self, table: &Relation) -> String {
        // SAFETY: the tree was parsed for this table.
        unsafe {
            let context =
                pg_sys::deparse_context_for(table.class().relname.data.as_ptr(), table.id());
            owned_string(pg_sys::deparse_expression(self.written, context, false, false))
        }
        .unwrap_or_default()
    }

    /// The tree as text, which names everything by its id or number and so outlives any rename.
    pub fn to_ids(&self) -> String {
        // SAFETY: the tree is valid.
        unsafe { owned_string(pg_sys::nodeToString(self.written.cast())) }.unwrap_or_default()
    }

    /// SQL for what [`Expression::to_ids`] gave on this table, in today's names.
    pub fn respell(ids: &str, table: &Relation) -> String {
        // SAFETY: the server wrote this text from a tree.
        let written = unsafe { pg_sys::stringToNode(c_string(ids).as_ptr()) }.cast();
        Self { written, expanded: written }.to_sql(table)
    }

    /// Checks that the current user may call its functions.
    pub fn compile(&self) -> Program {
        // SAFETY: the tree is valid, and needs no plan.
        let state = unsafe {
            pg_sys::ExecInitExpr(pg_sys::expression_planner(self.expanded.cast()), null_mut())
        };
        Program { state, type_id: self.type_id() }
    }
}

pub struct Program {
    state: *mut pg_sys::ExprState,
    pub type_id: Oid,
}

/// A row shaped like the table's, for programs to read. Its columns start as NULL.
pub struct Input {
    context: *mut pg_sys::ExprContext,
}

impl Input {
    pub fn new(table: &Relation) -> Self {
        // SAFETY: a virtual slot with its own copy of the descriptor holds no resource but memory.
        unsafe {
            let descriptor = pg_sys::CreateTupleDescCopy(table.data().rd_att);
            let slot =
                pg_sys::MakeSingleTupleTableSlot(descriptor, &raw const pg_sys::TTSOpsVirtual);
            let context = pg_sys::CreateStandaloneExprContext();
            (*context).ecxt_scantuple = pg_sys::ExecStoreAllNullTuple(slot);
            Self { context }
        }
    }

    /// Starts on another row, and frees the results computed from the last.
    pub fn load<'a>(&mut self, values: impl Iterator<Item = (i16, Option<Scalar<'a>>)>) {
        // SAFETY: each value is stored only in a column of its type.
        unsafe {
            pg_sys::MemoryContextReset((*self.context).ecxt_per_tuple_memory);
            let slot = &*(*self.context).ecxt_scantuple;
            for (number, value) in values {
                let column = super::scalar::attribute(slot.tts_tupleDescriptor, number);
                assert!(column.is_some_and(|c| value.is_none_or(|v| v.type_id() == c.atttypid)));
                let at = number as usize - 1;
                *slot.tts_values.add(at) = value.map_or(pg_sys::Datum::null(), Scalar::datum);
                *slot.tts_isnull.add(at) = value.is_none();
            }
        }
    }

    /// Runs a program on the loaded row, which must still be alive.
    pub fn evaluate(&self, program: &Program) -> Option<Scalar<'_>> {
        let mut is_null = false;
        // SAFETY: the server checks the slot's types against the program's on its first run.
        unsafe {
            let datum =
                pg_sys::ExecEvalExprSwitchContext(program.state, self.context, &mut is_null);
            (!is_null).then(|| Scalar::new(datum, program.type_id))
        }
    }
}

/// A function whose body is `SELECT … FROM callee('argument', …) AS (columns)`.
pub struct Forwarding {
    pub callee: Oid,
    pub argument: String,
    pub columns: Vec<(String, Oid)>,
}

impl Forwarding {
    pub fn read(function: &Function) -> Option<Self> {
        let (_, item, call) = first_call(function)?;
        // SAFETY: the tree is valid, and the tag is checked.
        unsafe {
            let argument = node_as::<pg_sys::Const>(first(call.args.cast())?, NodeTag::T_Const)
                .filter(|constant| !constant.constisnull)?;
            Some(Self {
                callee: call.funcid,
                argument: Scalar::new(argument.constvalue, argument.consttype).as_string()?,
                columns: declared_columns(item),
            })
        }
    }

    /// Whether the function does nothing but pass its two arguments on and return all that it gets.
    /// Its owner may have altered it, or have written one that does more.
    pub fn is_all_of(function: &Function) -> bool {
        let Some((query, item, call)) = first_call(function) else { return false };
        // SAFETY: the tree is valid, and each tag is checked.
        unsafe {
            let is_parameter = |(&node, number): (&*mut pg_sys::Node, i32)| {
                let cast = node_as::<pg_sys::CoerceViaIO>(node, NodeTag::T_CoerceViaIO);
                let node = cast.map_or(node, |cast| cast.arg.cast());
                node_as::<pg_sys::Param>(node, NodeTag::T_Param)
                    .is_some_and(|p| p.paramid == number)
            };
            let is_column = |(&target, number): (&*mut pg_sys::TargetEntry, i16)| {
                let column = node_as::<pg_sys::Var>((*target).expr, NodeTag::T_Var);
                column.is_some_and(|column| column.varattno == number)
            };
            let (arguments, targets) = (items(call.args), items(query.targetList));
            let lists = [query.groupClause, query.distinctClause, query.sortClause, query.cteList];
            let conditions =
                [(*query.jointree).quals, query.havingQual, query.limitCount, query.limitOffset];
            function.runs_as_called()
                && [query.rtable, (*query.jointree).fromlist].map(|all| items::<()>(all).len())
                    == [1, 1]
                && lists.iter().all(|list| list.is_null())
                && conditions.iter().all(|condition| condition.is_null())
                && arguments.iter().skip(1).zip(1..).all(is_parameter)
                && targets.len() == item.funccolcount as usize
                && targets.iter().zip(1..).all(is_column)
        }
    }
}

/// The first node in a list of them.
fn first(list: *mut pg_sys::Node) -> Option<*mut pg_sys::Node> {
    // SAFETY: the tag is checked, and the lists of a parsed body hold nodes.
    unsafe { items::<pg_sys::Node>(node_as(list, NodeTag::T_List)?) }.first().copied()
}

/// The only statement of a function's body, and the call with which its `FROM` starts. They live in
/// the current memory context.
fn first_call<'a>(
    function: &Function,
) -> Option<(&'a pg_sys::Query, &'a pg_sys::RangeTblFunction, &'a pg_sys::FuncExpr)> {
    // SAFETY: the tree is valid, and each tag is checked.
    unsafe {
        let statements = node_as::<pg_sys::List>(first(function.parsed_body()?)?, NodeTag::T_List)?;
        let [statement] = items::<pg_sys::Node>(statements)[..] else { return None };
        let query = node_as::<pg_sys::Query>(statement, NodeTag::T_Query)?;
        let from = first(query.rtable.cast())?;
        let from = node_as::<pg_sys::RangeTblEntry>(from, NodeTag::T_RangeTblEntry)?;
        let item = first(from.functions.cast())?;
        let item = node_as::<pg_sys::RangeTblFunction>(item, NodeTag::T_RangeTblFunction)?;
        let call = node_as::<pg_sys::FuncExpr>(item.funcexpr, NodeTag::T_FuncExpr)?;
        Some((query, item, call))
    }
}

/// The names and types in the `AS (…)` of a function in `FROM`.
///
/// # Safety
/// `function` is part of a valid tree.
pub unsafe fn declared_columns(function: &pg_sys::RangeTblFunction) -> Vec<(String, Oid)> {
    // SAFETY: the caller's promise; one list holds strings, and the other ids.
    unsafe {
        let names = items::<pg_sys::String>(function.funccolnames).into_iter();
        let types = pgrx::PgList::<()>::from_pg(function.funccoltypes);
        names
            .map(|name| owned_string((*name).sval).unwrap_or_default())
            .zip(types.iter_oid())
            .collect()
    }
}
