-- Rows that are hard to show, to follow examples/articles.sql.
INSERT INTO articles VALUES
    (21, 'М’ята перцева', 'рослини', 'Мʼята росте в саду біля хати. З неї роблять чай.'),
    (22, 'Київ', 'міста', 'Київ стоїть на Дніпрі, а м''ята росте на його схилах.'),
    (23, '<img src=x onerror="globalThis.ran = 1"> Markup', '<b>bold</b>',
     '<script>globalThis.ran = 1</script> markup &amp; <mark>more</mark>' || replace(hex(zeroblob(30)), '00', ' <i>')),
    (24, 'Packages', 'travel', 'A package holiday on the Donaudampfschifffahrtselektrizitaetenhauptbetriebswerkbauunterbeamtengesellschaft.');
