//! user-vectors: the active users of a table, as the SequenceFiles that a clustering job reads.
//!
//! The first job sorts and counts them. The second numbers them, and so can cut them into exactly equal parts.

use mr_api::config::{COMPRESS, COMPRESS_CODEC, COMPRESS_TYPE};
use mr_api::formats::{SequenceWriter, Writable};
use mr_api::input::excerpt;
use mr_api::prelude::*;
use mr_api::{Config, Sink, SinkWriter, Stage, ensure};
use mr_connectors::db::{DatabaseOptions, Row, Select, Selection, Snapshot};

const COLUMNS: [&str; 5] = ["id", "reputation", "upVotes", "downVotes", "views"];
/// A user is kept who is above all of these.
const FLOORS: [f64; 4] = [15.0, 0.0, 0.0, 0.0];
const KEPT: Counter = Counter::new("Users", "kept");
const LEFT_OUT: Counter = Counter::new("Users", "left out");

/// Writes the active users of a table as vectors in SequenceFiles, in id order
#[derive(Args)]
pub struct UserVectors {
    /// The folder to create
    output: String,
    /// The table with id, reputation, upVotes, downVotes and views [default: the tableName in --config, or userdata]
    #[arg(long, value_name = "NAME")]
    table: Option<String>,
    /// How many files to write
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    parts: u32,
    /// The Java class that the files name for their values
    #[arg(long, value_name = "CLASS", default_value = "com.fz.filter.keytype.DoubleArrIntWritable")]
    value_class: String,
    #[command(flatten)]
    database: DatabaseOptions,
}

impl Driver for UserVectors {
    const NAME: &str = "user-vectors";

    fn configure(&self, config: &mut Config, _: &mut Vec<String>, _: &mut Vec<String>) -> Result {
        [(COMPRESS, "true"), (COMPRESS_CODEC, "deflate"), (COMPRESS_TYPE, "RECORD")]
            .iter()
            .for_each(|(name, value)| config.set(name, value));
        Ok(())
    }

    fn jobs(catalog: &mut Catalog) {
        catalog.add::<Read>().add::<Write>();
    }

    fn drive(self, run: &mut Run<'_>) -> Result {
        run.expect_jobs(2);
        let (database, table) = self.database.read()?;
        let table = self.table.or(table).unwrap_or("userdata".into());
        let selection =
            Selection { columns: COLUMNS.map(Into::into).into(), is_counted: true, ..Selection::table(&table) };
        let (snapshot, users) = (Snapshot::open(&database, &selection, run)?, run.dataset(Ranges).internal().untried());
        let counters = run.job(Read { rows: snapshot.rows(), users: users.clone(), output: self.output.clone() })?;
        drop(snapshot);
        ensure!(counters.get(Counter::ROWS_READ) > 0, "the table {table} is empty");
        let files = Files { folder: self.output, class: self.value_class };
        run.job(Write { users, count: counters.get(KEPT), parts: self.parts, files }).map(drop)
    }
}

/// Each user's value, as Java reads it.
type Users = Dataset<i32, Vec<u8>>;

#[derive(Serialize, Deserialize)]
struct Read {
    rows: Select,
    users: Users,
    output: String,
}

impl Job for Read {
    const NAME: &str = "read-users";

    fn plan(&self, plan: &mut Plan) {
        plan.map(self.rows.clone(), KeepActive(Vec::new()), &self.users).output(&self.output);
    }
}

struct KeepActive(Vec<u8>);

impl Mapper for KeepActive {
    type In = Row<'static>;
    type Key = i32;
    type Value = Vec<u8>;

    fn map(&mut self, row: Row<'_>, out: &mut impl Emit<i32, Vec<u8>>) -> Result {
        let (mut fields, value) = (row.fields().zip(COLUMNS), &mut self.0);
        let id = fields.next().and_then(|(id, _)| id);
        value.clear();
        value.extend([-1i32, 4].map(i32::to_be_bytes).as_flattened());
        for ((field, name), floor) in fields.zip(FLOORS) {
            let parse = |text: &[u8]| {
                let number = str::from_utf8(text).ok().and_then(|text| text.trim().parse::<f64>().ok());
                number.ok_or_else(|| BadRow::new(format!("{} in {name} is not a number", excerpt(text))))
            };
            match field.as_deref().map(parse).transpose()? {
                Some(number) if number > floor => value.extend(number.to_be_bytes()),
                _ => {
                    out.task().count(LEFT_OUT, 1);
                    return Ok(());
                }
            }
        }
        let id = id.and_then(|id| mr_api::input::parse_integer(id.trim_ascii())?.try_into().ok());
        let id = id.ok_or_else(|| BadRow::new("the id is not a whole number of 32 bits, as an IntWritable must be"))?;
        out.task().count(KEPT, 1);
        out.emit(id, value)
    }
}

#[derive(Serialize, Deserialize)]
struct Write {
    users: Users,
    count: u64,
    parts: u32,
    files: Files,
}

impl Job for Write {
    const NAME: &str = "write-vectors";

    fn plan(&self, plan: &mut Plan) {
        let numbered = plan.dataset(Equal(self.count)).parts(self.parts).untried();
        plan.reduce(&self.users, Number(0), &numbered).in_one_task();
        plan.reduce(&numbered, Unwrap, &self.files);
    }
}

/// Numbers the users, in order.
struct Number(u64);

impl Reducer for Number {
    type Key = i32;
    type Group = i32;
    type Value = Vec<u8>;
    type OutKey = u64;
    type OutValue = (i32, Vec<u8>);

    fn reduce(
        &mut self,
        id: i32,
        values: &mut impl Values<i32, Vec<u8>>,
        out: &mut impl Emit<u64, Self::OutValue>,
    ) -> Result {
        while let Some(value) = values.next()? {
            out.emit(self.0, (id, value))?;
            self.0 += 1;
        }
        Ok(())
    }
}

/// Cuts this many numbers into equal parts.
#[derive(Clone)]
struct Equal(u64);

impl Partitioner for Equal {
    type Group = u64;

    fn partition(&self, number: &u64, parts: u32) -> u32 {
        (number * u64::from(parts) / self.0) as u32
    }
}

struct Unwrap;

impl Reducer for Unwrap {
    type Key = u64;
    type Group = u64;
    type Value = (i32, Vec<u8>);
    type OutKey = i32;
    type OutValue = Vec<u8>;

    fn reduce(
        &mut self,
        _: u64,
        users: &mut impl Values<u64, Self::Value>,
        out: &mut impl Emit<i32, Vec<u8>>,
    ) -> Result {
        while let Some((id, value)) = users.next()? {
            out.emit(id, value)?;
        }
        Ok(())
    }
}

/// SequenceFiles whose values are already serialised, for a class that only Java has.
#[derive(Clone, Serialize, Deserialize)]
struct Files {
    folder: String,
    class: String,
}

struct File(SequenceWriter);

impl Sink<i32, Vec<u8>> for Files {
    type Writer = File;

    fn declare(&self, stage: &mut Stage) {
        stage.output(&self.folder);
    }

    fn open(self, task: &mut Task) -> Result<File> {
        SequenceWriter::new([i32::CLASS, &self.class], task).map(File)
    }
}

impl SinkWriter<i32, Vec<u8>> for File {
    fn write(&mut self, id: i32, value: &[u8], task: &mut Task) -> Result {
        self.0.append(|out| i32::write_writable(&id, out), |out| Ok(std::io::Write::write_all(out, value)?), task)
    }
}
