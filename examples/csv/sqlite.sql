-- From a CSV file to a search, in the sqlite3 shell. After `make sqlite`, in this folder:
--
--     sqlite3 -cmd '.load ../../dist/inlay' books.db < sqlite.sql
.bail on
.headers on

-- .import appends to a table that exists, so a second run must fail as a whole.
BEGIN;

-- The first line names the columns. All are text, and none is a key: the index uses the rowid.
-- For semicolons or tabs, change the separator.
.mode csv
.separator ,
.import books.csv books
.mode list

-- An empty cell is '', and a year must be a number to sort as one.
SELECT inlay_create('books_search', 'books',
    'title^3, author, about,
     (nullif(author, '''')) AS writer value, (CAST(nullif(year, '''') AS integer)) AS published value') AS indexed;

-- A blank line of the file has become a row.
DELETE FROM books WHERE trim(title) = '' AND ifnull(about, '') = '';
COMMIT;

SELECT title FROM books_search('whale sea') ORDER BY _score DESC LIMIT 3;

SELECT title, published FROM books_search('ship') WHERE published > 1860 ORDER BY _score DESC;

SELECT value, count FROM inlay_complete('books_search', 'stev');

-- The index follows the table.
INSERT INTO books (title, author, year, about)
VALUES ('Typhoon', 'Joseph Conrad', '1902', 'A captain steers his ship through a storm.');
SELECT title FROM books_search('storms');
