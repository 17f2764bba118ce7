-- Searches a table that is partitioned over several servers with postgres_fdw, as if it were one.
-- Run this on every shard and on the server that has the partitioned table, after CREATE EXTENSION inlay.
--
-- postgres_fdw cannot call a function on another server, but it can read a view there, and sends its
-- conditions along. So a request is SELECT answer FROM requests WHERE request = '…'. It also keeps one
-- snapshot of each server for a transaction, so the answers to successive requests agree.

BEGIN;
SET LOCAL client_min_messages = warning;

-- postgres_fdw's sessions search only pg_catalog. Each function below keeps this path.
SELECT pg_catalog.set_config('search_path', extnamespace::pg_catalog.regnamespace || ', pg_temp', true) AS search_path
FROM pg_catalog.pg_extension WHERE extname = 'inlay';

CREATE SCHEMA IF NOT EXISTS inlay_shards;
GRANT USAGE ON SCHEMA inlay_shards TO PUBLIC;

-- One partition's statistics; with "top" its best rows; with "question" its part of a page.
-- Runs with its caller's privileges.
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
    ELSIF request ? 'question' THEN
        RETURN to_jsonb(inlay_shard(
            index, request->>'query', request->>'question', (request->>'shard')::integer, request->'options')::text);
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

-- A view cannot see the condition on it, but postgres_fdw reads through a cursor, whose text the session
-- can see. This offers the quoted part of each open cursor as a request, and the condition picks its own.
-- A request is in hexadecimal, so it has no quotes itself.
CREATE OR REPLACE VIEW inlay_shards.requests AS
SELECT request, inlay_shards.answer(convert_from(decode(request #>> '{}', 'hex'), 'UTF8')::jsonb) AS answer
FROM (SELECT DISTINCT to_jsonb(split_part(statement, '"', 2)) AS request FROM pg_cursors) AS offered;
GRANT SELECT ON inlay_shards.requests TO PUBLIC;

-- An earlier script answered from a trigger on that view.
DROP FUNCTION IF EXISTS inlay_shards.reply() CASCADE;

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
    line text;
BEGIN
    FOR server IN SELECT DISTINCT p.server FROM inlay_shards.partitions(source) AS p WHERE p.server IS NOT NULL LOOP
        line := inlay_shards.line(server);
        IF to_regclass(line) IS NULL THEN
            EXECUTE format(
                'CREATE FOREIGN TABLE %s (request jsonb, answer jsonb) SERVER %I
                 OPTIONS (schema_name ''inlay_shards'', table_name ''requests'')', line, server);
        END IF;
        IF NOT EXISTS (SELECT FROM pg_foreign_table, pg_options_to_table(ftoptions)
                       WHERE ftrelid = line::regclass AND option_name = 'async_capable') THEN
            EXECUTE format('ALTER FOREIGN TABLE %s OPTIONS (ADD async_capable ''true'')', line);
        END IF;
    END LOOP;
END $$;

-- The partitions of a table that the caller may search, as a list. A search reads it once, so that a
-- partition that is attached meanwhile does not change the shards' numbers.
CREATE OR REPLACE FUNCTION inlay_shards.open(source regclass) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    shards jsonb;
    missing name;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_partitioned_table WHERE partrelid = source) THEN
        RAISE wrong_object_type USING MESSAGE = format(
            '%s is not a partitioned table; pass the one whose partitions are the shards', coalesce(source::text, 'the first argument'));
    ELSIF NOT has_table_privilege(source, 'SELECT') OR row_security_active(source) THEN
        RAISE insufficient_privilege USING MESSAGE = format(
            'searching the shards of %s needs SELECT on all of it, with no row-level security', source);
    END IF;
    SELECT jsonb_agg(part ORDER BY shard), min(server) FILTER (WHERE server IS NOT NULL AND to_regclass(inlay_shards.line(server)) IS NULL)
    INTO shards, missing
    FROM inlay_shards.partitions(source) WITH ORDINALITY AS part (server, schema, "table", columns, shard);
    IF missing IS NOT NULL THEN
        RAISE 'server % is not connected; run CALL inlay_shards.connect(%)', missing, quote_literal(source);
    END IF;
    RETURN coalesce(shards, '[]');
END $$;

-- Puts a request to all shards at once, and lists their answers in order. This and its callers are STABLE,
-- so that a partition on this server is also read under one snapshot.
CREATE OR REPLACE FUNCTION inlay_shards.ask(shards jsonb, request jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    reads text;
    answers jsonb;
    silent text;
BEGIN
    -- A request must be a literal: a parameter's value is not in the cursor's text.
    SELECT string_agg(CASE
        WHEN shard->>'server' IS NULL THEN format('SELECT %s, inlay_shards.answer(%L)', place, request || shard)
        ELSE format('SELECT %s, answer FROM %s WHERE request = %L', place, inlay_shards.line(shard->>'server'),
                    to_jsonb(encode(convert_to((request || shard)::text, 'UTF8'), 'hex')))
        END, ' UNION ALL ')
    INTO reads FROM jsonb_array_elements(shards) WITH ORDINALITY AS list (shard, place);
    IF reads IS NULL THEN
        RETURN '[]';
    END IF;
    EXECUTE format(
        'WITH replies (place, answer) AS MATERIALIZED (%s)
         SELECT jsonb_agg(answer ORDER BY place), min(shard->>''server'') FILTER (WHERE answer IS NULL)
         FROM jsonb_array_elements($1) WITH ORDINALITY AS list (shard, place) LEFT JOIN replies USING (place)', reads)
    INTO answers, silent USING shards;
    IF silent IS NOT NULL THEN
        RAISE 'server % gave no answer; run this release''s shards.sql there', silent;
    END IF;
    RETURN answers;
END $$;

-- The best rows of all partitions: inlay_shards.search(NULL::docs, 'docs_search', 'red fox').
CREATE OR REPLACE FUNCTION inlay_shards.search(
    source anyelement, index text, query text, top bigint DEFAULT 10, options jsonb DEFAULT '{}')
RETURNS TABLE (hit anyelement, _score double precision)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET extra_float_digits = 3 AS $$
DECLARE
    parent regclass := (SELECT nullif(typrelid, 0) FROM pg_type WHERE oid = pg_typeof(source));
    shards jsonb;
    request jsonb := jsonb_build_object('index', index, 'query', query, 'options', coalesce(options, '{}'));
    surveys jsonb;
    key jsonb;
    hits jsonb;
BEGIN
    IF parent IS NULL THEN
        RAISE '% is not a partitioned table; pass one as NULL::its_name', pg_typeof(source);
    ELSIF options ? 'sort' THEN
        RAISE 'inlay_shards.search merges by score; leave out the option "sort", or call inlay_shards.page';
    ELSIF options ?| ARRAY['group', 'after'] THEN
        RAISE 'inlay_shards.search takes neither "group" nor "after"; call inlay_shards.page';
    END IF;
    shards := inlay_shards.open(parent);
    IF shards = '[]' THEN
        RETURN;
    END IF;

    surveys := inlay_shards.ask(shards, request);
    key := surveys->0->'key';
    IF key @> 'null' THEN
        RAISE 'the key of % has a column that % lacks; add it, or choose another key', index, parent;
    ELSIF (SELECT count(DISTINCT survey->'definition') FROM jsonb_array_elements(surveys) AS survey) > 1 THEN
        RAISE 'the shards of % have different definitions of %; give them one with inlay_ensure', parent, index;
    END IF;
    request := jsonb_set(request, '{options, statistics}', jsonb_path_query_array(surveys, '$[*].statistics'));
    hits := jsonb_path_query_array(inlay_shards.ask(shards, request || jsonb_build_object('top', top)), '$[*][*]');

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
    USING hits, top;
END $$;

-- What inlay_search would give for one big table: inlay_shards.page('docs', 'docs_search', 'red fox').
CREATE OR REPLACE FUNCTION inlay_shards.page(source regclass, index text, query text, options jsonb DEFAULT '{}')
RETURNS json
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    shards jsonb := inlay_shards.open(source);
    request jsonb := jsonb_build_object('index', index, 'query', query, 'options', coalesce(options, '{}'));
    rounds jsonb := '[]';
    step json;
BEGIN
    LOOP
        step := inlay_gather(query, rounds::text, request->'options');
        -- A page is not parsed, since a hit may hold \u0000, which PostgreSQL's operators refuse.
        IF NOT starts_with(step::text, '{"question"') THEN
            RETURN step;
        END IF;
        rounds := rounds || jsonb_build_array(inlay_shards.ask(shards, request || step::jsonb));
    END LOOP;
END $$;

COMMENT ON FUNCTION inlay_shards.search IS 'The best rows of a sharded table, scored as one table';
COMMENT ON FUNCTION inlay_shards.page IS 'A results page of a sharded table, as inlay_search gives for one table';
COMMENT ON PROCEDURE inlay_shards.connect IS 'Readies the servers of a sharded table for searches';
COMMENT ON FUNCTION inlay_shards.answer IS 'One partition''s statistics, its best rows, or its part of a page';
COMMENT ON FUNCTION inlay_shards.ask IS 'Puts a request to all shards at once';
COMMENT ON FUNCTION inlay_shards.open IS 'The shards of a table that the caller may search';
COMMENT ON FUNCTION inlay_shards.partitions IS 'Where the rows of each partition are';
COMMENT ON FUNCTION inlay_shards.line IS 'The foreign table through which a server is asked';

COMMIT;
