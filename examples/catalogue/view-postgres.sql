-- One row for each record. An ORDER BY keeps each list the same from one reading to the next.
CREATE VIEW catalogue AS
SELECT r.id, r.title, r.author, r.suppressed,
    (SELECT string_agg(branch || ' ' || call_number, '; ' ORDER BY id)
     FROM holdings WHERE record_id = r.id) AS shelves,
    (SELECT count(*) FROM holdings WHERE record_id = r.id) AS copies,
    (SELECT string_agg(name, '; ' ORDER BY name)
     FROM subjects JOIN record_subjects ON subject_id = subjects.id
     WHERE record_id = r.id) AS topics
FROM records AS r;
