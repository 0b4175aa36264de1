//! The output formats, as one sink of pairs.

use mr_api::config::OUTPUT_SEPARATOR;
use mr_api::formats::{Class, SequenceWriter};
use mr_api::prelude::*;
use mr_api::{Sink, SinkWriter, Stage};
use mr_connectors::parquet::{ParquetFile, ParquetWriter};

use super::{Datum, Pair, framing, typed};

const KEY_AND_VALUE: &str = "message row { required binary key (STRING); required binary value (STRING); }";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum OutputFormat {
    Text,
    Sequence,
    Parquet,
    Null,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Output {
    pub folder: String,
    pub format: OutputFormat,
    /// Of keys and values alike, unless they come straight from the input.
    pub class: Class,
    pub lazy: bool,
}

pub struct Writer {
    output: Output,
    file: Option<File>,
}

enum File {
    Text {
        separator: Vec<u8>,
    },
    Sequence(Box<SequenceWriter>),
    /// With whether the key and the value together are a row of the user's schema.
    Parquet(Box<ParquetWriter>, bool),
    Null,
}

impl Sink<Pair, ()> for Output {
    type Writer = Writer;

    fn declare(&self, stage: &mut Stage) {
        stage.output(&self.folder);
    }

    fn open(self, task: &mut Task) -> Result<Writer> {
        task.rename_part(|name| name.replace("-m-", "-").replace("-r-", "-"));
        Ok(Writer { output: self, file: None })
    }
}

impl Output {
    #[cold]
    fn create(&self, classes: [Class; 2], task: &mut Task) -> Result<File> {
        Ok(match self.format {
            OutputFormat::Text => {
                task.part()?;
                File::Text { separator: task.config().get_exact(OUTPUT_SEPARATOR).unwrap_or("\t".into()).into() }
            }
            OutputFormat::Sequence => {
                File::Sequence(SequenceWriter::new([&classes[0].name(), &classes[1].name()], task)?.into())
            }
            OutputFormat::Parquet => {
                let schema = task.config().get("mr.parquet.schema");
                File::Parquet(
                    ParquetFile::new(&self.folder, schema.as_deref().unwrap_or(KEY_AND_VALUE)).open(task)?.into(),
                    schema.is_some(),
                )
            }
            OutputFormat::Null => File::Null,
        })
    }
}

impl SinkWriter<Pair, ()> for Writer {
    #[inline]
    fn write(&mut self, pair @ [key, value]: [Datum<'_>; 2], _: (), task: &mut Task) -> Result {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(self.output.create([key.0, value.0], task)?),
        };
        match file {
            File::Text { separator } => task.part()?.write_with(|line| {
                match [key.0, value.0] {
                    [Class::Null, Class::Null] => return Ok(()),
                    [Class::Null, _] => typed::write_text(value, line)?,
                    [_, Class::Null] => typed::write_text(key, line)?,
                    _ => {
                        typed::write_text(key, line)?;
                        framing::append(separator, line);
                        typed::write_text(value, line)?;
                    }
                }
                line.push(b'\n');
                Ok(())
            }),
            File::Sequence(writer) => {
                let serialise = |(class, content): Datum<'_>, out: &mut Vec<u8>| {
                    class.serialise(content, out);
                    Ok(())
                };
                writer.append(|out| serialise(key, out), |out| serialise(value, out), task)
            }
            File::Parquet(writer, has_schema) => {
                let mut texts = Default::default();
                let [(_, key), (_, value)] = typed::as_text(pair, &mut texts)?;
                match (*has_schema, writer.columns()) {
                    (true, 1) if value.is_empty() => writer.write_line(key, task),
                    (true, _) => writer.write_line(&[key, value].join(&b'\t'), task),
                    (false, _) => {
                        let field =
                            |text: &[u8]| String::from_utf8(text.into()).map(mr_connectors::parquet::Field::Str);
                        writer.write((), &[field(key)?, field(value)?], task)
                    }
                }
            }
            File::Null => Ok(()),
        }
    }

    fn flush(&mut self, task: &mut Task) -> Result {
        if self.file.is_none() && !self.output.lazy {
            self.file = Some(self.output.create([self.output.class; 2], task)?);
        }
        match &mut self.file {
            Some(File::Sequence(writer)) => writer.end_block(task),
            Some(File::Parquet(writer, _)) => writer.flush(task),
            _ => Ok(()),
        }
    }
}
