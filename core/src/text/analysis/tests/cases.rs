//! What people type, and what they expect it to find.

use super::{Analyzer, Language, finds, held_groups, indexed, misses};
use crate::text::analysis::{Rules, fold};

/// Checks rows of a query, the texts that it finds, and the texts that it does not.
#[track_caller]
fn check(rows: &[(&str, &[&str], &[&str])]) {
    for language in [Language::English, Language::None] {
        for &(query, found, missed) in rows {
            for text in found {
                assert!(finds(language, query, text), "{query:?} should find {text:?}");
            }
            for text in missed {
                assert!(misses(language, query, text), "{query:?} should not find {text:?}");
            }
        }
    }
}

#[test]
fn plain_words_give_one_token_each() {
    let text = "The (quick), \"BROWN\" fox—it's Ann’s; don't stop... at 42 rue Émile, м’ята!";
    let words = indexed(Analyzer::new(Language::English), text);
    let terms: Vec<&str> = words.iter().map(|(_, word)| word.term.as_str()).collect();
    assert_eq!(terms.join(" "), "the quick brown fox it ann dont stop at 42 rue emil мята");
    assert!(words.iter().map(|(ordinal, _)| *ordinal).eq(0..13));
}

#[test]
fn punctuation_and_compounds() {
    check(&[
        ("built-in", &["built-in oven", "built in", "built\u{2011}in"], &["in a built oven"]),
        ("lake.", &["lake"], &[]),
        ("(\"red", &["red"], &[]),
        ("std::vec", &["use std::vec"], &["vec of std"]),
        ("chart", &["chart.png"], &[]),
        ("cart", &["https://shop.example/cart?id=7"], &[]),
        ("size", &["max_size"], &[]),
        ("max_size", &["MAX_SIZE"], &["size max"]),
        ("--force", &["git push --force"], &[]),
        ("ann@corp.example", &["<ann@corp.example>"], &["ann and bob@corp.example"]),
        ("red,fox", &["fox is red"], &[]),
        ("red--fox", &["fox is red"], &[]),
        ("\"to be or not to be\"", &["To be, or not to be"], &["not to be or to be"]),
        ("acme", &["Acme™", "ACME®"], &[]),
        ("?!… © -", &[], &["?!… © -"]),
    ]);
}

#[test]
fn apostrophes() {
    check(&[
        ("o'clock", &["six o’clock", "o`clock", "o´clock", "oclock"], &["clock"]),
        ("м'ята", &["м’ята", "мʼята", "мята"], &[]),
        ("ята", &[], &["м’ята"]),
        ("ann", &["Ann's", "ANN’S", "'Ann'"], &[]),
        ("dont", &["don't"], &[]),
        ("don", &[], &["don't"]),
        ("shell", &[], &["she'll"]),
        ("brien", &["O'Brien's"], &[]),
        ("hawaii", &["Hawaiʻi"], &[]),
        ("ecole", &["l'école"], &[]),
    ]);
    assert!(finds(Language::French, "écoles", "l’école"));
    assert!(finds(Language::French, "éco*", "l’école"));
    assert!(finds(Language::Italian, "arte", "dell'arte"));
    assert!(finds(Language::Turkish, "izmir", "İzmir'de"));
    assert_eq!(held_groups(Language::French, "l'école", "une école"), [false, true]);
}

#[test]
fn numbers_and_versions() {
    check(&[
        ("3.11", &["python 3.11", "v3.11.2", "python3.11.", "３．１１"], &["3 of 11", "3, 11"]),
        ("3.11", &["3.11rc1"], &["3-11", "13.11", "3.110", "3.1"]),
        ("3.11.2", &["v3.11.2"], &["3.11 11.2", "3.11.3"]),
        ("11", &["3.11"], &[]),
        ("\"python 3.11 is out\"", &["Python 3.11 is out"], &["python 3.11.2 is out"]),
        ("192.168.0.1", &["http://192.168.0.1:80/"], &["192.168.1.0"]),
        ("\"1000 genomes\"", &["1,000 genomes"], &["1,000,000 genomes"]),
        ("1,000.50", &["$1000.50"], &["1000"]),
        ("200", &["100,200,300", "5,200,30"], &[]),
        ("35", &[], &["3,5", "3.5"]),
        ("2024", &["٢٠٢٤", "२०२४", "２０２４"], &[]),
    ]);
}

#[test]
fn identifiers_and_codes() {
    check(&[
        ("C#", &["C# jobs", "c♯", "Ｃ＃", "C#/.NET"], &["C++ jobs", "vitamin C", "F#"]),
        ("C++", &["C++ jobs", "C/C++", "c++17"], &["C# jobs", "vitamin C", "C+"]),
        ("c", &["C/C++"], &["C#", "C++"]),
        ("notepad", &["Notepad++"], &[]),
        ("html", &["parseHtmlString", "HTMLParser", "toHTML", "html5"], &["xhtml"]),
        ("parsehtmlstring", &["parseHtmlString"], &[]),
        ("parseHtmlString", &["parsehtmlstring"], &["html"]),
        ("\"call parsehtml now\"", &["call parseHtml now"], &[]),
        ("ls", &[], &["URLs"]),
        ("2040", &["XR-2040B", "XR2040"], &[]),
        ("xr-2040b", &["XR-2040B", "XR 2040B"], &["XR-2040C"]),
        ("mg", &["500mg", "1,000mg"], &[]),
        ("53", &[], &["p53", "9f53ab07c1"]),
        ("3fa", &[], &["3fae"]),
    ]);
}

#[test]
fn an_acronym_occurs_once_in_its_plural() {
    for acronym in ["PDF", "CPU", "URL", "API", "ID", "OS"] {
        let words = indexed(Analyzer::new(Language::English), &format!("two {acronym}s."));
        let own = indexed(Analyzer::new(Language::English), acronym).remove(0).1.term;
        assert_eq!(words.iter().filter(|(_, word)| word.term == own).count(), 1, "{acronym}");
    }
    assert!(misses(Language::English, "pdf", "PDFx"));
    for &language in Language::ALL {
        for (query, text) in
            [("pdf", "PDFs"), ("pdf", "listPDFs"), ("mp3", "MP3s"), ("url", "URLs")]
        {
            assert!(finds(language, query, text), "{language:?}: {text}");
        }
    }
}

#[test]
fn a_run_of_parts_finds_a_name() {
    check(&[
        ("iphone", &["iPhone15", "iPhone15Pro", "myIPhone"], &["iPad15"]),
        ("UserProfile", &["loadUserProfile", "loadUserProfileById"], &["userLoadProfile"]),
        ("xr2040", &["XR2040B"], &[]),
        ("httpserver", &["newHTTPServerConfig"], &[]),
        ("abcd", &["AbCdEf"], &["AbCdEfGhIjKlMnOpQrStUv"]),
    ]);
}

#[test]
fn signs_beside_words() {
    check(&[
        ("and", &["salt & pepper", "&", "R&D", "Ｑ＆Ａ"], &["a && b", "x&amp;y", "?a=b&c=d", "&x"]),
        ("&", &["salt and pepper"], &[]),
        ("\"salt and pepper\"", &["salt & pepper"], &["salt pepper"]),
        ("R&D", &["R&D", "r d"], &["d r"]),
        ("garden", &["#garden", "(＃Garden)", "page#garden", "#MyGarden"], &[]),
        ("#garden", &["garden", "#garden"], &[]),
        ("@ann", &["hi @ann", "Ann"], &[]),
    ]);
    assert!(finds(Language::French, "et", "sel & poivre"));
    let words = indexed(Analyzer::new(Language::English), "#Go, é@x ann@corp (@Ann) &#39; a & C#");
    let spellings: Vec<&str> = words.iter().map(|(_, word)| word.spelling.as_str()).collect();
    assert_eq!(spellings.join(" "), "#go é x ann corp @ann 39 a & c#");
}

#[test]
fn variants_within_a_script() {
    check(&[
        ("图书馆", &["圖書館"], &[]),
        ("臺灣", &["台湾", "台灣"], &[]),
        ("里面", &["裡面", "裏面"], &[]),
        ("ねこ", &["ネコ", "ﾈｺ"], &["ネゴ"]),
        ("درخت", &["درخت\u{200c}ها"], &[]),
        ("درختها", &["درخت\u{200c}ها"], &[]),
        ("خانه", &["خانۀ", "خانه\u{654}"], &[]),
        ("auf", &[], &["Auf\u{200c}lage"]),
        ("जरूर", &["ज\u{93c}रूर", "\u{95b}रूर"], &[]),
        ("हिंदी संबंध मां", &["हिन्दी सम्बन्ध माँ"], &[]),
        ("अंय", &[], &["अन्य"]),
        ("हिन*", &["हिन्दी"], &[]),
        ("അവൻ", &["അവന്\u{200d}"], &[]),
    ]);
}

#[test]
fn hebrew_and_arabic_prefix_letters() {
    check(&[
        ("שולחן", &["השולחן", "בשולחן", "וכשהשולחן", "מהשולחן", "הַשֻּׁולְחָן"], &["תשולחן"]),
        ("לחן", &[], &["שולחן"]),
        ("ים", &["הים"], &["מים"]),
        ("كتاب", &["الكتاب", "والكتاب", "بالكتاب", "للكتاب", "وكتاب", "لكتاب"], &[]),
        ("تاب", &[], &["كتاب"]),
    ]);
    for text in ["الكتاب", "والكتاب", "بالكتاب", "للكتاب", "وكتاب", "لكتاب", "فالكتاب"]
    {
        let words = indexed(Analyzer::new(Language::Arabic), text);
        assert_eq!(words.iter().filter(|(_, word)| word.term == "كتاب").count(), 1, "{text}");
    }
}

#[test]
fn prefixes_work_at_every_keystroke() {
    for text in [
        "ann@corp.example",
        "XR-2040B",
        "running theory",
        "o’clock Ann's",
        "v3.11.2rc1",
        "192.168.10.1",
        "1,000,000.25",
        "C++17 or C#",
        "parseHtmlString",
        "Łódź Straße ΟΔΟΣΗΜΑΝΣΗ",
        "我住在北京市",
        "データベースの設計",
        "ฉันกินข้าวผัดทุกวัน",
    ] {
        for (at, c) in text.char_indices() {
            let typed = &text[..at + c.len_utf8()];
            assert!(finds(Language::English, &format!("{typed}*"), text), "{typed:?}");
        }
    }
    check(&[("3.1*", &["3.11"], &["3 1", "3.21"]), ("ann@co*", &[], &["ann of corp"])]);
}

#[test]
fn scripts_without_spaces() {
    check(&[
        ("北京", &["我住在北京市"], &["北方的南京", "北，京"]),
        ("京", &["我住在北京市", "北京", "京"], &[]),
        ("東京都", &["東京都に住む"], &["京都と東京"]),
        ("会議", &["明日の会議"], &[]),
        ("rust", &["学习rust语言"], &[]),
        ("\"学习rust语言\"", &["我学习 Rust 语言"], &["语言rust学习"]),
        ("文字", &["\u{2f42}字"], &[]),
        ("データベース", &["分散データベース設計", "ﾃﾞｰﾀﾍﾞｰｽ"], &["ニュース", "データ"]),
        ("かき", &[], &["かぎ", "かき\u{3099}"]),
        ("서울", &["서울에서", "\u{1109}\u{1165}\u{110b}\u{116e}\u{11af}은"], &["울서"]),
        ("กิน", &["ฉันกินข้าว"], &["กัน"]),
        ("ข้าวผัด", &["กินข้าว\u{200b}ผัดกุ้ง"], &["ข้าวสวย", "ดาว"]),
        ("ລາວ", &["ພາສາລາວ"], &[]),
        ("ខ្មែរ", &["ភាសាខ្មែរ"], &[]),
        ("မြန်မာ", &["မြန်မာစာ"], &[]),
    ]);
}

#[test]
fn a_long_query_without_spaces_matches_more_of_a_closer_text() {
    for (query, texts) in [
        ("北京明天的天气预报", ["上海很大", "我住在北京", "天气预报说北京明天有雨"]),
        ("ฉันชอบกินข้าวผัดกุ้ง", ["ดาวสวย", "ร้านข้าวผัด", "เขาชอบกินข้าวผัดกุ้งมาก"]),
    ] {
        let held = texts.map(|text| {
            held_groups(Language::None, query, text).into_iter().filter(|&held| held).count()
        });
        assert!(held[0] == 0 && held[0] < held[1] && held[1] < held[2], "{query}: {held:?}");
    }
}

#[test]
fn case_accents_and_compatibility_forms() {
    check(&[
        ("lodz", &["Łódź"], &[]),
        ("αθηνα", &["Αθήνα", "ΑΘΗΝΑ", "Ἀθηνᾶ"], &[]),
        ("οδος", &["ΟΔΟΣ"], &[]),
        ("fuss", &["Fuß", "FUẞ"], &[]),
        ("izmir", &["İZMİR"], &[]),
        ("ılık", &["ILIK"], &[]),
        ("e\u{301}cole", &["École"], &[]),
        ("viet oeuvre soren", &["Việt œuvre Søren"], &[]),
        ("office h2o 5kg bold", &["oﬃce H₂O 5㎏ 𝐁𝐨𝐥𝐝"], &[]),
        ("мій", &["МІЙ", "міи\u{306}"], &["міи"]),
        ("їх", &[], &["іх"]),
        ("елка замок", &["Ёлка за\u{301}мок"], &[]),
        ("दिन", &["दिन"], &["दान"]),
        ("שלום", &["שָׁלוֹם"], &[]),
        ("احمد كتاب", &["أَحْمَد کتـــاب"], &[]),
    ]);
    assert_eq!(fold("  Côte d’Ivoire\u{a0}(CI)"), "  cote d'ivoire (ci)");
}

#[test]
fn invisible_characters_and_emoji() {
    check(&[
        ("database", &["data\u{ad}base", "\u{feff}data\u{200d}base", "data\u{200b}base"], &[]),
        ("fox", &["red\u{200b}fox", "red\u{a0}fox", "red\0fox", "\u{202b}fox\u{202c}"], &[]),
        ("👍", &["good👍🏽job", "👍👍"], &["👎"]),
        ("job", &["good👍🏽job"], &[]),
        ("❤", &["❤\u{fe0f}"], &[]),
        ("🇺🇦", &["🇵🇱🇺🇦"], &["🇦🇺🇦🇹"]),
    ]);
}

#[test]
fn long_words_stay_distinct_and_findable() {
    let long = "é".repeat(200);
    let (one, other) = (format!("{long}x"), format!("{long}y"));
    check(&[(&one, &[&one.to_uppercase(), &fold(&one)], &[&other]), ("eee*", &[&one], &[])]);
}

#[test]
fn completion_shows_words_as_written() {
    let words = indexed(Analyzer::new(Language::English), "E\u{301}co\u{ad}les ΟΔΟΣ İZMİR Fuß");
    let spellings: Vec<&str> = words.iter().map(|(_, word)| word.spelling.as_str()).collect();
    assert_eq!(spellings, ["écoles", "οδος", "izmir", "fuß"]);
}

#[test]
fn inflected_forms_find_each_other() {
    for (name, families) in [
        ("english", "run runs running, cat cat's cats'"),
        ("arabic", "كتاب الكتاب بالكتاب, معلم المعلمون"),
        ("danish", "hus huset husene, bøger bøgerne"),
        ("dutch", "boek boeken, mogelijkheid mogelijkheden"),
        ("finnish", "talo talossa taloissa, kylä kylässä kylästä"),
        ("french", "cheval chevaux, aimer aimé aimée aimées, premier première"),
        ("german", "Haus Häuser Häusern Haeuser, neue neuen, Müller Mueller Muller"),
        ("greek", "άνθρωπος ανθρώπου ΑΝΘΡΩΠΟΙ"),
        ("hungarian", "ház házak házban házból, szék székről"),
        ("italian", "libro libri, numero numeri, parlare parlato"),
        ("norwegian", "bil bilen bilene"),
        ("portuguese", "livro livros, informação informações"),
        ("romanian", "copil copilul copilului, lucrează lucrăm"),
        ("russian", "книга книги книгами, ёлка елки"),
        (
            "spanish",
            "canción canciones, información informaciones, correr corría corrió, edificio edificios",
        ),
        ("swedish", "flicka flickor flickorna"),
        ("tamil", "மாணவர் மாணவர்கள்"),
        ("turkish", "kitap kitaplar kitapları KİTAPLARIN, göz gözler gözlerde"),
        ("ukrainian", "книга книги книгою, український українська українських"),
    ] {
        let language = Language::from_name(name).unwrap();
        for family in families.split(", ") {
            let words = indexed(Analyzer::new(language), family);
            let terms: Vec<&str> = words.iter().map(|(_, word)| word.term.as_str()).collect();
            assert!(terms.iter().all(|term| *term == terms[0]), "{family}: {terms:?}");
        }
    }
    assert!(misses(Language::None, "run", "running"));
}

#[test]
fn stop_words_go_by_the_language() {
    for (name, stop_words, others) in [
        ("english", "The of AND don’t it's", "leak roof der thé"),
        ("french", "le été ete mais", "maïs the"),
        ("german", "der für fur DASS daß", "schön Haus"),
        ("turkish", "ve nasıl NASIL", "kitap"),
        ("ukrainian", "із але та", "книга"),
        ("none", "", "the der"),
    ] {
        let analyzer = Analyzer::new(Language::from_name(name).unwrap());
        for (text, expected) in [(stop_words, true), (others, false)] {
            for (_, word) in indexed(analyzer, text) {
                assert_eq!(analyzer.is_stop_word(&word), expected, "{name}: {word:?}");
            }
        }
    }
}

#[test]
fn languages_that_disagree_on_apostrophes_part_only_elided_words() {
    let analyzer =
        Analyzer::of_index(Language::English, Language::ALL.iter().copied(), Rules::CURRENT);
    let text = "L’École qu'hier dell'arte don't all's O'Brien м’ята İzmir'de";
    for &language in Language::ALL {
        let tokens = analyzer.in_language(language).query_groups(text).concat();
        let words: Vec<&str> = tokens.iter().map(|token| &text[token.start..token.end]).collect();
        assert_eq!(words.join(" "), "L École qu hier dell arte don't all's O'Brien м’ята İzmir'de");
    }
}

#[test]
fn languages_go_by_their_names() {
    for &language in Language::ALL {
        assert_eq!(Language::from_name(&language.name().to_uppercase()), Ok(language));
        assert_eq!(serde_json::to_value(language).unwrap(), language.name());
    }
    for (tag, name) in [("de", "german"), (" PT-br ", "portuguese"), ("nb_NO", "norwegian")] {
        assert_eq!(Language::from_name(tag).map(Language::name), Ok(name));
    }
    let message = Language::from_name("ukranian").unwrap_err().to_string();
    assert_eq!(message, "unknown language \"ukranian\"; did you mean \"ukrainian\"?");
}
