//! A help desk with a column of each kind that a policy may test, and conditions on them.

use fastrand::Rng;
use inlay_tests::Db;

use crate::support::*;

pub const SETUP: &str = "
    CREATE EXTENSION citext; CREATE TYPE state AS ENUM ('open', 'closed', 'draft');
    CREATE DOMAIN team AS varchar(20);
    CREATE TABLE members(who name, tenant int, team team);
    ALTER TABLE members ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON members USING (who = current_user);
    GRANT SELECT ON members TO PUBLIC;
    CREATE FUNCTION setting(name text) RETURNS text STABLE RETURN nullif(current_setting('app.' || name, true), '');
    CREATE FUNCTION tenants() RETURNS int[] STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN setting('tenants'); END $$;
    CREATE FUNCTION is_mine(int) RETURNS bool STABLE RETURN $1 = ANY (tenants());
    CREATE SCHEMA auth;
    CREATE FUNCTION auth.uid() RETURNS uuid STABLE LANGUAGE sql AS $$ SELECT md5(public.setting('tenant'))::uuid $$";

/// Each column beside the key and `body`: its name, its type, and values for it besides NULL.
pub const COLUMNS: [(&str, &str, &[&str]); 13] = [
    ("tenant", "int", &["1", "2", "3", "-1"]),
    ("org", "uuid", &["md5('1')::uuid", "md5('2')::uuid", "md5('3')::uuid"]),
    (
        "owner",
        "text",
        &[
            "current_setting('app.one')",
            "current_setting('app.other')",
            "'1'",
            "'1.0'",
            "'01'",
            "''",
        ],
    ),
    ("team", "team", &["'red'", "'Red'", "'red '", "'2024-01-01'", "'2024-01-01T00:00:00'", "'1'"]),
    ("level", "smallint", &["0", "1", "5", "-3", "100"]),
    ("is_public", "bool", &["true", "false"]),
    ("state", "state", &["'open'", "'closed'", "'draft'"]),
    (
        "due",
        "timestamptz",
        &["'2020-01-01 00:00Z'", "'2020-01-01 00:00:00.5Z'", "'2999-01-01Z'", "'0001-01-01Z'"],
    ),
    ("readers", "bigint[]", &["'{}'", "'{1}'", "'{2,3}'", "'{1,NULL}'", "'{{1,2},{3,4}}'"]),
    ("code", "char(4)", &["'ab'", "'AB'", "' ab'"]),
    ("email", "citext", &["'red'", "'RED'", "'blue'"]),
    ("tags", "text[]", &["'{red}'", "'{}'", r#"ARRAY['["red"]']"#]),
    ("price", "numeric", &["1", "1.0", "2"]),
];

/// Values that the index does not hold as the server compares them.
pub const ODD_VALUES: [(&str, &str); 6] = [
    ("team", r#"'["red"]'"#),
    ("owner", "'[1]'"),
    ("due", "'infinity'"),
    ("due", "'-infinity'"),
    ("due", "'0044-03-15 BC'"),
    ("due", "'12020-01-01Z'"),
];

/// Conditions that run inside the index, whether or not they are negated.
pub const PROVABLE: [&str; 44] = [
    "tenant = setting('tenant')::int",
    "setting('tenant')::bigint = tenant",
    "tenant = (SELECT setting('tenant')::int)",
    "tenant <> setting('tenant')::int",
    "tenant::text = setting('tenant')",
    "tenant::text = ANY (ARRAY['01', '+2', '3.0', ' 1', '-1'])",
    "tenant IS NOT DISTINCT FROM setting('tenant')::int",
    "tenant IS DISTINCT FROM setting('tenant')::int",
    "tenant = ANY (tenants())",
    "tenant <> ALL (tenants())",
    "tenant IN (1, 3)",
    "tenant NOT IN (2, NULL)",
    "tenant IN (SELECT tenant FROM members)",
    "tenant NOT IN (SELECT tenant FROM members)",
    "tenant <> ALL (SELECT unnest(tenants()))",
    "tenant IS NULL",
    "org = auth.uid()",
    "org::text = auth.uid()::text",
    "org::text = upper(auth.uid()::text)",
    "owner = current_user",
    "owner = setting('tenant')",
    "owner IN (SELECT who FROM members)",
    "team = setting('team')",
    "team COLLATE \"C\" = setting('team')",
    "team IN (SELECT team FROM members ORDER BY tenant)",
    "team IN ('red', '1')",
    "level < setting('tenant')::int",
    "level >= 1",
    "5 >= level",
    "level BETWEEN -3 AND 1",
    "is_public",
    "is_public IS NOT TRUE",
    "is_public = (setting('tenant') = '1')",
    "state = 'open'",
    "state::text <> 'draft'",
    "due <= now()",
    "due > '2020-01-01 01:00+01'",
    "due = '2020-01-01 00:00:00.5Z'",
    "readers && tenants()::bigint[]",
    "readers IS NOT NULL",
    "code = 'ab  '",
    "setting('team') = 'red'",
    "EXISTS (SELECT FROM members WHERE tenant = 2)",
    "CASE WHEN setting('team') = 'red' THEN true WHEN level > 0 THEN is_public END",
];

/// Conditions that do not, each with a part of the reason.
pub const OPAQUE: [(&str, &str); 20] = [
    ("tenant = setting('tenant')::int AND random() >= 0", "volatile"),
    ("hidden = 1", "reads hidden, which is not a value field"),
    ("body IS NOT NULL", "reads body, which"),
    ("email = 'red'", "compares email"),
    ("email::text = 'red'", "compares email"),
    ("price = 1", "compares price"),
    ("team < 'red'", "compares team"),
    ("team::bpchar = 'red'::bpchar", "compares team"),
    ("state > 'open'", "compares state"),
    ("due < current_date", "compares due"),
    ("due::text = '2020-01-01 00:00:00+00'", "compares due"),
    ("'red' = ANY (tags)", "compares tags"),
    ("tenant < ANY (tenants())", "compares tenant"),
    ("NOT (2 = ANY (readers))", "does more"),
    ("code::text = 'ab'", "does more"),
    ("lower(team) = 'red'", "does more"),
    ("tenant = level", "does more"),
    ("is_mine(tenant)", "does more"),
    ("EXISTS (SELECT FROM members AS m WHERE m.tenant = level)", "does more"),
    ("tenant IN (SELECT tenant FROM members WHERE is_public)", "does more"),
];

/// Values of each setting that the conditions read.
const SETTINGS: [(&str, &[&str]); 3] = [
    ("tenant", &["1", "2", "3", "01", "7", ""]),
    ("tenants", &["{1}", "{2,3}", "{}", "{1,NULL}", ""]),
    ("team", &["red", "Red", "red ", "2024-01-01", "1", r#"["red"]"#, ""]),
];

/// A superuser's connection, and two roles.
pub struct Desk {
    pub db: Db,
    pub roles: [String; 2],
}

impl Desk {
    pub fn new() -> Self {
        let db = db_with(SETUP);
        let roles @ [one, other] = &[new_role(&db).0, new_role(&db).0];
        db.run(&format!(
            "SET app.one = {one}; SET app.other = {other};
             INSERT INTO members VALUES ('{one}', 1, 'red'), ('{one}', 3, '1'), ('{other}', 2, 'Red'), ('{other}', NULL, NULL)"
        ));
        Self { roles: roles.clone(), db }
    }

    pub fn change_settings(&self, rng: &mut Rng) {
        let set = |(name, values): (&str, &[&str])| {
            format!("SET app.{name} = '{}';", rng.choice(values).unwrap())
        };
        self.db.run(&SETTINGS.map(set).concat());
    }

    /// What `EXPLAIN ANALYZE` says of the way in which a search applied the policies.
    pub fn way(&self) -> String {
        way(&self.db, "ANALYZE")
    }
}

pub fn way(db: &Db, options: &str) -> String {
    let plan = db.lines(&format!("EXPLAIN {options} SELECT id FROM docs_search('*')"), &[]);
    let way = plan.iter().find_map(|line| line.trim().strip_prefix("Row Security: "));
    way.unwrap_or_else(|| panic!("{plan:#?}")).to_owned()
}

/// The columns of a table whose key has this type. `hidden` is in no field.
pub fn columns(key: &str) -> String {
    let others = COLUMNS.map(|(name, kind, _)| format!("{name} {kind}")).join(", ");
    format!("(id {key} PRIMARY KEY, body text, hidden int, {others})")
}

pub fn fields() -> String {
    format!("body, {}", COLUMNS.map(|(name, ..)| format!("{name} value")).join(", "))
}

pub fn value(rng: &mut Rng, values: &[&'static str]) -> &'static str {
    values.get(rng.usize(..=values.len())).unwrap_or(&"NULL")
}

/// A row for `VALUES`.
pub fn row(rng: &mut Rng, key: &str) -> String {
    let others = COLUMNS.map(|(.., values)| value(rng, values)).join(", ");
    format!("({key}, '{}', {}, {others})", WORDS.text(rng, 8), rng.u8(..12))
}
