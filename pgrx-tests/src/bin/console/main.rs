//! `make console`: the pages, over a throwaway Postgres with sample accounts.
//!
//! Postgres and the receivers run in a network of their own, where the receivers have public-looking names and
//! addresses. So the rules for destinations are those of production, and nothing can leave the machine. The program
//! runs outside it, where a browser can reach it, and talks to Postgres through a Unix socket.

mod world;

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use nix::sys::signal::{SigSet, Signal};
use webhooks_e2e::server::Server;
use webhooks_e2e::{Run, sandbox};

fn main() {
    let arguments = Vec::from_iter(env::args().skip(1));
    if arguments == ["--inside"] {
        return world::run();
    }
    println!("Starting a throwaway Postgres, receivers and sample accounts.");
    let mut inside = Command::new(sandbox::project_file("scripts/isolate"));
    inside.arg(env::current_exe().expect("our own path")).arg("--inside").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut inside = inside.spawn().expect("scripts/isolate");
    let mut lines = BufReader::new(inside.stdout.take().expect("a pipe")).lines();
    let [database, acme, globex, operator] = [(); 4].map(|()| lines.next().expect("a started world").expect("text"));
    let server = Server::with_url(&database, &[]);
    let link = |host: &str, token: &str| format!("http://{host}:{}/login#{token}", server.port);

    if let [flag, file] = &arguments[..]
        && flag == "--screenshot"
    {
        sandbox::command("node").args(["pgrx-tests/browser/screenshot.mjs", &link("127.0.0.1", &acme), file]).run();
        println!("Wrote {file}.");
    } else {
        let signals = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]);
        signals.thread_block().expect("a signal mask");
        println!("\nA customer with subscriber events:\n  {}", link("127.0.0.1", &acme));
        println!("A customer with mail events:\n  {}", link("127.0.0.1", &globex));
        // Another host name has other cookies, so one browser can be a customer and the operator at once.
        println!("The operator:\n  {}", link("localhost", &operator));
        println!("\nNew endpoints can use any path of these receivers:");
        world::RECEIVERS.iter().for_each(|(host, about)| println!("  {:30} {about}", format!("https://{host}/")));
        println!("\nPress Ctrl-C to stop.");
        signals.wait().expect("a signal");
    }
    drop(server);
    // This closes its input, which tells it to stop.
    inside.wait().expect("our own child");
}
