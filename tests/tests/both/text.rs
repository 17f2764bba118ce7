//! Text that breaks other engines, from the table to the answer.

use inlay_tests::{Db, on_both_hosts, params};

use crate::support::{TABLE, docs, found, insert};

/// A query, rows that it finds, and rows that it does not.
const CASES: &[(&str, &[&str], &[&str])] = &[
    ("o'clock", &["six o’clock"], &[]),
    ("built-in", &["built in"], &["in a built oven"]),
    ("password-reset", &["password reset", "Reset your password", "passwordreset"], &["password"]),
    ("how-to-reset-passwords", &["password reset"], &["how to reset"]),
    ("wine/red", &["red wine"], &["white wine", "red hat"]),
    (
        "salt&pepper",
        &["salt and pepper", "salt & pepper", "pepper, salt", "Salt&Pepper"],
        &["salt"],
    ),
    ("pump -heat-pump", &["a pump for heat"], &["heat pump"]),
    ("\"wine/red\"", &["wine, red"], &["red wine"]),
    ("max_size", &["max size"], &["size max"]),
    ("xr-2040", &["XR 2040"], &["2040 XR"]),
    ("r&d", &["R&D", "R & D", "R and D"], &["D and R"]),
    ("att", &["the AT&T store", "AT&T-owned shops"], &["stop at t", "see ?a=at&t=1"]),
    (
        "3.5mm",
        &["a 3.5 mm jack", "a 3.5mm jack", "a 3.5-mm jack"],
        &["35mm film", "3.5 cm or 5 mm"],
    ),
    ("libglib2.0dev", &["libglib2.0-dev"], &["libglib2.1-dev"]),
    ("libsdlimage1.2", &["libsdl-image1.2"], &["libsdl-image"]),
    ("gir1.2glib-2.0", &["gir1.2-glib-2.0"], &["gir1.2-pango-1.0"]),
    ("35mm", &["a 35 mm film"], &["a 3.5mm jack", "a 3.5-mm jack"]),
    ("usb3.0", &["a USB 3.0 hub", "a USB3.0 hub"], &["a USB 30 hub"]),
    ("email", &["Ihre E-Mail-Adresse", "Ihre Firmen-E-Mail"], &["Ihre Mail-Adresse"]),
    ("usbc", &["ein USB-C-Kabel"], &["ein USB-A-Kabel"]),
    ("pdfs", &["a PDF", "PDFs", "pdf"], &[]),
    ("gpus", &["a GPU"], &[]),
    ("dvd", &["two dvds"], &[]),
    ("mp3s", &["an MP3"], &[]),
    ("https", &["HTTPS"], &["HTTP"]),
    ("gp", &["a GP", "GPs"], &["GPS"]),
    ("plus", &["plus"], &["PLU"]),
    ("サーバー", &["サーバ", "サーバー", "サーバの設定"], &["サービス"]),
    ("+サーバー管理", &["サーバ管理", "サーバー管理"], &["サーバ"]),
    ("+サーバ管理", &["サーバ管理", "サーバー管理"], &["サーバ"]),
    ("+アプリケーションサーバー", &["アプリケーションサーバ"], &["アプリケーション"]),
    ("カレー", &["カレー"], &["カレンダー"]),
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
    ("ann@co*", &["ann@corp.example"], &["ann@example.com"]),
    ("XR-2040*", &["XR-2040B"], &["XR-2041"]),
    ("runni*", &["running"], &["run"]),
    ("the*", &["theory"], &[]),
    ("happy*", &["happy"], &["happiness"]),
    ("dyi*", &["dying"], &["die"]),
    ("ŁÓD*", &["Lodz"], &[]),
    ("京", &["我住在北京市"], &["北方"]),
    ("서울", &["서울에서"], &[]),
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
    ("же", &["ж\u{336}е\u{336}"], &[]),
    ("мій", &["МІЙ"], &["міи"]),
    ("दिन", &["दिन"], &["दान"]),
    ("กิน", &["ฉันกินข้าว"], &["กัน"]),
    ("iphone", &["iPhone15"], &["iPad15"]),
    ("UserProfile", &["loadUserProfile"], &["loadProfile"]),
    ("pdf", &["PDFs"], &[]),
    ("+salt +and +pepper", &["salt & pepper", "salt and pepper"], &["salt, pepper"]),
    ("+salt +& +pepper", &["salt & pepper", "salt and pepper"], &["salt, pepper"]),
    ("garden", &["#garden", "garden"], &[]),
    ("@ann", &["@ann", "Ann"], &[]),
    ("图书馆", &["圖書館", "图书馆"], &["图馆"]),
    ("ねこ", &["ネコ", "ねこ"], &["ねご"]),
    ("درخت", &["درخت\u{200c}ها"], &[]),
    ("שולחן", &["השולחן", "ובשולחן"], &["לחן"]),
    ("كتاب", &["الكتاب", "والكتاب"], &["تاب"]),
    ("जरूर", &["ज\u{93c}रूर"], &[]),
    ("हिंदी", &["हिन्दी"], &[]),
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

    fn a_word_is_completed_from_any_of_its_variants(db: &Db) {
        docs(db, &["圖書", "ネコ", "ज\u{93c}रूर", "#garden"]);
        for (typed, word) in [("图书", "圖書"), ("圖書", "圖書"), ("ネコ", "ネコ"), ("ज\u{93c}र", "ज\u{93c}रूर"), ("gar", "#garden")] {
            let words = db.lines("SELECT value FROM inlay_complete('docs_search', $1)", params![typed]);
            assert_eq!(words, [word], "{typed}");
        }
    }

    fn ukrainian_forms_find_each_other(db: &Db) {
        db.run(TABLE);
        db.run(r#"SELECT inlay_create('docs_search', 'docs', 'body', '{"language": "ukrainian"}')"#);
        let words = [
            ["мова", "мовою", "Мовами"],
            ["країна", "країні", "КРАЇНУ"],
            ["український", "української", "українська"],
            ["читати", "читала", "читає"],
            ["комп'ютер", "комп’ютера", "компʼютери"],
        ];
        (0..).zip(words.as_flattened()).for_each(|(id, form)| insert(db, id, form));
        for (id, form) in (0..).zip(words.as_flattened()) {
            assert_eq!(found(db, form), [0, 1, 2].map(|other| id / 3 * 3 + other), "{form}");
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
