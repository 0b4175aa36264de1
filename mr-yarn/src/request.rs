//! What a run asks of YARN, by the properties that MapReduce has for the same things.

use anyhow::{Context, ensure};
use mr_core::{Config, Result};

use crate::messages::{Acl, ApplicationId, LaunchContext, Priority, Resource, Submission, Variable};

const PRIORITIES: [&str; 6] = ["DEFAULT", "VERY_LOW", "LOW", "NORMAL", "HIGH", "VERY_HIGH"];

/// What the command line says of the workers' containers.
#[derive(Clone, Copy)]
pub struct Sizes {
    /// How many there may be.
    pub workers: u32,
    /// The bytes of each.
    pub memory: Option<usize>,
    /// Its cores, and so its slots.
    pub threads: Option<u32>,
}

fn list(config: &Config, name: &str) -> Vec<String> {
    config
        .get(name)
        .unwrap_or_default()
        .split(',')
        .map(|item| item.trim().to_owned())
        .filter(|item| !item.is_empty())
        .collect()
}

impl Sizes {
    /// A worker both maps and reduces, so it gets the larger of their sizes.
    pub(crate) fn container(&self, config: &Config) -> Result<Resource> {
        let larger = |name: &str| {
            let [map, reduce] = ["map", "reduce"].map(|kind| config.parse::<i32>(&format!("mapreduce.{kind}.{name}")));
            Result::Ok(map?.max(reduce?).filter(|&size| size > 0))
        };
        let megabytes =
            self.memory.map(|bytes| (bytes >> 20) as i64).or(larger("memory.mb")?.map(Into::into)).unwrap_or(2048);
        ensure!(megabytes >= 128, "a container needs at least 128 MB");
        Ok(Resource {
            megabytes,
            cores: self.threads.map(|threads| threads as i32).or(larger("cpu.vcores")?).unwrap_or(1),
        })
    }
}

/// The variables of every container.
pub fn environment(config: &Config) -> Result<Vec<Variable>> {
    let given = ["yarn.app.mapreduce.am.env", "mapred.child.env", "mapreduce.map.env", "mapreduce.reduce.env"]
        .map(|name| list(config, name))
        .concat();
    // YARN counts address space that is only reserved, and kills a container for it.
    let own = ["MIMALLOC_ARENA_RESERVE=64MiB", "MALLOC_ARENA_MAX=2"].map(String::from).into_iter();
    let user = format!("HADOOP_USER_NAME={}", mr_core::storage::user_name(config)?);
    let variable =
        |pair: String| pair.split_once('=').map(|(name, value)| Variable { name: name.into(), value: value.into() });
    Ok(own.chain(given).chain([user]).filter_map(variable).collect())
}

/// Who else may see the application and its logs, and who may kill it.
pub fn acls(config: &Config) -> Vec<Acl> {
    let acl = |(access, name)| Acl { access, who: config.get_exact(name).unwrap_or(" ".into()) };
    [(1, "mapreduce.job.acl-view-job"), (2, "mapreduce.job.acl-modify-job")].map(acl).into()
}

/// All of a submission but how to launch it.
pub fn submission(id: ApplicationId, name: &str, config: &Config) -> Result<Submission> {
    let level = |text: String| {
        let named = PRIORITIES.iter().position(|known| known.eq_ignore_ascii_case(&text)).map(|level| level as i32);
        named.or(text.parse().ok()).context("mapreduce.job.priority is a number, or from VERY_LOW to VERY_HIGH")
    };
    Ok(Submission {
        id,
        name: name.into(),
        queue: config.get("mapreduce.job.queuename").unwrap_or("default".into()),
        priority: config.get("mapreduce.job.priority").map(level).transpose()?.map(|level| Priority { level }),
        master: LaunchContext::default(),
        max_attempts: config.parse("mapreduce.am.max-attempts")?.unwrap_or(2),
        size: Resource {
            megabytes: config.parse("yarn.app.mapreduce.am.resource.mb")?.unwrap_or(1024),
            cores: config.parse("yarn.app.mapreduce.am.resource.cpu-vcores")?.unwrap_or(1),
        },
        kind: "mr".into(),
        tags: list(config, "mapreduce.job.tags"),
        label: config.get("mapreduce.job.node-label-expression"),
    })
}
