-- This schema cannot record a release, so each worker renews the hold until the update.
UPDATE webhooks_internal.node SET token = NULL WHERE token IS NOT NULL AND $1 IS NOT NULL
