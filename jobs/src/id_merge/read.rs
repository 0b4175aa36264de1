//! The first job: file every line under its id, and link the ids that share a number.

use mr_api::prelude::*;

use super::components::{Edges, Least, link};
use super::record::{ALIAS, Fact, HISTORY, INCREMENT, OVERSIZE, Rules, check_id, split, split_alias};
use super::{Facts, GROUP, id};

const PLACEHOLDERS: Counter = Counter::new(GROUP, "placeholders dropped");

#[derive(Serialize, Deserialize)]
pub struct Read {
    pub increment: String,
    pub history: Option<String>,
    /// The history's `_aliases` and `_held` folders.
    pub aliases: Vec<String>,
    pub held: Vec<String>,
    /// Where rejected rows go, if anywhere.
    pub output: Option<String>,
    pub rules: Rules,
    pub facts: Facts,
    pub edges: Edges,
}

impl Job for Read {
    const NAME: &str = "id-merge-read";

    fn plan(&self, plan: &mut Plan) {
        let owners = plan.dataset(Hashed).internal();
        for folder in &self.aliases {
            plan.map(
                Lines::stored(folder),
                Aliases { edges: self.edges.clone(), keys: Default::default() },
                &self.facts,
            )
            .also(&self.edges);
        }
        let history = self.history.iter().map(|paths| (HISTORY, Lines::stored(paths)));
        let held = self.held.iter().map(|folder| (INCREMENT, Lines::stored(folder)));
        for (kind, lines) in history.chain(held).chain([(INCREMENT, Lines::records(&self.increment))]) {
            let records = Records { kind, rules: self.rules.clone(), owners: owners.clone(), key: Vec::new() };
            let stage = plan.map(lines, records, &self.facts).also(&owners);
            match &self.output {
                Some(output) => stage.output(output),
                None => stage.without_output(),
            };
        }
        plan.reduce(&owners, LinkOwners::default(), &self.edges);
    }
}

struct Records {
    kind: u8,
    rules: Rules,
    /// The ids that have each number.
    owners: Dataset<Vec<u8>, Vec<u8>, Vec<u8>, Hashed>,
    key: Vec<u8>,
}

impl Mapper for Records {
    type In = Vec<u8>;
    type Key = Vec<u8>;
    type Value = Fact;

    fn map(&mut self, line: &[u8], out: &mut impl Emit<Vec<u8>, Fact>) -> Result {
        // A spreadsheet may quote the whole of its one column.
        let line = match line {
            [b'"', inner @ .., b'"'] if self.kind == INCREMENT => inner,
            _ => line,
        };
        let (id, numbers) = split(line)?;
        check_id(id)?;
        if memchr::memchr(b'\r', line.trim_ascii_end()).is_some() {
            return Err(BadRow::new("it holds a carriage return").likely("the file mixes CR and LF line ends").into());
        }
        let key = id::encode(id, &mut self.key);
        if self.kind == INCREMENT && self.rules.is_oversize(numbers) {
            return out.emit(key, (OVERSIZE, line));
        }
        for number in words(numbers) {
            match self.rules.is_placeholder(number) {
                true => out.task().count(PLACEHOLDERS, 1),
                false => out.send(&self.owners, number, key)?,
            }
        }
        out.emit(key, (self.kind, line))
    }
}

struct Aliases {
    edges: Edges,
    keys: [Vec<u8>; 2],
}

impl Mapper for Aliases {
    type In = Vec<u8>;
    type Key = Vec<u8>;
    type Value = Fact;

    fn map(&mut self, line: &[u8], out: &mut impl Emit<Vec<u8>, Fact>) -> Result {
        let [retired, survivor, _] = split_alias(line)?;
        [retired, survivor].into_iter().try_for_each(check_id)?;
        let [retired_key, survivor_key] = &mut self.keys;
        out.emit(id::encode(retired, retired_key), (ALIAS, line))?;
        // The alias must lead somewhere, even if the survivor's own line was taken out of the history.
        out.emit(id::encode(survivor, survivor_key), (HISTORY, &[survivor, b":"].concat()))?;
        link(retired_key, survivor_key, &self.edges, out)
    }
}

#[derive(Default)]
struct LinkOwners {
    least: Least,
}

impl Reducer for LinkOwners {
    type Key = Vec<u8>;
    type Group = Vec<u8>;
    type Value = Vec<u8>;
    type OutKey = Vec<u8>;
    type OutValue = Option<Vec<u8>>;

    fn reduce(
        &mut self,
        _number: &[u8],
        ids: &mut impl Values<Vec<u8>, Vec<u8>>,
        out: &mut impl Emit<Vec<u8>, Option<Vec<u8>>>,
    ) -> Result {
        self.least.clear();
        while let Some(id) = ids.next()? {
            self.least.offer(id);
        }
        if self.least.has_rivals() {
            ids.rewind()?;
            while let Some(id) = ids.next()? {
                self.least.attach(id, out)?;
            }
        }
        self.least.finish(out)
    }
}
