//! PostgreSQL, MySQL and MariaDB.
//!
//! A driver opens a [`Snapshot`] of a [`Database`], and gives its [`Select`] to a job as a source. To write, it begins
//! a [`Load`], gives its [`Staging`] table to a job as a sink, and publishes it. Both speak in [`Row`]s.
//!
//! ```no_run
//! use mr_api::prelude::*;
//! use mr_connectors::db::{self, Database, Load, Mode, Select, Selection, Snapshot, Staging, Target};
//!
//! #[derive(Serialize, Deserialize)]
//! struct CopyTable(Select, Staging);
//!
//! impl Job for CopyTable {
//!     const NAME: &str = "copy-table";
//!
//!     fn plan(&self, plan: &mut Plan) {
//!         plan.map(self.0.clone(), db::Unchanged, &self.1);
//!     }
//! }
//!
//! fn drive(from: &Database, to: &Database, run: &mut Run<'_>) -> Result {
//!     let snapshot = Snapshot::open(from, &Selection::table("people"), run)?;
//!     let mut load = Load::new(to)?;
//!     if let Some(staging) = load.stage(Target::new("people", snapshot.schema().clone(), Mode::Overwrite), run)? {
//!         run.job(CopyTable(snapshot.rows(), staging))?;
//!     }
//!     load.publish(run)
//! }
//! ```

mod address;
mod calendar;
mod conform;
mod connection;
mod ledger;
mod load;
mod mysql;
mod options;
#[cfg(feature = "parquet")]
pub mod parquet;
mod postgres;
mod relation;
mod row;
mod schema;
mod select;
mod snapshot;
mod staged;
mod staging;

pub use address::Database;
pub use connection::Engine;
pub use load::{Load, Mode, Target};
pub use options::{DatabaseOptions, PASSWORD_VARIABLE, Properties};
pub use row::{Row, RowBuffer, Unchanged};
pub use schema::{Column, Kind, Schema};
pub use select::Select;
pub use snapshot::{Selection, Snapshot};
pub use staging::{Staging, StagingWriter};
