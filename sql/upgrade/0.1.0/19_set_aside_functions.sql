
-- They are dropped at the end, when nothing of ours uses them any more.
DO $$
DECLARE
  function regprocedure;
BEGIN
  FOR function IN SELECT DISTINCT f.function FROM webhooks_internal.replaced_function f LOOP
    EXECUTE format('ALTER FUNCTION %s RENAME TO %I', function, 'replaced_' || (SELECT proname FROM pg_proc WHERE oid = function));
  END LOOP;
END $$;
