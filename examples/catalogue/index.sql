-- Suppressed records stay out. Each table behind the view says how its rows lead to records.
SELECT inlay_create('catalogue_search', 'catalogue', 'title^3, author, shelves, topics, copies value', '{
    "key": "id",
    "where": "NOT suppressed",
    "watch": {
        "records": "id",
        "holdings": "record_id",
        "record_subjects": "record_id",
        "subjects": "SELECT record_id FROM record_subjects WHERE subject_id = :id"
    }
}');
