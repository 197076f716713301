//! The manual's programs, run as written by real drivers.

use std::process::Command;

use webhooks_e2e::cluster::PORT;
use webhooks_e2e::manual::Page;
use webhooks_e2e::process::free_port;
use webhooks_e2e::{Daemon, Fixture, Host, Receiver, Run, Scheme, sandbox};

const PAGE: &str = "docs/clients.md";

fn programs(database_url: &str) -> [impl Fn(&str) -> Command; 3] {
    let block = |language| Page::read(PAGE).blocks(language).remove(0);
    let commands = [
        vec!["python3".into(), "-c".into(), block("python")],
        // `--eval` has no script's name among its arguments, so one stands in.
        vec!["node".into(), "--input-type=module".into(), "--eval".into(), block("js"), "client.mjs".into()],
        vec![env!("CARGO_BIN_EXE_manual_client").to_owned()],
    ];
    commands.map(|words| {
        let database_url = database_url.to_owned();
        move |endpoint_url: &str| {
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]).arg(endpoint_url).current_dir(sandbox::project_file("."));
            command.env_clear().env("PATH", std::env::var("PATH").unwrap()).env("DATABASE_URL", &database_url);
            command
        }
    })
}

fn each_program_delivers(fx: &Fixture, database_url: &str) {
    Page::read(PAGE).sql().run_rest(&fx.db);
    let host = Host::unique();
    let receiver = Receiver::public(&host);
    for (number, program) in programs(database_url).into_iter().enumerate() {
        let refusal = program(&format!("http://{}/in", host.name)).run_expecting_failure();
        assert_eq!(refusal.trim(), r#"url: The scheme must be "https"."#);

        let path = format!("/{number}");
        let secret = program(&host.url(&path)).run();
        let request = receiver.wait_for_path(&path, 1).remove(0);
        assert_eq!(request.data().to_string(), r#"{"order":42,"by":"Zoë"}"#);
        assert_eq!(request.header("X-Team"), Some("sales"));
        assert!(Scheme::STANDARD.verifies(&request, secret.trim()));
        assert_eq!(fx.db.count("orders WHERE status = 'paid'"), 1);
        fx.db.execute("UPDATE orders SET status = 'new'");
    }
}

#[test]
fn psycopg_node_and_rust_emit_with_bound_parameters() {
    let fx = Fixture::new();
    let socket_dir = fx.cluster.dir().display().to_string().replace('/', "%2F");
    each_program_delivers(&fx, &format!("postgresql://shop@{socket_dir}:{PORT}/postgres"));
}

#[test]
fn they_work_through_pgbouncer_in_transaction_mode() {
    let fx = Fixture::new();
    let port = free_port();
    let users = fx.cluster.write_file("users.txt", "\"shop\" \"\"\n");
    let config = format!(
        "[databases]\npostgres = host={} port={PORT}\n{}\
         listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {users}\n\
         server_round_robin = 1\nserver_reset_query_always = 1\n",
        fx.cluster.dir().display(),
        Page::read(PAGE).blocks("ini")[0],
    );
    let config = fx.cluster.write_file("pgbouncer.ini", config);
    let _pgbouncer = Daemon::start(sandbox::unprivileged("pgbouncer").args(["--quiet", &config]), port);
    each_program_delivers(&fx, &format!("postgresql://shop@127.0.0.1:{port}/postgres"));
}
