//! Charts of attempts over time. The drawings stretch to any width, so their labels are HTML beside them.

use super::controls::choices;
use super::parts::{duration, empty, fact, number};
use crate::serve::pages::period::{DAY, PERIODS, Period};
use crate::serve::pages::rows::{Bucket, Time};
use crate::serve::pages::visit::Visit;
use maud::{Markup, html};

/// The drawing's units for one bucket, and for its height.
const STEP: usize = 10;
const HEIGHT: f64 = 100.0;

type Slots<'a> = [(Time, Option<&'a Bucket>)];

pub fn card(visit: &Visit, title: &str, period: Period, activity: &[Bucket]) -> Markup {
    let slots = period.slots(visit.now(), activity);
    let (successes, failures) = totals(&slots);
    let most = round_up(buckets(&slots).map(attempts).fold(0.0, f64::max));
    let slowest = round_up(buckets(&slots).map(|bucket| bucket.avg_duration_ms).fold(0.0, f64::max));
    let mean = buckets(&slots).map(|bucket| bucket.avg_duration_ms * attempts(bucket)).sum::<f64>()
        / (successes + failures) as f64;
    let longest = buckets(&slots).map(|bucket| bucket.max_duration_ms).fold(0.0, f64::max);
    html! {
        section.card id="chart" aria-labelledby="chart-title" {
            .card-head {
                h2 id="chart-title" { (title) }
                (choices(visit, "Period", "period", period.name, &PERIODS.map(|period| (period.label, period.name)), "#chart"))
            }
            @if successes + failures == 0 {
                (empty(&format!("No attempts in the last {}", period.name), html! { "Choose a longer period, or come back once events have been sent." }))
            } @else {
                dl.figures {
                    (fact("Successes", html! { span.key.good {} (number(successes)) }))
                    (fact("Failures", html! { span.key.bad {} (number(failures)) }))
                    (fact("Mean latency", html! { span.key.line {} (duration(mean)) }))
                    (fact("Slowest", html! { (duration(longest)) }))
                }
                .card-body.charts {
                    h3 { "Attempts" }
                    (plot("tall", "Successes and failures over time", &slots, most, |n| number(n as i64), bars(&slots, most)))
                    h3 { "Mean latency" }
                    (plot("short", "Mean latency over time", &slots, slowest, duration, line(&slots, slowest)))
                    (axis(period, &slots))
                }
            }
        }
    }
}

pub fn sparkline(now: Time, activity: &[Bucket]) -> Markup {
    let slots = DAY.slots(now, activity);
    let (successes, failures) = totals(&slots);
    let most = buckets(&slots).map(attempts).fold(1.0, f64::max);
    html! {
        .sparkline {
            svg viewBox={ "0 0 " (slots.len() * STEP) " " (HEIGHT) } preserveAspectRatio="none" aria-hidden="true" { (bars(&slots, most)) }
            small {
                @if successes + failures == 0 { "No attempts" } @else { (successes * 100 / (successes + failures)) "% succeeded" }
                " in 24 h"
            }
        }
    }
}

fn buckets<'a>(slots: &Slots<'a>) -> impl Iterator<Item = &'a Bucket> {
    slots.iter().filter_map(|(_, bucket)| *bucket)
}

fn attempts(bucket: &Bucket) -> f64 {
    (bucket.successes + bucket.failures) as f64
}

fn totals(slots: &Slots) -> (i64, i64) {
    buckets(slots).fold((0, 0), |(good, bad), bucket| (good + bucket.successes, bad + bucket.failures))
}

/// To a number whose half is round too.
fn round_up(most: f64) -> f64 {
    let unit = 10_f64.powf(most.max(2.0).log10().floor());
    let tops = [1.0, 2.0, 4.0, 6.0, 8.0, 10.0].map(|factor| factor * unit);
    tops.into_iter().find(|top| *top >= most.max(2.0)).unwrap_or(most)
}

fn plot(class: &str, name: &str, slots: &Slots, top: f64, label: fn(f64) -> String, marks: Markup) -> Markup {
    let width = slots.len() * STEP;
    html! {
        .scale aria-hidden="true" { @for value in [top, top / 2.0, 0.0] { span { (label(value)) } } }
        svg class={ "plot " (class) } viewBox={ "0 0 " (width) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label=(name) {
            path.grid d=(format!("M0 0H{width}M0 {}H{width}M0 {HEIGHT}H{width}", HEIGHT / 2.0)) {}
            (marks)
            @for (position, (start, bucket)) in slots.iter().enumerate() {
                @if let Some(bucket) = bucket {
                    rect.column x=(position * STEP) width=(STEP) height=(HEIGHT) {
                        title data-time=(start.0) {
                            "Successes: " (number(bucket.successes)) "\nFailures: " (number(bucket.failures))
                            "\nMean latency: " (duration(bucket.avg_duration_ms))
                        }
                    }
                }
            }
        }
    }
}

fn bars(slots: &Slots, top: f64) -> Markup {
    // One failure among thousands must still show.
    let height = |count: i64| if count == 0 { 0.0 } else { (count as f64 / top * HEIGHT).max(1.5).round() };
    html! {
        @for (position, (_, bucket)) in slots.iter().enumerate() {
            @if let Some(bucket) = bucket {
                @let (x, good, bad) = (position * STEP + 1, height(bucket.successes), height(bucket.failures));
                rect.good x=(x) y=(HEIGHT - good) width=(STEP - 2) height=(good) {}
                rect.bad x=(x) y=(HEIGHT - good - bad) width=(STEP - 2) height=(bad) {}
            }
        }
    }
}

/// Broken where a bucket was idle. The round cap makes a dot of a lone point.
fn line(slots: &Slots, top: f64) -> Markup {
    let points = slots.iter().enumerate().filter_map(|(position, (_, bucket))| {
        let step = if position > 0 && slots[position - 1].1.is_some() { 'L' } else { 'M' };
        Some(format!(
            "{step}{} {:.1}h0",
            position * STEP + STEP / 2,
            HEIGHT - (*bucket)?.avg_duration_ms / top * HEIGHT
        ))
    });
    html! { path.line d=(String::from_iter(points)) {} }
}

/// Four labels, each at the start of its quarter.
fn axis(period: Period, slots: &Slots) -> Markup {
    let (style, pattern) = if period.name == "month" { ("date", "%b %d") } else { ("clock", "%H:%M UTC") };
    html! {
        .axis aria-hidden="true" {
            @for (start, _) in slots.iter().step_by(slots.len().div_ceil(4)) {
                time datetime=(start.0) data-style=(style) { (start.0.strftime(pattern)) }
            }
        }
    }
}
