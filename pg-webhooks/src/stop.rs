//! Stopping gracefully.

use tokio::signal::unix::{SignalKind, signal};

pub type Stop = tokio_util::sync::CancellationToken;

/// The first SIGTERM or SIGINT cancels the result. A second one ends the process at once.
pub fn on_signal() -> std::io::Result<Stop> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = Stop::new();
    let stopper = stop.clone();
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            if stopper.is_cancelled() {
                std::process::exit(1);
            }
            tracing::info!("stopping");
            stopper.cancel();
        }
    });
    Ok(stop)
}
