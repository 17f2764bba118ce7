//! The parts of WHERE that can narrow a search. The scan still checks them, so the search need
//! only keep every row that they keep.

use inlay_core::definition::FieldKind;
use inlay_core::{Case, Comparison, Value, Wildcards};
use pgrx::pg_sys::{self, Node, NodeTag};
use serde::{Deserialize, Serialize};

use crate::pg::predicate::as_column;
use crate::pg::{Oid, items};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Test {
    Equal,
    /// Equal to an element of an array.
    AnyOf,
    AtLeast,
    AtMost,
    IsNull,
    Like,
    /// `ILIKE`.
    LikeInAnyCase,
}

impl Test {
    /// The kind of field that can answer it.
    pub fn field_kind(self) -> FieldKind {
        match self {
            Self::Like | Self::LikeInAnyCase => FieldKind::Substring,
            _ => FieldKind::Value,
        }
    }

    /// `None` if the index may order the operand otherwise than the server does.
    pub fn comparison(self, operand: &Value<'static>) -> Option<Comparison> {
        Some(match (self, operand) {
            (Self::IsNull, _) => Comparison::IsNull,
            (Self::Like | Self::LikeInAnyCase, _) => {
                let case = if self == Self::Like { Case::Sensitive } else { Case::Unicode };
                Comparison::Like(operand.to_text()?.into(), Wildcards::LikeWithBackslash, case)
            }
            (_, Value::Null) => Comparison::In(Vec::new()),
            (Self::AnyOf, Value::List(all)) if all.iter().all(|one| !is_special_number(one)) => {
                Comparison::In(all.clone())
            }
            (_, operand) if is_special_number(operand) => return None,
            (Self::Equal, _) => Comparison::In(vec![operand.clone()]),
            (Self::AtLeast, _) if !is_special_time(operand) => Comparison::AtLeast(operand.clone()),
            (Self::AtMost, _) if !is_special_time(operand) => Comparison::AtMost(operand.clone()),
            _ => return None,
        })
    }
}

/// An infinity or NaN.
fn is_special_number(value: &Value<'_>) -> bool {
    match value {
        Value::Real(number) => !number.is_finite(),
        Value::Decimal(digits) => !digits.ends_with(|c: char| c.is_ascii_digit()),
        _ => false,
    }
}

/// An infinity, or a year outside 1 to 9999.
fn is_special_time(value: &Value<'_>) -> bool {
    matches!(value, Value::Text(time) if time.get(4) != Some(&b'-') || time.ends_with(b"BC"))
}

/// A test of one column against an operand that is the same for a whole scan.
pub struct Restriction {
    /// The column's number in its relation, which is above 0.
    pub column: i16,
    pub test: Test,
    pub operand: *mut Node,
}

impl Restriction {
    /// # Safety
    /// `clause` is a valid restriction of one relation.
    pub unsafe fn read(clause: *mut Node) -> Option<Self> {
        // SAFETY: the caller's promise; each cast follows the tag.
        unsafe {
            let with_flag = |node, test, flag| {
                let (column, _) = as_column(node)?;
                Some(Self { column, test, operand: pg_sys::makeBoolConst(flag, false) })
            };
            match (*clause).type_ {
                NodeTag::T_Var => with_flag(clause, Test::Equal, true),
                NodeTag::T_BoolExpr if pg_sys::is_notclause(clause.cast()) => {
                    with_flag(pg_sys::get_notclausearg(clause.cast()).cast(), Test::Equal, false)
                }
                NodeTag::T_NullTest => {
                    let test = &*clause.cast::<pg_sys::NullTest>();
                    let is_plain =
                        test.nulltesttype == pg_sys::NullTestType::IS_NULL && !test.argisrow;
                    if is_plain { with_flag(test.arg.cast(), Test::IsNull, true) } else { None }
                }
                NodeTag::T_OpExpr => {
                    let operation = &*clause.cast::<pg_sys::OpExpr>();
                    let [left, right] = items::<Node>(operation.args)[..] else { return None };
                    let (operator, collation) = (operation.opno, operation.inputcollid);
                    Self::compare(left, operator, collation, right, pg_sys::exprType(right))
                        .or_else(|| {
                            let operator = pg_sys::get_commutator(operator);
                            Self::compare(right, operator, collation, left, pg_sys::exprType(left))
                        })
                }
                NodeTag::T_ScalarArrayOpExpr => {
                    let any = &*clause.cast::<pg_sys::ScalarArrayOpExpr>();
                    let [left, array] = items::<Node>(any.args)[..] else { return None };
                    let element = pg_sys::get_element_type(pg_sys::exprType(array));
                    let equal = Self::compare(left, any.opno, any.inputcollid, array, element)?;
                    (any.useOr && equal.test == Test::Equal)
                        .then_some(Self { test: Test::AnyOf, ..equal })
                }
                _ => None,
            }
        }
    }

    /// # Safety
    /// Both nodes are valid.
    unsafe fn compare(
        side: *mut Node,
        operator: Oid,
        collation: Oid,
        operand: *mut Node,
        operand_type: Oid,
    ) -> Option<Self> {
        // SAFETY: the caller's promise.
        unsafe {
            let (column, column_type) = as_column(side)?;
            let kind =
                Kind::of(column_type).filter(|&kind| Some(kind) == Kind::of(operand_type))?;
            let test = match pg_sys::get_op_opfamily_strategy(operator, plain_family(column_type)?)
                as u32
            {
                pg_sys::BTEqualStrategyNumber => Test::Equal,
                _ if operator == Oid::from(pg_sys::OID_TEXT_LIKE_OP) => Test::Like,
                _ if operator == Oid::from(pg_sys::OID_TEXT_ICLIKE_OP) => Test::LikeInAnyCase,
                _ if matches!(kind, Kind::Text | Kind::Unordered(_)) => return None,
                pg_sys::BTLessStrategyNumber | pg_sys::BTLessEqualStrategyNumber => Test::AtMost,
                pg_sys::BTGreaterStrategyNumber | pg_sys::BTGreaterEqualStrategyNumber => {
                    Test::AtLeast
                }
                _ => return None,
            };
            let is_by_bytes =
                collation == Oid::INVALID || pg_sys::get_collation_isdeterministic(collation);
            let is_fixed =
                pg_sys::is_pseudo_constant_clause(operand) && !pg_sys::contain_subplans(operand);
            (is_by_bytes && is_fixed).then_some(Self { column, test, operand })
        }
    }
}

/// Types of one kind compare with each other as they do once they have crossed to the core.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Integer,
    /// The core reads some texts as dates or lists, so only equality carries over.
    Text,
    Number(Oid),
    Time(Oid),
    Unordered(Oid),
}

impl Kind {
    pub fn of(type_id: Oid) -> Option<Self> {
        // SAFETY: a catalogue look-up.
        let type_id = unsafe { pg_sys::getBaseType(type_id) };
        Some(match type_id {
            pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID => Self::Integer,
            pg_sys::TEXTOID | pg_sys::VARCHAROID => Self::Text,
            pg_sys::FLOAT4OID | pg_sys::FLOAT8OID | pg_sys::NUMERICOID => Self::Number(type_id),
            pg_sys::DATEOID | pg_sys::TIMESTAMPOID | pg_sys::TIMESTAMPTZOID => Self::Time(type_id),
            pg_sys::BOOLOID | pg_sys::UUIDOID | pg_sys::BYTEAOID => Self::Unordered(type_id),
            // SAFETY: a catalogue look-up.
            _ if unsafe { pg_sys::type_is_enum(type_id) } => Self::Unordered(type_id),
            _ => return None,
        })
    }
}

/// The default operator family of a type that the core knows.
pub fn plain_family(type_id: Oid) -> Option<Oid> {
    Kind::of(type_id)?;
    // SAFETY: the type cache keeps its entries for good.
    Some(unsafe {
        (*pg_sys::lookup_type_cache(type_id, pg_sys::TYPECACHE_BTREE_OPFAMILY as i32)).btree_opf
    })
}
