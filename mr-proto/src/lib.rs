//! How the processes of a cluster talk: gRPC over TLS between machines, and [`Frames`] between a worker and a program.
//!
//! A server has a self-signed [`Identity`]. A client knows its fingerprint, and shows a secret with every call. The
//! [`JoinString`] holds all that for a master.

mod blobs;
mod frames;
mod join;
mod transport;

pub use blobs::{Blobs, hash_of, upload};
pub use frames::Frames;
pub use join::{JoinSource, JoinString, random_secret, same_secret};
pub use transport::{
    Channel, Identity, Listener, MAX_MESSAGE, MasterClient, authorise, connect, describe, is_refusal, server,
};

/// The messages and services of `proto/mr.proto`.
#[allow(missing_docs, clippy::large_enum_variant)]
pub mod pb {
    tonic::include_proto!("mr");
}

/// Processes work together only if they agree on it. It covers the format of shuffle files too.
pub const PROTOCOL: &str = "1";
/// Every program holds these bytes, and says them first to its worker.
pub const GREETING: &str = "<mr program, protocol 1>";
/// The only argument of a program that a worker starts.
pub const CHILD_ARGUMENT: &str = "--mr-child";

macro_rules! wrap_kinds {
    ($($message:ident: $module:ident),*) => {$(
        impl From<pb::$module::Kind> for pb::$message {
            fn from(kind: pb::$module::Kind) -> Self {
                Self { kind: Some(kind) }
            }
        }
    )*};
}

wrap_kinds!(FromDriver: from_driver, ToDriver: to_driver, FromWorker: from_worker, Record: record);

impl pb::to_worker::Kind {
    /// The message that says this about `run`.
    pub fn about(self, run: u64) -> pb::ToWorker {
        pb::ToWorker { run, kind: Some(self) }
    }
}

impl pb::Peer {
    /// Its address without the port.
    pub fn host(&self) -> &str {
        self.address.rsplit_once(':').map_or(&self.address, |(host, _)| host)
    }
}

impl pb::Failure {
    /// The attempt's name in logs, given its run's.
    pub fn name(&self, run: &str) -> String {
        format!("{}_{}_{:06}_{}", run.replacen("job", "attempt", 1), self.stage, self.task, self.attempt as u32)
    }
}

impl pb::Profile {
    /// What to call the stage with this number. Trials are not among its stages.
    pub fn stage_name(&self, number: u32) -> &str {
        self.stages.iter().find(|stage| stage.number == number).map_or("a trial or an early stage", |stage| &stage.name)
    }
}

impl pb::RunInfo {
    /// How far it is, from 0 to 1.
    pub fn progress(&self) -> f32 {
        if self.state() == pb::State::Succeeded {
            1.0
        } else {
            self.status.as_ref().map_or(0.0, |status| status.progress)
        }
    }
}

fn serialize_state<S: serde::Serializer>(state: &i32, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(pb::State::try_from(*state).unwrap_or_default().as_str_name())
}
