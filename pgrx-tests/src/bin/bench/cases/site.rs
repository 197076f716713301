//! An nginx with a case's own configuration, which counts its requests.

use std::cell::Cell;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use webhooks_e2e::process::free_port;
use webhooks_e2e::receiver::debian::{Server, Setup};

use crate::run::Counter;

pub struct Site {
    pub server: Server,
    status: Status,
}

/// nginx's page of counts.
pub struct Status {
    port: u16,
    /// nginx counts our requests for it with the rest.
    own_requests: Cell<usize>,
}

impl Site {
    pub fn start(setup: Setup, main: &str, http: &str) -> Self {
        // The start waits for the server's own port.
        let status = Status::on(if http.contains("PORT") { free_port() } else { setup.port });
        let http = format!("{http} server {{ listen 127.0.0.1:{}; stub_status; }}", status.port);
        Self { server: setup.nginx(main, &http), status }
    }
}

impl Status {
    pub fn on(port: u16) -> Self {
        Self { port, own_requests: Cell::new(0) }
    }

    pub fn arrivals(&self) -> usize {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).expect("a running nginx");
        let mut status = String::new();
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").expect("a request for the status");
        stream.read_to_string(&mut status).expect("the status");
        self.own_requests.set(self.own_requests.get() + 1);
        let (_, counts) = status.split_once("accepts handled requests").expect("stub_status");
        let requests = counts.split_whitespace().nth(2).and_then(|count| count.parse::<usize>().ok());
        requests.expect("a count of requests") - self.own_requests.get()
    }
}

impl Counter for Site {
    fn arrivals(&self) -> usize {
        self.status.arrivals()
    }

    fn pid(&self) -> u32 {
        self.server.pid()
    }
}
