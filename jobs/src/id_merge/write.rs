//! The last job: gather each person's lines under one label, settle them, and write the result in id order.

use mr_api::prelude::*;

use super::person::{Person, Suspects};
use super::record::{ALIAS, Fact, LABEL, Rules};
use super::{Facts, GROUP, id};

const PERSONS: Counter = Counter::new(GROUP, "persons");
pub const RECORDS_HELD: Counter = Counter::new(GROUP, "records held");

/// The number is empty unless an id's numbers come one by one, to be sorted.
pub type IdAndNumber = (Vec<u8>, Vec<u8>);
/// The kinds of result, beside an `ALIAS`: all of a person's numbers or one of them, and a record to hold.
pub const NUMBERS: u8 = 10;
pub const HELD: u8 = 11;

#[derive(Serialize, Deserialize)]
pub struct Write {
    pub labels: Facts,
    pub facts: Facts,
    pub rules: Rules,
    pub suspects: Suspects,
    pub output: String,
}

impl Job for Write {
    const NAME: &str = "id-merge-write";

    fn plan(&self, plan: &mut Plan) {
        let (persons, results) = (plan.dataset(Hashed).internal(), plan.dataset(Ranges));
        plan.reduce_together([&self.labels, &self.facts], ByLabel::default(), &persons);
        plan.reduce(&persons, Person::new(&self.rules, &self.suspects), &results).also(&self.suspects);
        plan.reduce(&results, Print::default(), &Text::new(&self.output));
    }
}

#[derive(Default)]
pub struct ByLabel {
    label: Vec<u8>,
}

impl Reducer for ByLabel {
    type Key = Vec<u8>;
    type Group = Vec<u8>;
    type Value = Fact;
    type OutKey = Vec<u8>;
    type OutValue = Fact;

    fn reduce(
        &mut self,
        id: &[u8],
        facts: &mut impl Values<Vec<u8>, Fact>,
        out: &mut impl Emit<Vec<u8>, Fact>,
    ) -> Result {
        self.label.clear();
        while let Some(fact) = facts.next()? {
            match fact {
                (LABEL, label) => self.label.extend_from_slice(label),
                _ => out.emit(if self.label.is_empty() { id } else { &self.label }, fact)?,
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Print {
    last: Vec<u8>,
}

impl Reducer for Print {
    type Key = IdAndNumber;
    type Group = Vec<u8>;
    type Value = Fact;
    type OutKey = ();
    type OutValue = ();

    fn reduce(
        &mut self,
        key: &[u8],
        results: &mut impl Values<IdAndNumber, Fact>,
        out: &mut impl Emit<(), ()>,
    ) -> Result {
        let (id, task, mut is_person) = (id::decode(key), out.task(), false);
        while let Some((kind, text)) = results.next()? {
            match kind {
                ALIAS => task.side("_aliases")?.write([id, b"\t", text, b"\n"])?,
                HELD => task.side("_held")?.write([text, b"\n"]).map(|()| task.count(RECORDS_HELD, 1))?,
                _ if !is_person => task.part()?.write([id, b":", text])?,
                _ if text == self.last => {}
                _ => task.part()?.write([if self.last.is_empty() { b"" } else { b" " }, text])?,
            }
            if kind == NUMBERS {
                is_person = true;
                text.clone_into(&mut self.last);
            }
        }
        if is_person {
            task.part()?.write([b"\n"])?;
            task.count(PERSONS, 1);
        }
        Ok(())
    }
}
