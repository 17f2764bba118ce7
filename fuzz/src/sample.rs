//! A small index that has every structure of the format.

use fastrand::Rng;
use inlay_core::definition::ColumnType;
use inlay_core::host::Access;
use inlay_core::sql::Database;
use inlay_core::{Hit, Key, Result, SearchRequest, Tuning, Value};
use inlay_memory::Memory;

pub const INDEX: &str = "docs_search";

const WORDS: [&str; 16] = [
    "the",
    "fox",
    "foxes",
    "red",
    "running",
    "runs",
    "Crème",
    "brûlée",
    "北京市",
    "parseHtml",
    "3.11",
    "C++",
    "built-in",
    "м’ята",
    "colour",
    "o'clock",
];

pub struct Sample {
    pub memory: Memory,
    has_text_keys: bool,
}

impl Sample {
    /// `rows` rows, then writes that leave deletions, several segments, a merge and a queue.
    pub fn new(rows: i64, has_text_keys: bool, detail: &str) -> Self {
        let memory = Memory::new(Tuning { flush_rows: 4, merge_step: 200, ..Tuning::default() });
        let (sample, mut rng) = (Self { memory, has_text_keys }, Rng::with_seed(1));
        let key_type = if has_text_keys { ColumnType::Text } else { ColumnType::Integer };
        sample.memory.create_table(
            "docs",
            &[("id", key_type)],
            &["title", "body", "tags", "point", "doc"],
        );
        (0..rows).for_each(|number| sample.put_random(number, &mut rng));
        let fields = "title^3, body, title value, tags value, title substring, point vector(3), \
                      doc json value";
        let options = format!(r#"{{"detail": "{detail}"}}"#);
        sample.call("inlay_create", &["docs".into(), fields.into(), options.into()]).unwrap();
        for changed in [rows / 5, rows / 20, rows / 20, 4, 4, 2] {
            (0..changed).for_each(|_| sample.put_random(rng.i64(0..rows), &mut rng));
            sample.memory.commit().unwrap();
        }
        sample
    }

    /// Another connection, which has cached nothing.
    pub fn connect(&self) -> Self {
        Self { memory: self.memory.connect(), ..*self }
    }

    pub fn key(&self, number: i64) -> Value<'static> {
        if self.has_text_keys {
            format!("key {number}").into()
        } else {
            (3 * number + number % 2).into()
        }
    }

    pub fn put_random(&self, number: i64, rng: &mut Rng) {
        let mut text = |most: usize| {
            let word = |_| match rng.usize(..WORDS.len() + 2) {
                at if at < WORDS.len() => WORDS[rng.usize(..=at)].to_owned(),
                _ => format!("rare{}", rng.u8(..60)),
            };
            (0..1 + number as usize % most).map(word).collect::<Vec<_>>().join(" ")
        };
        let (title, body) = (text(2), text(7));
        let tags = match number % 50 {
            0 => "wide ".repeat(60) + &title,
            1 => "2024-03-01".to_owned(),
            _ => format!("[{}, \"{}\"]", number % 7, WORDS[number as usize % 5]),
        };
        self.put(number, [&title, &body, &tags]);
    }

    pub fn put(&self, number: i64, fields: [&str; 3]) {
        let point = format!("[{}, {}, 1]", number % 13, number % 5);
        let doc = serde_json::json!({"n": [number % 9, 4], "of": {"tags": fields[2]}}).to_string();
        let values =
            fields.into_iter().chain([&*point, &doc]).map(|text| text.to_owned().into()).collect();
        self.memory.write("docs", &Key::new(&[self.key(number)]), Some(values));
    }

    /// Calls a function whose first argument is the index.
    pub fn call(
        &self,
        function: &str,
        arguments: &[Value<'_>],
    ) -> Result<Vec<Vec<Value<'static>>>> {
        self.memory.call(function, &[&[INDEX.into()], arguments].concat())
    }

    pub fn search(&self, query: &str, options: &str, limit: usize) -> Result<Vec<Hit>> {
        let request = SearchRequest {
            query: Some(query),
            options: Some(options),
            ..SearchRequest::default()
        };
        self.memory.open(INDEX, Access::Read)?.search(request)?.take(limit).collect()
    }
}
