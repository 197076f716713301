//! A loopback port that leads to a cluster, as a provider's host name does. It can be cut, and moved to another.

use std::io;
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use webhooks_e2e::Cluster;
use webhooks_e2e::cluster::PORT;

pub struct Link {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    socket: PathBuf,
    clients: Vec<TcpStream>,
}

impl Link {
    pub fn to(cluster: &Cluster) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a free port");
        let link = Self { port: listener.local_addr().expect("an address").port(), state: Arc::default() };
        link.move_to(cluster);
        let state = Arc::downgrade(&link.state);
        thread::spawn(move || {
            while let (Ok((client, _)), Some(state)) = (listener.accept(), state.upgrade()) {
                // While the server is away, the client sees its connection close.
                let _ = state.lock().join(client);
            }
        });
        link
    }

    pub fn move_to(&self, cluster: &Cluster) {
        self.state.lock().socket = cluster.dir().join(format!(".s.PGSQL.{PORT}"));
        self.cut();
    }

    pub fn cut(&self) {
        for client in self.state.lock().clients.drain(..) {
            let _ = client.shutdown(Shutdown::Both);
        }
    }
}

impl State {
    fn join(&mut self, client: TcpStream) -> io::Result<()> {
        let server = UnixStream::connect(&self.socket)?;
        client.set_nodelay(true)?;
        self.clients.push(client.try_clone()?);
        let (from_client, to_server) = (client.try_clone()?, server.try_clone()?);
        thread::spawn(move || (io::copy(&mut &from_client, &mut &to_server), to_server.shutdown(Shutdown::Both)));
        thread::spawn(move || (io::copy(&mut &server, &mut &client), client.shutdown(Shutdown::Both)));
        Ok(())
    }
}
