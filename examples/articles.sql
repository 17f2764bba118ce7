-- A small sample, written for Inlay. It loads into SQLite and PostgreSQL alike.
CREATE TABLE articles (
    id integer PRIMARY KEY,
    title text NOT NULL,
    topic text NOT NULL,
    body text NOT NULL
);

INSERT INTO articles (id, title, topic, body) VALUES
(1, 'The write-ahead log', 'databases', 'Postgres records each change in the write-ahead log before it touches a table. After a crash it replays the log from the last checkpoint.'),
(2, 'SQLite in WAL mode', 'databases', 'With a write ahead log, readers keep their snapshot while one writer appends. A checkpoint copies the logged pages back into the database file.'),
(3, 'The redo log in MySQL', 'databases', 'MySQL calls its write-ahead log the redo log. Unlike Postgres, it keeps old row versions apart, in an undo log.'),
(4, 'Why Postgres needs vacuum', 'databases', 'An update leaves the old row in place for older snapshots. Vacuum reclaims such rows once no running transaction can see them.'),
(5, 'Streaming replication', 'databases', 'A Postgres standby receives the write-ahead log over the network and replays it. Queries on the standby run a moment behind the primary.'),
(6, 'Choosing an index', 'databases', 'A B-tree finds rows by a whole value or a range. An inverted index finds rows by the words in them. Every index makes writing slower.'),
(7, 'Backups that restore', 'databases', 'A backup is only a hope until it has been restored. Keep a base backup and every log file since, and rehearse the recovery.'),
(8, 'Ranking with BM25', 'search', 'Rare words count for more than common ones, a repeated word counts a little less each time, and short documents beat long ones.'),
(9, 'Stemming', 'search', 'A stemmer reduces runs and running to run, so that a search for one finds the others. It knows rules, not words, and so misses ran.'),
(10, 'Phrases and positions', 'search', 'To find a phrase, an index must remember where each word stands. Positions often take more space than the rest of the index.'),
(11, 'Skipping ahead', 'search', 'To find the ten best rows, write down the best score in each block of the index, and skip every block that cannot beat the tenth.'),
(12, 'Sourdough for beginners', 'cooking', 'Feed the starter a day ahead. Mix flour, water and salt, let the dough rise overnight, and bake the bread in a very hot covered pot.'),
(13, 'Crème brûlée', 'cooking', 'Bake the custard slowly in a bath of water, chill it, and burn the sugar just before serving, as any café in Paris would.'),
(14, 'Yule log', 'cooking', 'Bake a thin sponge, roll it while warm, and fill it with chocolate cream. Drag a fork along the log to draw the bark.'),
(15, 'Flatbread in a pan', 'cooking', 'This bread needs no oven and no yeast. Knead flour with yoghurt, roll it thin, and cook it in a dry pan until it blisters.'),
(16, 'The red fox', 'nature', 'Red foxes live from the Arctic Circle to North Africa, and thrive in cities. A fox hunts mice by sound, even under snow.'),
(17, 'The Arctic fox', 'nature', 'This fox is white in winter and brown in summer. As the north warms, it is losing ground to its larger red cousin.'),
(18, 'Owls at night', 'nature', 'Soft-edged feathers let an owl fly in silence. A barn owl can catch a running mouse in the dark by hearing alone.'),
(19, 'Life in a fallen log', 'nature', 'Beetles, fungi and moss take decades to turn a log into soil. A hollow one may shelter a fox or a family of mice.'),
(20, 'A weekend in Łódź', 'travel', 'The red brick mills of Łódź now hold museums and cafés. Walk the length of Piotrkowska Street, then take a tram back.');
