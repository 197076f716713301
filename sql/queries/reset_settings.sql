-- Undoes what the database and the role carry. Logging is the administrator's business, and the server
-- works out max_stack_depth for itself.
SELECT set_config(name, boot_val, false) FROM pg_settings
WHERE source IN ('global', 'database', 'user', 'database user') AND context IN ('user', 'superuser') AND boot_val IS NOT NULL
  AND name NOT LIKE 'log%' AND name NOT LIKE '%.%' AND name <> 'max_stack_depth'
