//! Hadoop Streaming: a mapper and a reducer that pipe their records through users' scripts.
//!
//! [`arguments`] turns the command line into a [`Spec`]. The [`input`] formats yield pairs of [`Datum`]s, [`stages`] send
//! them through a [`script`], [`keys`] compiles the partitioner and comparator into key bytes, and [`output`] writes.

mod aggregate;
mod arguments;
mod framing;
mod input;
mod keeper;
mod keys;
mod output;
mod process;
mod script;
mod stages;
mod typed;

use mr_api::formats::Class;
use mr_api::prelude::*;
use mr_api::types::Lend;

pub use self::arguments::Streaming;
use self::framing::Pipes;
use self::input::InputFormat;
use self::keys::{ByPart, Keys};
use self::output::{Output, OutputFormat};
use self::stages::{Map, Reduce, ToOutput, ToShuffle};

/// A key or a value: its class, and its content.
type Datum<'d> = (Class, &'d [u8]);

/// A key and its value.
pub struct Pair;

impl Lend for Pair {
    type Ref<'a> = [Datum<'a>; 2];
}

/// What a stage does to its records.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Step {
    Identity,
    Aggregate,
    Command(Vec<String>),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Spec {
    id: String,
    input: String,
    input_format: InputFormat,
    output: Output,
    mapper: Step,
    combiner: Option<Step>,
    reducer: Step,
    map_pipes: Pipes,
    reduce_pipes: Pipes,
    ignores_key: bool,
    keys: Keys,
    reducers: u32,
    environment: Vec<(String, String)>,
}

impl Spec {
    /// The class of what maps give.
    fn map_class(&self) -> Class {
        if let Step::Command(_) = self.mapper { self.map_pipes.output.class() } else { Class::Text }
    }

    /// The class of what the last stage gives.
    fn output_class(&self) -> Class {
        match self.reducer {
            Step::Command(_) if self.reducers > 0 => self.reduce_pipes.output.class(),
            Step::Aggregate if self.reducers > 0 => Class::Text,
            _ => self.map_class(),
        }
    }
}

impl Job for Spec {
    const NAME: &str = "streaming";

    fn plan(&self, plan: &mut Plan) {
        let spec = std::rc::Rc::new(self.clone());
        if self.reducers == 0 {
            plan.map(input::Input(spec.clone()), Map::new(&spec, ToOutput), &self.output);
            return;
        }
        // Scripts have side effects more often than not.
        let records = plan.dataset(ByPart).parts(self.reducers).untried();
        plan.map(input::Input(spec.clone()), Map::new(&spec, ToShuffle::new(&spec)), &records);
        plan.reduce(&records, Reduce::new(&spec), &self.output);
    }
}
