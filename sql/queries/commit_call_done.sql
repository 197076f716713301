-- Its trigger fires all the same. Found by its place, the row takes no predicate lock.
DELETE FROM webhooks_internal.commit_call WHERE ctid = $1::tid
