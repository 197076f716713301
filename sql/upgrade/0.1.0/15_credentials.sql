
ALTER TABLE webhooks_internal.revision
  ADD oauth2 bytea, ADD client_identity bytea, ADD client_certificate_expires_at timestamptz, ADD ca_certificate bytea;
CREATE INDEX revision_by_expiry ON webhooks_internal.revision (client_certificate_expires_at) WHERE client_certificate_expires_at IS NOT NULL;
ALTER TABLE webhooks_internal.secret ADD public_key text;

INSERT INTO webhooks_internal.replaced_function VALUES
  ('webhooks.create_endpoint(text,text[],jsonb,text,text,text,boolean,jsonb,text,text,boolean,integer,double precision,boolean,boolean)'),
  ('webhooks.update_endpoint(text,text,text[],jsonb,text,jsonb,text,boolean,integer,double precision,boolean,text)');
