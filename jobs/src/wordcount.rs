//! Word count: a combiner, and a partitioner of the job's own.

use mr_api::Placement;
use mr_api::prelude::*;

/// Counts the words between white space, and writes `word<TAB>count` in bytewise order
#[derive(Args, Serialize, Deserialize)]
pub struct WordCount {
    /// Files, folders, globs or a comma list of them
    input: String,
    /// The folder to create
    output: String,
}

impl Job for WordCount {
    const NAME: &str = "wordcount";

    fn plan(&self, plan: &mut Plan) {
        match plan.reducers() {
            Some(_) => self.count(plan, HadoopHash),
            None => self.count(plan, Ranges),
        }
    }
}

impl WordCount {
    fn count(&self, plan: &mut Plan, placement: impl Placement<Vec<u8>>) {
        let counts = plan.dataset(placement);
        plan.map(Lines::new(&self.input), Words, &counts.combining(Sum));
        plan.reduce(&counts, Fold::new(Sum), &Text::new(&self.output));
    }
}

struct Words;

impl Mapper for Words {
    type In = Vec<u8>;
    type Key = Vec<u8>;
    type Value = u64;

    fn map(&mut self, line: &[u8], out: &mut impl Emit<Vec<u8>, u64>) -> Result {
        words(line).try_for_each(|word| out.emit(word, 1))
    }
}

/// The part that Hadoop's `HashPartitioner` gives a `Text`.
#[derive(Clone)]
struct HadoopHash;

impl Partitioner for HadoopHash {
    type Group = Vec<u8>;

    fn partition(&self, word: &&[u8], parts: u32) -> u32 {
        let hash = hash_bytes(1, word);
        (hash & i32::MAX) as u32 % parts
    }
}

/// Goes on with Java's hash of signed bytes.
#[inline]
pub fn hash_bytes(hash: i32, bytes: &[u8]) -> i32 {
    bytes.iter().fold(hash, |hash, &byte| hash.wrapping_mul(31).wrapping_add((byte as i8).into()))
}
