
ALTER TABLE webhooks_internal.custom_profile ADD pause_after_failing_for interval, ADD retry_after_shortens boolean;
ALTER TABLE webhooks_internal.builtin_profile ADD pause_after_failing_for interval, ADD retry_after_shortens boolean;
UPDATE webhooks_internal.builtin_profile SET retry_after_shortens = (name = 'mailland');
