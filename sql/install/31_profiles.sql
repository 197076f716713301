
CREATE FUNCTION webhooks_internal.check_profile(p webhooks_internal.custom_profile) RETURNS void
LANGUAGE sql AS $$
  SELECT webhooks_internal.check_rule(parameter, is_kept, rule) FROM (VALUES
    ('header_prefix', p.header_prefix ~ '^[A-Za-z0-9_-]{1,64}$', 'It must have 1 to 64 letters, digits, "-" or "_".'),
    ('user_agent', p.user_agent COLLATE "C" ~ '^[ -~]{1,255}$', 'It must have 1 to 255 printable ASCII characters.'),
    ('secret_scope', p.scheme <> 'standard_ed25519' OR p.secret_scope = 'endpoint',
      'The standard_ed25519 scheme gives each endpoint a key of its own, so it must be "endpoint".'),
    ('timeout', p.timeout BETWEEN '1 millisecond' AND '5 minutes', 'It must be between 1 millisecond and 5 minutes.'),
    ('retry_delays', cardinality(p.retry_delays) <= 100, 'There may be at most 100 delays.'),
    ('retry_delays', coalesce('0' <= ALL (p.retry_delays) AND '30 days' >= ALL (p.retry_delays), false), 'Each delay must be between 0 and 30 days.'),
    ('jitter', p.jitter BETWEEN 0 AND 1, 'It must be between 0 and 1.'),
    ('retry_statuses', coalesce(300 <= ALL (p.retry_statuses) AND 599 >= ALL (p.retry_statuses), false), 'Each status must be between 300 and 599.'),
    ('max_redirects', p.max_redirects BETWEEN 0 AND 10, 'It must be between 0 and 10.'),
    ('pause_after', p.pause_after > 0, 'It must be at least 1, or 0 for never.'),
    ('pause_after_failing_for', p.pause_after_failing_for BETWEEN '0' AND '1 year', 'It must be at most 1 year, or 0 for never.'),
    ('test_message', length(p.test_message) <= 1000, 'It may have at most 1000 characters.'),
    ('keep_success', p.keep_success BETWEEN '0' AND '100 years', 'It must be between 0 and 100 years.'),
    ('keep_failed', p.keep_failed BETWEEN '0' AND '100 years', 'It must be between 0 and 100 years.'),
    ('keep_test', p.keep_test BETWEEN '0' AND '100 years', 'It must be between 0 and 100 years.')
  ) AS rules (parameter, is_kept, rule)
$$;

-- Refuses a profile whose prefix would reserve one of a revision's custom headers.
CREATE FUNCTION webhooks_internal.check_prefix(header_names text[], prefix text, parameter text) RETURNS void
LANGUAGE sql AS $$
  SELECT webhooks_internal.check_rule(parameter, false, format('The prefix "%s" would reserve the custom header "%s".', prefix, name))
  FROM unnest(header_names) name WHERE starts_with(webhooks_internal.keyword(name), webhooks_internal.keyword(prefix))
$$;

CREATE FUNCTION webhooks.define_profile(name text, base text DEFAULT NULL,
  scheme text DEFAULT NULL, header_prefix text DEFAULT NULL, user_agent text DEFAULT NULL, secret_scope text DEFAULT NULL,
  timeout interval DEFAULT NULL, retry_delays interval[] DEFAULT NULL, jitter double precision DEFAULT NULL,
  retry_statuses integer[] DEFAULT NULL, honor_retry_after boolean DEFAULT NULL, max_redirects integer DEFAULT NULL,
  pause_after integer DEFAULT NULL, pause_on_gone boolean DEFAULT NULL, envelope boolean DEFAULT NULL,
  test_message text DEFAULT NULL, keep_success interval DEFAULT NULL, keep_failed interval DEFAULT NULL, keep_test interval DEFAULT NULL,
  pause_after_failing_for interval DEFAULT NULL, retry_after_shortens boolean DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  existing webhooks_internal.profile;
  start webhooks_internal.profile;
  defined webhooks_internal.custom_profile;
BEGIN
  name := webhooks_internal.keyword(webhooks_internal.require(name, 'name'));
  PERFORM webhooks_internal.check_rule('name', name ~ '^[^[:cntrl:]]{1,63}$', 'It must have 1 to 63 characters, and no control character.');
  -- Definitions take turns. Readers, emit among them, are not blocked.
  LOCK webhooks_internal.custom_profile IN SHARE ROW EXCLUSIVE MODE;
  SELECT * INTO existing FROM webhooks_internal.profile p WHERE p.name = name;
  IF existing.builtin THEN
    PERFORM webhooks_internal.fail('55000', 'name', format('profile "%s" is built in and read-only', name),
      hint => format('Define one of your own with base => %L.', name));
  END IF;
  start := webhooks_internal.find_profile(coalesce(base, existing.name, 'default'), 'base');
  scheme := webhooks_internal.choice(coalesce(scheme, start.scheme), 'scheme', 'split', 'combined', 'standard', 'standard_ed25519');
  secret_scope := coalesce(secret_scope, CASE WHEN scheme = 'standard_ed25519' THEN 'endpoint' ELSE start.secret_scope END);
  defined := ROW(
    name,
    scheme,
    webhooks_internal.trimmed(coalesce(header_prefix, start.header_prefix)),
    webhooks_internal.trimmed(coalesce(user_agent, start.user_agent)),
    webhooks_internal.choice(secret_scope, 'secret_scope', 'account', 'endpoint'),
    coalesce(timeout, start.timeout),
    ARRAY(SELECT unnest(coalesce(retry_delays, start.retry_delays))),
    coalesce(jitter, start.jitter),
    ARRAY(SELECT DISTINCT unnest(coalesce(retry_statuses, start.retry_statuses)) ORDER BY 1),
    coalesce(honor_retry_after, start.honor_retry_after),
    coalesce(max_redirects, start.max_redirects),
    nullif(coalesce(pause_after, start.pause_after), 0),
    coalesce(pause_on_gone, start.pause_on_gone),
    coalesce(envelope, start.envelope),
    coalesce(test_message, start.test_message),
    coalesce(keep_success, start.keep_success),
    coalesce(keep_failed, start.keep_failed),
    coalesce(keep_test, start.keep_test),
    nullif(coalesce(pause_after_failing_for, start.pause_after_failing_for), '0'),
    coalesce(retry_after_shortens, start.retry_after_shortens));
  PERFORM webhooks_internal.check_profile(defined);
  PERFORM webhooks_internal.check_prefix(r.header_names, defined.header_prefix, 'header_prefix'),
    webhooks_internal.check_rule('secret_scope', defined.secret_scope = existing.secret_scope,
      format('It cannot change while endpoint "%s" uses the profile.', e.id)),
    webhooks_internal.check_rule('envelope', defined.envelope OR r.batch_size IS NULL, format('Endpoint "%s" sends batches of envelopes.', e.id)),
    CASE WHEN defined.scheme <> existing.scheme THEN webhooks_internal.check_scheme(e.account, e.secret_owner, defined.scheme, 'scheme') END
  FROM webhooks_internal.endpoint e JOIN webhooks_internal.revision r ON r.id = e.revision
  WHERE e.profile = name AND e.deleted_at IS NULL;
  DELETE FROM webhooks_internal.custom_profile p WHERE p.name = name;
  INSERT INTO webhooks_internal.custom_profile SELECT (defined).*;
END $$;
COMMENT ON FUNCTION webhooks.define_profile IS
  'Creates or updates a profile. Fields that are not given come from base, or else stay as they are, or else come from default.';
