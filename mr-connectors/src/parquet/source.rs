//! Reading Parquet. A split has the row groups that start in its range.

use std::io::{BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use mr_api::input::{FileRange, Ledger, Planner};
use mr_api::storage::Storage;
use mr_api::{Context, Result, Source, Splits, Task};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, FileReader, Length, SerializedFileReader};
use parquet::schema::types::{Type, TypePtr};

use super::{Field, Named};

/// The rows of Parquet files. Each folder named `key=value` on a file's path adds a last field, of text.
///
/// ```
/// # use mr_api::{prelude::*, test};
/// # use std::fs;
/// # let here = tempfile::tempdir()?;
/// # std::env::set_current_dir(&here)?;
/// # use mr_connectors::parquet::{Field, Fields, Named, ParquetFile, ParquetFiles};
/// struct Encode;
///
/// impl Mapper for Encode {
///     type In = String;
///     type Key = ();
///     type Value = Fields;
///
///     fn map(&mut self, line: &str, out: &mut impl Emit<(), Fields>) -> Result {
///         out.emit((), &[Field::Str(line.into()), Field::Long(line.len() as i64)])
///     }
/// }
///
/// struct Decode;
///
/// impl Mapper for Decode {
///     type In = Named;
///     type Key = String;
///     type Value = String;
///
///     fn map(&mut self, row: &[(String, Field)], out: &mut impl Emit<String, String>) -> Result {
///         row.iter().try_for_each(|(name, field)| out.emit(name, &field.to_string()))
///     }
/// }
///
/// #[derive(Serialize, Deserialize)]
/// enum Words {
///     Write,
///     Read,
/// }
///
/// impl Job for Words {
///     const NAME: &str = "words";
///
///     fn plan(&self, plan: &mut Plan) {
///         let schema = "message row { required binary word (STRING); required int64 length; }";
///         match self {
///             Words::Write => plan.map(Lines::new("in").utf8(), Encode, &ParquetFile::new("words", schema)),
///             Words::Read => plan.map(ParquetFiles::new("words").columns(["length"]), Decode, &Text::new("out")),
///         };
///     }
/// }
///
/// fs::write("in", "be")?;
/// test::run(Words::Write)?;
/// test::run(Words::Read)?;
/// assert_eq!(fs::read_to_string("out/part-m-00000")?, "length\t2\n");
/// # Result::Ok(())
/// ```
pub struct ParquetFiles {
    paths: String,
    columns: Option<Vec<String>>,
}

impl ParquetFiles {
    /// Paths are files, folders, globs or comma lists.
    pub fn new(paths: impl Into<String>) -> ParquetFiles {
        ParquetFiles { paths: paths.into(), columns: None }
    }

    /// The columns that the first file stores, and the names of those that its path adds.
    pub fn schema(&self, storage: &Arc<Storage>) -> Result<(Vec<TypePtr>, Vec<String>)> {
        let (file, length) = storage.files(&self.paths)?.into_iter().next().context("there is no Parquet file")?;
        let added = partitions(&file.to_string()).into_iter().map(|(name, _)| name).collect();
        let stored = Stored(storage.clone(), FileRange { file: file.clone(), length, range: 0..length });
        let reader = SerializedFileReader::new(stored).with_context(|| format!("in the Parquet file {file}"))?;
        Ok((reader.metadata().file_metadata().schema().get_fields().to_vec(), added))
    }

    /// Reads only these columns, and gives them in this order.
    pub fn columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> ParquetFiles {
        ParquetFiles { columns: Some(names.into_iter().map(Into::into).collect()), ..self }
    }
}

struct Stored(Arc<Storage>, FileRange);

impl Stored {
    fn range(&self, start: u64, end: u64) -> parquet::errors::Result<Box<dyn Read>> {
        self.0.read(&self.1.file, start..end.max(start)).map_err(|error| ParquetError::External(error.into()))
    }
}

impl Length for Stored {
    fn len(&self) -> u64 {
        self.1.length
    }
}

impl ChunkReader for Stored {
    type T = BufReader<Box<dyn Read>>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        self.range(start, self.1.length).map(BufReader::new)
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        let mut bytes = Vec::new();
        match self.range(start, start.saturating_add(length as u64))?.read_to_end(&mut bytes)? {
            read if read == length => Ok(bytes.into()),
            _ => Err(ParquetError::EOF("the file is cut short".into())),
        }
    }
}

/// The fields that a file has by its path, with Hive's escapes undone.
fn partitions(path: &str) -> Vec<(String, Field)> {
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let field = |(key, value)| {
        (decode(key), if value == "__HIVE_DEFAULT_PARTITION__" { Field::Null } else { Field::Str(decode(value)) })
    };
    path.rsplit_once('/')
        .unwrap_or_default()
        .0
        .split('/')
        .filter_map(|folder| folder.split_once('='))
        .map(field)
        .collect()
}

impl Source for ParquetFiles {
    type Row = Named;
    /// With whether it is a sample, which takes a few rows of the group around its range.
    type Split = (FileRange, bool);

    fn splits(&self, planner: &mut Planner<'_>) -> Result<Splits<Self::Split>> {
        let mut splits = planner.ranges(&self.paths, 16 << 10)?.try_map(|range| Ok((range, false)))?;
        splits.samples.iter_mut().for_each(|(_, is_sample)| *is_sample = true);
        Ok(splits)
    }

    fn read(
        &self,
        (split, is_sample): Self::Split,
        task: &mut Task,
        mut each: impl FnMut(&[(String, Field)], &mut Task) -> Result,
    ) -> Result {
        task.begin_input(&split.file, split.range.clone());
        let mut read = || {
            let reader = SerializedFileReader::new(Stored(task.storage().clone(), split.clone()))?;
            let (schema, mut extra) = (reader.metadata().file_metadata().schema(), partitions(&split.file.to_string()));
            let is_wanted = |name: &str| {
                self.columns.as_ref().is_none_or(|names| names.iter().any(|wanted| wanted.eq_ignore_ascii_case(name)))
            };
            let mut stored: Vec<_> =
                schema.get_fields().iter().filter(|column| is_wanted(column.name())).cloned().collect();
            extra.retain(|(name, _)| stored.iter().all(|column| column.name() != name));
            // Rows cannot be counted without a column.
            stored.extend(schema.get_fields().first().filter(|_| stored.is_empty()).cloned());
            let names: Vec<&str> =
                stored.iter().map(|column| column.name()).chain(extra.iter().map(|(name, _)| &**name)).collect();
            let place = |wanted: &String| {
                names
                    .iter()
                    .position(|name| name == wanted)
                    .or_else(|| names.iter().position(|name| name.eq_ignore_ascii_case(wanted)))
                    .with_context(|| format!("it has no column {wanted}"))
            };
            let order: Option<Vec<usize>> =
                self.columns.as_ref().map(|wanted| wanted.iter().map(place).collect()).transpose()?;
            let projection = Type::group_type_builder(schema.name()).with_fields(stored.clone()).build()?;

            let mut rows = 0;
            for (index, group) in
                reader.metadata().row_groups().iter().enumerate().filter(|(_, group)| group.num_rows() > 0)
            {
                let start = group.columns().first().map_or(0, |column| column.byte_range().0);
                let is_around = start <= split.range.end && split.range.start < start + group.compressed_size() as u64;
                if !(if is_sample { is_around } else { split.range.contains(&start) }) {
                    continue;
                }
                for row in reader.get_row_group(index)?.get_row_iter(Some(projection.clone()))?.take(if is_sample {
                    256
                } else {
                    usize::MAX
                }) {
                    let mut fields = row?.into_columns();
                    fields.extend(extra.iter().cloned());
                    let picked = order.as_ref().map(|order| order.iter().map(|&at| fields[at].clone()).collect());
                    rows += 1;
                    task.beat().and_then(|()| each(&picked.unwrap_or(fields), task))?;
                }
            }
            Ledger::all_used(rows).close(task);
            Result::Ok(())
        };
        read().with_context(|| format!("in the Parquet file {}", split.file))
    }
}
