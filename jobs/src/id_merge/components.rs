//! Connected components, as a loop of map/reduce rounds.
//!
//! Nodes are ranked by their hash, so that no input is a worst case. In a round each node links its lower neighbours to
//! the lowest of them, and one with no higher neighbour leaves the graph, as a child of that lowest. Even a chain loses
//! a steady share of its nodes each round, and a hub's edges only ever stream. When the edges left fit one task, it
//! finishes with union-find. The rounds are then undone in reverse, and each child takes its parent's label.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use mr_api::Counters;
use mr_api::prelude::*;

use super::Facts;
use super::record::{Fact, LABEL};

/// Each edge under its higher node. `None` under a node says that it has a higher neighbour.
pub type Edges = Dataset<Vec<u8>, Option<Vec<u8>>, Vec<u8>, Hashed>;

/// The memory that union-find would need for the edges that a job wrote.
const EDGE_BYTES: Counter = Counter::new("_components", "edge bytes");
const NODE_OVERHEAD: usize = 64;
/// The property that says how much it may have. It does not follow `--memory`, so neither do the rounds.
const UNION_FIND_BYTES: (&str, u64) = ("mr.id-merge.union-find.bytes", 16 << 20);
/// The kind of a fact that names a node's child.
const CHILD: u8 = u8::MAX;

pub fn jobs(catalog: &mut Catalog) {
    catalog.add::<Contract>().add::<Finish>().add::<Expand>();
}

/// Labels every node but the lowest of each component with that lowest, in a dataset placed like `model`. `counters`
/// are those of the job that wrote `edges`. Returns the number of rounds too.
pub fn label(run: &mut Run<'_>, mut edges: Edges, mut counters: Counters, model: &Facts) -> Result<(Facts, usize)> {
    let capacity = run.config().parse(UNION_FIND_BYTES.0)?.unwrap_or(UNION_FIND_BYTES.1);
    let mut generations = Vec::new();
    while counters.get(EDGE_BYTES) > capacity {
        let (left, children) = (run.dataset(Hashed).internal(), run.dataset(Hashed).like(model));
        let edges = std::mem::replace(&mut edges, left.clone());
        counters = run.job(Contract { edges, left, children: children.clone() })?;
        generations.push(children);
    }
    let (mut labels, rounds) = (run.dataset(Hashed).like(model), 2 * generations.len() + 1);
    run.job(Finish { edges, labels: labels.clone() })?;
    while let Some(children) = generations.pop() {
        let known = std::mem::replace(&mut labels, run.dataset(Hashed).like(model));
        run.job(Expand { known, children, labels: labels.clone() })?;
    }
    Ok((labels, rounds))
}

#[inline]
fn rank(node: &[u8]) -> (u64, &[u8]) {
    (FixedState::default().hash_one(node), node)
}

/// Adds one edge.
pub fn link(a: &[u8], b: &[u8], edges: &Edges, out: &mut impl Emit<Vec<u8>, Fact>) -> Result {
    let (low, high) = if rank(a) < rank(b) { (a, b) } else { (b, a) };
    mr_api::ensure!(a != b, "an id is its own alias");
    out.task().count(EDGE_BYTES, (a.len() + b.len() + 2 * NODE_OVERHEAD) as u64);
    out.send(edges, high, Some(low))?;
    out.send(edges, low, None)
}

/// Finds the lowest of some nodes in one pass, and links the others to it in a second.
#[derive(Default)]
pub struct Least {
    node: Vec<u8>,
    has_rivals: bool,
    edge_bytes: usize,
}

impl Least {
    #[inline]
    pub fn clear(&mut self) {
        self.node.clear();
        (self.has_rivals, self.edge_bytes) = (false, 0);
    }

    #[inline]
    pub fn offer(&mut self, node: &[u8]) {
        if self.node.is_empty() {
            self.node.extend_from_slice(node);
        } else if node != self.node {
            self.has_rivals = true;
            if rank(node) < rank(&self.node) {
                node.clone_into(&mut self.node);
            }
        }
    }

    #[inline]
    pub fn has_rivals(&self) -> bool {
        self.has_rivals
    }

    #[inline]
    pub fn attach(&mut self, node: &[u8], edges: &mut impl Emit<Vec<u8>, Option<Vec<u8>>>) -> Result {
        if node == self.node {
            return Ok(());
        }
        self.edge_bytes += node.len() + self.node.len() + 2 * NODE_OVERHEAD;
        edges.emit(node, Some(&self.node))
    }

    #[inline]
    pub fn finish(&self, edges: &mut impl Emit<Vec<u8>, Option<Vec<u8>>>) -> Result {
        if self.edge_bytes == 0 {
            return Ok(());
        }
        edges.task().count(EDGE_BYTES, self.edge_bytes as u64);
        edges.emit(&self.node, None)
    }
}

#[derive(Serialize, Deserialize)]
struct Contract {
    edges: Edges,
    left: Edges,
    children: Facts,
}

impl Job for Contract {
    const NAME: &str = "id-merge-contract";

    fn plan(&self, plan: &mut Plan) {
        let star = Star { least: Least::default(), children: self.children.clone() };
        plan.reduce(&self.edges, star, &self.left).also(&self.children);
    }
}

struct Star {
    least: Least,
    children: Facts,
}

impl Reducer for Star {
    type Key = Vec<u8>;
    type Group = Vec<u8>;
    type Value = Option<Vec<u8>>;
    type OutKey = Vec<u8>;
    type OutValue = Option<Vec<u8>>;

    fn reduce(
        &mut self,
        node: &[u8],
        lower: &mut impl Values<Self::Key, Self::Value>,
        out: &mut impl Emit<Self::Key, Self::Value>,
    ) -> Result {
        let mut has_higher = false;
        self.least.clear();
        while let Some(neighbour) = lower.next()? {
            neighbour.map_or_else(|| has_higher = true, |neighbour| self.least.offer(neighbour));
        }
        if self.least.has_rivals() {
            lower.rewind()?;
            while let Some(neighbour) = lower.next()? {
                neighbour.map_or(Ok(()), |neighbour| self.least.attach(neighbour, out))?;
            }
        }
        match &self.least.node[..] {
            [] => {}
            _ if has_higher => self.least.attach(node, out)?,
            parent => out.send(&self.children, parent, (CHILD, node))?,
        }
        self.least.finish(out)
    }
}

#[derive(Serialize, Deserialize)]
struct Finish {
    edges: Edges,
    labels: Facts,
}

impl Job for Finish {
    const NAME: &str = "id-merge-union-find";

    fn plan(&self, plan: &mut Plan) {
        plan.reduce(&self.edges, UnionFind::default(), &self.labels).in_one_task();
    }
}

#[derive(Default)]
struct UnionFind {
    numbers: foldhash::HashMap<Box<[u8]>, u32>,
    parents: Vec<u32>,
}

impl UnionFind {
    fn number(&mut self, node: &[u8]) -> u32 {
        self.numbers.get(node).copied().unwrap_or_else(|| {
            let number = self.parents.len() as u32;
            self.numbers.insert(node.into(), number);
            *self.parents.push_mut(number)
        })
    }
}

fn root(parents: &mut [u32], mut node: u32) -> usize {
    while parents[node as usize] != node {
        parents[node as usize] = parents[parents[node as usize] as usize];
        node = parents[node as usize];
    }
    node as usize
}

impl Reducer for UnionFind {
    type Key = Vec<u8>;
    type Group = Vec<u8>;
    type Value = Option<Vec<u8>>;
    type OutKey = Vec<u8>;
    type OutValue = Fact;

    fn reduce(
        &mut self,
        node: &[u8],
        lower: &mut impl Values<Self::Key, Self::Value>,
        _: &mut impl Emit<Vec<u8>, Fact>,
    ) -> Result {
        let node = self.number(node);
        while let Some(neighbour) = lower.next()? {
            if let Some(neighbour) = neighbour.map(|neighbour| self.number(neighbour)) {
                let [a, b] = [node, neighbour].map(|end| root(&mut self.parents, end));
                self.parents[a.max(b)] = a.min(b) as u32;
            }
        }
        Ok(())
    }

    fn cleanup(&mut self, out: &mut impl Emit<Vec<u8>, Fact>) -> Result {
        let mut nodes: Vec<_> = self.numbers.iter().map(|(node, &number)| (rank(node), number)).collect();
        nodes.sort_unstable();
        let mut lowest = vec![None; nodes.len()];
        for ((_, node), number) in nodes {
            match &mut lowest[root(&mut self.parents, number)] {
                Some(label) => out.emit(node, (LABEL, *label))?,
                unlabelled => *unlabelled = Some(node),
            }
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Expand {
    known: Facts,
    children: Facts,
    labels: Facts,
}

impl Job for Expand {
    const NAME: &str = "id-merge-expand";

    fn plan(&self, plan: &mut Plan) {
        plan.reduce_together([&self.known, &self.children], Inherit::default(), &self.labels);
    }
}

#[derive(Default)]
struct Inherit {
    label: Vec<u8>,
}

impl Reducer for Inherit {
    type Key = Vec<u8>;
    type Group = Vec<u8>;
    type Value = Fact;
    type OutKey = Vec<u8>;
    type OutValue = Fact;

    fn reduce(
        &mut self,
        node: &[u8],
        facts: &mut impl Values<Vec<u8>, Fact>,
        out: &mut impl Emit<Vec<u8>, Fact>,
    ) -> Result {
        node.clone_into(&mut self.label);
        while let Some((kind, other)) = facts.next()? {
            if kind == LABEL {
                other.clone_into(&mut self.label);
            }
            out.emit(if kind == LABEL { node } else { other }, (LABEL, &self.label))?;
        }
        Ok(())
    }
}
