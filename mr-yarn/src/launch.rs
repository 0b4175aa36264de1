//! How a container is started. All that it needs to know is in its YARN credentials, so its command line and
//! environment give nothing away.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use hadoop_native::security::user::{Credentials, SerializedFormat};
use mr_core::storage::Location;
use mr_core::types::{from_wire, to_wire};
use mr_core::{Config, Result};
use serde::{Deserialize, Serialize};

use crate::messages::{Acl, LaunchContext, LocalResource, NamedResource, Resource, Variable};

pub const ARGUMENT: &str = "--mr-yarn";
/// The program's name in a container's folder.
pub const PROGRAM: &str = "mr-program";
const KEY: &str = "mr.role";

#[derive(Serialize, Deserialize)]
pub enum Role {
    Master(Box<Charter>),
    Worker(Brief),
}

/// What an application master is to do.
#[derive(Serialize, Deserialize)]
pub struct Charter {
    pub config: Config,
    /// Those of the master. Every attempt has the same, so the driver knows each.
    pub identity: String,
    pub secret: String,
    pub staging: Location,
    pub launcher: Launcher,
    pub workers: u32,
    pub size: Resource,
    /// Of each node, by its host's name.
    pub racks: BTreeMap<String, String>,
}

/// What a worker is to do.
#[derive(Serialize, Deserialize)]
pub struct Brief {
    pub id: u64,
    pub join: String,
    pub size: Resource,
    pub program_hash: String,
}

/// What all of an application's containers share.
#[derive(Clone, Serialize, Deserialize)]
pub struct Launcher {
    pub program: LocalResource,
    pub program_hash: String,
    pub environment: Vec<Variable>,
    pub acls: Vec<Acl>,
}

impl Launcher {
    /// `credentials` let the node read the program from HDFS, and write the logs there.
    pub fn context(&self, role: &Role, mut credentials: Credentials) -> Result<LaunchContext> {
        credentials.add_secret_key(KEY, to_wire(role)?);
        Ok(LaunchContext {
            resources: vec![NamedResource { name: PROGRAM.into(), resource: self.program.clone() }],
            credentials: credentials.to_bytes(SerializedFormat::Writable),
            environment: self.environment.clone(),
            command: vec![format!("exec ./{PROGRAM} {ARGUMENT} 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr")],
            acls: self.acls.clone(),
        })
    }
}

pub fn variable(name: &str) -> Result<String> {
    std::env::var(name).with_context(|| format!("{name} is not set; only YARN starts a program in this way"))
}

/// This container's role and credentials.
pub fn received() -> Result<(Role, Credentials)> {
    let credentials = Credentials::read_token_file(Path::new(&variable("HADOOP_TOKEN_FILE_LOCATION")?))?;
    Ok((from_wire(credentials.secret_key(KEY).context("the container's credentials have no role")?)?, credentials))
}
