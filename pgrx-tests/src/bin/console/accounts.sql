-- Sample accounts: acme gets subscriber events, globex gets mail events, and initech has set up nothing.

SELECT webhooks.generate_secret('acme'), webhooks.create_token('initech', 'read');

SELECT webhooks.create_endpoint(url, events::text[], headers::jsonb, id, account, profile, description => description)
FROM (VALUES
  ('acme', 'crm', 'maildroppa', 'https://hooks.example.com/crm', 'Keeps contacts in step with the mailing list',
    '{subscriber.created,subscriber.updated,subscriber.unsubscribed}', '{"Authorization": "Bearer sample"}'),
  ('acme', 'warehouse', 'maildroppa', 'https://flaky.example.com/warehouse/ingest', NULL, '{subscriber.*}', NULL),
  ('globex', 'bounces', 'mailland', 'https://hooks.example.com/bounces', 'Suppression list', '{message.bounced,message.complained}', NULL),
  ('globex', 'helpdesk', 'mailland', 'https://failing.example.com/helpdesk', NULL, '{*}', NULL),
  ('globex', 'archive', 'mailland', 'https://slow.example.com/archive', NULL, '{message.delivered}', NULL)
) AS e (account, id, profile, url, description, events, headers);

SELECT webhooks.define_event_type('message.bounced', example => '{"message_id": 1, "product": "marketing", "domain": "a.example",
  "recipient": "ada@example.com", "status": "bounced", "bounce_type": "hard", "server_reply": "550 no such user"}');

-- A made-up month, so that the charts have something to show from the start.
WITH made_up AS (
  INSERT INTO webhooks_internal.activity
  SELECT start, n - failures, failures, n * (60 + e.key * 30 + random() * 50), 400 + random() * 900, e.key, is_hour
  FROM webhooks_internal.endpoint e, (
    SELECT date_bin('1 hour', now(), 'epoch') - hours * interval '1 hour', true, 60 FROM generate_series(2, 719) hours
    UNION ALL
    SELECT generate_series(date_bin('1 hour', now(), 'epoch') - interval '1 hour', now() - interval '1 minute', '1 minute'), false, 1
  ) AS b (start, is_hour, minutes),
  LATERAL (SELECT (minutes * (12 + 6 * sin(extract(epoch FROM start) / 13751 + e.key) + random() * 5))::integer) AS attempts (n),
  LATERAL (SELECT CASE WHEN e.id IN ('warehouse', 'helpdesk') THEN n * random() ^ 3 * 0.5 ELSE 0 END::integer) AS f (failures)
  RETURNING *
)
INSERT INTO webhooks_internal.activity
SELECT start, sum(successes), sum(failures), sum(total_ms), max(max_ms), 0, is_hour FROM made_up GROUP BY start, is_hour;

CREATE SEQUENCE tick;

CREATE PROCEDURE trickle() LANGUAGE plpgsql AS $$
DECLARE
  n integer := nextval('tick');
  person text := ('{Ada,Noor,Mateo,Yuki,Sven,Amara,Li}'::text[])[n % 7 + 1];
  address text := format('%s%s@example.com', lower(person), n);
  message bigint;
BEGIN
  IF n % 4 = 0 THEN
    UPDATE subscribers SET status = 'unsubscribed' WHERE id = (SELECT id FROM subscribers WHERE status = 'active' ORDER BY registered_at LIMIT 1);
  ELSIF n % 4 = 2 THEN
    UPDATE subscribers SET first_name = person WHERE id = (SELECT id FROM subscribers ORDER BY registered_at DESC LIMIT 1);
  ELSE
    INSERT INTO subscribers (account, email, first_name) VALUES ('acme', address, person);
  END IF;
  INSERT INTO messages (account, product, domain, recipient)
  VALUES ('globex', CASE WHEN n % 2 = 0 THEN 'marketing' ELSE 'transactional' END, 'globex.example', address) RETURNING id INTO message;
  IF n % 3 = 0 THEN
    UPDATE messages SET status = 'bounced', bounce_type = 'hard', server_reply = '550 no such user' WHERE id = message;
  ELSE
    UPDATE messages SET status = 'delivered', server_reply = '250 OK' WHERE id = message;
  END IF;
END $$;
