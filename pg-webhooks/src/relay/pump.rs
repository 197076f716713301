//! The work of the relay that holds the lease: read a batch, feed it to the hub, clear it from the outbox.
//!
//! Each of the three is durable before the next begins. So at most one batch is in both databases, and the hub knows which.

use super::batch::{Batch, Progress, Receipt};
use super::call::Failure;
use super::hub::Hub;
use super::outbox::{Description, Outbox};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::time::{Duration, Instant};
use tokio::time::sleep;
use tracing::{debug, warn};

const MAX_ROWS: i32 = 2000;
/// It polls, since `NOTIFY` would make the application's commits take turns. The quieter the source, the less often.
const SHORTEST_POLL: Duration = Duration::from_millis(5);
const LONGEST_POLL: Duration = Duration::from_millis(200);
/// Reading from the head now and then finds rows that did not come from `emit`, such as restored ones.
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);

pub struct Pump<'a> {
    outbox: &'a Outbox,
    hub: &'a Hub<'a>,
    source: Description,
    step: i64,
    progress: Progress,
    place: Option<Value>,
    max_rows: i32,
    report_interval: Duration,
    next_report: Instant,
    next_sweep: Instant,
    last_event: Instant,
}

impl<'a> Pump<'a> {
    pub fn new(
        outbox: &'a Outbox,
        hub: &'a Hub,
        source: Description,
        step: i64,
        progress: Progress,
        report_interval: Duration,
    ) -> Self {
        let now = Instant::now();
        let (next_report, next_sweep, last_event) = (now, now, now);
        Self {
            outbox,
            hub,
            source,
            step,
            progress,
            place: None,
            max_rows: MAX_ROWS,
            report_interval,
            next_report,
            next_sweep,
            last_event,
        }
    }

    pub async fn turn(&mut self) -> Result<()> {
        let now = Instant::now();
        if now >= self.next_sweep {
            (self.place, self.next_sweep) = (None, now + SWEEP_INTERVAL);
        }
        let is_report_due = now >= self.next_report;
        if is_report_due {
            self.source.set_aside = self.outbox.describe().await?.set_aside;
            self.next_report = now + self.report_interval;
        }
        let batch = self.outbox.read(self.place.as_ref(), self.max_rows).await?;
        ensure!(
            batch.server_run() == self.source.server_run,
            "the source has restarted, or its outbox was reset or replaced"
        );
        ensure!(
            batch.progress().as_ref() == Some(&self.progress),
            "another relay or hub has taken over the source's outbox"
        );
        let count = batch.numbers().len();
        if count > 0 {
            self.last_event = now;
        }
        if count > 0 || is_report_due {
            match self.hub.feed(self.step, self.progress.batches, &batch, self.source.set_aside).await {
                Err(failure) if count > 0 && is_about_an_event(&failure) => {
                    return self.single_out(&batch, &failure).await;
                }
                receipt => {
                    self.progress.batches += i64::from(count > 0);
                    self.clear(&receipt.context("could not feed the hub")?).await?;
                }
            }
            self.step += 1;
        }
        self.place = Some(batch.place());
        self.max_rows = MAX_ROWS.min(self.max_rows * 2);
        if !batch.has_more() {
            let interval = (self.last_event.elapsed() / 20).clamp(SHORTEST_POLL, LONGEST_POLL);
            sleep(interval.saturating_sub(now.elapsed())).await;
        }
        Ok(())
    }

    /// The hub did not say which event is at fault, so batches are halved until it is alone.
    async fn single_out(&mut self, batch: &Batch, failure: &Failure) -> Result<()> {
        let (numbers, ids) = (batch.numbers(), batch.ids());
        if ids.len() > 1 {
            self.max_rows = ids.len() as i32 / 2;
            return Ok(());
        }
        self.clear(&Receipt { numbers, ids, reasons: vec![Some(failure.to_string())] }).await
    }

    async fn clear(&mut self, receipt: &Receipt) -> Result<()> {
        self.outbox.clear(&self.progress, receipt).await?;
        let refused = receipt.reasons.iter().flatten().count();
        if refused > 0 {
            // They are counted anew, since some may have been counted before they were sent again.
            self.next_report = Instant::now();
            warn!("events that the hub refused: {refused}; see webhooks_outbox.refused in the source");
        }
        debug!("events relayed: {}", receipt.ids.len() - refused);
        Ok(())
    }
}

/// Bad data, such as a character that the hub's encoding lacks; a repeated id; or labels nested too deeply.
fn is_about_an_event(failure: &Failure) -> bool {
    ["22", "23505", "54001"].iter().any(|class| failure.sqlstate().starts_with(class))
}
