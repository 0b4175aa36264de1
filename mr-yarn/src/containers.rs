//! The workers' containers: how many to ask for and where, starting them, and replacing those that die.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use hadoop_native::security::user::Credentials;
use mr_core::Result;
use mr_core::storage::IO;
use mr_master::service::{Health, Master};
use mr_worker::daemon;
use tokio::task::JoinSet;

use crate::launch::{Brief, Charter, PROGRAM, Role, variable};
use crate::messages::{
    Allocate, Allocated, Ask, Blacklist, Container, ContainerId, NodeId, Priority, Start, StartOne, Started, Token,
};
use crate::rpc::{Service, plain};

/// A worker without a master exits after this long, since its node may have no NodeManager left to kill it.
const ORPHANED: Duration = Duration::from_secs(5);
/// YARN takes ten minutes to notice a dead node. A container is replaced if its worker is absent this long: before it
/// has first joined, and after.
const ABSENCES: [Duration; 2] = [Duration::from_secs(180), Duration::from_secs(7)];
/// After this long without an answer to its asks, the queue is full and there is no hurry.
const EAGERNESS: Duration = Duration::from_secs(5);
/// So many containers in a row may end before their workers join, on one host and in all.
const FALSE_STARTS: [u32; 2] = [2, 8];
/// The exit statuses of containers that were aborted or preempted.
const BLAMELESS: [i32; 2] = [-100, -102];
const OVER_MEMORY: [i32; 2] = [-103, -104];
const MAX_OVER_MEMORY: u32 = 4;

struct Held {
    id: ContainerId,
    host: String,
    has_joined: bool,
    seen: Instant,
}

pub struct Containers<'c> {
    charter: &'c Charter,
    master: Master,
    credentials: Credentials,
    /// By their numbers, which are also their workers' ids.
    held: BTreeMap<u64, Held>,
    starting: JoinSet<(u64, Result)>,
    node_tokens: HashMap<NodeId, Token>,
    releases: Vec<ContainerId>,
    /// How many the last request wanted at each host and rack, or anywhere, and since when.
    asked: BTreeMap<String, usize>,
    asked_at: Instant,
    false_starts: BTreeMap<String, u32>,
    over_memory: u32,
    last_fault: String,
}

const ANYWHERE: &str = "*";

impl<'c> Containers<'c> {
    pub fn new(charter: &'c Charter, master: Master, credentials: Credentials) -> Containers<'c> {
        Containers {
            charter,
            master,
            credentials,
            held: BTreeMap::new(),
            starting: JoinSet::new(),
            node_tokens: HashMap::new(),
            releases: Vec::new(),
            asked: BTreeMap::new(),
            asked_at: Instant::now(),
            false_starts: BTreeMap::new(),
            over_memory: 0,
            last_fault: String::new(),
        }
    }

    /// How many more the work calls for. The first is asked for before there is any.
    fn missing(&self, tasks: usize) -> usize {
        tasks
            .div_ceil(self.charter.size.cores as usize)
            .clamp(1, self.charter.workers as usize)
            .saturating_sub(self.held.len())
    }

    fn wanted(&self) -> usize {
        self.asked.get(ANYWHERE).copied().unwrap_or(0)
    }

    /// Whether the ResourceManager should hear of a change before the next heartbeat.
    pub fn has_news(&self) -> bool {
        !self.releases.is_empty() || self.missing(self.master.demand().tasks) > self.wanted()
    }

    pub fn is_eager(&self) -> bool {
        self.wanted() > 0 && self.asked_at.elapsed() < EAGERNESS
    }

    /// Lets go of containers without a worker, and fails if there is no use in getting more.
    pub fn check(&mut self) -> Result {
        for worker in self.master.workers().iter().filter(|worker| worker.health != Health::Gone) {
            if let Some(held) = self.held.get_mut(&worker.id) {
                if !std::mem::replace(&mut held.has_joined, true) {
                    self.false_starts.clear();
                }
                held.seen = Instant::now();
            }
        }
        let is_absent = |held: &Held| held.seen.elapsed() > ABSENCES[usize::from(held.has_joined)];
        let mut lost = Vec::from_iter(
            self.held
                .iter()
                .filter(|(_, held)| is_absent(held))
                .map(|(&number, _)| (number, "its worker is not heard from".into())),
        );
        while let Some(started) = self.starting.try_join_next() {
            lost.extend(started.ok().and_then(|(number, outcome)| Some((number, format!("{:#}", outcome.err()?)))));
        }
        for (number, cause) in lost {
            let released = self.lose(number, cause, true);
            self.releases.extend(released);
        }
        ensure!(self.false_starts.values().sum::<u32>() < FALSE_STARTS[1], "no worker starts: {}", self.last_fault);
        ensure!(
            self.over_memory < MAX_OVER_MEMORY,
            "YARN keeps killing workers for their memory; raise --memory or mapreduce.map.memory.mb. {}",
            self.last_fault
        );
        Ok(())
    }

    fn lose(&mut self, number: u64, cause: String, is_to_blame: bool) -> Option<ContainerId> {
        let Held { id, host, has_joined, .. } = self.held.remove(&number)?;
        log::warn!("Container {number} on {host} is lost: {cause}");
        if is_to_blame && !has_joined {
            *self.false_starts.entry(host).or_default() += 1;
        }
        self.last_fault = cause;
        Some(id)
    }

    /// The next heartbeat. It says all that is wanted, so it also serves a ResourceManager that has just taken over.
    pub fn request(&mut self, last_answer: i32, progress: f32) -> Allocate {
        let (demand, size, racks) = (self.master.demand(), self.charter.size, &self.charter.racks);
        let missing = self.missing(demand.tasks);
        if missing > self.wanted() {
            self.asked_at = Instant::now();
        }
        self.asked.values_mut().for_each(|count| *count = 0);
        self.asked.insert(ANYWHERE.into(), missing);
        for (host, tasks, rack) in demand.near.iter().filter_map(|(host, &tasks)| Some((host, tasks, racks.get(host)?)))
        {
            let there = self.held.values().filter(|held| held.host == *host).count();
            let count = tasks.div_ceil(size.cores as usize).saturating_sub(there);
            // A scheduler looks at an ask for a host only if there is one for its rack.
            for place in [host, rack] {
                let asked = self.asked.entry(place.clone()).or_default();
                *asked = missing.min(*asked + count);
            }
        }
        let ask = |(place, &count): (&String, &usize)| Ask {
            priority: Priority { level: 1 },
            place: place.clone(),
            size,
            count: count as i32,
        };
        let asks = self.asked.iter().map(ask).collect();
        self.asked.retain(|_, count| *count > 0);
        let mut hosts = Vec::from_iter(
            self.false_starts.iter().filter(|(_, count)| **count >= FALSE_STARTS[0]).map(|(host, _)| host.clone()),
        );
        // With most hosts shunned, the fault is not theirs.
        hosts.truncate(racks.len() / 3);
        Allocate {
            asks,
            releases: std::mem::take(&mut self.releases),
            blacklist: Some(Blacklist { hosts }),
            last_answer,
            progress,
        }
    }

    pub fn receive(&mut self, Allocated { containers, completions, node_tokens, .. }: Allocated) {
        self.node_tokens.extend(node_tokens.into_iter().map(|granted| (granted.node, granted.token)));
        for ended in completions {
            let was_held = self
                .lose(ended.id.number as u64, plain(&ended.diagnostics), !BLAMELESS.contains(&ended.exit_status))
                .is_some();
            self.over_memory += u32::from(was_held && OVER_MEMORY.contains(&ended.exit_status));
        }
        for container in containers {
            let (id, number) = (container.id, container.id.number as u64);
            if self.missing(self.master.demand().tasks) == 0 {
                self.releases.push(id);
                continue;
            }
            log::info!("Starting a worker in container {number} on {}:{}", container.node.host, container.node.port);
            self.held.insert(
                number,
                Held { id, host: container.node.host.clone(), has_joined: false, seen: Instant::now() },
            );
            let start = self.start(container);
            self.starting.spawn(async move { (number, async { start?.await }.await) });
        }
    }

    fn start(&self, Container { id, node, size, token }: Container) -> Result<impl Future<Output = Result> + use<>> {
        let (Charter { launcher, config, .. }, address) = (self.charter, format!("{}:{}", node.host, node.port));
        // YARN may round the memory up, and may count no cores.
        let size = crate::messages::Resource { cores: self.charter.size.cores, ..size };
        let brief = Brief {
            id: id.number as u64,
            join: self.master.join.to_string(),
            size,
            program_hash: launcher.program_hash.clone(),
        };
        let start = Start {
            containers: vec![StartOne {
                context: launcher.context(&Role::Worker(brief), self.credentials.clone())?,
                token,
            }],
        };
        let mut node = Service::node(
            address,
            config,
            self.node_tokens.get(&node).context("YARN gave no token for the node")?.clone().into(),
        );
        Ok(async move {
            let Started { failures } = node.call("startContainers", &start, Duration::ZERO).await?;
            failures.first().map_or(Ok(()), |failure| anyhow::bail!(plain(&failure.exception.message)))
        })
    }
}

/// What runs in a worker's container.
pub fn work(Brief { id, join, size, program_hash }: Brief) -> Result {
    let host = variable("NM_HOST")?;
    let options = daemon::Options {
        master: join.into(),
        slots: Some(size.cores as u32),
        // The rest is for the programs themselves, users' code and Streaming's scripts.
        memory: Some(((size.megabytes as usize) << 20) / 2),
        scratch: Some(".".into()),
        listen: format!("{host}:0"),
        advertise: Some(host),
        hosted: Some(daemon::Hosted { id, program: (program_hash, PROGRAM.into()), patience: ORPHANED }),
    };
    IO.block_on(daemon::work(options, std::future::pending()))
}
