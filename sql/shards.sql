-- Searches a table that is partitioned over several servers with postgres_fdw, as if it were one.
-- Run this on every shard and on the server that has the partitioned table, after CREATE EXTENSION inlay.
--
-- postgres_fdw cannot call a function on another server, but it can insert into a view there and
-- return the row that a trigger makes. So a request is such an insert, which stores nothing. It also
-- keeps one snapshot of each server for a transaction, so statistics and rows agree.

BEGIN;

-- postgres_fdw's sessions search only pg_catalog. Each function below keeps this path.
SELECT pg_catalog.set_config('search_path', extnamespace::pg_catalog.regnamespace || ', pg_temp', true) AS search_path
FROM pg_catalog.pg_extension WHERE extname = 'inlay';

CREATE SCHEMA IF NOT EXISTS inlay_shards;
GRANT USAGE ON SCHEMA inlay_shards TO PUBLIC;

-- One partition's statistics, or with "top" its best rows. Runs with its caller's privileges.
CREATE OR REPLACE FUNCTION inlay_shards.answer(request jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET extra_float_digits = 3 SET DateStyle = ISO AS $$
DECLARE
    source regclass := format('%I.%I', request->>'schema', request->>'table');
    index text := format('%I.%I', request->>'schema', replace(request->>'index', '%s', request->>'table'));
    status record;
    key text;
    columns text[] := ARRAY(SELECT jsonb_array_elements_text(request->'columns'));
    hits jsonb;
BEGIN
    SELECT * INTO status FROM inlay_status(index);
    IF status.problem IS NOT NULL THEN
        RAISE 'shard %: %', source, status.problem;
    ELSIF to_regclass(status.source) IS DISTINCT FROM source THEN
        RAISE 'index % is not on the partition %; write %%s in its name for the partition''s', index, source;
    ELSIF NOT request ? 'top' THEN
        RETURN jsonb_build_object(
            'definition', jsonb_build_array(status.fields, status.options::jsonb - 'maintenance'),
            'key', ARRAY(SELECT array_position(columns, json_array_elements_text(status.options->'key'))),
            'statistics', inlay_statistics(index, request->>'query', request->'options'));
    END IF;
    SELECT string_agg(quote_ident(name), ', ') INTO key FROM json_array_elements_text(status.options->'key') AS name;
    EXECUTE format(
        'SELECT jsonb_agg(jsonb_build_object(''row'', ROW(%4$s)::text, ''score'', best._score))
         FROM (SELECT %1$s, _score FROM %2$s($1, $2) ORDER BY _score DESC LIMIT $3) AS best
         JOIN %3$s AS whole USING (%1$s)',
        key, index, source, (SELECT string_agg(format('whole.%I', name), ', ') FROM unnest(columns) AS name))
    INTO hits USING request->>'query', request->'options', (request->>'top')::bigint;
    RETURN coalesce(hits, '[]');
END $$;

CREATE OR REPLACE VIEW inlay_shards.requests AS SELECT NULL::jsonb AS request, NULL::jsonb AS answer WHERE false;
GRANT SELECT, INSERT ON inlay_shards.requests TO PUBLIC;

CREATE OR REPLACE FUNCTION inlay_shards.reply() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
    new.answer := inlay_shards.answer(new.request);
    RETURN new;
END $$;

CREATE OR REPLACE TRIGGER reply INSTEAD OF INSERT ON inlay_shards.requests
FOR EACH ROW EXECUTE FUNCTION inlay_shards.reply();

-- Where each partition's rows are, and what the table's columns are called there. The server is NULL for this one.
CREATE OR REPLACE FUNCTION inlay_shards.partitions(source regclass)
RETURNS TABLE (server name, schema text, "table" text, columns text[])
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT srvname,
        coalesce((SELECT option_value FROM pg_options_to_table(ftoptions) WHERE option_name = 'schema_name'), nspname),
        coalesce((SELECT option_value FROM pg_options_to_table(ftoptions) WHERE option_name = 'table_name'), relname),
        ARRAY(SELECT coalesce((SELECT option_value FROM pg_options_to_table(own.attfdwoptions) WHERE option_name = 'column_name'), attname)
              FROM pg_attribute AS shared JOIN pg_attribute AS own USING (attname)
              WHERE shared.attrelid = source AND own.attrelid = tree.relid AND shared.attnum > 0 AND NOT shared.attisdropped
              ORDER BY shared.attnum)
    FROM pg_partition_tree(source) AS tree
    JOIN pg_class ON pg_class.oid = tree.relid AND relkind <> 'p'
    JOIN pg_namespace ON pg_namespace.oid = relnamespace
    LEFT JOIN pg_foreign_table ON ftrelid = tree.relid
    LEFT JOIN pg_foreign_server ON pg_foreign_server.oid = ftserver
    ORDER BY tree.relid
$$;

-- The foreign table through which a server is asked.
CREATE OR REPLACE FUNCTION inlay_shards.line(server name) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path FROM CURRENT AS $$
    SELECT format('inlay_shards.%I', 'server_' || md5(server))
$$;

-- Makes those for a table's servers. Call it again after adding a server.
CREATE OR REPLACE PROCEDURE inlay_shards.connect(source regclass)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    server name;
BEGIN
    FOR server IN SELECT DISTINCT p.server FROM inlay_shards.partitions(source) AS p WHERE p.server IS NOT NULL LOOP
        CONTINUE WHEN to_regclass(inlay_shards.line(server)) IS NOT NULL;
        EXECUTE format(
            'CREATE FOREIGN TABLE %s (request jsonb, answer jsonb) SERVER %I
             OPTIONS (schema_name ''inlay_shards'', table_name ''requests'', updatable ''true'')',
            inlay_shards.line(server), server);
    END LOOP;
END $$;

-- The best rows of all partitions: inlay_shards.search(NULL::docs, 'docs_search', 'red fox').
CREATE OR REPLACE FUNCTION inlay_shards.search(
    source anyelement, index text, query text, top bigint DEFAULT 10, options jsonb DEFAULT '{}')
RETURNS TABLE (hit anyelement, _score double precision)
LANGUAGE plpgsql SET search_path FROM CURRENT SET extra_float_digits = 3 AS $$
DECLARE
    parent regclass := (SELECT typrelid FROM pg_type WHERE oid = pg_typeof(source));
    part record;
    ask text;
    asks text[];
    statistics text[];
    searches text[];
    hits text[];
    answers jsonb;
    key jsonb;
    definitions bigint;
BEGIN
    options := coalesce(options, '{}');
    IF NOT EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = parent) THEN
        RAISE '% is not a partitioned table; pass one as NULL::its_name', pg_typeof(source);
    ELSIF NOT has_table_privilege(parent, 'SELECT') OR row_security_active(parent) THEN
        RAISE insufficient_privilege USING MESSAGE = format(
            'searching the shards of %s needs SELECT on all of it, with no row-level security', parent);
    ELSIF options ? 'sort' THEN
        RAISE 'shards are merged by score; leave out the option "sort"';
    END IF;

    FOR part IN SELECT * FROM inlay_shards.partitions(parent) WITH ORDINALITY LOOP
        IF part.server IS NULL THEN
            ask := 'SELECT inlay_shards.answer(%s) AS answer';
        ELSIF to_regclass(inlay_shards.line(part.server)) IS NULL THEN
            RAISE 'server % is not connected; run CALL inlay_shards.connect(%)', part.server, quote_literal(parent);
        ELSE
            ask := 'INSERT INTO ' || inlay_shards.line(part.server) || ' (request) SELECT %s RETURNING answer';
        END IF;
        DECLARE
            request text := format('$1 || %L::jsonb', to_jsonb(part) - 'server');
        BEGIN
            asks := asks || format('statistics_%s AS (%s)', part.ordinality, format(ask, request));
            searches := searches || format('hits_%s AS (%s)', part.ordinality, format(ask, request || ' || (TABLE shared)'));
        END;
        statistics := statistics || format('TABLE statistics_%s', part.ordinality);
        hits := hits || format('TABLE hits_%s', part.ordinality);
    END LOOP;
    IF asks IS NULL THEN
        RETURN;
    END IF;

    -- One statement, so that a partition on this server is also read under one snapshot.
    EXECUTE format(
        'WITH %s, statistics AS (%s),
         shared AS (
             SELECT jsonb_build_object(''top'', $2, ''options'',
                 ($1->''options'') || jsonb_build_object(''statistics'', jsonb_agg(answer->''statistics'')))
             FROM statistics),
         %s
         SELECT (SELECT jsonb_agg(hit) FROM (%s) AS hits, jsonb_array_elements(answer) AS hit),
             (SELECT answer->''key'' FROM statistics LIMIT 1),
             (SELECT count(DISTINCT answer->''definition'') FROM statistics)',
        array_to_string(asks, ', '), array_to_string(statistics, ' UNION ALL '),
        array_to_string(searches, ', '), array_to_string(hits, ' UNION ALL '))
    INTO answers, key, definitions
    USING jsonb_build_object('index', index, 'query', query, 'options', options), top;
    IF key @> 'null' THEN
        RAISE 'the key of % has a column that % lacks; add it, or choose another key', index, parent;
    ELSIF definitions > 1 THEN
        RAISE 'the shards of % have different definitions of %; give them one with inlay_ensure', parent, index;
    END IF;

    RETURN QUERY EXECUTE format(
        'SELECT whole, score FROM (
             SELECT (hit->>''row'')::%s AS whole, (hit->>''score'')::double precision AS score
             FROM jsonb_array_elements($1) AS hit OFFSET 0) AS hits
         ORDER BY 2 DESC, %s LIMIT $2',
        parent,
        (SELECT string_agg(format('(whole).%I', attname) || CASE WHEN attcollation <> 0 THEN '::text COLLATE "C"' ELSE '' END,
                           ', ' ORDER BY place)
         FROM jsonb_array_elements_text(key) WITH ORDINALITY AS parts (number, place)
         JOIN (SELECT attname, attcollation, row_number() OVER (ORDER BY attnum)::text AS number
               FROM pg_attribute WHERE attrelid = parent AND attnum > 0 AND NOT attisdropped) AS columns USING (number)))
    USING answers, top;
END $$;

COMMENT ON FUNCTION inlay_shards.search IS 'The best rows of a sharded table, scored as one table';
COMMENT ON PROCEDURE inlay_shards.connect IS 'Readies the servers of a sharded table for inlay_shards.search';
COMMENT ON FUNCTION inlay_shards.answer IS 'One partition''s statistics, or its best rows';
COMMENT ON FUNCTION inlay_shards.reply IS 'Answers a request that another server inserts';
COMMENT ON FUNCTION inlay_shards.partitions IS 'Where the rows of each partition are';
COMMENT ON FUNCTION inlay_shards.line IS 'The foreign table through which a server is asked';

COMMIT;
