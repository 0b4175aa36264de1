//! Tests that drive the `mr` binary. Those under `services` start real daemons; `--skip services::` leaves them out.

mod cases;
mod command;
mod examples;
mod failures;
mod generate;
mod properties;
mod reference;
mod rows;
mod services;
mod support;
