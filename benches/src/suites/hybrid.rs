//! nDCG@10 on SciFact by words, by vectors, and by both.

use anyhow::{Result, ensure};
use inlay_tests::params;

use super::relevance::{self, ndcg};
use super::vectors::{array, blob, read_embeddings};
use crate::engines::{Engine, SqlStore};
use crate::report::Table;
use crate::workshop::Workshop;

pub fn run(shop: &Workshop) -> Result<Table> {
    let mut table = Table::new("SciFact, nDCG@10");
    let Some((data, folder)) = shop.options.data.as_ref().zip(shop.options.embeddings.as_ref())
    else {
        table.note("Not measured: pass `--data` and `--embeddings`.");
        return Ok(table);
    };
    let (passages, queries) = relevance::read(&data.join("relevance/scifact"))?;
    let passage_vectors = read_embeddings(&folder.join("scifact-docs.f32"))?;
    let query_vectors = read_embeddings(&folder.join("scifact-queries.f32"))?;
    ensure!(
        (passages.len(), queries.len()) == (passage_vectors.len(), query_vectors.len()),
        "each document and query needs an embedding, and each query a judgment"
    );
    for engine in shop.engines(Engine::is_inlay) {
        let store = SqlStore::load(
            shop,
            engine,
            &format!("hybrid_{}", crate::spelling(&engine)),
            &passages,
        )?;
        store.db.run("BEGIN; ALTER TABLE docs ADD embedding bytea");
        let mut update = store.prepare_write("UPDATE docs SET embedding = $1 WHERE id = $2")?;
        (1..)
            .zip(&passage_vectors)
            .try_for_each(|(id, vector)| update(params![blob(vector), id]))?;
        store.db.run("COMMIT");
        store.db.run(
            "SELECT inlay_create('docs_search', 'docs', 'title, body, embedding vector(384)')",
        );
        for (name, has_words, has_vector, is_approximate) in [
            ("words", true, false, false),
            ("vectors", false, true, false),
            ("vectors, approximate", false, true, true),
            ("both", true, true, false),
        ] {
            let gains = queries.iter().zip(&query_vectors).map(|(query, vector)| {
                let words = if has_words { query.words().web_syntax() } else { String::new() };
                let vector = if has_vector { array(vector) } else { "null".to_owned() };
                let options = format!(r#"{{"vector": {vector}, "approximate": {is_approximate}}}"#);
                let sql = "SELECT id FROM docs_search($1, $2) ORDER BY _score DESC LIMIT 10";
                ndcg(&store.db.integers(sql, params![words, options]), &query.grades)
            });
            table.row(name).set_samples(engine, gains.collect());
        }
    }
    Ok(table)
}
