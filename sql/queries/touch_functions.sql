-- A new version of its row makes every session compile a function again.
UPDATE pg_proc SET prosrc = prosrc WHERE oid = ANY ($1) AND prolang = (SELECT oid FROM pg_language WHERE lanname = 'plpgsql')
