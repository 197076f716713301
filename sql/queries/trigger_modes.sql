-- The statements that make a trigger and its clones fire as they do now, where that is not the default.
WITH RECURSIVE clones AS (
  SELECT oid, tgrelid, tgname, tgenabled FROM pg_trigger WHERE oid = $1
  UNION ALL
  SELECT t.oid, t.tgrelid, t.tgname, t.tgenabled FROM clones c JOIN pg_trigger t ON t.tgparentid = c.oid
)
SELECT format('ALTER TABLE ONLY %s ENABLE %s TRIGGER %I', tgrelid::regclass, CASE tgenabled WHEN 'A' THEN 'ALWAYS' ELSE 'REPLICA' END, tgname)
FROM clones WHERE tgenabled IN ('A', 'R')
