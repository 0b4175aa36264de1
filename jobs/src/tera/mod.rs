//! TeraSort, with Hadoop's bytes and checksums: sources of a job's own, and raw output.

mod generate;
mod validate;

use std::io::Read;

use mr_api::input::{FileRange, Ledger, Planner};
use mr_api::prelude::*;
use mr_api::{Context, Source, Splits, ensure};

pub use self::generate::TeraGen;
pub use self::validate::TeraValidate;

const ROW_BYTES: u64 = 100;
const KEY_BYTES: usize = 10;

/// Files of 100-byte rows.
struct TeraRows(String);

impl Source for TeraRows {
    type Row = Vec<u8>;
    type Split = FileRange;

    fn splits(&self, planner: &mut Planner<'_>) -> Result<Splits<FileRange>> {
        let splits = planner.ranges(&self.0, 32 << 10)?;
        for split in &splits.all {
            ensure!(split.length % ROW_BYTES == 0, "{} is not made of 100-byte rows", split.file);
        }
        Ok(splits)
    }

    fn read(&self, split: FileRange, task: &mut Task, mut each: impl FnMut(&[u8], &mut Task) -> Result) -> Result {
        let [start, end] = [split.range.start, split.range.end].map(|offset| offset.next_multiple_of(ROW_BYTES));
        task.begin_input(&split.file, start..end);
        let (mut stream, mut buffer) =
            (task.storage().read(&split.file, start..end)?, vec![0; 1280 * ROW_BYTES as usize]);
        for at in (start..end).step_by(buffer.len()) {
            buffer.truncate((end - at) as usize);
            stream.read_exact(&mut buffer).with_context(|| format!("cannot read {}, byte {at}", split.file))?;
            buffer.chunks(ROW_BYTES as usize).try_for_each(|row| each(row, task))?;
            task.advance((at - start) as f32 / (end - start) as f32)?;
        }
        Ledger::all_used((end - start) / ROW_BYTES).close(task);
        Ok(())
    }
}

/// Sorts the rows of teragen by their first ten bytes
#[derive(Args, Serialize, Deserialize)]
pub struct TeraSort {
    /// The output of teragen
    input: String,
    /// The folder to create
    output: String,
}

impl Job for TeraSort {
    const NAME: &str = "terasort";

    fn plan(&self, plan: &mut Plan) {
        let rows = plan.dataset(Ranges);
        plan.map(TeraRows(self.input.clone()), Cut, &rows);
        plan.reduce(&rows, Rejoin, &()).output(&self.output);
    }
}

struct Cut;

impl Mapper for Cut {
    type In = Vec<u8>;
    type Key = Vec<u8>;
    type Value = Vec<u8>;

    fn map(&mut self, row: &[u8], out: &mut impl Emit<Vec<u8>, Vec<u8>>) -> Result {
        out.emit(&row[..KEY_BYTES], &row[KEY_BYTES..])
    }
}

struct Rejoin;

impl Reducer for Rejoin {
    type Key = Vec<u8>;
    type Group = Vec<u8>;
    type Value = Vec<u8>;
    type OutKey = ();
    type OutValue = ();

    fn setup(&mut self, task: &mut Task) -> Result {
        ensure!(
            mr_api::Codec::of_output(task.config())? == mr_api::Codec::None,
            "terasort does not compress its output"
        );
        task.part().map(drop)
    }

    fn reduce(&mut self, key: &[u8], rests: &mut impl Values<Vec<u8>, Vec<u8>>, out: &mut impl Emit<(), ()>) -> Result {
        while let Some(rest) = rests.next()? {
            out.task().part()?.write([key, rest])?;
        }
        Ok(())
    }
}
