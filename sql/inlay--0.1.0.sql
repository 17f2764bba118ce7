\echo Use "CREATE EXTENSION inlay" to load this file. \quit

-- An index's tables belong to its table's owner, who must be able to create and to restore them.
CREATE SCHEMA inlay_storage;
COMMENT ON SCHEMA inlay_storage IS 'The tables of Inlay''s indexes';
GRANT USAGE, CREATE ON SCHEMA inlay_storage TO PUBLIC;

-- Each of these checks for itself what its caller may do.
CREATE SCHEMA inlay_internal;
COMMENT ON SCHEMA inlay_internal IS 'The functions behind Inlay''s indexes';
GRANT USAGE ON SCHEMA inlay_internal TO PUBLIC;

CREATE FUNCTION inlay_internal.search_support(internal) RETURNS internal
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'inlay_search_support';
COMMENT ON FUNCTION inlay_internal.search_support IS 'Lets the planner read a search lazily, best rows first';

CREATE FUNCTION inlay_internal.search(storage text, query text, options text) RETURNS SETOF record
    LANGUAGE c STABLE SUPPORT inlay_internal.search_support AS 'MODULE_PATHNAME', 'inlay_search';
COMMENT ON FUNCTION inlay_internal.search IS 'The search behind each index''s function';

CREATE FUNCTION inlay_internal.record_change() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'inlay_record_change';
COMMENT ON FUNCTION inlay_internal.record_change IS 'Queues the keys of changed rows';

CREATE FUNCTION inlay_internal.discard_row() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'inlay_discard_row';
COMMENT ON FUNCTION inlay_internal.discard_row IS 'Keeps a publisher''s index data out of a subscriber''s index';

CREATE FUNCTION inlay_internal.follow_ddl() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'inlay_follow_ddl';
COMMENT ON FUNCTION inlay_internal.follow_ddl IS 'Adapts indexes to schema changes, or marks them for inlay_repair';

CREATE EVENT TRIGGER inlay_before_ddl ON ddl_command_start
    EXECUTE FUNCTION inlay_internal.follow_ddl();
CREATE EVENT TRIGGER inlay_on_rewrite ON table_rewrite
    EXECUTE FUNCTION inlay_internal.follow_ddl();
CREATE EVENT TRIGGER inlay_after_ddl ON ddl_command_end
    EXECUTE FUNCTION inlay_internal.follow_ddl();
ALTER EVENT TRIGGER inlay_before_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER inlay_on_rewrite ENABLE ALWAYS;
ALTER EVENT TRIGGER inlay_after_ddl ENABLE ALWAYS;

-- Declares inlay_create and the other public functions as the library describes them.
-- An upgrade script ends with the same call.
CREATE FUNCTION inlay_internal.declare_functions(library text) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'inlay_declare_functions';
COMMENT ON FUNCTION inlay_internal.declare_functions IS 'Declares the public functions, for the install and upgrade scripts';
REVOKE ALL ON FUNCTION inlay_internal.declare_functions(text) FROM PUBLIC;
SELECT inlay_internal.declare_functions('MODULE_PATHNAME');
