-- A small shop, written for Inlay. It loads into SQLite and PostgreSQL alike.
CREATE TABLE products (
    id integer PRIMARY KEY,
    name text NOT NULL,
    about text,
    model text,
    brand text,
    colour text,
    price numeric,
    added date,
    url text
);

INSERT INTO products (id, name, about, model, brand, colour, price, added, url) VALUES
(1, 'Trail shoe', 'A light running shoe for rough paths', 'T1', 'Nordlys', 'red', 89.9, '2024-01-15', '/trail-red'),
(2, 'Trail shoe', 'A light running shoe for rough paths', 'T1', 'Nordlys', 'blue', 89.9, '2024-01-20', '/trail-blue'),
(3, 'Road shoe', 'A cushioned shoe for long runs', 'R2', 'Vélo Bleu', 'blue', 120, '2024-03-02', '/road-blue'),
(4, 'Shoe brush', 'Horsehair, for leather', 'B1', 'Nordlys', 'brown', 7.5, '2024-03-18', '/brush'),
(5, 'Running socks', 'Two pairs that fit any shoe', 'S1', 'Vélo Bleu', 'red', 12, '2024-04-05', '/socks'),
(6, 'Rain jacket', 'Folds into its own pocket', 'J4', 'Nordlys', 'red', 149, '2024-04-11', '/jacket');
