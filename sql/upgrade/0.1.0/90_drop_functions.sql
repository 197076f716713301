
DO $$
DECLARE
  replaced oid[] := ARRAY(SELECT function FROM webhooks_internal.replaced_function);
  dependents text := (
    SELECT string_agg(DISTINCT format('%s depends on %s.', pg_describe_object(d.classid, d.objid, 0),
      replace(d.refobjid::regproc::text, '.replaced_', '.')), E'\n')
    FROM pg_depend d
    WHERE d.refclassid = 'pg_proc'::regclass AND d.refobjid = ANY (replaced) AND NOT (d.classid = d.refclassid AND d.objid = ANY (replaced)));
BEGIN
  IF dependents IS NOT NULL THEN
    RAISE dependent_objects_still_exist USING
      MESSAGE = 'cannot update webhooks, because other objects depend on functions that it replaces',
      DETAIL = dependents,
      HINT = 'In one transaction, drop those objects, update the extension, and create them again as they were.';
  END IF;
  IF replaced <> '{}' THEN
    EXECUTE 'DROP FUNCTION ' || array_to_string(replaced::regprocedure[], ', ');
  END IF;
END $$;

DROP TABLE webhooks_internal.replaced_function;
