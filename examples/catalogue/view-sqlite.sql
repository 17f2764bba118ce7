-- One row for each record. An ORDER BY keeps each list the same from one reading to the next.
CREATE VIEW catalogue AS
SELECT r.id, r.title, r.author, r.suppressed,
    (SELECT group_concat(h.branch || ' ' || h.call_number, '; ')
     FROM (SELECT * FROM holdings WHERE record_id = r.id ORDER BY id) AS h) AS shelves,
    (SELECT count(*) FROM holdings WHERE record_id = r.id) AS copies,
    (SELECT group_concat(s.name, '; ')
     FROM (SELECT name FROM subjects JOIN record_subjects ON subject_id = subjects.id
           WHERE record_id = r.id ORDER BY name) AS s) AS topics
FROM records AS r;
