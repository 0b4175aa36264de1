//! The input formats, as one source of pairs.

use std::rc::Rc;

use mr_api::formats::Class;
use mr_api::input::{Cutting, Planner};
use mr_api::prelude::*;
use mr_api::types::{from_wire, to_wire};
use mr_api::{Source, Splits};
use mr_connectors::parquet::{self, ParquetFiles};

use super::{Datum, Pair, Spec, typed};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum InputFormat {
    Lines(Cutting),
    KeyValue,
    Sequence { as_text: bool },
    Parquet,
}

pub struct Input(pub Rc<Spec>);

impl Input {
    fn lines(&self) -> Lines {
        Lines::new(&self.0.input).cut(if let InputFormat::Lines(cutting) = self.0.input_format {
            cutting
        } else {
            Cutting::PerFile
        })
    }
}

impl Source for Input {
    type Row = Pair;
    /// That of the format's own source, serialised.
    type Split = Vec<u8>;

    fn splits(&self, planner: &mut Planner<'_>) -> Result<Splits<Vec<u8>>> {
        match self.0.input_format {
            InputFormat::Lines(_) | InputFormat::KeyValue => {
                self.lines().splits(planner)?.try_map(|split| to_wire(&split))
            }
            InputFormat::Sequence { .. } => {
                SequenceFiles::new(&self.0.input).splits(planner)?.try_map(|split| to_wire(&split))
            }
            InputFormat::Parquet => ParquetFiles::new(&self.0.input).splits(planner)?.try_map(|split| to_wire(&split)),
        }
    }

    fn read(
        &self,
        split: Vec<u8>,
        task: &mut Task,
        mut each: impl FnMut([Datum<'_>; 2], &mut Task) -> Result,
    ) -> Result {
        let mut texts: [Vec<u8>; 2] = Default::default();
        match self.0.input_format {
            InputFormat::Lines(_) => self.lines().read(from_wire(&split)?, task, |line, task| {
                each([(Class::Long, &task.input_offset().to_be_bytes()), (Class::Text, line)], task)
            }),
            InputFormat::KeyValue => {
                let given = task.config().get_exact("mapreduce.input.keyvaluelinerecordreader.key.value.separator");
                let separator = given.and_then(|text| text.bytes().next()).unwrap_or(b'\t');
                self.lines().read(from_wire(&split)?, task, |line, task| {
                    let (key, value) =
                        memchr::memchr(separator, line).map_or((line, &[][..]), |at| (&line[..at], &line[at + 1..]));
                    each([(Class::Text, key), (Class::Text, value)], task)
                })
            }
            InputFormat::Sequence { as_text } => {
                let mut known = None;
                SequenceFiles::new(&self.0.input).read(from_wire(&split)?, task, |Record { classes, bytes }, task| {
                    let [key, value] = *known.insert(
                        known
                            .map_or_else(|| anyhow::Ok([Class::named(&classes[0])?, Class::named(&classes[1])?]), Ok)?,
                    );
                    let pair = [(key, key.content(bytes[0])?), (value, value.content(bytes[1])?)];
                    each(if as_text { typed::as_text(pair, &mut texts)? } else { pair }, task)
                })
            }
            InputFormat::Parquet => {
                let source = match task.config().get("mr.parquet.columns") {
                    Some(names) => ParquetFiles::new(&self.0.input).columns(names.split(',').map(str::trim)),
                    None => ParquetFiles::new(&self.0.input),
                };
                source.read(from_wire(&split)?, task, |fields, task| {
                    let line = &mut texts[0];
                    line.clear();
                    fields
                        .iter()
                        .try_for_each(|(_, field)| parquet::write_text(field, line).map(|()| line.push(b'\t')))?;
                    line.pop();
                    each([(Class::Null, &[]), (Class::Text, line)], task)
                })
            }
        }
    }
}
