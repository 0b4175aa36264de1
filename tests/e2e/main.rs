//! Tests that drive the `mr` binary. Those under `services` start real daemons; `--skip services::` leaves them out.

mod cases;
mod cluster;
mod command;
mod crashes;
mod daemons;
mod examples;
mod failures;
mod generate;
mod nightly;
mod programs;
mod properties;
mod reference;
mod rows;
mod security;
mod services;
mod streaming;
mod support;
mod tools;
mod web;
