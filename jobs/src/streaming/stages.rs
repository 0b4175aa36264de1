//! The mapper and the reducer, and the ways of their records to the shuffle and the output.

use std::rc::Rc;

use mr_api::formats::Class;
use mr_api::prelude::*;
use mr_api::types::{Data, Lend};
use mr_api::{Batch, FRAMEWORK};

use super::aggregate::Aggregate;
use super::keys::Placed;
use super::script::{Receiver, Role, Script};
use super::{Datum, Pair, Spec, Step, typed};

const COMBINED: [Counter; 2] =
    [Counter::new(FRAMEWORK, "Combine input records"), Counter::new(FRAMEWORK, "Combine output records")];
/// How much a map sorts for one run of its combiner. It is fixed, so that a sloppy combiner's output is too.
const COMBINE_BYTES: usize = 32 << 20;

/// The key, unless its sorting bytes are that, and the value, unless it is null.
type Carried = (Option<Vec<u8>>, Option<Vec<u8>>);

/// Where a stage's pairs go.
pub trait Route: 'static {
    type Key: Lend;
    type Value: Lend;

    fn pass(&mut self, pair: [Datum<'_>; 2], out: &mut impl Emit<Self::Key, Self::Value>) -> Result;

    fn finish(&mut self, _out: &mut impl Emit<Self::Key, Self::Value>) -> Result {
        Ok(())
    }
}

struct Via<'v, R, E>(&'v mut R, &'v mut E);

impl<R: Route, E: Emit<R::Key, R::Value>> Receiver for Via<'_, R, E> {
    fn task(&mut self) -> &mut Task {
        self.1.task()
    }

    #[inline]
    fn receive(&mut self, pair: [Datum<'_>; 2]) -> Result {
        self.0.pass(pair, self.1)
    }
}

pub struct ToOutput;

impl Route for ToOutput {
    type Key = Pair;
    type Value = ();

    #[inline]
    fn pass(&mut self, pair: [Datum<'_>; 2], out: &mut impl Emit<Pair, ()>) -> Result {
        out.emit(pair, ())
    }
}

pub struct ToShuffle {
    spec: Rc<Spec>,
    order: Vec<u8>,
    texts: [Vec<u8>; 2],
    /// What waits for the combiner, if there is one.
    waiting: Option<Batch>,
    combined: u64,
}

impl ToShuffle {
    pub fn new(spec: &Rc<Spec>) -> ToShuffle {
        let waiting = spec.combiner.as_ref().map(|_| Batch::default());
        ToShuffle { spec: spec.clone(), order: Vec::new(), texts: Default::default(), waiting, combined: 0 }
    }
}

/// The pair of a shuffled record.
#[inline]
fn unpack<'p>(class: Class, order: &'p [u8], (key, value): (Option<&'p [u8]>, Option<&'p [u8]>)) -> [Datum<'p>; 2] {
    [(class, key.unwrap_or(order)), value.map_or((Class::Null, &[]), |value| (class, value))]
}

impl Route for ToShuffle {
    type Key = Placed;
    type Value = Carried;

    #[inline]
    fn pass(&mut self, pair: [Datum<'_>; 2], out: &mut impl Emit<Placed, Carried>) -> Result {
        let pair = if self.spec.mapper == Step::Identity { typed::as_text(pair, &mut self.texts)? } else { pair };
        let ([(_, key), (class, value)], keys) = (pair, &self.spec.keys);
        let order = if keys.is_bytewise() { key } else { keys.encode(key, &mut self.order).map(|()| &self.order)? };
        let carried = ((!keys.is_bytewise()).then_some(key), (class != Class::Null).then_some(value));
        let Some(waiting) = &mut self.waiting else {
            self.combined += 1;
            return out.emit((keys.part(key, self.spec.reducers), order), carried);
        };
        waiting.push(order, |out| Carried::write(&carried, true, out))?;
        if waiting.footprint() < COMBINE_BYTES { Ok(()) } else { self.finish(out) }
    }

    /// Runs the combiner on what waits for it.
    #[inline(never)]
    fn finish(&mut self, out: &mut impl Emit<Placed, Carried>) -> Result {
        let spec = self.spec.clone();
        let (Some(Step::Command(words)), Some(mut batch)) =
            (&spec.combiner, self.waiting.take_if(|batch| batch.footprint() > 0))
        else {
            return Ok(());
        };
        batch.sort();
        let mut combiner = Script::start(words, &spec, Role::Combiner, out.task())?;
        for (order, mut carried) in (0..batch.len()).map(|rank| batch.get(rank)) {
            let [key, value] = unpack(spec.map_class(), order, Carried::read(&mut carried, true)?);
            combiner.feed(Some(key), value, &mut Via(self, out))?;
        }
        combiner.finish(&mut Via(self, out))?;
        out.task().count(COMBINED[0], batch.len() as u64);
        out.task().count(COMBINED[1], std::mem::take(&mut self.combined));
        batch.clear();
        self.waiting = Some(batch);
        Ok(())
    }
}

pub struct Map<R> {
    spec: Rc<Spec>,
    route: R,
    /// It starts with the first row, when its file is known.
    script: Option<Script>,
}

impl<R> Map<R> {
    pub fn new(spec: &Rc<Spec>, route: R) -> Map<R> {
        Map { spec: spec.clone(), route, script: None }
    }

    #[inline]
    fn start(&mut self, task: &mut Task) -> Result {
        if let (None, Step::Command(words)) = (&self.script, &self.spec.mapper) {
            self.script = Some(Script::start(words, &self.spec, Role::Mapper, task)?);
        }
        Ok(())
    }
}

impl<R: Route> Mapper for Map<R> {
    type In = Pair;
    type Key = R::Key;
    type Value = R::Value;

    #[inline]
    fn map(&mut self, pair @ [key, value]: [Datum<'_>; 2], out: &mut impl Emit<R::Key, R::Value>) -> Result {
        self.start(out.task())?;
        match &mut self.script {
            Some(script) => script.feed((!self.spec.ignores_key).then_some(key), value, &mut Via(&mut self.route, out)),
            None => self.route.pass(pair, out),
        }
    }

    fn cleanup(&mut self, out: &mut impl Emit<R::Key, R::Value>) -> Result {
        self.start(out.task())?;
        self.script.take().map_or(Ok(()), |script| script.finish(&mut Via(&mut self.route, out)))?;
        self.route.finish(out)
    }
}

pub struct Reduce {
    spec: Rc<Spec>,
    script: Option<Script>,
}

impl Reduce {
    pub fn new(spec: &Rc<Spec>) -> Reduce {
        Reduce { spec: spec.clone(), script: None }
    }
}

impl Reducer for Reduce {
    type Key = Placed;
    type Group = Placed;
    type Value = Carried;
    type OutKey = Pair;
    type OutValue = ();

    fn setup(&mut self, task: &mut Task) -> Result {
        if let Step::Command(words) = &self.spec.reducer {
            self.script = Some(Script::start(words, &self.spec, Role::Reducer, task)?);
        }
        Ok(())
    }

    fn reduce(
        &mut self,
        (_, order): (u16, &[u8]),
        values: &mut impl Values<Placed, Carried>,
        out: &mut impl Emit<Pair, ()>,
    ) -> Result {
        let (class, mut total) = (self.spec.map_class(), None);
        while let Some(carried) = values.next()? {
            let pair @ [key, value] = unpack(class, order, carried);
            match (&mut self.script, &mut total) {
                (Some(script), _) => script.feed(Some(key), value, &mut Via(&mut ToOutput, out))?,
                (None, _) if self.spec.reducer == Step::Identity => out.emit(pair, ())?,
                (None, Some((aggregate, _))) => Aggregate::add(aggregate, value.1)?,
                (None, None) => {
                    total.insert(Aggregate::of(key.1).map(|(empty, id)| (empty, id.to_vec()))?).0.add(value.1)?
                }
            }
        }
        total.map_or(Ok(()), |(aggregate, id)| out.emit([(Class::Text, &id), (Class::Text, &aggregate.report())], ()))
    }

    fn cleanup(&mut self, out: &mut impl Emit<Pair, ()>) -> Result {
        self.script.take().map_or(Ok(()), |script| script.finish(&mut Via(&mut ToOutput, out)))
    }
}
