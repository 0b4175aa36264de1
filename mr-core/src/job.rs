//! The traits that a job's author implements, and the two that the engine hands to them.

use std::marker::PhantomData;
use std::ops::AddAssign;

use crate::types::{Data, Key, Lend, Own, PrefixOf, Ref, Wire};
use crate::{Dataset, Placement, Plan, Result, Task};

/// Turns each input row into any number of records. Every task has a mapper of its own.
///
/// ```
/// # use mr_core::*;
/// const EMPTY: Counter = Counter::new("Lines", "empty");
///
/// struct Lengths;
///
/// impl Mapper for Lengths {
///     type In = String;
///     type Key = String;
///     type Value = u32;
///
///     fn map(&mut self, line: &str, out: &mut impl Emit<String, u32>) -> Result {
///         out.task().count(EMPTY, line.is_empty().into());
///         out.emit(line, line.len() as u32)
///     }
/// }
///
/// let outcome = test::map(Lengths, ["four", ""])?;
/// assert_eq!((outcome.records[0].1, outcome.counters.get(EMPTY)), (4, 1));
/// # Result::Ok(())
/// ```
pub trait Mapper: 'static {
    /// What the source yields.
    type In: Lend;
    /// The key of the records that it emits.
    type Key: Lend;
    /// Their value.
    type Value: Lend;

    /// Runs before a task's first row.
    fn setup(&mut self, _task: &mut Task) -> Result {
        Ok(())
    }

    /// Maps one row. To reject it, return a [`BadRow`](crate::input::BadRow) before emitting anything; any other error
    /// fails the job.
    fn map(&mut self, row: Ref<'_, Self::In>, out: &mut impl Emit<Self::Key, Self::Value>) -> Result;

    /// Runs after a task's last row.
    fn cleanup(&mut self, _out: &mut impl Emit<Self::Key, Self::Value>) -> Result {
        Ok(())
    }
}

/// Turns each group of records into any number of records. Every task has a reducer of its own.
///
/// ```
/// # use mr_core::*;
/// # use std::cmp::Reverse;
/// # struct Visits;
/// # impl Mapper for Visits {
/// #     type In = (String, u32, String);
/// #     type Key = (String, Reverse<u32>);
/// #     type Value = String;
/// #     fn map(&mut self, row: (&str, u32, &str), out: &mut impl Emit<Self::Key, String>) -> Result {
/// #         out.emit((row.0, Reverse(row.1)), row.2)
/// #     }
/// # }
/// /// A secondary sort: each user's visits come latest first.
/// struct LastPage;
///
/// impl Reducer for LastPage {
///     type Key = (String, Reverse<u32>);
///     type Group = String;
///     type Value = String;
///     type OutKey = String;
///     type OutValue = String;
///
///     fn reduce(
///         &mut self,
///         user: &str,
///         pages: &mut impl Values<Self::Key, String>,
///         out: &mut impl Emit<String, String>,
///     ) -> Result {
///         pages.next()?.map_or(Ok(()), |page| out.emit(user, page))
///     }
/// }
///
/// let outcome = test::map_reduce(Visits, LastPage, [("ada", 9, "home"), ("ada", 10, "cart")])?;
/// assert_eq!(outcome.records, [("ada".into(), "cart".into())]);
/// # Result::Ok(())
/// ```
pub trait Reducer: 'static {
    /// The key that records are sorted by.
    type Key: Key;
    /// The part of it that makes a group: `Self::Key`, or the first member of a tuple.
    type Group: PrefixOf<Self::Key>;
    /// The records' value.
    type Value: Data;
    /// The key of the records that it emits.
    type OutKey: Lend;
    /// Their value.
    type OutValue: Lend;

    /// Runs before a task's first group.
    fn setup(&mut self, _task: &mut Task) -> Result {
        Ok(())
    }

    /// Reduces one group. Its values come in key order, and those of equal keys in input order.
    fn reduce(
        &mut self,
        group: Ref<'_, Self::Group>,
        values: &mut impl Values<Self::Key, Self::Value>,
        out: &mut impl Emit<Self::OutKey, Self::OutValue>,
    ) -> Result;

    /// Runs after a task's last group.
    fn cleanup(&mut self, _out: &mut impl Emit<Self::OutKey, Self::OutValue>) -> Result {
        Ok(())
    }
}

/// Folds the values of one key before they are shuffled. It sees any stretch of them, in order, so it must be
/// associative, and the reducer must still fold what is left.
///
/// ```
/// # use mr_core::*;
/// #[derive(Clone)]
/// struct Max;
///
/// impl Combiner<i64> for Max {
///     fn combine(&self, total: &mut i64, value: i64) -> Result {
///         *total = value.max(*total);
///         Ok(())
///     }
/// }
/// # let mut total = 1;
/// # Max.combine(&mut total, 7)?;
/// # assert_eq!(total, 7);
/// # Result::Ok(())
/// ```
pub trait Combiner<V: Own>: Clone + 'static {
    /// Folds `value` into `total`, which began as the first value.
    fn combine(&self, total: &mut V, value: V::Ref<'_>) -> Result;
}

/// Combines numbers by adding them.
#[derive(Clone, Copy, Debug)]
pub struct Sum;

impl<V: Own + AddAssign> Combiner<V> for Sum {
    #[inline]
    fn combine(&self, total: &mut V, value: V::Ref<'_>) -> Result {
        *total += V::own(value);
        Ok(())
    }
}

/// A reducer that folds each key's values with a combiner, and emits the key with its total.
///
/// ```
/// # use mr_core::*;
/// # struct Words;
/// # impl Mapper for Words {
/// #     type In = Vec<u8>;
/// #     type Key = Vec<u8>;
/// #     type Value = u64;
/// #     fn map(&mut self, line: &[u8], out: &mut impl Emit<Vec<u8>, u64>) -> Result {
/// #         words(line).try_for_each(|word| out.emit(word, 1))
/// #     }
/// # }
/// let outcome = test::map_reduce(Words, Fold::new(Sum), [&b"to be or not to be"[..]])?;
/// assert_eq!(outcome.records[0], (b"be".to_vec(), 2));
/// # Result::Ok(())
/// ```
pub struct Fold<K, V, C> {
    combiner: C,
    types: PhantomData<(K, V)>,
}

impl<K, V, C> Fold<K, V, C> {
    /// Folds with `combiner`.
    pub fn new(combiner: C) -> Self {
        Fold { combiner, types: PhantomData }
    }
}

impl<K: Key, V: Data + Own, C: Combiner<V>> Reducer for Fold<K, V, C> {
    type Key = K;
    type Group = K;
    type Value = V;
    type OutKey = K;
    type OutValue = V;

    #[inline]
    fn reduce(&mut self, key: K::Ref<'_>, values: &mut impl Values<K, V>, out: &mut impl Emit<K, V>) -> Result {
        let Some(mut total) = values.next()?.map(V::own) else { return Ok(()) };
        while let Some(value) = values.next()? {
            self.combiner.combine(&mut total, value)?;
        }
        out.emit(key, total.lend())
    }
}

/// Chooses each group's part. Every part is sorted by key.
///
/// [`Ranges`](crate::Ranges) and [`Hashed`](crate::Hashed) can stand wherever a partitioner can, and balance the parts
/// by themselves.
///
/// ```
/// # use mr_core::*;
/// #[derive(Clone)]
/// struct ByYear;
///
/// impl Partitioner for ByYear {
///     type Group = u16;
///
///     fn partition(&self, year: &u16, parts: u32) -> u32 {
///         u32::from(*year) % parts
///     }
/// }
/// # assert_eq!(ByYear.partition(&2018, 10), 8);
/// ```
pub trait Partitioner: Clone + 'static {
    /// The prefix of the key that it looks at.
    type Group: Key;
    /// A number below `parts`.
    fn partition(&self, group: &Ref<'_, Self::Group>, parts: u32) -> u32;
}

/// Where a mapper or reducer puts its records.
///
/// ```
/// # use mr_api::{prelude::*, test};
/// struct Pairs;
///
/// impl Mapper for Pairs {
///     type In = String;
///     type Key = (String, String);
///     type Value = ();
///
///     fn map(&mut self, line: &str, out: &mut impl Emit<Self::Key, ()>) -> Result {
///         line.split(' ').zip(line.split(' ').skip(1)).try_for_each(|pair| out.emit(pair, ()))
///     }
/// }
///
/// assert_eq!(test::map(Pairs, ["to be or"])?.records[1].0, ("be".into(), "or".into()));
/// # Result::Ok(())
/// ```
pub trait Emit<K: Lend, V: Lend> {
    /// Writes a record to the stage's sink.
    fn emit(&mut self, key: K::Ref<'_>, value: V::Ref<'_>) -> Result;

    /// Counters, side outputs and the rest of the running task.
    fn task(&mut self) -> &mut Task;

    /// Writes a record to another dataset, which the plan names with [`also`](crate::Stage::also).
    #[inline]
    fn send<K2: Key, V2: Data, G: PrefixOf<K2>, P: Placement<G>>(
        &mut self,
        dataset: &Dataset<K2, V2, G, P>,
        key: K2::Ref<'_>,
        value: V2::Ref<'_>,
    ) -> Result {
        dataset.send(self.task(), &key, &value)
    }
}

/// The values of one group. They stream, so a group may be larger than memory; each is lent until the next call.
///
/// ```
/// # use mr_api::{prelude::*, test};
/// # struct Words;
/// # impl Mapper for Words {
/// #     type In = String;
/// #     type Key = String;
/// #     type Value = u64;
/// #     fn map(&mut self, line: &str, out: &mut impl Emit<String, u64>) -> Result {
/// #         line.split(' ').try_for_each(|word| out.emit(word, 1))
/// #     }
/// # }
/// /// Gives each value's share of its group's total, without collecting them.
/// struct Shares;
///
/// impl Reducer for Shares {
///     type Key = String;
///     type Group = String;
///     type Value = u64;
///     type OutKey = String;
///     type OutValue = f64;
///
///     fn reduce(&mut self, key: &str, values: &mut impl Values<String, u64>, out: &mut impl Emit<String, f64>) -> Result {
///         let mut total = 0;
///         while let Some(value) = values.next()? {
///             total += value;
///         }
///         values.rewind()?;
///         while let Some(value) = values.next()? {
///             out.emit(key, value as f64 / total as f64)?;
///         }
///         Ok(())
///     }
/// }
///
/// assert_eq!(test::map_reduce(Words, Shares, ["be be"])?.records, [("be".into(), 0.5), ("be".into(), 0.5)]);
/// # Result::Ok(())
/// ```
pub trait Values<K: Key, V: Data> {
    /// The next value.
    fn next(&mut self) -> Result<Option<V::Ref<'_>>>;
    /// The next value, with its whole key.
    fn next_keyed(&mut self) -> Result<Option<(K::Ref<'_>, V::Ref<'_>)>>;
    /// Goes back to the group's first value.
    fn rewind(&mut self) -> Result;
}

/// A named, serialisable description of some stages. Each task gets a copy, and rebuilds its own stage from it.
///
/// ```
/// # use mr_api::{prelude::*, test};
/// # use std::fs;
/// # let here = tempfile::tempdir()?;
/// # std::env::set_current_dir(&here)?;
/// # struct Words;
/// # impl Mapper for Words {
/// #     type In = String;
/// #     type Key = String;
/// #     type Value = u64;
/// #     fn map(&mut self, line: &str, out: &mut impl Emit<String, u64>) -> Result {
/// #         line.split(' ').try_for_each(|word| out.emit(word, 1))
/// #     }
/// # }
/// #[derive(Serialize, Deserialize)]
/// struct WordCount {
///     input: String,
///     output: String,
/// }
///
/// impl Job for WordCount {
///     const NAME: &str = "wordcount";
///
///     fn plan(&self, plan: &mut Plan) {
///         let counts = plan.dataset(Ranges);
///         plan.map(Lines::new(&self.input).utf8(), Words, &counts.combining(Sum));
///         plan.reduce(&counts, Fold::new(Sum), &Text::new(&self.output));
///     }
/// }
///
/// fs::write("in", "to be to")?;
/// test::run(WordCount { input: "in".into(), output: "out".into() })?;
/// assert_eq!(fs::read_to_string("out/part-r-00000")?, "be\t1\nto\t2\n");
/// # Result::Ok(())
/// ```
pub trait Job: Wire {
    /// Unique within a program. For a job that can be started from the command line, this is what users type.
    const NAME: &str;

    /// Lays out the stages. Every task calls it, so it does no I/O and gives the same plan each time.
    fn plan(&self, plan: &mut Plan);
}
