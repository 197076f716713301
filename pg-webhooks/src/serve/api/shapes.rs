//! The objects that the API answers with. Their fields are columns of the extension's views and results.

use super::field::Kind::{self, *};
use super::field::{Field, Shape, fields};

pub const TEXTS: Kind = List(&Text);

macro_rules! shapes {
    ($($constant:ident $name:literal = $($part:expr),+;)*) => {$(
        pub static $constant: Shape = Shape { name: $name, parts: &[$($part),+] };
    )*};
}

const DELIVERY_FIELDS: &[Field] = fields![
    id!: Text, event_id!: Text, event_type: Text, account!: Text, endpoint!: Text, url: Text, livemode!: Boolean,
    state!: Choice(&["pending", "success", "failed", "dead"]), attempts!: Integer, http_status: Integer,
    duration_ms: Integer, next_retry_at: Time, error: Text, response_excerpt: Text, request_headers: Object,
    subscriber_email: Text, replay_of: Text, replayable: Boolean, created_at!: Time, finished_at: Time, subject: Text,
    batched: Boolean,
];
const TOKEN_FIELDS: &[Field] = fields![id!: Text, account: Text, access!: ACCESS, profiles!: TEXTS, expires_at: Time];
const ENDPOINT_STATE: Kind = Choice(&["active", "inactive", "paused"]);
pub const ACCESS: Kind = Choice(&["read", "manage", "emit"]);

/// What `define_profile` takes is what the view shows.
pub const PROFILE_FIELDS: &[Field] = fields![
    scheme: Text, header_prefix: Text, user_agent: Text, secret_scope: Text, timeout: Interval,
    retry_delays: List(&Interval), jitter: Number, retry_statuses: List(&Integer), honor_retry_after: Boolean,
    retry_after_shortens: Boolean, max_redirects: Integer, pause_after: Integer, pause_after_failing_for: Interval,
    pause_on_gone: Boolean, envelope: Boolean, test_message: Text, keep_success: Interval, keep_failed: Interval,
    keep_test: Interval,
];
pub const EVENT_TYPE_FIELDS: &[Field] = fields![
    description: Text, schema_version: Text, versioned: Boolean, available: Boolean, labels: Object, example: Json, schema: Json,
];

shapes! {
    COUNT "Count" = fields![count!: Integer];
    ID "Created" = fields![id!: Text];
    NEW_SECRET "NewSecret" = fields![secret: Text];
    NEW_ENDPOINT "NewEndpoint" = fields![id!: Text, secret: Text];
    NEW_TOKEN "NewToken" = fields![id!: Text, token!: Text];
    SECRET "Secret" = fields![
        account!: Text, endpoint: Text, state!: Choice(&["missing", "ready"]), updated_at: Time, overlap_until: Time, public_key: Text,
    ];
    ENDPOINT "Endpoint" = fields![
        id!: Text, account!: Text, url!: Text, state!: ENDPOINT_STATE, held!: Boolean, profile!: Text, events!: TEXTS,
        filter!: Object, header_names!: TEXTS, header_count!: Integer, description: Text, internal!: Boolean,
        max_concurrency!: Integer, rate_limit: Number, ordered!: Boolean, consecutive_failures!: Integer,
        created_at!: Time, updated_at!: Time, credentials!: TEXTS, client_certificate_expires_at: Time,
        template: Json, batch_size: Integer, batch_wait: Interval,
    ];
    ENDPOINT_STATS "EndpointStats" = fields![
        endpoint!: Text, account!: Text, state!: ENDPOINT_STATE, pending!: Integer, oldest_pending_at: Time, waiting_on: Text,
        last_error: Text, last_error_at: Time, last_success_at: Time, consecutive_failures!: Integer,
        recent_successes!: Integer, recent_failures!: Integer, recent_avg_duration_ms: Number,
        recent_max_duration_ms: Integer, total_successes!: Integer, total_failures!: Integer,
    ];
    TEST_RESULT "TestResult" = fields![
        success!: Boolean, event_id!: Text, delivery_id!: Text, http_status: Integer, duration_ms: Integer, error: Text,
        response_excerpt: Text, reachable!: Boolean, reachable_detail: Text,
    ];
    DELIVERY "Delivery" = DELIVERY_FIELDS;
    DELIVERY_DETAIL "DeliveryDetail" = DELIVERY_FIELDS, fields![payload: Text, attempt_log!: List(&Row(&ATTEMPT))];
    ATTEMPT "Attempt" = fields![
        attempt!: Integer, attempted_at!: Time, success!: Boolean, http_status: Integer, duration_ms: Integer, error: Text,
        response_excerpt: Text,
    ];
    ACTIVITY "Activity" = fields![
        start!: Time, successes!: Integer, failures!: Integer, avg_duration_ms!: Number, max_duration_ms!: Integer,
    ];
    NOTIFICATION "Notification" = fields![id!: Integer, created_at!: Time, account!: Text, endpoint!: Text, kind!: Text, message!: Text];
    TOKEN "Token" = TOKEN_FIELDS, fields![description: Text, created_at!: Time, expired!: Boolean];
    CURRENT_TOKEN "CurrentToken" = TOKEN_FIELDS, fields![secret_reserved!: Boolean];
    EVENT_TYPE "EventType" = fields![type!: Text, derived!: Boolean], EVENT_TYPE_FIELDS;
    PROFILE "Profile" = fields![name!: Text, builtin!: Boolean], PROFILE_FIELDS;
    ACCOUNT "Account" = fields![account!: Text, endpoints!: Integer, failing_endpoints!: Integer, pending!: Integer];
    CHECK "Check" = fields![name!: Text, ok!: Boolean, detail: Text, hint: Text];
    WATCH "Watch" = fields![
        relation!: Text, kind!: Text, event: Text, operations: TEXTS, account: Text, account_column: Text, ok!: Boolean, problem: Text,
    ];
    SOURCE "Source" = fields![
        name!: Text, accounts: TEXTS, login: Text, state!: Text, identity: Object, candidate: Object, relay: Text,
        heard_at: Time, lag: Interval, set_aside: Integer, relayed: Integer,
    ];
    WARNING "Warning" = fields![message!: Text, hint: Text, field: Text];
    PROBLEM "Problem" = fields![
        type!: Text, title!: Text, status!: Integer, detail!: Text, message!: Text, hint: Text, field: Text, sqlstate: Text,
        index: Integer,
    ];
}
