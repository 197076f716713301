
-- Whoever may change the URL could otherwise read a stored value at a server of their own. An admin is trusted with that.
CREATE FUNCTION webhooks_internal.check_kept_headers(names text[], from_url text, to_url text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  listed text := (SELECT string_agg(format('"%s"', name), ', ') FROM unnest(names) name);
BEGIN
  IF listed IS NULL OR webhooks_internal.origin_of(to_url) = webhooks_internal.origin_of(from_url) THEN
    RETURN;
  ELSIF webhooks_internal.token_id() IS NOT NULL THEN
    PERFORM webhooks_internal.fail('22023', 'headers', 'a stored header value does not follow the URL to another origin',
      format('What is stored for %s was given for %s.', listed, webhooks_internal.origin_of(from_url)),
      'Give each header its value again, or leave it out of the headers.');
  END IF;
  PERFORM webhooks_internal.warn(format('what is stored for the headers %s now goes to %s', listed, webhooks_internal.origin_of(to_url)),
    'If that receiver is not to have them, pass other headers, or {} for none.');
END $$;

-- Returns the revision for these settings. Null arguments keep what the present revision has.
CREATE FUNCTION webhooks_internal.revise(endpoint integer, present webhooks_internal.revision,
  url text, internal boolean, profile webhooks_internal.profile, headers jsonb, template jsonb, batch_size integer, batch_wait interval)
RETURNS integer LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
  revised webhooks_internal.revision := present;
  header record;
  kept bytea;
  kept_names text[] := CASE WHEN headers IS NULL THEN present.header_names END;
BEGIN
  revised.profile := profile.name;
  revised.internal := coalesce(internal, present.internal);
  IF headers IS NULL THEN
    PERFORM webhooks_internal.check_prefix(present.header_names, profile.header_prefix, 'profile');
  ELSE
    revised.header_names := '{}';
    revised.header_values := '{}';
  END IF;
  FOR header IN SELECT * FROM jsonb_to_recordset(webhooks_internal.check_headers(headers, profile.header_prefix)) AS (name text, value text) LOOP
    SELECT h.value INTO kept FROM unnest(present.header_names, present.header_values) AS h (name, value)
    WHERE webhooks_internal.keyword(h.name) = webhooks_internal.keyword(header.name);
    IF header.value IS NULL AND kept IS NULL THEN
      PERFORM webhooks_internal.fail('22023', 'headers', format('invalid custom header "%s"', header.name),
        'A new or renamed header needs a value.', 'Only a header that the endpoint already has can keep its value.');
    ELSIF header.value IS NULL THEN
      kept_names := kept_names || header.name;
    END IF;
    revised.header_names := revised.header_names || header.name;
    revised.header_values := revised.header_values || coalesce(webhooks_internal.seal(header.value), kept);
  END LOOP;
  IF url IS NOT NULL OR revised.internal <> present.internal THEN
    revised.url := webhooks_internal.check_url(coalesce(url, present.url), revised.internal);
    PERFORM webhooks_internal.check_kept_headers(kept_names, present.url, revised.url);
  END IF;
  PERFORM webhooks_internal.check_template(template::text);
  revised.template := nullif(coalesce(template, present.template), 'null');
  revised.batch_size := nullif(coalesce(batch_size, present.batch_size), 0);
  revised.batch_wait := CASE WHEN revised.batch_size IS NOT NULL THEN coalesce(batch_wait, present.batch_wait, '0') END;
  PERFORM webhooks_internal.check_rule('batch_size', revised.batch_size BETWEEN 2 AND 1000, 'It must be between 2 and 1000, or 0 for no batches.'),
    webhooks_internal.check_rule('batch_wait', batch_wait BETWEEN '0' AND '5 min' AND date_part('epoch', batch_wait) BETWEEN 0 AND 300,
      'It must be between 0 and 5 minutes.'),
    webhooks_internal.check_rule('batch_wait', batch_wait = '0' OR revised.batch_size IS NOT NULL, 'It needs a value for batch_size.');
  PERFORM webhooks_internal.check_rule(CASE WHEN batch_size IS NULL THEN 'template' ELSE 'batch_size' END, revised.template IS NULL,
      'An endpoint cannot have both batches and a template.'),
    webhooks_internal.check_rule(CASE WHEN batch_size IS NULL THEN 'profile' ELSE 'batch_size' END, profile.envelope,
      format('A batch is an array of envelopes, and profile "%s" sends none.', profile.name))
  WHERE revised.batch_size IS NOT NULL;
  -- jsonb takes 1.0 and 1.00 for the same.
  IF revised IS DISTINCT FROM present OR revised.template::text <> present.template::text THEN
    INSERT INTO webhooks_internal.revision AS r (endpoint, url, internal, profile, header_names, header_values, template, batch_size, batch_wait)
    VALUES (endpoint, revised.url, revised.internal, revised.profile, revised.header_names, revised.header_values, revised.template,
      revised.batch_size, revised.batch_wait)
    RETURNING r.id INTO revised.id;
  END IF;
  RETURN revised.id;
END $$;

CREATE FUNCTION webhooks_internal.check_events(events text[]) RETURNS text[]
LANGUAGE sql STRICT AS $$
  SELECT webhooks_internal.check_rule('events', cardinality(events) BETWEEN 1 AND 1000,
    'An endpoint subscribes to at least 1 and at most 1000 types or patterns. Give {*} for all.');
  SELECT array_agg(pattern ORDER BY position) FROM (
    SELECT DISTINCT ON (webhooks_internal.fold(pattern)) pattern, position
    FROM unnest(events) WITH ORDINALITY AS given (text, position), webhooks_internal.check_pattern(text) pattern
    ORDER BY webhooks_internal.fold(pattern), position
  ) patterns;
$$;

CREATE FUNCTION webhooks_internal.check_options(description text, max_concurrency integer, rate_limit double precision) RETURNS void
LANGUAGE sql AS $$
  SELECT webhooks_internal.check_description(description),
    webhooks_internal.check_rule('max_concurrency', max_concurrency BETWEEN 1 AND 16384, 'It must be between 1 and 16384.'),
    webhooks_internal.check_rule('rate_limit', rate_limit = 0 OR rate_limit BETWEEN 0.1 AND 1000000,
      'It must be between 0.1 and 1000000 requests a second, or 0 for no limit.');
  SELECT;
$$;

-- Also the most that an account's token may choose.
CREATE FUNCTION webhooks_internal.default_concurrency() RETURNS integer
LANGUAGE sql IMMUTABLE RETURN 64;

CREATE FUNCTION webhooks_internal.resubscribe(account text, endpoint integer, old_events text[], new_events text[]) RETURNS void
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
BEGIN
  DELETE FROM webhooks_internal.subscription s
  WHERE s.account = account AND s.pattern = ANY (ARRAY(SELECT webhooks_internal.fold(unnest(old_events)))) AND s.endpoint = endpoint;
  INSERT INTO webhooks_internal.subscription SELECT account, webhooks_internal.fold(unnest(new_events)), endpoint;
END $$;

COMMENT ON TYPE webhooks.new_endpoint IS 'What create_endpoint returns.';
COMMENT ON COLUMN webhooks.new_endpoint.id IS 'The endpoint''s id.';
COMMENT ON COLUMN webhooks.new_endpoint.secret IS 'Its own secret, shown only now, or the public half of its key pair. Null if the account''s secret signs for it, or if it already existed.';

CREATE FUNCTION webhooks.create_endpoint(url text, events text[] DEFAULT '{*}', headers jsonb DEFAULT NULL, id text DEFAULT NULL,
  account text DEFAULT 'default', profile text DEFAULT 'default', active boolean DEFAULT true, filter jsonb DEFAULT NULL,
  description text DEFAULT NULL, secret text DEFAULT NULL, internal boolean DEFAULT false, max_concurrency integer DEFAULT NULL,
  rate_limit double precision DEFAULT NULL, ordered boolean DEFAULT false, if_not_exists boolean DEFAULT false,
  oauth2 jsonb DEFAULT NULL, client_certificate text DEFAULT NULL, client_key text DEFAULT NULL, ca_certificate text DEFAULT NULL,
  template jsonb DEFAULT NULL, batch_size integer DEFAULT NULL, batch_wait interval DEFAULT NULL)
RETURNS webhooks.new_endpoint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  chosen webhooks_internal.profile := webhooks_internal.find_profile(profile, 'profile');
  has_own_secret boolean := chosen.secret_scope = 'endpoint';
  key integer;
  revision integer;
BEGIN
  PERFORM webhooks_internal.check_account(account), webhooks_internal.require(url, 'url'), webhooks_internal.require(active, 'active'),
    webhooks_internal.check_options(description, max_concurrency, rate_limit);
  events := webhooks_internal.check_events(webhooks_internal.require(events, 'events'));
  filter := webhooks_internal.check_filter(coalesce(filter, '{}'), 'filter');
  IF if_not_exists AND id IS NULL THEN
    PERFORM webhooks_internal.fail('22004', 'id', 'if_not_exists needs an id', 'Without one, every call would add another endpoint.',
      'Pass id => a name of your choice.');
  END IF;
  id := coalesce(webhooks_internal.trimmed(id), webhooks_internal.new_id('ep_'));
  PERFORM webhooks_internal.check_rule('id', id ~ '^[^[:cntrl:]]{1,255}$', 'It must have 1 to 255 characters, and no control character.');
  IF NOT has_own_secret THEN
    has_own_secret := CASE WHEN internal THEN webhooks_internal.has_tenant(account) ELSE webhooks_internal.is_secret_reserved(account) END;
  END IF;
  IF secret IS NOT NULL AND NOT has_own_secret THEN
    PERFORM webhooks_internal.fail('22023', 'secret', format('endpoints of profile "%s" have no secret of their own', chosen.name),
      hint => 'Import the account''s secret with webhooks.generate_secret(secret => ...), or choose a profile with endpoint scope.');
  END IF;
  IF NOT EXISTS (SELECT FROM webhooks_internal.endpoint e WHERE e.account = account AND e.id = id AND e.deleted_at IS NULL) THEN
    PERFORM webhooks_internal.check_scheme(account, 0, chosen.scheme, 'profile') WHERE NOT has_own_secret;
    key := nextval('webhooks_internal.endpoint_key_seq');
    revision := webhooks_internal.revise(key, NULL, url, coalesce(internal, false), chosen, coalesce(headers, '{}'), template, batch_size, batch_wait);
    PERFORM webhooks_internal.set_credentials(NULL, revision, oauth2, client_certificate, client_key, ca_certificate);
    IF NOT EXISTS (SELECT FROM webhooks_internal.endpoint) THEN
      PERFORM webhooks_internal.claim_database();
    END IF;
    INSERT INTO webhooks_internal.endpoint VALUES (key, account, id, revision, chosen.name, CASE WHEN has_own_secret THEN key ELSE 0 END,
      events, filter, nullif(description, ''), active, false, 0, 0, coalesce(ordered, false),
      coalesce(max_concurrency, webhooks_internal.default_concurrency()), nullif(rate_limit, 0), clock_timestamp(), clock_timestamp(), NULL)
    ON CONFLICT DO NOTHING;
    IF FOUND THEN
      PERFORM webhooks_internal.resubscribe(account, key, '{}', events);
      IF has_own_secret THEN
        PERFORM webhooks_internal.warn(format('endpoint "%s" has a secret of its own', id), 'Verify its requests with that, and not with the account''s.')
        WHERE chosen.secret_scope = 'account';
        RETURN (id, webhooks_internal.store_secret(account, key, secret, chosen.scheme));
      ELSIF NOT EXISTS (SELECT FROM webhooks_internal.secret s WHERE s.account = account AND s.owner = 0) THEN
        PERFORM webhooks_internal.warn(format('account "%s" has no secret, so deliveries to endpoint "%s" will fail', account, id),
          format('Run SELECT webhooks.generate_secret(%L).', account));
      END IF;
      RETURN (id, NULL::text);
    END IF;
    DELETE FROM webhooks_internal.revision r WHERE r.id = revision;
  END IF;
  -- An endpoint that is hidden from the caller is not the one that it asked for.
  IF webhooks_internal.token_account() IS NOT NULL
    AND NOT EXISTS (SELECT FROM webhooks_internal.visible_endpoint e WHERE e.account = account AND e.id = id AND e.deleted_at IS NULL)
  THEN
    PERFORM webhooks_internal.fail('42710', 'id', format('the id "%s" is taken', id), hint => 'Choose another.');
  ELSIF if_not_exists IS NOT TRUE THEN
    PERFORM webhooks_internal.fail('42710', 'id', format('endpoint "%s" already exists', id),
      hint => 'Change it with webhooks.update_endpoint(), or pass if_not_exists => true.');
  END IF;
  RETURN (id, NULL::text);
END $$;
COMMENT ON FUNCTION webhooks.create_endpoint IS 'Adds a receiver, and returns its id and, with endpoint scope, its secret.';

CREATE FUNCTION webhooks.update_endpoint(endpoint text, url text DEFAULT NULL, events text[] DEFAULT NULL, headers jsonb DEFAULT NULL,
  profile text DEFAULT NULL, filter jsonb DEFAULT NULL, description text DEFAULT NULL, internal boolean DEFAULT NULL,
  max_concurrency integer DEFAULT NULL, rate_limit double precision DEFAULT NULL, ordered boolean DEFAULT NULL, account text DEFAULT 'default',
  oauth2 jsonb DEFAULT NULL, client_certificate text DEFAULT NULL, client_key text DEFAULT NULL, ca_certificate text DEFAULT NULL,
  apply_to_pending boolean DEFAULT false, template jsonb DEFAULT NULL, batch_size integer DEFAULT NULL, batch_wait interval DEFAULT NULL,
  if_updated_at timestamptz DEFAULT NULL)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
  present webhooks_internal.endpoint_status := webhooks_internal.find_endpoint(account, endpoint, for_update => true);
  chosen webhooks_internal.profile := webhooks_internal.find_profile(coalesce(profile, present.profile), 'profile');
  previous webhooks_internal.revision := (SELECT r FROM webhooks_internal.revision r WHERE r.id = present.revision);
  revision integer;
BEGIN
  PERFORM webhooks_internal.check_unchanged('endpoint', present.updated_at, if_updated_at),
    webhooks_internal.check_options(description, max_concurrency, rate_limit),
    webhooks_internal.check_rule('profile', chosen.secret_scope = (webhooks_internal.find_profile(present.profile, 'profile')).secret_scope,
      format('Profile "%s" has the secret scope "%s", and an endpoint''s secret scope cannot change.', chosen.name, chosen.secret_scope));
  PERFORM webhooks_internal.check_scheme(account, present.secret_owner, chosen.scheme, 'profile') WHERE chosen.name <> present.profile;
  events := webhooks_internal.check_events(events);
  revision := webhooks_internal.revise(present.key, previous, url, internal, chosen, headers, template, batch_size, batch_wait);
  -- A new secret would not do: the deliveries that the tenant has shaped would be signed with it too.
  IF internal AND NOT previous.internal AND webhooks_internal.has_tenant(account) THEN
    PERFORM webhooks_internal.fail('55000', 'internal', format('endpoint "%s" cannot become internal', present.id),
      format('Account "%s" has a tenant, who may know the secret that signs for it.', account), 'Create another endpoint with internal => true.');
  END IF;
  PERFORM webhooks_internal.set_credentials(previous, revision, oauth2, client_certificate, client_key, ca_certificate);
  -- This is also what tells the worker of new credentials.
  UPDATE webhooks_internal.endpoint e SET
    revision = revision,
    profile = chosen.name,
    events = coalesce(events, e.events),
    filter = coalesce(webhooks_internal.check_filter(filter, 'filter'), e.filter),
    description = nullif(coalesce(description, e.description), ''),
    max_concurrency = coalesce(max_concurrency, e.max_concurrency),
    rate_limit = nullif(coalesce(rate_limit, e.rate_limit), 0),
    ordered = coalesce(ordered, e.ordered),
    updated_at = clock_timestamp()
  WHERE e.key = present.key;
  IF events <> present.events THEN
    PERFORM webhooks_internal.resubscribe(account, present.key, present.events, events);
  END IF;
  IF webhooks_internal.require(apply_to_pending, 'apply_to_pending') THEN
    PERFORM webhooks_internal.move_pending(present.key);
  END IF;
END $$;
COMMENT ON FUNCTION webhooks.update_endpoint IS 'Changes the settings that are given. Queued deliveries keep their URL, headers, template and profile, unless apply_to_pending is set.';
