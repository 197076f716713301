
-- The checks and the sealing that src/api implements.

-- Each returns its input in the form that is stored, or raises the error that names the broken rule.
CREATE FUNCTION webhooks_internal.trimmed(value text)
RETURNS text LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_trimmed';
CREATE FUNCTION webhooks_internal.check_account(account text)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_check_account';
CREATE FUNCTION webhooks_internal.check_url(url text, internal boolean)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_check_url';
CREATE FUNCTION webhooks_internal.check_headers(headers jsonb, reserved_prefix text)
RETURNS jsonb LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_check_headers';
CREATE FUNCTION webhooks_internal.check_filter(filter jsonb, parameter text)
RETURNS jsonb LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_check_filter';
CREATE FUNCTION webhooks_internal.check_type(type text)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_check_type';
CREATE FUNCTION webhooks_internal.check_pattern(pattern text)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_check_pattern';
CREATE FUNCTION webhooks_internal.check_secret(secret text, scheme text)
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_check_secret';

CREATE FUNCTION webhooks_internal.check_template(template text)
RETURNS void LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_check_template';

CREATE FUNCTION webhooks_internal.render_template(template text, envelope text)
RETURNS text LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_render_template';
CREATE FUNCTION webhooks_internal.origin_of(url text)
RETURNS text LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_origin_of';
CREATE FUNCTION webhooks_internal.public_key(secret text, scheme text)
RETURNS text LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'webhooks_public_key';

-- Each checks a credential and returns it sealed, or null for none.
CREATE FUNCTION webhooks_internal.seal_oauth2(given jsonb, present bytea, internal boolean)
RETURNS bytea LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_seal_oauth2';
CREATE FUNCTION webhooks_internal.seal_client_identity(certificate text, key text)
RETURNS bytea LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_seal_client_identity';
CREATE FUNCTION webhooks_internal.seal_ca_certificate(certificate text)
RETURNS bytea LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_seal_ca_certificate';

CREATE FUNCTION webhooks_internal.client_identity_expiry(sealed bytea)
RETURNS timestamptz LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_client_identity_expiry';

-- Sealing.
CREATE FUNCTION webhooks_internal.seal(plain text)
RETURNS bytea LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_seal';
CREATE FUNCTION webhooks_internal.can_sign(sealed bytea, scheme text)
RETURNS boolean LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_can_sign';
CREATE FUNCTION webhooks_internal.key_text()
RETURNS text LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_key_text';
CREATE FUNCTION webhooks_internal.key_opens(key text, sealed bytea)
RETURNS boolean LANGUAGE c IMMUTABLE AS 'MODULE_PATHNAME', 'webhooks_key_opens';
CREATE FUNCTION webhooks_internal.key_reseal(old_key text, sealed bytea)
RETURNS bytea LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'webhooks_key_reseal';
CREATE FUNCTION webhooks_internal.key_import(key text)
RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_key_import';
CREATE FUNCTION webhooks_internal.key_problem()
RETURNS jsonb LANGUAGE c AS 'MODULE_PATHNAME', 'webhooks_key_problem';
