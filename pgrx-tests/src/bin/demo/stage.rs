//! The server, the receiver and the endpoint that the tour and the shell both start from.

use std::sync::Arc;

use parking_lot::Mutex;
use webhooks_e2e::{Cluster, Db, Receiver, Reply, Request, Run, Scheme};

pub struct Stage {
    pub db: Db,
    pub cluster: Cluster,
    pub receiver: Receiver,
    secret: String,
    /// What the receiver has to tell, kept so that it never cuts into other output.
    reports: Arc<Mutex<Vec<String>>>,
}

pub fn heading(text: &str) {
    println!("\n== {text}");
}

impl Stage {
    pub fn set_up() -> Self {
        heading("Starting a throwaway Postgres, and an HTTPS receiver that verifies signatures");
        let cluster = Cluster::builder().trusting_receivers().start();
        let mut stage = Self {
            db: cluster.connect(),
            cluster,
            receiver: Receiver::start(),
            secret: String::new(),
            reports: Arc::default(),
        };
        stage.show("CREATE EXTENSION webhooks;");
        stage.secret = stage.show_value("SELECT webhooks.generate_secret();");
        stage.answer("", 200);

        heading("Adding an endpoint. It is marked internal, or localhost would be refused");
        stage.show_value(&format!(
            "SELECT id FROM webhooks.create_endpoint('{}', id => 'crm', internal => true);",
            stage.receiver.url("/in")
        ));
        stage
    }

    /// From now on, requests to the path get this status if their signature is right.
    pub fn answer(&self, path: &str, status: u16) {
        let (secret, reports) = (self.secret.clone(), self.reports.clone());
        self.receiver.reply_with(path, move |request: &Request| {
            let (verdict, status) = match Scheme::DEFAULT.verifies(request, &secret) {
                true => ("signature verified", status),
                false => ("WRONG signature", 401),
            };
            reports.lock().push(format!(
                "receiver: {verdict}, answering {status} to {}\n          {}",
                request.header("X-Webhook-Delivery-Id").unwrap_or("?"),
                request.text()
            ));
            Reply::status(status)
        });
    }

    pub fn print_reports(&self) {
        for report in self.reports.lock().drain(..) {
            println!("{report}");
        }
    }

    /// Prints a statement, runs it, and prints its result as psql does.
    pub fn show(&self, sql: &str) {
        echo(sql);
        let result = self.cluster.command("psql").args(["-Xqc", sql]).run();
        if !result.is_empty() {
            println!("{}", result.trim_end());
        }
    }

    /// The same for a statement that gives one value, which is returned.
    pub fn show_value(&self, sql: &str) -> String {
        echo(sql);
        let value = self.db.value(sql);
        println!(" {value}");
        value
    }
}

fn echo(sql: &str) {
    println!("=# {}", sql.replace('\n', "\n   "));
}
