//! What becomes of all the lines of one person: they are merged into one, or the group is held.

use mr_api::ensure;
use mr_api::input::excerpt;
use mr_api::prelude::*;

use super::numbers::Numbers;
use super::record::{ALIAS, Fact, HISTORY, OVERSIZE, Rules, split, split_alias};
use super::write::{HELD, IdAndNumber, NUMBERS};
use super::{GROUP, id};

const RETIRED: Counter = Counter::new(GROUP, "ids retired");
pub const GROUPS_HELD: Counter = Counter::new(GROUP, "groups held");

/// How many records of held groups have each number.
pub type Suspects = Dataset<Vec<u8>, u64, Vec<u8>, Hashed>;

pub struct Person {
    rules: Rules,
    suspects: Suspects,
    numbers: Numbers,
    /// The key of the id that survives, and the kind of its first line.
    survivor: Vec<u8>,
    survivor_kind: u8,
    /// The id of the line before. The lines of one id come together.
    last_id: Vec<u8>,
    key: Vec<u8>,
    line: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// It has nothing but oversize records.
    Nobody,
    Merged,
    /// Merged, with too many numbers for memory: the shuffle sorts them.
    Streamed,
    Held,
}

/// A line's id, and its numbers or, of an alias, its origin.
#[inline]
fn parts(kind: u8, line: &[u8]) -> Result<(&[u8], &[u8])> {
    if kind == ALIAS { split_alias(line).map(|[id, _, origin]| (id, origin)) } else { split(line) }
}

impl Person {
    pub fn new(rules: &Rules, suspects: &Suspects) -> Person {
        Person {
            rules: rules.clone(),
            suspects: suspects.clone(),
            numbers: Numbers::default(),
            survivor: Vec::new(),
            survivor_kind: 0,
            last_id: Vec::new(),
            key: Vec::new(),
            line: Vec::new(),
        }
    }

    #[inline]
    fn is_new(&mut self, id: &[u8]) -> bool {
        let new = id != self.last_id;
        if new {
            id.clone_into(&mut self.last_id);
        }
        new
    }

    /// Finds the survivor and the numbers. Returns the person's fate, and whether any line needs a second look.
    fn survey(&mut self, facts: &mut impl Values<Vec<u8>, Fact>, mut room: usize) -> Result<(Fate, bool)> {
        let (mut ids, mut others, mut fate) = (0, false, Fate::Merged);
        self.numbers.clear();
        self.last_id.clear();
        while let Some((kind, line)) = facts.next()? {
            others |= kind == OVERSIZE || kind == ALIAS;
            if kind == OVERSIZE {
                continue;
            }
            let (id, numbers) = parts(kind, line)?;
            if self.is_new(id) && kind != ALIAS {
                ids += 1;
                if ids == 1 || (kind, id::encode(id, &mut self.key)) < (self.survivor_kind, &self.survivor) {
                    id::encode(id, &mut self.survivor);
                    self.survivor_kind = kind;
                }
            }
            if kind == ALIAS || fate == Fate::Streamed {
                continue;
            }
            self.rules.numbers(numbers).for_each(|number| self.numbers.push(number));
            if self.numbers.size() <= room {
                continue;
            }
            // Only a threshold needs them counted here.
            if self.rules.threshold == usize::MAX {
                fate = Fate::Streamed;
                self.numbers.clear();
            } else if self.rules.holds(self.numbers.settle(), ids) {
                return Ok((Fate::Held, true));
            } else {
                self.numbers.compact();
                room = room.max(2 * self.numbers.size());
            }
        }
        if ids == 0 {
            ensure!(self.last_id.is_empty(), "the history's aliases of {} lead in a circle", excerpt(&self.last_id));
            fate = Fate::Nobody;
        } else if self.rules.holds(self.numbers.settle(), ids) {
            fate = Fate::Held;
        }
        Ok((fate, others || ids > 1 || fate != Fate::Merged))
    }

    /// Passes on a line of a group that is not merged.
    fn hold(&mut self, kind: u8, line: &[u8], out: &mut impl Emit<IdAndNumber, Fact>) -> Result {
        let (id, rest) = parts(kind, line)?;
        let key = id::encode(id, &mut self.key);
        if kind != ALIAS && kind != OVERSIZE {
            self.rules.numbers(rest).try_for_each(|number| out.send(&self.suspects, number, 1))?;
        }
        match kind {
            ALIAS => out.emit((key, b""), (ALIAS, &line[id.len() + 1..])),
            HISTORY => self
                .rules
                .numbers(rest)
                .chain([&b""[..]])
                .try_for_each(|number| out.emit((key, number), (NUMBERS, number))),
            _ => out.emit((key, b""), (HELD, line)),
        }
    }

    /// Points the id of a line at the survivor, unless it is that.
    fn merge(&mut self, kind: u8, line: &[u8], fate: Fate, out: &mut impl Emit<IdAndNumber, Fact>) -> Result {
        let (id, rest) = parts(kind, line)?;
        if self.is_new(id) && id != id::decode(&self.survivor) {
            let origin: &[u8] = match kind {
                ALIAS => rest,
                HISTORY => b"history",
                _ => b"increment",
            };
            self.line.clear();
            [id::decode(&self.survivor), b"\t", origin].iter().for_each(|piece| self.line.extend_from_slice(piece));
            out.emit((id::encode(id, &mut self.key), b""), (ALIAS, &self.line))?;
            out.task().count(RETIRED, (kind != ALIAS).into());
        }
        if fate == Fate::Streamed && kind != ALIAS {
            self.rules.numbers(rest).try_for_each(|number| out.emit((&self.survivor, number), (NUMBERS, number)))?;
        }
        Ok(())
    }
}

impl Reducer for Person {
    type Key = Vec<u8>;
    type Group = Vec<u8>;
    type Value = Fact;
    type OutKey = IdAndNumber;
    type OutValue = Fact;

    fn reduce(
        &mut self,
        _label: &[u8],
        facts: &mut impl Values<Vec<u8>, Fact>,
        out: &mut impl Emit<IdAndNumber, Fact>,
    ) -> Result {
        let (fate, look_again) = self.survey(facts, out.task().memory() / 4)?;
        if fate == Fate::Merged {
            self.numbers.join(&mut self.line);
            out.emit((&self.survivor, b""), (NUMBERS, &self.line))?;
        } else if fate == Fate::Held {
            out.task().count(GROUPS_HELD, 1);
        }
        if look_again {
            facts.rewind()?;
            self.last_id.clear();
            while let Some((kind, line)) = facts.next()? {
                match kind == OVERSIZE || fate == Fate::Held {
                    true => self.hold(kind, line, out)?,
                    false => self.merge(kind, line, fate, out)?,
                }
            }
        }
        Ok(())
    }
}
