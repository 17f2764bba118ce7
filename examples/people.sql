-- A small sample of value fields, written for Inlay. It loads into SQLite and PostgreSQL alike.
CREATE TABLE people (
    id integer PRIMARY KEY,
    name text NOT NULL,
    country text,
    tags text,
    rate numeric,
    joined date,
    about text
);

INSERT INTO people (id, name, country, tags, rate, joined, about) VALUES
(1, 'Colin Dellow', 'Canada', '["baking", "maps"]', 90, '2021-03-01', 'Draws maps and bakes bread'),
(2, 'Anke Müller', 'Germany', '["baking", "cycling"]', 75.5, '2023-11-20', 'Bakes rye bread by bicycle power'),
(3, 'Jonas Weber', 'Germany', '["cycling"]', 120, '2022-06-15', 'Builds bicycles'),
(4, 'Mira Schäfer', 'Germany', '["baking", "chess"]', NULL, '2024-01-09', 'Teaches baking and chess'),
(5, 'Nino Beridze', 'Georgia', '["maps"]', 60, '2024-05-30', 'Maps mountain trails'),
(6, 'Rosa Quispe', 'Peru', '[]', 45, '2020-09-12', 'Bakes bread at altitude'),
(7, 'Awa Koné', 'Côte d’Ivoire', NULL, 80, '2023-02-03', 'Grows cocoa');
