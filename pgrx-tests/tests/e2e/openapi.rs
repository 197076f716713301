//! Other people's tools, on the document that the program serves.

use webhooks_e2e::server::Server;
use webhooks_e2e::{Cluster, Run, sandbox};

use crate::api_routes::Api;

/// What is left out would call for the extension's rules to be repeated in the document.
const CHECKS: &str = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance,\
    negative_data_rejection,unsupported_method";

#[test]
fn schemathesis_finds_no_fault() {
    // With no allowed origin, and in the tests' own network, no URL that it makes up reaches anything.
    let cluster = Cluster::builder().start();
    let db = cluster.connect();
    db.install();
    db.execute("SELECT webhooks.create_endpoint('https://hooks.example.com', id => 'crm'), webhooks.emit('a.b', '{}')");
    let (server, directory) = (Server::start(&cluster, &[]), sandbox::scratch_dir());
    let token = db.value("SELECT token FROM webhooks.create_operator_token('manage')");
    let delivery = db.value("SELECT id FROM webhooks.deliveries");
    // The calls that would remove the token, the account or the endpoint get ones that do not exist.
    let config = format!(
        "[parameters]\n'path.account' = 'default'\n'path.endpoint' = 'crm'\n'path.delivery_id' = '{delivery}'\n'path.id' = 'tok_0'\n\
         [[operations]]\ninclude-method = 'DELETE'\nparameters = {{ 'path.account' = 'gone', 'path.endpoint' = 'gone', 'path.id' = 'tok_0' }}\n"
    );
    sandbox::write_private(&directory.path().join("schemathesis.toml"), config);
    let report = sandbox::command("schemathesis")
        .current_dir(directory.path())
        .args([
            "run",
            &server.url("/openapi.json"),
            "--header",
            &format!("Authorization: Bearer {token}"),
            "--checks",
            CHECKS,
        ])
        .args(["--phases", "coverage,fuzzing", "--max-examples", "10", "--seed", "1", "--suppress-health-check", "all"])
        .run();
    assert!(db.count("webhooks.events") > 10, "{report}");
    server.client(&token).get("/v1/token").expect(200);
}

const USE_OF_THE_CLIENT: &str = r#"
import sys, time
from generated import AuthenticatedClient, models
from generated.api.default import create_endpoint, emit, get_delivery, get_endpoint, replay, search

base, token, url = sys.argv[1:]
at = {"account": "default", "client": AuthenticatedClient(base_url=base, token=token)}
made = create_endpoint.sync(**at, body=models.CreateEndpointInput(url=url, internal=True, events=["order.*"]))
print(get_endpoint.sync(**at, endpoint=made.id).state, get_endpoint.sync(**at, endpoint="none").field)
one = emit.sync(**at, body=models.EmitInput(type_="order.paid", data={"order": 42}))
many = emit.sync(**at, body=[models.EmitInput(type_="order.sent", data=n) for n in range(2)])
while not (found := search.sync(**at, id=one.id, state=models.SearchState.SUCCESS).data):
    time.sleep(0.01)
detail = get_delivery.sync(**at, delivery_id=found[0].id)
print(len(many.data), detail.attempt_log[0].http_status, detail.created_at.tzname(), replay.sync(**at, delivery_id=detail.id).id[:4])
"#;

#[test]
fn a_generated_client_sends_finds_and_replays() {
    let (Api { fx, server, operator }, directory) = (&Api::start(&[]), sandbox::scratch_dir());
    sandbox::command("openapi-python-client")
        .current_dir(directory.path())
        .args([
            "generate",
            "--url",
            &server.url("/openapi.json"),
            "--meta",
            "none",
            "--output-path",
            "generated",
            "--fail-on-warning",
        ])
        .run();
    let shown = sandbox::command("timeout")
        .current_dir(directory.path())
        .args(["30", "python3", "-c", USE_OF_THE_CLIENT, &server.url(""), &operator.token, &fx.receiver.url("/crm")])
        .run();
    assert_eq!(shown, "active endpoint\n2 200 UTC dlv_\n");
    fx.receiver.wait_for(4);
}
