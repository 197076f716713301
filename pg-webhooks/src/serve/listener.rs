//! Accepts connections, within limits, until told to stop.

use crate::stop::Stop;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// With the database's, they fit in the usual limit of 1,024 descriptors. Further clients wait to be accepted.
const MAX_CONNECTIONS: usize = 900;
const MAX_HEADER_BYTES: usize = 64 << 10;
const STOP_PATIENCE: Duration = Duration::from_secs(30);

/// Returns once the requests that had begun are answered.
pub async fn serve(listener: TcpListener, router: Router, client_timeout: Duration, stop: Stop) {
    let (places, open) = (Arc::new(Semaphore::new(MAX_CONNECTIONS)), GracefulShutdown::new());
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(client_timeout).max_buf_size(MAX_HEADER_BYTES);
    while let Some(accepted) = stop.run_until_cancelled(accept(&listener, &places, client_timeout)).await {
        match accepted {
            Ok((stream, place)) => {
                let service = TowerToHyperService::new(router.clone());
                let connection = open.watch(http.serve_connection(TokioIo::new(stream), service));
                tokio::spawn(async move { drop((connection.await, place)) });
            }
            Err(error) => {
                tracing::warn!("could not accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    if tokio::time::timeout(STOP_PATIENCE, open.shutdown()).await.is_err() {
        tracing::warn!("gave up on the requests that are still running");
    }
}

async fn accept(
    listener: &TcpListener,
    places: &Arc<Semaphore>,
    client_timeout: Duration,
) -> std::io::Result<(TcpStream, OwnedSemaphorePermit)> {
    let place = places.clone().acquire_owned().await.expect("it is never closed");
    let (stream, _) = listener.accept().await?;
    stream.set_nodelay(true)?;
    // Ends the connection of a client that stops reading.
    #[cfg(target_os = "linux")]
    socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(client_timeout))?;
    Ok((stream, place))
}
