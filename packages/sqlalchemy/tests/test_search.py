import enum
from collections import Counter
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID, uuid4

import sqlalchemy as sa
from sqlalchemy import select
from sqlalchemy.orm import (
    DeclarativeBase,
    Mapped,
    Session,
    aliased,
    joinedload,
    mapped_column,
    relationship,
    with_loader_criteria,
)
from sqlalchemy_inlay import SearchIndex
from support import DatabaseTest

WORDS = ["apple", "banana", "cherry", "damson", "elder", "feijoa"]
# Inlay reads the second as an array, and the third and fourth as one instant.
LABELS = ["a", '["a"]', "2024-03-01", "2024-03-01T00:00:00Z", "A", "b"]
State = enum.Enum("State", ["out", "back"])


class Base(DeclarativeBase):
    pass


class Loan(Base):
    __tablename__ = "loans"

    id: Mapped[UUID] = mapped_column(primary_key=True, default=uuid4)
    kind: Mapped[str]
    text: Mapped[str] = mapped_column("note")
    label: Mapped[str] = mapped_column(default="")
    shelf_id: Mapped[int | None] = mapped_column(sa.ForeignKey("shelves.id"))
    reader: Mapped[UUID | None]
    day: Mapped[date | None]
    taken: Mapped[datetime | None] = mapped_column(sa.DateTime(timezone=True))
    fee: Mapped[Decimal | None] = mapped_column(sa.Numeric(6, 2))
    renewals: Mapped[int | None]
    lost: Mapped[bool | None]
    state: Mapped[State | None]
    shelf: Mapped["Shelf"] = relationship()

    __mapper_args__ = {"polymorphic_on": "kind", "polymorphic_identity": "loan"}  # noqa: RUF012


VALUES = ["label", "reader", "day", "taken", "fee", "renewals", "lost", "state"]
loans = SearchIndex("loans_search", Loan, "note", *(f"{name} value" for name in VALUES))


class Gift(Loan):
    __mapper_args__ = {"polymorphic_identity": "gift"}  # noqa: RUF012


class Shelf(Base):
    __tablename__ = "shelves"

    id: Mapped[int] = mapped_column(primary_key=True)


class Entry(Base):
    __tablename__ = "Log entries"

    day: Mapped[date] = mapped_column(primary_key=True)
    at: Mapped[datetime] = mapped_column(primary_key=True)
    author: Mapped[str] = mapped_column(primary_key=True)
    text: Mapped[str]
    rank: Mapped[int]


DEFAULTS = {"filter": {"rank": {"$gt": 0}}, "sort": "-rank"}
entries = SearchIndex("Log search", Entry, "text html", "rank value", defaults=DEFAULTS)


def moment(n):
    return datetime(2024, 3, 1, 9, 0, 0, n, tzinfo=UTC)


def values(n):
    return {
        "reader": UUID(int=0xABC0 + n),
        "day": date(2024, 3, n + 1),
        "taken": moment(n),
        "fee": Decimal("9.50") * n,
        "renewals": n,
        "lost": n % 2 == 1,
        "state": State.out if n < 2 else State.back,
    }


def words(rows):
    return [row.text.split()[1] for row in rows]


class SearchTests(DatabaseTest):
    def setUp(self):
        super().setUp()
        Base.metadata.create_all(self.engine)
        # The session finds its database by the class.
        self.session = self.enterContext(Session(binds={Base: self.engine}))
        self.session.add_all([Shelf(id=0), Shelf(id=1)])
        for n, (word, label) in enumerate(zip(WORDS, LABELS, strict=True)):
            own = {"shelf_id": n % 2, **values(n)} if n < 5 else {}
            self.session.add((Gift if n == 3 else Loan)(text=f"book {word}", label=label, **own))
        self.sent = []
        sa.event.listen(
            self.engine, "before_cursor_execute", lambda *call: self.sent.append(call[3])
        )

    def found(self, query, rows=None, **options):
        rows = select(Loan) if rows is None else rows
        return words(self.session.scalars(loans.search(rows, query, **options)))

    def assert_shows_only(self, rows, *, lists_keys):
        """Compares everything that a visitor sees with the rows that the database gives."""
        wanted = self.session.scalars(rows).all()
        self.sent.clear()
        page = loans.page(self.session, rows, "book", facets=["renewals"])
        self.assertEqual("$keys" in str(self.sent), lists_keys)
        self.assertCountEqual(page, wanted)
        self.assertEqual(page.count, len(wanted))
        counts = Counter(row.renewals for row in wanted if row.renewals is not None)
        self.assertEqual({each["value"]: each["count"] for each in page.facets["renewals"]}, counts)
        completed = {each.value for each in loans.complete(self.session, rows, "", field="note")}
        self.assertEqual(completed - {"book"}, set(words(wanted)))
        typed = [word + "x" for word in WORDS]
        suggested = loans.page(self.session, rows, " ".join(typed), limit=0).suggestion or ""
        self.assertEqual(set(suggested.split()) - set(typed), set(words(wanted)))
        if "DISTINCT" not in str(rows):
            self.assertCountEqual(self.found("book", rows), words(wanted))

    def test_ranks_sorts_and_marks(self):
        self.assertEqual(self.found("book cherry")[0], "cherry")
        self.assertEqual(self.found("book", sort="-renewals"), [*WORDS[4::-1], "feijoa"])
        self.assertEqual(self.found("book", select(Loan).order_by(Loan.id), sort="day"), WORDS)
        for query in ["apple'); DROP TABLE loans; --", "%s :x apple", "apple\0"]:
            self.assertEqual(self.found(query), ["apple"])
            self.assertEqual(words(loans.page(self.session, select(Loan), query)), ["apple"])
        marked = select(loans.snippet(Loan.text, "aple", fuzzy=True))
        marked = loans.search(marked, "aple", fuzzy=True)
        self.assertEqual(self.session.scalars(marked).all(), ["book <mark>apple</mark>"])

    def test_options_take_the_values_of_columns(self):
        self.assertEqual(self.found("*", filter=values(1)), ["banana"])
        like = self.session.scalars(select(Loan.id).filter_by(renewals=1)).one()
        self.assertCountEqual(self.found("", like=like), set(WORDS) - {"banana"})

    def test_conditions_that_run_in_the_index(self):
        for condition in [
            Loan.renewals == 2,
            Loan.renewals.in_([1, 3]),
            (Loan.renewals >= 1) & (Loan.renewals <= 3) & Loan.lost,
            (Loan.renewals > 3) | ~Loan.lost,
            Loan.renewals.is_(None),
            Loan.lost,
            Loan.lost.is_(False),
            Loan.lost == sa.true(),
            Loan.reader == UUID(int=0xABC1),
            Loan.day >= date(2024, 3, 3),
            Loan.taken == moment(0),
            Loan.taken < moment(2),
        ]:
            for where in condition, ~condition:
                with self.subTest(str(where)):
                    self.assert_shows_only(select(Loan).where(where), lists_keys=False)
        rows = select(Loan).where(Loan.lost).where(Loan.renewals > 1).order_by(Loan.day)
        self.assert_shows_only(rows.options(joinedload(Loan.shelf)), lists_keys=False)

    def test_conditions_that_list_keys(self):
        for condition in [
            Loan.label == "a",
            Loan.label == "2024-03-01",
            Loan.shelf_id == 1,
            Loan.fee == Decimal("9.5"),
            Loan.state == State.out,
            (Loan.renewals == 1) | (Loan.label == "b"),
            Loan.renewals == Loan.shelf_id,
            Loan.renewals.in_([1, None]),
            Loan.renewals.in_([]),
            Loan.renewals < 2.5,
            Loan.taken < sa.func.current_timestamp(),
            Loan.shelf.has(Shelf.id == 1),
        ]:
            for where in condition, ~condition:
                with self.subTest(str(where)):
                    self.assert_shows_only(select(Loan).where(where), lists_keys=True)

    def test_statements_that_hide_rows_in_other_ways(self):
        other, lost = aliased(Loan), with_loader_criteria(Loan, Loan.lost)
        for rows in [
            select(Gift),
            select(Loan).join(Loan.shelf),
            select(Loan).join(other, other.renewals == Loan.renewals + 1).where(other.lost),
            select(Loan).join(other, other.lost == Loan.lost).distinct().order_by(Loan.day),
            select(Loan).options(lost),
            select(Loan).where(sa.text("loans.renewals = 1")),
            select(Loan).where(Loan.renewals == sa.bindparam("n", 1)).params(n=2),
        ]:
            with self.subTest(str(rows)):
                self.assert_shows_only(rows, lists_keys=True)
        page = loans.page(self.session, select(Loan).order_by(Loan.text).slice(1, 2), "book")
        self.assertEqual((words(page), page.count), (["banana"], 1))

        @sa.event.listens_for(self.session, "do_orm_execute")
        def hide(state):
            state.statement = state.statement.options(lost)

        self.assert_shows_only(select(Loan), lists_keys=True)

    def test_search_keeps_an_alias_to_its_matches(self):
        other = aliased(Loan)
        found = self.session.scalars(loans.search(select(other.text), "banana"))
        self.assertEqual(found.all(), ["book banana"])
        found = self.session.scalars(loans.search(select(other), "banana"))
        self.assertEqual(words(found), ["banana"])
        pairs = select(other.text, Loan.text).join(Loan, Loan.renewals == other.renewals + 1)
        found = self.session.execute(loans.search(pairs, "banana"))
        self.assertEqual(found.all(), [("book apple", "book banana")])

    def test_paging_goes_on_when_the_listed_keys_change(self):
        rows, seen, after = select(Loan).where(Loan.label != "b"), [], None
        for _ in range(3):
            page = loans.page(self.session, rows, "book", sort="day", limit=2, after=after)
            self.session.add(Loan(text="a map"))
            seen, after = seen + words(page), page.next
        self.assertEqual((seen, after), (WORDS[:5], None))

    def test_composite_keys_odd_names_and_defaults(self):
        for n in range(4):
            key = {"day": date(2024, 3, 1), "at": moment(n).replace(tzinfo=None), "author": "Al"}
            self.session.add(Entry(**key, text="<i>Buy</i> milk", rank=n))
        for where in Entry.rank < 3, Entry.rank + 0 < 3:
            rows = select(Entry).where(where)
            page = entries.page(self.session, rows, "milk", highlight=["text"])
            for found in page, self.session.scalars(entries.search(rows, "milk")):
                self.assertEqual([each.rank for each in found], [2, 1])
            self.assertEqual(page.hits[0].marked, {"text": "Buy <mark>milk</mark>"})

    def test_drop_all_takes_the_indexes(self):
        self.session.close()
        Base.metadata.drop_all(self.engine)
        self.assertEqual(self.execute("SELECT name FROM inlay_status()"), [])

    def test_mistakes_name_their_remedy(self):
        elsewhere = select(Loan).execution_options(schema_translate_map={None: "other"})
        for remedy, mistake in {
            "choose from: id": lambda: SearchIndex("a", Shelf, "name"),
            r"pass select\(Loan\)": lambda: loans.page(self.session, select(Loan.id), "book"),
            "set the search_path": lambda: loans.complete(self.session, elsewhere, "b"),
        }.items():
            with self.assertRaisesRegex((NotImplementedError, TypeError, ValueError), remedy):
                mistake()
