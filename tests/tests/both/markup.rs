//! Text fields in HTML, Markdown and JSON, of which only what a reader sees counts.

use fastrand::Rng;
use inlay_tests::snapshot::Site;
use inlay_tests::{Db, Host, on_both_hosts, params};

use crate::support::*;

/// A text with markup, and what a reader sees of it.
const HTML: &[(&str, &str)] = &[
    ("<strong>Opening</strong>&nbsp;hours for cr&egrave;me", "Opening\u{a0}hours for crème"),
    ("un<b>believ</b>able <a href='/secret' title=secret>link</a>", "unbelievable link"),
    ("<h1>One</h1><p>two\n   three<p>four<br>five</p>six", "One\ntwo three\nfour\nfive\nsix"),
    ("<table><tr><td>a<td>b<tr><th>c</table>d", "a b\nc\nd"),
    ("<pre>a\n  b</pre>c<img src=x alt=secret>d", "a\n  b\nc d"),
    ("<!doctype html><title>a &lt; b</title><!-- secret -->c<?php secret ?>", "a < b\nc"),
    ("a<script>if (a<b) '</p>secret'</script><style>p{}</style>b", "ab"),
    ("<template><p>secret</p></div></template><noscript>secret</noscript>a", "a"),
    ("<div hidden>secret<div>secret</div>secret</div>a", "a"),
    ("<p style='color: red; DISPLAY : none'>secret<p>a", "a"),
    ("<ul><li hidden>secret<ul><li>secret</ul><li>a</ul>", "a"),
    ("<div><span hidden>secret</div>a<p hidden=until-found>b", "a\nb"),
    ("<body style='display:none'>a<input hidden>b", "ab"),
    ("<svg><title>secret</title><style/><text>a</text></svg>b", "a b"),
    ("<ruby>東<rt>とう</rt>京<rp>(<rt>きょう</ruby>都", "東京都"),
    (
        "1 < 2 <é & 3 > 2 &copy 2024 &#x1F44D; &#0; &nosuch;",
        "1 < 2 <é & 3 > 2 © 2024 👍 \u{fffd} &nosuch;",
    ),
    ("<b><i>broken</b></i></span> text <a href=\"secret", "broken text"),
    ("a</p>b<textarea><b>c</textarea>", "a\nb\n<b>c"),
    ("a<!-- secret", "a"),
    ("10<sup>3</sup> H<sub>2</sub>O warranty<sup>2</sup>", "10 3 H2O warranty 2"),
    ("<dialog>secret</dialog><dialog open>a</dialog>", "a"),
    ("<a hidden>secret<a>a</a>b", "ab"),
    ("a<a hidden><div>secret<a>b</div>c", "a\nb\nc"),
    ("<a>a<div hidden>secret<a>secret</a>secret</div>b", "ab"),
    ("<b>a<p hidden>secret</b>secret</p>b", "ab"),
    ("<p>a<i hidden>secret<p>secret</i>b", "a\nb"),
    ("<p><b hidden>secret</p><table><td>a<i hidden>secret<td>b</table>secret</b>c", "a b\nc"),
    ("<button hidden>secret<button>a</button><h1 hidden>secret<h2>b", "a\nb"),
    ("", ""),
];
const MARKDOWN: &[(&str, &str)] = &[
    ("---\ntitle: secret\n---\na\n\n---\nb: c\n---", "a\nb: c"),
    ("---\na\n---\nb", "a\nb"),
    ("---\n\nNote: a\n\n---\nb", "Note: a\nb"),
    ("\u{feff}---\ntitle: secret\n---\n# a", "a"),
    ("> [!NOTE]\n> a\n\n> [!warning]\n> b\n\n> [!c] d", "a\nb\n[!c] d"),
    (
        "# a {#secret}\n## *b* {#a_secret_ .c d=e} ##\nc {: #secret }\n---\nd {#e}",
        "a\nb\nc\nd {#e}",
    ),
    ("# GET /users/{id}\n# `{#a}`\n# {#if b}", "GET /users/{id}\n{#a}\n{#if b}"),
    ("Set <template> secret\n\nfox", "Set\nfox"),
    ("# One\n\ntwo *th*ree\nfour  \nfive", "One\ntwo three four\nfive"),
    ("[link](/secret \"secret\") ![secret](secret.png) [ref]\n\n[ref]: /secret", "link ref"),
    ("```rust\nlet a = <b>;\n```\n`<i>` snake_case_name", "let a = <b>;\n<i> snake_case_name"),
    ("- [x] a\n- ~~b~~\n\n1. c\n\n> d\n\n---\ne[^n]\n\n[^n]: f", "a\nb\nc\nd\ne\nf"),
    ("| a | b |\n|---|---|\n| c | d |", "a b\nc d"),
    ("cr&egrave;me \\*a\\* <https://a.example>", "crème *a* https://a.example"),
    ("a <span hidden>secret</span><script>secret</script> <b>b</b>", "a b"),
    ("<div\n title='secret'>a</div>\n\n<!-- secret\n\nsecret -->\n\nb", "a\nb"),
    ("<div hidden>\n\n*secret*\n\n</div>\n\na", "a"),
];
const JSON: &[(&str, &str)] = &[
    ("\u{feff}{\"secret\": \"a\"}", "a"),
    (r#"["Z\u00fcrich", 7, true, null, ""]"#, "Zürich"),
    (r#"{"secret" : {"secret": ["a \"b\"\\", "\ud83d\udc4d\tc"]}}"#, "a \"b\"\\\n👍\tc"),
    (r#""<b>a: b""#, "<b>a: b"),
    (r#"["a\u0000b\ud800"]"#, "a\u{fffd}b\u{fffd}\u{fffd}\u{fffd}"),
    (r#"{"secret": 1e999}"#, ""),
];
const JSON_HTML: &[(&str, &str)] = &[
    (r#"{"secret": "<p class=\"secret\">a <b>b</b></p>", "c": "cr&egrave;me"}"#, "a b\ncrème"),
    (r#"["\u003ci hidden\u003esecret", "", "a<br>Z\u00fcrich"]"#, "a\nZürich"),
];
const JSON_MARKDOWN: &[(&str, &str)] = &[(r##"["# a\n\n[b](/secret)", "*c*"]"##, "a\nb\nc")];

const WORDS: [&str; 8] = ["red", "fox", "foxes", "crème", "hen", "running", "北京", "owl"];

fn index(db: &Db, fields: &str) {
    db.run(TABLE);
    db.rows("SELECT inlay_create('docs_search', 'docs', $1)", params![fields]);
}

#[track_caller]
fn highlight(db: &Db, query: &str, text: &str, options: &str) -> String {
    let sql = "SELECT inlay_highlight('docs_search', $1, $2, $3)";
    db.one(sql, params![query, text, options]).text().to_owned()
}

/// A few words in random markup, and the same as plain text.
fn random_text(markup: &str, rng: &mut Rng) -> (String, String) {
    let dresses: &[&str] = match markup {
        "html" => &["@", "<b class=hen>@</b>", "<i>@", "@<!-- owl -->", "@<i hidden>fox</i>"],
        "markdown" => &["@", "**@**", "[@](/hen)", "`@`", "@ ![owl](fox)", "<u>@</u>"],
        "json html" => &["@", "<b class=hen>@</b>", "@<i hidden>fox</i>"],
        _ => &["@"],
    };
    let words: Vec<&str> = (0..rng.usize(1..12)).map(|_| WORDS[rng.usize(..WORDS.len())]).collect();
    let dress = |word: &&str| dresses[rng.usize(..dresses.len())].replace('@', word);
    let text = words.iter().map(dress).collect::<Vec<_>>().join(" ");
    let source = match markup {
        "html" => format!("<style>red</style><p>{}", text.replace('è', "&egrave;")),
        "markdown" => format!("> {text}"),
        _ => format!(r#"{{"fox": [7, {{"hen": "{}"}}]}}"#, text.replace('è', "\\u00e8")),
    };
    (source, words.join(" "))
}

on_both_hosts! {
    fn only_what_a_reader_sees_is_indexed_and_shown(db: &Db) {
        for (markup, cases) in [("html", HTML), ("markdown", MARKDOWN), ("json", JSON), ("json html", JSON_HTML), ("json markdown", JSON_MARKDOWN)] {
            index(db, &format!("body {markup}"));
            for (id, (source, visible)) in (1..).zip(cases) {
                insert(db, id, source);
                assert_eq!(highlight(db, "secret", source, r#"{"escape": false}"#), *visible, "{source}");
                if visible.contains(char::is_alphabetic) {
                    let all_words = r#"{"syntax": "plain", "match": "all"}"#;
                    assert!(found_with(db, visible, all_words).contains(&id), "{source}");
                }
            }
            assert_eq!(found(db, "secret strong nbsp href u00fcrich rust"), [0; 0]);
            assert_eq!(status(db, "failed"), 0);
            assert_sound(db);
            db.run("SELECT inlay_drop('docs_search'); DROP TABLE docs");
        }
    }

    /// The model is a plain index of the visible text.
    fn every_function_answers_as_for_the_visible_text(db: &Db) {
        const READS: [&str; 9] = [
            "SELECT id, _score FROM NAME('fox creme')",
            "SELECT id, _score FROM NAME('\"red fox\"~0 北京 -owl')",
            r#"SELECT id, _score FROM NAME('', '{"like": 3}')"#,
            "SELECT * FROM inlay_terms('NAME')",
            r#"SELECT value, count FROM inlay_complete('NAME', '', '{"field": "body"}')"#,
            r#"SELECT value, count FROM inlay_complete('NAME', '', '{"field": "body", "filter": {"id": 7}}')"#,
            "SELECT inlay_bm25('NAME', 'hen creme', body) FROM NAME('*')",
            "SELECT inlay_highlight('NAME', 'fox creme', body) FROM NAME('*')",
            r#"SELECT inlay_snippet('NAME', 'owl hen', body, '{"words": 3}') FROM NAME('*')"#,
        ];
        let mut rng = Rng::with_seed(1);
        for markup in ["html", "markdown", "json", "json html"] {
            index(db, &format!("body^2 {markup}, id value"));
            db.run("CREATE TABLE plain (id integer PRIMARY KEY, body text)");
            db.run("SELECT inlay_create('plain_search', 'plain', 'body^2, id value'); BEGIN");
            for id in 1..=60 {
                let (source, visible) = random_text(markup, &mut rng);
                insert(db, id, &source);
                db.rows("INSERT INTO plain VALUES ($1, $2)", params![id, visible]);
            }
            db.run("COMMIT");
            let site = Site::default();
            site.release(db, &[]);
            for sql in READS {
                let expected = db.rows(&sql.replace("NAME", "plain_search"), &[]);
                assert!(!expected.is_empty(), "{sql} finds nothing");
                for reader in [db, &site.reader()] {
                    assert_eq!(reader.rows(&sql.replace("NAME", "docs_search"), &[]), expected, "{markup}: {sql}");
                }
            }
            db.run("SELECT inlay_drop('docs_search'), inlay_drop('plain_search'); DROP TABLE docs; DROP TABLE plain");
        }
    }

    fn a_highlight_is_safe_in_a_page(db: &Db) {
        index(db, "body html");
        let source = "<img src=x onerror=alert(1)>f<b>ox</b> &lt;script&gt;\"<textarea><svg onload=x></textarea>";
        assert_eq!(highlight(db, "fox", source, ""), "<mark>fox</mark> &lt;script&gt;&quot;\n&lt;svg onload=x&gt;");
    }

    fn a_phrase_stays_within_one_string(db: &Db) {
        index(db, "body json");
        for (id, body) in (1..).zip([r#"["red", "fox"]"#, r#"["a", "red fox"]"#, r#"{"a": "red", "b": "fox"}"#]) {
            insert(db, id, body);
        }
        for step in ["", "SELECT inlay_optimize('docs_search')"] {
            db.run(step);
            assert_eq!((found(db, "\"red fox\""), found(db, "+red +fox")), (vec![2], vec![1, 2, 3]));
        }
        assert_eq!(highlight(db, "\"red fox\"", r#"["red", "fox red fox"]"#, ""), "red\nfox <mark>red fox</mark>");
    }

    fn tokens_point_into_the_source(db: &Db) {
        index(db, "title json, body html, (lower(body)) AS notes markdown, (lower(title)) AS doc json html");
        for (field, source, pieces) in [
            ("body", "<p>é <b>red</b> cr&egrave;me f<i>o</i>x caf&eacute;</p>", &["0 é", "1 red", "2 cr&egrave;me", "3 f<i>o</i>x", "4 caf&eacute;"][..]),
            ("notes", "# é\n[red](/x) `fox`\n\n<p>owl</p>", &["0 é", "1 red", "2 fox", "3 owl"]),
            ("title", r#"{"a": "Z\u00fcrich\nred", "b": "fox"}"#, &[r"0 Z\u00fcrich", "1 red", "3 fox"]),
            ("doc", r#"["<a b=\"c\">Z\u00fcrich</a> caf&eacute;", "fox"]"#, &[r"0 Z\u00fcrich", "1 caf&eacute;", "3 fox"]),
        ] {
            let sql = "SELECT ordinal, start_byte, end_byte FROM inlay_tokens('docs_search', $1, $2)";
            let tokens = db.rows(sql, params![source, format!(r#"{{"field": "{field}"}}"#)]);
            let piece = |row: &Vec<inlay_tests::Value>| {
                format!("{} {}", row[0], &source[row[1].integer() as usize..row[2].integer() as usize])
            };
            assert_eq!(tokens.iter().map(piece).collect::<Vec<_>>(), pieces);
        }
    }

    fn a_text_is_read_as_the_field_that_it_comes_from(db: &Db) {
        index(db, "title, body html, (lower(body)) AS doc json");
        let (title, body) = (r#"{"field": "title"}"#, r#"{"field": "body"}"#);
        for (text, options, shown) in [
            ("Vec<String>  fox", "", "Vec&lt;String&gt;  <mark>fox</mark>"),
            ("<P>fox", "", "<mark>fox</mark>"),
            ("a<br>fox", "", "a\n<mark>fox</mark>"),
            ("<a href=x>fox", "", "<mark>fox</mark>"),
            ("a <select> fox", "", "a &lt;select&gt; <mark>fox</mark>"),
            ("f&#111;x", "", "<mark>fox</mark>"),
            (r#"["fox"]"#, "", "<mark>fox</mark>"),
            ("[draft] fox", "", "[draft] <mark>fox</mark>"),
            ("<b>fox", title, "&lt;b&gt;<mark>fox</mark>"),
            ("Vec<String>  fox", body, "Vec <mark>fox</mark>"),
        ] {
            assert_eq!(highlight(db, "fox", text, options), shown);
        }
        assert_eq!(highlight(db, "title:red fox", "red fox", body), "red <mark>fox</mark>");
        db.fails(r#"SELECT inlay_snippet('docs_search', 'a', 'a', '{"field": "bodi"}')"#, &["bodi", "body"]);
    }

    fn a_text_is_taken_for_markdown_only_by_its_marks(db: &Db) {
        index(db, "title, body markdown, (lower(body)) AS page html");
        for (text, shown) in [
            ("2*3*4 List<String> a_b_c", "2*3*4 List<String> a_b_c"),
            ("Use `<b>` here", "Use <b> here"),
            ("# One", "One"),
            ("call __init__ once", "call __init__ once"),
            ("an *old one*.", "an old one."),
            ("[a](/b)", "a"),
            ("<p>*a*</p>", "*a*"),
        ] {
            assert_eq!(highlight(db, "fox", text, r#"{"escape": false}"#), shown);
        }
    }

    fn text_that_is_not_json_is_indexed_as_it_is_and_listed(db: &Db) {
        index(db, "body json");
        insert(db, 1, r#"{"fox": "hen"#);
        insert(db, 2, " ");
        db.run("SELECT inlay_optimize('docs_search')");
        assert_eq!(found(db, "+fox +hen"), [1]);
        let failures = db.lines("SELECT key, error FROM inlay_failures('docs_search')", &[]);
        assert!(failures.len() == 1 && failures[0].starts_with("1|field \"body\": it is not JSON"), "{failures:?}");
    }

    fn any_depth_is_read(db: &Db) {
        index(db, "title json, body html, (lower(body)) AS notes markdown");
        let title = format!("{}\"fox\"{}", "[".repeat(100_000), "]".repeat(100_000));
        let body = format!("{}{}<script>secret</script>hen", "> ".repeat(3000), "<div>".repeat(3000));
        db.rows("INSERT INTO docs VALUES (1, $1, $2)", params![title, body]);
        assert_eq!((found(db, "+fox +body:hen +notes:hen"), found(db, "secret")), (vec![1], vec![]));
    }

    fn the_markup_is_part_of_the_definition(db: &Db) {
        index(db, "title ^ 3 MARKDOWN, body");
        insert(db, 1, "<b>fox</b>");
        let ensure = || db.one("SELECT inlay_ensure('docs_search', 'docs', 'title^3 markdown, body html')", &[]).integer();
        assert_eq!((found(db, "b"), ensure(), ensure(), found(db, "b")), (vec![1], 1, 0, vec![]));
        assert_eq!(db.lines("SELECT fields FROM inlay_status()", &[]), ["title^3 markdown, body html"]);
        for fields in ["body html markdown", "body html value", "body html json", "body xml"] {
            db.fails(&format!("SELECT inlay_create('other', 'docs', '{fields}')"), &["cannot read the fields"]);
        }
    }
}

#[test]
fn json_columns_on_postgres_are_read_as_json() {
    let db = &Db::new(Host::Postgres);
    db.run(
        r#"CREATE DOMAIN settings AS jsonb;
           CREATE TABLE docs (id integer PRIMARY KEY, a json, b settings, c jsonb[]);
           INSERT INTO docs VALUES (1, '{"key": "Z\u00fcrich"}', '{"key": "fox"}', ARRAY['{"key": "hen"}', '["owl"]']::jsonb[]);
           SELECT inlay_create('docs_search', 'docs', 'a, b^2, c')"#,
    );
    assert_eq!((found(db, "+zürich +fox +hen +owl"), found(db, "key")), (vec![1], vec![]));
    assert_eq!(
        db.lines("SELECT fields, failed FROM inlay_status()", &[]),
        ["a json, b^2 json, c json|0"]
    );
    let shown = "SELECT inlay_highlight('docs_search', 'fox', b) FROM docs";
    assert_eq!(db.lines(shown, &[]), ["<mark>fox</mark>"]);
    db.run(
        r#"UPDATE docs SET b = '{"key": "<em>fox</em>"}';
           SELECT inlay_ensure('docs_search', 'docs', 'b html')"#,
    );
    assert_eq!((found(db, "fox"), found(db, "key em")), (vec![1], vec![]));
    assert_eq!(db.lines("SELECT fields FROM inlay_status()", &[]), ["b json html"]);
}

/// Release 0.1.0 defined a `jsonb` column as plain text, as one that was retyped is still.
#[test]
fn a_plain_field_of_json_on_postgres_stays_so_until_it_is_ensured() {
    let db = &Db::new(Host::Postgres);
    docs(db, &[r#"{"key": "fox"}"#]);
    db.run("ALTER TABLE docs ALTER body TYPE jsonb USING body::jsonb");
    db.run("SELECT inlay_reindex('docs_search')");
    db.run(r#"INSERT INTO docs (id, body) VALUES (2, '{"key": "hen"}')"#);
    assert_eq!(found(db, "key"), [1, 2]);
    let ensure = "SELECT inlay_ensure('docs_search', 'docs', 'title^3, body')";
    assert_eq!((db.one(ensure, &[]).integer(), db.one(ensure, &[]).integer()), (1, 0));
    assert_eq!((found(db, "key"), found(db, "fox hen")), (vec![], vec![1, 2]));
}
