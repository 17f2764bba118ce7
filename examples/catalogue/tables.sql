-- A library catalogue: each record is searched together with its holdings and its subjects.
-- Run this, then the view for your host, then index.sql.

CREATE TABLE records (
    id integer PRIMARY KEY,
    title text NOT NULL,
    author text,
    suppressed boolean NOT NULL DEFAULT false
);
CREATE TABLE holdings (
    id integer PRIMARY KEY,
    record_id integer NOT NULL,
    branch text NOT NULL,
    call_number text NOT NULL
);
CREATE TABLE subjects (id integer PRIMARY KEY, name text NOT NULL);
CREATE TABLE record_subjects (
    record_id integer NOT NULL,
    subject_id integer NOT NULL,
    PRIMARY KEY (record_id, subject_id)
);
-- Upkeep reads the view by key, and follows a subject to its records.
CREATE INDEX holdings_by_record ON holdings (record_id);
CREATE INDEX record_subjects_by_subject ON record_subjects (subject_id);

INSERT INTO records VALUES
    (1, 'The Voyage of the Beagle', 'Charles Darwin', false),
    (2, 'On the Origin of Species', 'Charles Darwin', false),
    (3, 'Silent Spring', 'Rachel Carson', false),
    (4, 'The Sea Around Us', 'Rachel Carson', false),
    (5, 'Moby-Dick', 'Herman Melville', false),
    (6, 'A Whaling Voyage (withdrawn)', NULL, true);
INSERT INTO holdings VALUES
    (1, 1, 'Central', 'QH11'),
    (2, 2, 'Central', 'QH365'),
    (3, 2, 'Harbour', 'QH365'),
    (4, 3, 'Hillside', 'QH545'),
    (5, 4, 'Harbour', 'GC21'),
    (6, 6, 'Harbour', 'G545');
INSERT INTO subjects VALUES (1, 'Evolution'), (2, 'Oceans'), (3, 'Pesticides');
INSERT INTO record_subjects VALUES (1, 1), (1, 2), (2, 1), (3, 3), (4, 2), (5, 2), (6, 2);
