//! Reads a policy's expression as tests of single columns against *operands*: expressions that do not
//! depend on the row. It accepts only the server's own operators, on types whose values are equal
//! exactly when they are once they have crossed to the core.
//!
//! SQL's conditions can be unknown. So an expression is read for one outcome, true or false, and a
//! row for which it is unknown has neither.

use pgrx::pg_sys::{self, BoolExprType, BoolTestType, Node, NodeTag, Var};

use super::operand::Operand;
use super::{Oid, allocate, items, node_as};

const MOST_DEPTH: usize = 24;
const MOST_PARTS: usize = 400;

/// Holds or does not, and is never unknown.
#[derive(Clone)]
pub enum Predicate {
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    Not(Box<Predicate>),
    /// A boolean operand has this outcome.
    Given(Operand, bool),
    /// A test of the column with this number has this outcome.
    Column(i16, Test, bool),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Test {
    IsNull,
    Compare {
        relation: Relation,
        operand: Operand,
        /// Whether the column is an integer that is compared as its text.
        is_spelled: bool,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Relation {
    Equal,
    NotDistinct,
    /// Equal to an element of the operand.
    AnyOf,
    Less,
    AtMost,
    /// The column is an array that has the operand, or an element of it.
    Overlaps,
}

/// Why an expression cannot be read.
pub enum Refusal {
    Volatile,
    TooLarge,
    /// It compares this column by a type or a collation whose equality or order the index lacks.
    Comparison(i16),
    /// It does something else with the row.
    Other,
}

/// Values of one kind compare with each other as they do in the core.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Integer,
    Time(Oid),
    Text,
    /// One type, whose order is not that of its values in the core.
    Unordered(Oid),
}

impl Kind {
    fn of(type_id: Oid) -> Option<Self> {
        // SAFETY: catalogue look-ups.
        let base = unsafe { pg_sys::getBaseType(type_id) };
        Some(match base {
            pg_sys::INT2OID | pg_sys::INT4OID | pg_sys::INT8OID => Self::Integer,
            pg_sys::DATEOID | pg_sys::TIMESTAMPOID | pg_sys::TIMESTAMPTZOID => Self::Time(base),
            pg_sys::TEXTOID | pg_sys::VARCHAROID | pg_sys::NAMEOID => Self::Text,
            pg_sys::BOOLOID | pg_sys::UUIDOID | pg_sys::BPCHAROID => Self::Unordered(base),
            // SAFETY: a catalogue look-up.
            _ if unsafe { pg_sys::type_is_enum(base) } => Self::Unordered(base),
            _ => return None,
        })
    }

    fn of_elements(array: Oid) -> Option<Self> {
        // SAFETY: a catalogue look-up.
        let element = unsafe { pg_sys::get_base_element_type(array) };
        if element == Oid::INVALID { None } else { Self::of(element) }
    }

    /// What a built-in operator is among this kind's B-tree operators, and whether it is rather the
    /// negation of that.
    fn strategy(self, operator: Oid, collation: Oid) -> Option<(u32, bool)> {
        let type_id = match self {
            Self::Integer => pg_sys::INT8OID,
            Self::Text => pg_sys::TEXTOID,
            Self::Time(own) | Self::Unordered(own) => own,
        };
        if operator.to_u32() >= pg_sys::FirstNormalObjectId || !is_bytewise(collation) {
            return None;
        }
        // SAFETY: catalogue look-ups; the type cache keeps its entries for good.
        let [own, opposite] = unsafe {
            let entry = pg_sys::lookup_type_cache(type_id, pg_sys::TYPECACHE_BTREE_OPFAMILY as i32);
            [operator, pg_sys::get_negator(operator)].map(|operator| {
                pg_sys::get_op_opfamily_strategy(operator, (*entry).btree_opf) as u32
            })
        };
        match (own, opposite) {
            (pg_sys::BTEqualStrategyNumber, _) => Some((own, false)),
            (_, pg_sys::BTEqualStrategyNumber) => Some((opposite, true)),
            (1.., _) if matches!(self, Self::Integer | Self::Time(_)) => Some((own, false)),
            _ => None,
        }
    }
}

/// Whether texts are equal under a collation only if their bytes are.
pub fn is_bytewise(collation: Oid) -> bool {
    // SAFETY: a catalogue look-up.
    collation == Oid::INVALID || unsafe { pg_sys::get_collation_isdeterministic(collation) }
}

/// `node` without the casts and collations that leave its value as it is stored.
///
/// # Safety
/// `node` is null or valid.
pub unsafe fn bare(mut node: *mut Node) -> *mut Node {
    // SAFETY: the caller's promise; each tag is checked.
    unsafe {
        loop {
            node = if let Some(cast) = node_as::<pg_sys::RelabelType>(node, NodeTag::T_RelabelType)
            {
                cast.arg.cast()
            } else if let Some(own) = node_as::<pg_sys::CollateExpr>(node, NodeTag::T_CollateExpr) {
                own.arg.cast()
            } else {
                return node;
            };
        }
    }
}

/// The two columns that `node` finds equal, if it holds only when their values are the same.
///
/// # Safety
/// `node` is valid.
pub(super) unsafe fn equated(node: *mut Node) -> Option<[*mut Node; 2]> {
    // SAFETY: the caller's promise; each tag is checked.
    unsafe {
        let operation = node_as::<pg_sys::OpExpr>(node, NodeTag::T_OpExpr)?;
        let sides: [*mut Node; 2] = items(operation.args).try_into().ok()?;
        let kind = Kind::of(pg_sys::exprType(sides[0]))?;
        let is_same = kind.strategy(operation.opno, operation.inputcollid)?
            == (pg_sys::BTEqualStrategyNumber, false);
        let is_of_kind = |node| Kind::of(pg_sys::exprType(node)) == Some(kind);
        (is_same && sides.iter().all(|&side| is_of_kind(side) && is_of_kind(bare(side))))
            .then_some(sides)
    }
}

impl Predicate {
    /// The rows for which a policy is true.
    ///
    /// # Safety
    /// `policy` is a valid boolean expression that has been rewritten but not planned. Its columns
    /// are those of one table.
    pub(super) unsafe fn read(policy: *mut Node) -> Result<Self, Refusal> {
        // SAFETY: the caller's promise.
        unsafe {
            if pg_sys::contain_volatile_functions(policy) {
                return Err(Refusal::Volatile);
            }
            Reader { parts: 0 }.read(policy, true, 0)
        }
    }

    /// Predicates that must all hold.
    pub fn conjuncts(&self) -> Vec<&Self> {
        match self {
            Self::All(parts) => parts.iter().flat_map(Self::conjuncts).collect(),
            other => vec![other],
        }
    }

    /// Its tests and its boolean operands, in order.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::leaves).collect(),
            Self::Not(inner) => inner.leaves(),
            leaf => vec![leaf],
        }
    }

    /// Whether `other` is the same, but for having columns that are `alike`.
    pub fn is_like(&self, other: &Self, alike: &impl Fn(i16, i16) -> bool) -> bool {
        match (self, other) {
            (Self::All(own), Self::All(others)) | (Self::Any(own), Self::Any(others)) => {
                own.len() == others.len()
                    && own.iter().zip(others).all(|(a, b)| a.is_like(b, alike))
            }
            (Self::Not(own), Self::Not(other)) => own.is_like(other, alike),
            (Self::Given(a, is_a), Self::Given(b, is_b)) => (a, is_a) == (b, is_b),
            (Self::Column(at_a, a, is_a), Self::Column(at_b, b, is_b)) => {
                (a, is_a) == (b, is_b) && alike(*at_a, *at_b)
            }
            _ => false,
        }
    }

    fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }
}

struct Reader {
    parts: usize,
}

impl Reader {
    /// The rows for which `node` has this outcome.
    ///
    /// # Safety
    /// `node` is a valid boolean part of a policy.
    unsafe fn read(
        &mut self,
        node: *mut Node,
        outcome: bool,
        depth: usize,
    ) -> Result<Predicate, Refusal> {
        self.parts += 1;
        if depth > MOST_DEPTH || self.parts > MOST_PARTS {
            return Err(Refusal::TooLarge);
        }
        // SAFETY: the caller's promise; each cast follows the tag.
        unsafe {
            let mut part =
                |node: *mut pg_sys::Expr, outcome| self.read(node.cast(), outcome, depth + 1);
            if let Some(constant) = node_as::<pg_sys::Const>(node, NodeTag::T_Const) {
                let holds = !constant.constisnull && (constant.constvalue.value() != 0) == outcome;
                return Ok(if holds { Predicate::All(vec![]) } else { Predicate::Any(vec![]) });
            }
            // The parts of AND stay apart, so that one table's policy can be found within another's.
            let is_conjunction = pg_sys::is_andclause(node.cast());
            if let Some(operand) = Operand::new(node).filter(|_| !is_conjunction) {
                return Ok(Predicate::Given(operand, outcome));
            }
            match (*node).type_ {
                NodeTag::T_BoolExpr => {
                    let logic = &*node.cast::<pg_sys::BoolExpr>();
                    let wanted = outcome != (logic.boolop == BoolExprType::NOT_EXPR);
                    let parts = items(logic.args).into_iter().map(|node| part(node, wanted));
                    let parts = parts.collect::<Result<_, _>>()?;
                    let join =
                        if is_conjunction == outcome { Predicate::All } else { Predicate::Any };
                    Ok(join(parts))
                }
                NodeTag::T_BooleanTest => {
                    let test = &*node.cast::<pg_sys::BooleanTest>();
                    let (inner, holds_with_it) = match test.booltesttype {
                        BoolTestType::IS_TRUE => (true, true),
                        BoolTestType::IS_NOT_TRUE => (true, false),
                        BoolTestType::IS_FALSE => (false, true),
                        BoolTestType::IS_NOT_FALSE => (false, false),
                        _ => return Err(Refusal::Other),
                    };
                    let rows = part(test.arg, inner)?;
                    Ok(if holds_with_it == outcome { rows } else { rows.negated() })
                }
                NodeTag::T_CaseExpr => {
                    let case = &*node.cast::<pg_sys::CaseExpr>();
                    if !case.arg.is_null() {
                        return Err(Refusal::Other);
                    }
                    let (mut passed, mut ways) = (Vec::new(), Vec::new());
                    for when in items::<pg_sys::CaseWhen>(case.args) {
                        let chosen = part((*when).expr, true)?;
                        let own = vec![chosen.clone(), part((*when).result, outcome)?];
                        ways.push(Predicate::All([passed.clone(), own].concat()));
                        passed.push(chosen.negated());
                    }
                    passed.push(part(case.defresult, outcome)?);
                    ways.push(Predicate::All(passed));
                    self.any_of(ways)
                }
                NodeTag::T_CoalesceExpr => {
                    let (mut passed, mut ways) = (Vec::new(), Vec::new());
                    for own in items((*node.cast::<pg_sys::CoalesceExpr>()).args) {
                        passed.push(part(own, !outcome)?.negated());
                        ways.push(Predicate::All(
                            [passed.clone(), vec![part(own, outcome)?]].concat(),
                        ));
                    }
                    self.any_of(ways)
                }
                _ => test(node, outcome),
            }
        }
    }

    /// Joins ways that repeat each other's parts, and so must be counted again.
    fn any_of(&mut self, ways: Vec<Predicate>) -> Result<Predicate, Refusal> {
        let whole = Predicate::Any(ways);
        self.parts += whole.leaves().len();
        if self.parts > MOST_PARTS { Err(Refusal::TooLarge) } else { Ok(whole) }
    }
}

/// # Safety
/// `node` is a valid boolean part of a policy.
unsafe fn test(node: *mut Node, outcome: bool) -> Result<Predicate, Refusal> {
    // SAFETY: the caller's promise; each cast follows the tag.
    unsafe {
        let pair = |list| <[*mut Node; 2]>::try_from(items(list)).map_err(|_| Refusal::Other);
        match (*node).type_ {
            NodeTag::T_Var | NodeTag::T_RelabelType => {
                let (column, _) = as_column(node).ok_or(Refusal::Other)?;
                let operand = Operand::new(pg_sys::makeBoolConst(true, false));
                let (relation, operand) = (Relation::Equal, operand.ok_or(Refusal::Other)?);
                let test = Test::Compare { relation, operand, is_spelled: false };
                Ok(Predicate::Column(column, test, outcome))
            }
            NodeTag::T_NullTest => {
                let test = &*node.cast::<pg_sys::NullTest>();
                // A row is NULL if all of its fields are.
                let (column, _) =
                    as_column(test.arg.cast()).filter(|_| !test.argisrow).ok_or(Refusal::Other)?;
                let is_null = test.nulltesttype == pg_sys::NullTestType::IS_NULL;
                Ok(Predicate::Column(column, Test::IsNull, is_null == outcome))
            }
            tag @ (NodeTag::T_OpExpr | NodeTag::T_DistinctExpr) => {
                let operation = &*node.cast::<pg_sys::OpExpr>();
                let [left, right] = pair(operation.args)?;
                let is_swapped = Operand::new(left).is_some();
                let (side, other) = if is_swapped { (right, left) } else { (left, right) };
                let operand = Operand::new(other).ok_or(Refusal::Other)?;
                if operation.opno == Oid::from(pg_sys::OID_ARRAY_OVERLAP_OP) {
                    return overlap(side, operand, Kind::of_elements(operand.type_id()), outcome);
                }
                let (column, kind, is_spelled) = compared(side, Kind::of(operand.type_id()))?;
                let found = kind.strategy(operation.opno, operation.inputcollid);
                let (strategy, is_negated) = found.ok_or(Refusal::Comparison(column))?;
                // The strategies are numbered from less to greater.
                let strategy = if is_swapped { 6 - strategy } else { strategy };
                let (relation, is_negated) = match (tag, strategy, is_negated) {
                    (NodeTag::T_DistinctExpr, pg_sys::BTEqualStrategyNumber, false) => {
                        (Relation::NotDistinct, true)
                    }
                    (NodeTag::T_DistinctExpr, ..) => return Err(Refusal::Other),
                    (_, pg_sys::BTLessStrategyNumber, _) => (Relation::Less, false),
                    (_, pg_sys::BTLessEqualStrategyNumber, _) => (Relation::AtMost, false),
                    (_, pg_sys::BTGreaterEqualStrategyNumber, _) => (Relation::Less, true),
                    (_, pg_sys::BTGreaterStrategyNumber, _) => (Relation::AtMost, true),
                    _ => (Relation::Equal, is_negated),
                };
                let test = Test::Compare { relation, operand, is_spelled };
                Ok(Predicate::Column(column, test, outcome != is_negated))
            }
            NodeTag::T_ScalarArrayOpExpr => {
                let each = &*node.cast::<pg_sys::ScalarArrayOpExpr>();
                let ([left, array], operator) = (pair(each.args)?, (each.opno, each.inputcollid));
                let Some(operand) = Operand::new(left) else {
                    let list = Operand::new(array).ok_or(Refusal::Other)?;
                    return in_list(left, operator, list, each.useOr, outcome);
                };
                let equal = Some((pg_sys::BTEqualStrategyNumber, false));
                let kind = Kind::of(operand.type_id());
                // Whether it is false depends on NULL elements, which the index does not keep.
                if !each.useOr || !outcome {
                    return Err(Refusal::Other);
                }
                let kind = kind.filter(|kind| kind.strategy(operator.0, operator.1) == equal);
                overlap(array, operand, kind, outcome)
            }
            NodeTag::T_SubLink => in_subquery(&*node.cast(), outcome),
            _ => Err(Refusal::Other),
        }
    }
}

/// `column IN (SELECT …)` is `column = ANY (ARRAY(SELECT …))`.
///
/// # Safety
/// `link` is a valid part of a policy.
unsafe fn in_subquery(link: &pg_sys::SubLink, outcome: bool) -> Result<Predicate, Refusal> {
    let is_any = match link.subLinkType {
        pg_sys::SubLinkType::ANY_SUBLINK => true,
        pg_sys::SubLinkType::ALL_SUBLINK => false,
        _ => return Err(Refusal::Other),
    };
    // SAFETY: the caller's promise; each tag is checked.
    unsafe {
        let operation = node_as::<pg_sys::OpExpr>(link.testexpr, NodeTag::T_OpExpr);
        let operation = operation.ok_or(Refusal::Other)?;
        let [side, value] = items::<Node>(operation.args)[..] else { return Err(Refusal::Other) };
        let kind = Kind::of(pg_sys::exprType(value));
        if !pgrx::is_a(bare(value), NodeTag::T_Param) {
            return Err(Refusal::Other);
        }
        compared(side, kind.filter(|_| kind == Kind::of(pg_sys::exprType(bare(value)))))?;
        let list = allocate(pg_sys::SubLink {
            subLinkType: pg_sys::SubLinkType::ARRAY_SUBLINK,
            testexpr: std::ptr::null_mut(),
            operName: std::ptr::null_mut(),
            ..*link
        });
        let list = Operand::new(list.cast()).ok_or(Refusal::Other)?;
        in_list(side, (operation.opno, operation.inputcollid), list, is_any, outcome)
    }
}

/// `side = ANY (list)`, or its negation `side <> ALL (list)`.
///
/// # Safety
/// `side` is valid.
unsafe fn in_list(
    side: *mut Node,
    (operator, collation): (Oid, Oid),
    list: Operand,
    is_any: bool,
    outcome: bool,
) -> Result<Predicate, Refusal> {
    // SAFETY: the caller's promise.
    let (column, kind, is_spelled) = unsafe { compared(side, Kind::of_elements(list.type_id())) }?;
    if kind.strategy(operator, collation) != Some((pg_sys::BTEqualStrategyNumber, !is_any)) {
        return Err(Refusal::Comparison(column));
    }
    let test = Test::Compare { relation: Relation::AnyOf, operand: list, is_spelled };
    Ok(Predicate::Column(column, test, outcome == is_any))
}

/// A test of an array column, whose elements are compared as this kind.
///
/// # Safety
/// `side` is valid.
unsafe fn overlap(
    side: *mut Node,
    operand: Operand,
    kind: Option<Kind>,
    outcome: bool,
) -> Result<Predicate, Refusal> {
    // SAFETY: the caller's promise.
    let (column, type_id) = unsafe { as_column(side) }.ok_or(Refusal::Other)?;
    // The core splits an element of text that is itself a JSON array, and keeps no mark of that.
    let is_exact = matches!(kind, Some(Kind::Integer | Kind::Unordered(pg_sys::UUIDOID)));
    if !is_exact || kind != Kind::of_elements(type_id) {
        return Err(Refusal::Comparison(column));
    }
    let test = Test::Compare { relation: Relation::Overlaps, operand, is_spelled: false };
    Ok(Predicate::Column(column, test, outcome))
}

/// The column that `side` is, if that can be compared with values of this kind; the kind; and
/// whether the column is an integer that is cast to text.
///
/// # Safety
/// `side` is valid.
unsafe fn compared(side: *mut Node, kind: Option<Kind>) -> Result<(i16, Kind, bool), Refusal> {
    // SAFETY: the caller's promise; the tag is checked.
    unsafe {
        let printed = node_as::<pg_sys::CoerceViaIO>(bare(side), NodeTag::T_CoerceViaIO);
        let inner = printed.as_ref().map_or(side, |printed| printed.arg.cast());
        let (column, type_id) = as_column(inner).ok_or(Refusal::Other)?;
        let refusal = || Refusal::Comparison(column);
        let (kind, own) = kind.zip(Kind::of(type_id)).ok_or_else(refusal)?;
        let is_sound = match printed {
            None => own == kind,
            // These print as the core holds them, under any settings. A cast to `name` would cut.
            Some(printed) => {
                [pg_sys::TEXTOID, pg_sys::VARCHAROID].contains(&printed.resulttype)
                    && kind == Kind::Text
                    && Kind::of(pg_sys::exprType(inner)) == Some(own)
                    && !matches!(
                        own,
                        Kind::Time(_) | Kind::Unordered(pg_sys::BOOLOID | pg_sys::BPCHAROID)
                    )
            }
        };
        if !is_sound || Kind::of(pg_sys::exprType(side)) != Some(kind) {
            return Err(refusal());
        }
        Ok((column, kind, own == Kind::Integer && kind == Kind::Text))
    }
}

/// The number and the type of the column that `node` is.
///
/// # Safety
/// `node` is valid.
pub unsafe fn as_column(node: *mut Node) -> Option<(i16, Oid)> {
    // SAFETY: the caller's promise; the tag is checked.
    let column = unsafe { node_as::<Var>(bare(node), NodeTag::T_Var) }?;
    (column.varattno > 0 && column.varlevelsup == 0).then_some((column.varattno, column.vartype))
}
