CREATE TABLE articles (id integer PRIMARY KEY, title text, topic text, body text);

WITH RECURSIVE n(i) AS (SELECT 10 UNION ALL SELECT i + 1 FROM n WHERE i < 20000)
INSERT INTO articles
SELECT i, 'Note ' || i, 'topic' || (i % 7),
       'word' || (i % 311) || ' ' || substr('fox fox the red hen is running past an owl', 1 + i % 30) || ' rare' || (i * i % 4999)
FROM n;

INSERT INTO articles VALUES
    (1, 'М’ята перцева', 'рослини', 'Мʼята росте в саду біля хати. З неї роблять чай.'),
    (2, 'Київ', 'міста', 'Київ стоїть на Дніпрі, а м''ята росте на його схилах.'),
    (3, '<img src=x onerror="globalThis.ran = 1"> Markup', '<b>bold</b>', '<script>globalThis.ran = 1</script> markup &amp; <mark>more</mark>'),
    (4, NULL, NULL, 'Crème brûlée 北京');
