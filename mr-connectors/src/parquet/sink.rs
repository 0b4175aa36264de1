//! Writing Parquet, with a flat schema.

use std::sync::Arc;

use mr_api::{Codec, Context, Error, Result, Sink, SinkWriter, Stage, Task, bail, ensure};
use parquet::basic::{Compression, Type};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use parquet::schema::types::TypePtr;

use super::{Field, Fields};

/// Fixed, so that the file does not depend on the memory budget.
const GROUP_BYTES: usize = 16 << 20;

/// A folder with one Parquet file for each task. It is compressed with Snappy, unless `--compress` says otherwise.
#[derive(Clone)]
pub struct ParquetFile {
    folder: String,
    schema: std::result::Result<TypePtr, String>,
}

impl ParquetFile {
    /// `schema` is in Parquet's own notation, such as `message row { required binary word (STRING); optional int64 count; }`.
    pub fn new(folder: impl Into<String>, schema: impl Into<String>) -> ParquetFile {
        let schema = parse_message_type(&schema.into()).map(Arc::new).map_err(|error| error.to_string());
        ParquetFile { folder: folder.into(), schema }
    }

    /// As [`new`](Self::new), for columns whose names that notation cannot spell.
    pub fn with_columns(folder: impl Into<String>, columns: Vec<TypePtr>) -> ParquetFile {
        let schema = parquet::schema::types::Type::group_type_builder("row").with_fields(columns).build();
        ParquetFile { folder: folder.into(), schema: schema.map(Arc::new).map_err(|error| error.to_string()) }
    }
}

impl Sink<(), Fields> for ParquetFile {
    type Writer = ParquetWriter;

    fn declare(&self, stage: &mut Stage) {
        stage.output(&self.folder);
    }

    fn open(self, task: &mut Task) -> Result<ParquetWriter> {
        let schema = self.schema.map_err(Error::msg).context("cannot read the Parquet schema")?;
        let compression = match Codec::of_output(task.config())? {
            Codec::None if task.config().flag(mr_api::config::COMPRESS).is_some() => Compression::UNCOMPRESSED,
            Codec::None | Codec::Snappy => Compression::SNAPPY,
            Codec::Gzip | Codec::Deflate => Compression::GZIP(Default::default()),
            Codec::Zstd => Compression::ZSTD(Default::default()),
            Codec::Lz4 => Compression::LZ4_RAW,
            Codec::Bzip2 => bail!("Parquet has no bzip2"),
        };
        let properties = WriterProperties::builder().set_compression(compression).build();
        let file = SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties))?;
        for column in file.schema_descr().columns() {
            let is_flat = column.max_rep_level() == 0 && column.path().parts().len() == 1;
            let is_known = match column.physical_type() {
                Type::INT96 | Type::FIXED_LEN_BYTE_ARRAY => false,
                physical => physical == Type::BYTE_ARRAY || column.type_scale() < 0,
            };
            ensure!(
                is_flat && is_known,
                "the column {} is nested, repeated, int96, of fixed length or a decimal that is not binary, which mr cannot write",
                column.name()
            );
        }
        task.rename_part(|name| format!("{name}.parquet"));
        Ok(ParquetWriter { columns: vec![Vec::new(); file.schema_descr().num_columns()], file, bytes: 0 })
    }
}

/// Writes a task's part file.
pub struct ParquetWriter {
    file: SerializedFileWriter<Vec<u8>>,
    columns: Vec<Vec<Field>>,
    bytes: usize,
}

impl ParquetWriter {
    /// The number of columns in the schema.
    pub fn columns(&self) -> usize {
        self.columns.len()
    }

    /// Writes a row of tab-separated fields, in the forms of [`write_text`](super::write_text).
    pub fn write_line(&mut self, line: &[u8], task: &mut Task) -> Result {
        let (columns, texts) = (self.file.schema_descr().columns(), line.split(|&byte| byte == b'\t'));
        ensure!(
            texts.clone().count() == columns.len(),
            "the schema has {} columns, and {} does not",
            columns.len(),
            mr_api::input::excerpt(line)
        );
        let fields: Vec<Field> =
            columns.iter().zip(texts).map(|(column, text)| super::text::parse(text, column)).collect::<Result<_>>()?;
        self.write((), &fields, task)
    }

    fn end_group(&mut self) -> Result {
        let (descriptions, mut group) = (self.file.schema_descr().columns().to_vec(), self.file.next_row_group()?);
        for (fields, about) in self.columns.iter_mut().zip(descriptions) {
            let levels: Vec<i16> = fields.iter().map(|field| (*field != Field::Null).into()).collect();
            ensure!(
                about.max_def_level() > 0 || !levels.contains(&0),
                "the required column {} has a null",
                about.name()
            );
            let (levels, mut column) = (
                (about.max_def_level() > 0).then_some(&levels[..]),
                group.next_column()?.context("a column is missing")?,
            );
            macro_rules! write_as {
                ($writer:expr, $($pattern:pat => $value:expr),*) => {{
                    let value = |field| match field {
                        $($pattern => Ok($value),)*
                        other => bail!("{other} does not fit the column {}", about.name()),
                    };
                    let values: Vec<_> = fields.drain(..).filter(|field| *field != Field::Null).map(value).collect::<Result<_>>()?;
                    $writer.write_batch(&values, levels, None)?
                }};
            }
            match column.untyped() {
                ColumnWriter::BoolColumnWriter(to) => write_as!(to, Field::Bool(flag) => flag),
                ColumnWriter::Int32ColumnWriter(to) => {
                    write_as!(to, Field::Int(n) | Field::Date(n) => n, Field::Short(n) => n.into(), Field::Byte(n) => n.into())
                }
                ColumnWriter::Int64ColumnWriter(to) => {
                    write_as!(to, Field::Long(n) | Field::TimestampMillis(n) | Field::TimestampMicros(n) | Field::TimeMicros(n) => n, Field::Int(n) => n.into())
                }
                ColumnWriter::FloatColumnWriter(to) => write_as!(to, Field::Float(n) => n),
                ColumnWriter::DoubleColumnWriter(to) => write_as!(to, Field::Double(n) => n),
                ColumnWriter::ByteArrayColumnWriter(to) => {
                    write_as!(to, Field::Str(text) => ByteArray::from(text.into_bytes()), Field::Bytes(bytes) => bytes, Field::Decimal(number) => number.data().to_vec().into())
                }
                _ => unreachable!("the schema was checked"),
            };
            column.close()?;
        }
        self.bytes = 0;
        Ok(group.close().map(drop)?)
    }

    fn pass_on(&mut self, task: &mut Task) -> Result {
        task.raw_part()?.write([&std::mem::take(self.file.inner_mut())])
    }
}

impl SinkWriter<(), Fields> for ParquetWriter {
    fn write(&mut self, _: (), fields: &[Field], task: &mut Task) -> Result {
        ensure!(
            fields.len() == self.columns.len(),
            "a row has {} fields, and the schema {}",
            fields.len(),
            self.columns.len()
        );
        for (column, field) in self.columns.iter_mut().zip(fields) {
            self.bytes += 32
                + match column.push_mut(field.clone()) {
                    Field::Str(text) => text.len(),
                    Field::Bytes(bytes) => bytes.len(),
                    _ => 0,
                };
        }
        if self.bytes < GROUP_BYTES { Ok(()) } else { self.end_group().and_then(|()| self.pass_on(task)) }
    }

    fn flush(&mut self, task: &mut Task) -> Result {
        if self.bytes > 0 {
            self.end_group()?;
        }
        self.file.finish()?;
        self.pass_on(task)
    }
}
