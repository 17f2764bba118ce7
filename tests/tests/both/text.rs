//! Text that breaks other engines, from the table to the answer.

use inlay_tests::{Db, on_both_hosts};

use crate::support::{docs, found, insert};

/// A query, rows that it finds, and rows that it does not.
const CASES: &[(&str, &[&str], &[&str])] = &[
    ("o'clock", &["six o’clock"], &[]),
    ("built-in", &["built-in oven"], &[]),
    ("lake.", &["lake"], &[]),
    ("std::vec", &["use std::vec"], &[]),
    ("(\"red", &["red"], &[]),
    ("3.11", &["python 3.11"], &["3 of 11"]),
    ("C#", &["C# jobs"], &["C++ jobs", "vitamin C"]),
    ("C++", &["C++ jobs"], &["C# jobs", "vitamin C"]),
    ("chart", &["chart.png"], &[]),
    ("cart", &["https://shop.example/cart?id=7"], &[]),
    ("size", &["max_size"], &[]),
    ("html", &["parseHtmlString"], &[]),
    ("parsehtmlstring", &["parseHtmlString"], &[]),
    ("--force", &["git push --force"], &[]),
    ("\"to be or not to be\"", &["To be, or not to be"], &["not to be or to be"]),
    ("北京", &["我住在北京市"], &["北方的南京"]),
    ("会議", &["明日の会議"], &[]),
    ("rust", &["学习rust语言"], &[]),
    ("lodz", &["Łódź"], &[]),
    ("αθηνα", &["Αθήνα"], &[]),
    ("fuss", &["Fuß"], &[]),
    ("izmir", &["İZMİR"], &[]),
    ("ılık", &["ILIK"], &[]),
    ("e\u{301}cole", &["École"], &[]),
    ("м'ята", &["м’ята", "мʼята"], &[]),
    ("мій", &["МІЙ"], &["міи"]),
    ("दिन", &["दिन"], &["दान"]),
    ("กิน", &["ฉันกินข้าว"], &["กัน"]),
];

on_both_hosts! {
    fn each_query_finds_its_rows_in_the_queue_and_in_a_segment(db: &Db) {
        docs(db, &[]);
        for &(query, matching, others) in CASES {
            db.run("DELETE FROM docs");
            (1..).zip(matching.iter().chain(others)).for_each(|(id, body)| insert(db, id, body));
            let ids: Vec<i64> = (1..=matching.len() as i64).collect();
            assert_eq!(found(db, query), ids, "{query}");
            db.run("SELECT inlay_optimize('docs_search')");
            assert_eq!(found(db, query), ids, "{query}");
        }
    }

    fn a_phrase_does_not_cross_fields(db: &Db) {
        docs(db, &[]);
        db.run("INSERT INTO docs VALUES (1, 'deep red', 'fox trot'), (2, 'red', 'a fox')");
        assert_eq!(found(db, "\"red fox\""), [0; 0]);
        assert_eq!(found(db, "\"trot deep\""), [0; 0]);
        assert_eq!(found(db, "+red +fox"), [1, 2]);
    }
}
