//! `/metrics`, for Prometheus. Each scrape takes them from what the master knows then.

use std::sync::atomic::AtomicU64;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use mr_proto::pb;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::Web;
use crate::service::Health;

type Labels = Vec<(&'static str, String)>;

pub async fn metrics(State(Web { master, .. }): State<Web>) -> impl IntoResponse {
    let (runs, mut workers, mut registry) = (master.runs(), master.workers(), Registry::with_prefix("mr"));
    workers.retain(|worker| worker.health != Health::Gone);
    let mut gauge = |name: &str, help: &str, values: Vec<(Labels, f64)>| {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        values.iter().for_each(|(labels, value)| _ = family.get_or_create(labels).set(*value));
        registry.register(name, help, family);
    };
    let alone = |value: u64| vec![(Vec::new(), value as f64)];
    let that_are = |state| runs.iter().filter(move |run| run.state() == state);
    gauge("workers", "Workers that have joined", alone(workers.len() as u64));
    gauge("slots", "Their slots", alone(workers.iter().map(|worker| u64::from(worker.slots)).sum()));
    gauge("slots_busy", "Those with a task", alone(workers.iter().map(|worker| u64::from(worker.busy)).sum()));
    gauge("memory_bytes", "Their memory budgets", alone(workers.iter().map(|worker| worker.memory).sum()));
    let states = [pb::State::Running, pb::State::Succeeded, pb::State::Failed, pb::State::Killed];
    let count =
        |state: pb::State| (vec![("state", state.as_str_name().to_lowercase())], that_are(state).count() as f64);
    gauge("jobs", "Jobs that the master remembers", states.map(count).into());
    let progress =
        |run: &pb::RunInfo| (vec![("id", run.id.clone()), ("name", run.name.clone())], run.progress().into());
    gauge(
        "job_progress",
        "How far each running job is, from 0 to 1",
        that_are(pb::State::Running).map(progress).collect(),
    );
    let success = |run: &pb::RunInfo| (vec![("name", run.name.clone())], run.finished_ms as f64 / 1000.0);
    gauge(
        "job_last_success_timestamp_seconds",
        "When a job of each name last succeeded",
        that_are(pb::State::Succeeded).rev().map(success).collect(),
    );

    let attempts = Family::<Labels, Counter>::default();
    for (outcome, total) in ["succeeded", "failed"].into_iter().zip(master.attempts()) {
        attempts.get_or_create(&vec![("outcome", outcome.into())]).inc_by(total);
    }
    registry.register("attempts", "Task attempts that have ended since the master started", attempts);
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).expect("a string takes anything");
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
