-- Run by `make demo`, in the sqlite3 shell with Inlay loaded.
.read examples/articles.sql
.read examples/people.sql
.mode box
.echo on

-- Index two columns. A word in the title counts three times.
SELECT inlay_create('articles_search', 'articles', 'title^3, body') AS created;

-- Any of the words, best rows first. "baking" also finds "bake".
SELECT id, title, round(_score, 2) AS score
FROM articles_search('baking bread') ORDER BY _score DESC LIMIT 3;

-- A required word, a phrase, and a word to leave out.
SELECT id, title, round(_score, 2) AS score
FROM articles_search('+postgres "write ahead" log -mysql') ORDER BY _score DESC LIMIT 3;

-- Case and accents do not matter.
SELECT id, title FROM articles_search('CREME lodz') ORDER BY _score DESC;

-- A search is a table: join it and filter it.
SELECT a.id, a.title, a.topic
FROM articles_search('log') s JOIN articles a ON a.id = s.id
WHERE a.topic <> 'databases' ORDER BY s._score DESC LIMIT 3;

-- Triggers keep the index current, inside your transaction.
BEGIN;
INSERT INTO articles VALUES (21, 'The snowy owl', 'nature', 'An owl that hunts by day.');
SELECT id, title FROM articles_search('owls') ORDER BY _score DESC;
ROLLBACK;
SELECT inlay_count('articles_search', 'owls') AS owls_after_rollback;

-- Value fields hold whole values: for completion, filters, sorting and facets.
SELECT inlay_create('people_search', 'people', 'about, name value, country value, tags value, rate value') AS created;

-- Complete what someone types, commonest first, with the keys of the first rows.
SELECT field, value, count, keys FROM inlay_complete('people_search', 'ge');

-- From any word of a value, and out of JSON arrays.
SELECT field, value, count, keys FROM inlay_complete('people_search', 'dell')
UNION ALL SELECT field, value, count, keys FROM inlay_complete('people_search', 'bak');

-- Filter and sort inside the index, and count a field's values over all matches.
SELECT name, rate FROM people_search('bread', '{"filter": {"rate": {"$gt": 50}}, "sort": "-rate"}');
SELECT value, count FROM inlay_facets('people_search', 'bake', 'country');
