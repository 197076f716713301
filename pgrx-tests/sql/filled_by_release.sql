-- What a user of 0.1.0 may have stored, beside endpoints and examples/subscribers.sql.
SELECT webhooks.define_event_type('stock.changed', versioned => true);

CREATE TABLE orders (id int PRIMARY KEY, org text, status text, secret text);
CREATE FUNCTION is_paid(status text) RETURNS boolean RETURN status = 'paid';
CREATE FUNCTION receipt(old orders, new orders) RETURNS json LANGUAGE sql AS $$ SELECT json_build_object('order', new.id) $$;
SELECT webhooks.watch('orders', '{*}', exclude => '{secret}', account_column => 'org');
SELECT webhooks.watch('orders', event => 'receipt', payload => 'receipt', operations => '{INSERT}', condition => 'is_paid(NEW.status)');
ALTER TABLE orders RENAME secret TO token;
ALTER TABLE orders RENAME org TO tenant;

CREATE VIEW troubles AS
SELECT d.id, e.url, p.timeout FROM webhooks.deliveries d JOIN webhooks.endpoints e ON e.id = d.endpoint JOIN webhooks.profiles p ON p.name = e.profile
WHERE d.error IS NOT NULL;
CREATE FUNCTION last_delivery() RETURNS text RETURN (SELECT id FROM webhooks.history('crm', max_rows => 1));

-- Grants of a user's own, one of them passed on, and one of ours taken away.
GRANT USAGE ON SCHEMA webhooks TO shop, clerk;
GRANT EXECUTE ON FUNCTION webhooks.emit(text, text, text, text, jsonb, text), webhooks.mute, webhooks.update_endpoint TO shop WITH GRANT OPTION;
GRANT SELECT (id) ON webhooks.endpoints TO shop;
SET ROLE shop;
GRANT EXECUTE ON FUNCTION webhooks.mute TO clerk;
RESET ROLE;
REVOKE EXECUTE ON FUNCTION webhooks.purge FROM webhooks_admin;
