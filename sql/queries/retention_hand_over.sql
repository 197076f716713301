UPDATE webhooks_internal.retention_mark SET progress = $1
