WITH RECURSIVE clones AS (
  SELECT oid FROM pg_trigger WHERE oid = $1
  UNION ALL
  SELECT t.oid FROM clones c JOIN pg_trigger t ON t.tgparentid = c.oid
)
UPDATE pg_trigger SET tgargs = convert_to($2, getdatabaseencoding()) || decode('00', 'hex'), tgtype = tgtype | $3
WHERE oid = ANY (ARRAY(TABLE clones))
RETURNING tgrelid
