-- Lets a server that cannot install Inlay, the primary, search a follower: a logical subscriber that has it.
-- Run this on both; on the follower, after CREATE EXTENSION inlay. It needs no superuser.
--
-- A request is a read of a view on the follower through postgres_fdw, as in shards.sql.

BEGIN;
SET LOCAL client_min_messages = warning;

-- postgres_fdw's sessions search only pg_catalog. Each function below keeps this path.
SELECT pg_catalog.set_config('search_path', pg_catalog.concat(
    (SELECT extnamespace::pg_catalog.regnamespace || ', ' FROM pg_catalog.pg_extension WHERE extname = 'inlay'),
    'pg_temp'), true) AS search_path;

CREATE SCHEMA IF NOT EXISTS inlay_remote;
GRANT USAGE ON SCHEMA inlay_remote TO PUBLIC;

-- In hexadecimal, a message has no quotes.
CREATE OR REPLACE FUNCTION inlay_remote.pack(message jsonb) RETURNS text
STABLE RETURN encode(convert_to(message::text, 'UTF8'), 'hex');

CREATE OR REPLACE FUNCTION inlay_remote.unpack(message text) RETURNS jsonb
STABLE RETURN convert_from(decode(message, 'hex'), 'UTF8')::jsonb;

---- On the follower

-- How a table is being replicated to this server.
CREATE OR REPLACE FUNCTION inlay_remote.subscription(source regclass) RETURNS jsonb
LANGUAGE sql STABLE SET search_path FROM CURRENT AS $$
    SELECT jsonb_build_object(
        'name', subname, 'slot', subslotname, 'publications', subpublications,
        'tables', jsonb_agg((pg_identify_object('pg_class'::regclass, srrelid, 0)).identity),
        'is_copied', bool_and(srsubstate IN ('s', 'r')),
        'is_running', EXISTS (SELECT FROM pg_stat_subscription WHERE subid = srsubid AND relid IS NULL AND pid IS NOT NULL),
        'columns', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = source AND attnum > 0 AND NOT attisdropped))
    FROM pg_subscription_rel JOIN pg_subscription ON pg_subscription.oid = srsubid
    WHERE srrelid = source OR srrelid IN (SELECT relid FROM pg_partition_tree(source))
    GROUP BY srsubid, subname, subslotname, subpublications
    ORDER BY subname LIMIT 1
$$;

-- The target names an index and its table, and the primary's caller cannot choose it. The request is the
-- caller's. Runs with the privileges of the role that the primary logs in as.
CREATE OR REPLACE FUNCTION inlay_remote.answer(target jsonb, request jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET extra_float_digits = 3 AS $$
DECLARE
    source text := format('%I.%I', target->>'schema', target->>'table');
    index text := format('%I.%I', target->>'schema', target->>'index');
    query text := request->>'query';
    options jsonb := coalesce(nullif(request->'options', 'null'), '{}');
    status record;
    hits jsonb;
BEGIN
    IF to_regproc('inlay_version') IS NULL THEN
        RAISE 'the follower lacks Inlay; run CREATE EXTENSION inlay there, and then managed.sql again';
    END IF;
    SELECT * INTO status FROM inlay_status(index);
    IF to_regclass(status.source) IS DISTINCT FROM to_regclass(source) THEN
        RAISE 'on the follower, index % is on %, not %; call inlay_remote.connect with its table', index, status.source, source;
    END IF;
    CASE request->>'call'
    WHEN 'status' THEN
        RETURN jsonb_build_object('schema', target->'schema', 'table', target->'table', 'key', status.options->'key',
            'problem', status.problem, 'subscription', inlay_remote.subscription(source));
    WHEN 'keys' THEN
        IF request->'key' IS DISTINCT FROM status.options::jsonb->'key' THEN
            RAISE 'the key of index % is now %; call inlay_remote.connect again', index, status.options->'key';
        END IF;
        EXECUTE format(
            'SELECT jsonb_agg(hit) FROM (SELECT %1$s, _score FROM %2$s($1, $2) AS hit (%1$s) LIMIT $3) AS hit',
            (SELECT string_agg(quote_ident(name), ', ') FROM jsonb_array_elements_text(request->'key') AS name), index)
        INTO hits USING query, options, (request->>'top')::bigint;
        RETURN hits;
    WHEN 'search' THEN
        -- As a string, since jsonb would reorder the page.
        RETURN to_jsonb(inlay_search(index, query, options)::text);
    WHEN 'complete' THEN
        RETURN (SELECT jsonb_agg(to_jsonb(own) || jsonb_build_object('keys', own.keys::text))
                FROM inlay_complete(index, query, options) AS own);
    WHEN 'highlight' THEN
        RETURN to_jsonb(inlay_highlight(index, query, request->>'text', options));
    WHEN 'snippet' THEN
        RETURN to_jsonb(inlay_snippet(index, query, request->>'text', options));
    ELSE
        RAISE 'the follower does not know the request %; run the same managed.sql on both servers', request->'call';
    END CASE;
END $$;

-- A view cannot see the conditions on it, but postgres_fdw reads through a cursor, whose text the session
-- can see. This offers each quoted part of the open cursors, and the conditions pick their own.
-- With string_to_table the planner would expect a million rows, and compile every request.
CREATE OR REPLACE VIEW inlay_remote.requests AS
WITH offered AS (SELECT DISTINCT unnest(string_to_array(statement, '''')) AS part FROM pg_cursors)
SELECT target.part AS target, request.part AS request,
    inlay_remote.answer(inlay_remote.unpack(target.part), inlay_remote.unpack(request.part)) AS answer
FROM offered AS target, offered AS request;
GRANT SELECT ON inlay_remote.requests TO PUBLIC;

---- On the primary

-- The follower knows nothing of this server's roles and policies, so only a role that sees every row may ask it.
CREATE OR REPLACE FUNCTION inlay_remote.permit(source regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
BEGIN
    IF NOT has_table_privilege(source, 'SELECT')
        OR NOT has_schema_privilege((SELECT relnamespace FROM pg_class WHERE oid = source), 'USAGE') THEN
        RAISE insufficient_privilege USING MESSAGE = format(
            'searching %s needs SELECT on the whole table, and USAGE on its schema', source);
    ELSIF row_security_active(source) THEN
        RAISE insufficient_privilege USING MESSAGE = format(
            'the follower cannot apply the row-level security of %s; search through a SECURITY DEFINER function '
            'that sets the option "tenant", and whose owner sees every row', source);
    END IF;
    RETURN true;
END $$;

-- The view through which an index is asked, or the foreign table through which a server is.
CREATE OR REPLACE FUNCTION inlay_remote.line(kind text, name text) RETURNS text
STABLE RETURN format('inlay_remote.%I', kind || '_' || left(encode(sha256(convert_to(name, 'UTF8')), 'hex'), 32));

CREATE OR REPLACE FUNCTION inlay_remote.ask(index text, request jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    line regclass := CASE WHEN index IS NOT NULL THEN to_regclass(inlay_remote.line('index', index)) END;
    answer jsonb;
    answers bigint;
BEGIN
    IF line IS NULL THEN
        RAISE undefined_object USING MESSAGE = format(
            'index %L is not connected; name one index, after CALL inlay_remote.connect(index, table, server)', index);
    END IF;
    -- A request must be a literal: a parameter's value is not in the cursor's text.
    EXECUTE format('SELECT answer FROM %s WHERE request = %L', line, inlay_remote.pack(request)) INTO answer;
    GET DIAGNOSTICS answers = ROW_COUNT;
    IF answers = 0 THEN
        RAISE 'the follower gave no answer for index %; run the same managed.sql on both servers', index;
    END IF;
    RETURN answer;
END $$;

-- Removes what connect made for an index. The follower keeps it.
CREATE OR REPLACE PROCEDURE inlay_remote.disconnect(index text)
LANGUAGE plpgsql SET search_path FROM CURRENT SET client_min_messages = warning AS $$
BEGIN
    EXECUTE format('DROP FUNCTION IF EXISTS inlay_remote.%I(text, jsonb, bigint)', index);
    EXECUTE format('DROP VIEW IF EXISTS %s', inlay_remote.line('index', index));
END $$;

-- Makes an index of the follower searchable here. Call it again after renaming the table, or changing its key.
CREATE OR REPLACE PROCEDURE inlay_remote.connect(index text, source regclass, server name)
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
DECLARE
    gate text := inlay_remote.line('index', index);
    line text := inlay_remote.line('server', server);
    target jsonb;
    other regclass;
    key jsonb;
    columns text;
    missing text;
    definition text;
BEGIN
    SELECT jsonb_build_object('schema', nspname, 'table', relname, 'index', index) INTO target
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE pg_class.oid = source AND relkind IN ('r', 'p');
    SELECT refobjid INTO other
    FROM pg_rewrite JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid
    JOIN pg_class ON refclassid = 'pg_class'::regclass AND refobjid = pg_class.oid AND relkind IN ('r', 'p')
    WHERE ev_class = to_regclass(gate) AND refobjid <> source;
    IF target IS NULL THEN
        RAISE wrong_object_type USING MESSAGE = format('%s is not a table; connect an index on a table that is published', source);
    ELSIF other IS NOT NULL THEN
        RAISE duplicate_object USING MESSAGE = format(
            'index %s is connected to %s; give this one another name, or call inlay_remote.disconnect', index, other);
    END IF;

    IF to_regclass(line) IS NULL THEN
        EXECUTE format(
            'CREATE FOREIGN TABLE %s (target text, request text, answer jsonb) SERVER %I
             OPTIONS (schema_name ''inlay_remote'', table_name ''requests'', updatable ''false'')', line, server);
    END IF;
    -- A view reads a foreign table with its owner's user mapping, but calls functions as its reader. So other
    -- roles need no mapping, and can neither skip the check nor ask for another index.
    EXECUTE format(
        'CREATE OR REPLACE VIEW %1$s WITH (security_barrier) AS
         SELECT request, answer FROM %2$s WHERE target = %3$L AND inlay_remote.permit(%4$L);
         GRANT SELECT ON %1$s TO PUBLIC', gate, line, inlay_remote.pack(target), source);

    BEGIN
        key := inlay_remote.ask(index, '{"call": "status"}')->'key';
    EXCEPTION WHEN undefined_table THEN
        RAISE 'server % cannot answer; run managed.sql in its database', server USING DETAIL = SQLERRM;
    END;
    SELECT string_agg(format('%I %s', name, format_type(atttypid, atttypmod)), ', ' ORDER BY place),
        min(name) FILTER (WHERE attname IS NULL)
    INTO columns, missing
    FROM jsonb_array_elements_text(key) WITH ORDINALITY AS parts (name, place)
    LEFT JOIN pg_attribute ON attrelid = source AND attname = name;
    IF missing IS NOT NULL THEN
        RAISE 'the key of % has the column %, which % lacks; if you renamed it, run inlay_ensure on the follower',
            index, missing, source;
    END IF;

    definition := format(
        'CREATE OR REPLACE FUNCTION inlay_remote.%1$I(query text, options jsonb DEFAULT ''{}'', top bigint DEFAULT NULL)
         RETURNS TABLE (%2$s, _score double precision) STABLE
         BEGIN ATOMIC
             SELECT * FROM jsonb_to_recordset(inlay_remote.ask(%1$L, jsonb_build_object(
                 ''call'', ''keys'', ''key'', %3$L::jsonb, ''query'', $1, ''options'', $2, ''top'', $3)))
             AS hit (%2$s, _score double precision);
         END', index, columns, key);
    -- Replacing the function keeps the views that use it, but cannot change its columns.
    BEGIN
        EXECUTE definition;
    EXCEPTION WHEN invalid_function_definition THEN
        EXECUTE format('DROP FUNCTION inlay_remote.%I(text, jsonb, bigint)', index);
        EXECUTE definition;
    END;
END $$;

CREATE OR REPLACE FUNCTION inlay_remote.inlay_search(index text, query text, options jsonb DEFAULT '{}') RETURNS json
STABLE RETURN (inlay_remote.ask(index, jsonb_build_object('call', 'search', 'query', query, 'options', options)) #>> '{}')::json;

CREATE OR REPLACE FUNCTION inlay_remote.inlay_complete(index text, prefix text, options jsonb DEFAULT '{}')
RETURNS TABLE (field text, value text, count bigint, keys json, index_name text) STABLE
BEGIN ATOMIC
    SELECT field, value, count, keys::json, index_name
    FROM jsonb_to_recordset(inlay_remote.ask(index, jsonb_build_object('call', 'complete', 'query', prefix, 'options', options)))
    AS own (field text, value text, count bigint, keys text, index_name text);
END;

CREATE OR REPLACE FUNCTION inlay_remote.inlay_highlight(index text, query text, "text" text, options jsonb DEFAULT '{}') RETURNS text
STABLE RETURN inlay_remote.ask(index, jsonb_build_object('call', 'highlight', 'query', query, 'text', "text", 'options', options)) #>> '{}';

CREATE OR REPLACE FUNCTION inlay_remote.inlay_snippet(index text, query text, "text" text, options jsonb DEFAULT '{}') RETURNS text
STABLE RETURN inlay_remote.ask(index, jsonb_build_object('call', 'snippet', 'query', query, 'text', "text", 'options', options)) #>> '{}';

-- How far the follower is behind, and what keeps it from catching up.
CREATE OR REPLACE FUNCTION inlay_remote.lag(index text, OUT bytes bigint, OUT delay interval, OUT problem text)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$
DECLARE
    status jsonb;
    subscription jsonb;
    source regclass;
    missing_table text;
    missing_column text;
BEGIN
    BEGIN
        status := inlay_remote.ask(index, '{"call": "status"}');
    EXCEPTION WHEN connection_exception THEN
        problem := format('the follower cannot be reached (%s); start it, or check the server and its user mapping', SQLERRM);
        RETURN;
    END;
    subscription := nullif(status->'subscription', 'null');
    source := to_regclass(format('%I.%I', status->>'schema', status->>'table'));
    SELECT pg_current_wal_lsn() - confirmed_flush_lsn, replay_lag INTO bytes, delay
    FROM pg_replication_slots LEFT JOIN pg_stat_replication ON pid = active_pid
    WHERE slot_name = subscription->>'slot' AND NOT pg_is_in_recovery();
    -- A publication lists a partitioned table by its partitions, unless it is told otherwise.
    SELECT min(identity) FILTER (WHERE NOT subscription->'tables' ? identity),
        min(quote_ident(attname)) FILTER (WHERE NOT subscription->'columns' ? attname)
    INTO missing_table, missing_column
    FROM (SELECT source UNION SELECT relid FROM pg_partition_tree(source)) AS tree (relid)
    CROSS JOIN pg_identify_object('pg_class'::regclass, relid, 0)
    JOIN pg_publication_tables ON format('%I.%I', schemaname, tablename) = identity AND subscription->'publications' ? pubname
    CROSS JOIN unnest(attnames) AS attname;
    problem := CASE
        WHEN subscription IS NULL THEN
            'no subscription has the table; publish it, and run CREATE SUBSCRIPTION or REFRESH PUBLICATION on the follower'
        WHEN source IS NULL THEN
            'the table has been renamed; rename it on the follower too, and call inlay_remote.connect again'
        WHEN missing_table IS NOT NULL THEN
            format('the subscription lacks %s; create it on the follower, and run REFRESH PUBLICATION there', missing_table)
        WHEN missing_column IS NOT NULL THEN
            format('the follower''s table lacks %s; add the column there, or rename it if you did so here', missing_column)
        WHEN subscription->'is_running' = 'false' THEN
            format('subscription %s is not running; enable it, or see the follower''s log', subscription->>'name')
        WHEN subscription->'is_copied' = 'false' THEN
            'the first copy of the table has not finished; wait, or see the follower''s log'
        ELSE status->>'problem' END;
END $$;

COMMENT ON PROCEDURE inlay_remote.connect IS 'Makes an index of the follower searchable on this server';
COMMENT ON PROCEDURE inlay_remote.disconnect IS 'Removes what connect made for an index';
COMMENT ON FUNCTION inlay_remote.inlay_search(text, text, jsonb) IS 'A results page, from the follower';
COMMENT ON FUNCTION inlay_remote.inlay_complete(text, text, jsonb) IS 'The commonest values or words with a prefix, from the follower';
COMMENT ON FUNCTION inlay_remote.inlay_highlight(text, text, text, jsonb) IS 'A text with its matches marked by the follower';
COMMENT ON FUNCTION inlay_remote.inlay_snippet(text, text, text, jsonb) IS 'The best passage of a text, marked by the follower';
COMMENT ON FUNCTION inlay_remote.lag(text) IS 'How far the follower is behind, and why';

COMMIT;
