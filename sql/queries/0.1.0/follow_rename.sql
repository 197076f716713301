-- The catalog is written directly, because CREATE OR REPLACE TRIGGER would enable a disabled trigger.
WITH RECURSIVE affected (relation) AS (
  SELECT c.oid FROM pg_class c WHERE c.oid = $1 OR c.reloftype = (SELECT t.oid FROM pg_type t WHERE t.typrelid = $1)
  UNION
  SELECT i.inhrelid FROM affected JOIN pg_inherits i ON i.inhparent = affected.relation
)
UPDATE pg_trigger t SET tgargs = convert_to(webhooks_internal.renamed_in_watch(w.definition, $2, $3), getdatabaseencoding()) || decode('00', 'hex')
FROM webhooks_internal.watch_trigger w JOIN affected USING (relation)
WHERE t.oid = w.oid AND t.tgnargs = 1
