-- The watches of the tables, of those that inherit from them or have their type, and of the schema's.
WITH RECURSIVE affected (relation) AS (
  SELECT unnest($1)
  UNION
  SELECT d.objid FROM affected a, LATERAL (
    SELECT i.inhrelid FROM pg_inherits i WHERE i.inhparent = a.relation
    UNION ALL
    SELECT d.objid FROM pg_class c JOIN pg_depend d ON (d.refclassid, d.refobjid, d.classid, d.objsubid) = ('pg_type'::regclass, c.reltype, c.tableoid, 0)
    WHERE c.oid = a.relation AND c.relkind = 'c'
  ) d (objid)
)
SELECT oid, relation, owner, namespace, schema_name, table_name, name, is_subscriber, definition
FROM webhooks_internal.watch_trigger WHERE parent = 0 AND relation = ANY (ARRAY(TABLE affected))
UNION
SELECT oid, relation, owner, namespace, schema_name, table_name, name, is_subscriber, definition
FROM webhooks_internal.watch_trigger WHERE $2 IS NOT NULL AND parent = 0 AND schema_name = $2
