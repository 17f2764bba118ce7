\echo Use "ALTER EXTENSION inlay UPDATE" to load this file. \quit

CREATE FUNCTION inlay_internal.sees_all_rows(storage regclass) RETURNS boolean
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'inlay_sees_all_rows';
COMMENT ON FUNCTION inlay_internal.sees_all_rows IS 'Refuses an index''s storage to a role from whom policies may hide rows';

-- Closes inlay_storage, and protects the indexes that are already there. It rebuilds none.
CREATE FUNCTION inlay_internal.protect_storage() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'inlay_protect_storage';
SELECT inlay_internal.protect_storage();
DROP FUNCTION inlay_internal.protect_storage();

-- One has gained a column and the other a parameter, which CREATE OR REPLACE cannot add.
DROP FUNCTION inlay_status(text);
DROP FUNCTION IF EXISTS inlay_tokens(text, text);
SELECT inlay_internal.declare_functions('MODULE_PATHNAME');
