//! Date split: map each row to its day, and reduce each day to a file that the reducer names.
//!
//! The tree keeps a [`ledger`] of the files that it holds, so that no night adds one twice.

mod fingerprint;
mod ledger;

use std::sync::Arc;

use mr_api::output::Mode;
use mr_api::prelude::*;
use mr_api::storage::Location;
use mr_api::{Codec, Context, ensure};

use self::fingerprint::Seen;
use self::ledger::Ledger;

const DAYS: Counter = Counter::new("Split", "days");

/// Splits rows into one file for each day
#[derive(Args, Clone, Serialize, Deserialize)]
pub struct DateSplit {
    /// Files, folders, globs or a comma list of them
    input: String,
    /// The folder to create
    output: String,
    /// The field that holds the date: its number, from 1, or its name in the header
    #[arg(long, value_name = "N|NAME", default_value = "12", value_parser = date_column)]
    field: Column,
    /// Where a day's file goes
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    layout: Layout,
    /// Ends rows with CRLF instead of LF
    #[arg(long)]
    crlf: bool,
    /// What to do if the output exists
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    mode: Existing,
    /// Appends even the files that the tree holds already
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    format: RowFormat,
    /// The input files that the tree holds already.
    #[arg(skip)]
    held: Vec<Location>,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
enum Existing {
    /// Refuses it
    #[default]
    Error,
    /// Adds the rows to their days
    Append,
    /// Replaces the days that the input has, and keeps the others
    ReplaceDays,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Layout {
    /// 2018/01/20/2018-01-20.txt
    #[default]
    Date,
    /// dt=2018-01-20/2018-01-20.txt
    Hive,
}

fn date_column(field: &str) -> Result<Column> {
    ensure!(!field.trim().is_empty(), "expected a number or a name");
    Ok(match field.trim().parse::<usize>() {
        Ok(number) => Column {
            name: None,
            position: Some(number.checked_sub(1).context("fields count from 1")?),
            kind: Kind::Time,
        },
        Err(_) => Column { name: Some(field.into()), position: None, kind: Kind::Time },
    })
}

impl Driver for DateSplit {
    const NAME: &str = "date-split";

    fn jobs(catalog: &mut Catalog) {
        catalog.add::<DateSplit>();
    }

    fn drive(mut self, run: &mut Run<'_>) -> Result {
        ensure!(!self.again || self.mode == Existing::Append, "--again goes with --mode append");
        let mut ledger = Ledger::new(self.layout, self.crlf, Codec::of_output(run.config())?);
        if self.mode != Existing::Error {
            ensure!(!run.overwrites(), "--overwrite would replace the whole tree, so it does not go with --mode");
            let (mode, files) = (
                if self.mode == Existing::Append { Mode::AppendFiles } else { Mode::ReplaceFiles },
                run.storage().files(&self.input)?,
            );
            // Other commands can tell from the ledger what is left to do, or give the same tree twice.
            let intent = if self.again { serde_json::to_string(&(&self, &files))? } else { String::new() };
            if run.update(&self.output, mode, intent)? {
                return Ok(());
            }
            ledger.load(&run.storage().locate(&self.output)?, run.storage())?;
            self.held = ledger.screen(&self, files, run)?;
        }
        run.job(self.clone())?;
        let seen = Seen::by_file(run.told()?);
        if run.is_dry() {
            self.foretell(&seen, run)?;
        }
        ledger.record(seen, self.mode == Existing::ReplaceDays)?;
        run.keep(&self.output, ledger::NAME, &serde_json::to_vec(&ledger)?)
    }
}

impl DateSplit {
    fn rows(&self, paths: &str) -> Rows {
        Rows::new(paths, [self.field.clone()], &self.format)
    }

    /// Says what would become of the days in a dry run's sample.
    fn foretell(&self, seen: &[Seen], run: &mut Run<'_>) -> Result {
        const SHOWN: usize = 20;
        let days: std::collections::BTreeSet<Day> = seen.iter().flat_map(|file| file.days.iter().copied()).collect();
        let (tree, extension) = (run.storage().locate(&self.output)?, Codec::of_output(run.config())?.extension());
        for file in days.iter().take(SHOWN).map(|&day| tree.join(&(self.layout.path(day) + extension))) {
            let verb = match (run.storage().entry(&file)?, self.mode) {
                (None, _) => "write",
                (Some(_), Existing::Append) => "append to",
                (Some(_), _) => "replace",
            };
            run.note(format!("Would {verb} {file}"));
        }
        run.note(format!("The sample has {} days; the whole input may have more", days.len()));
        Ok(())
    }
}

impl Job for DateSplit {
    const NAME: &str = "date-split";

    fn plan(&self, plan: &mut Plan) {
        let days = plan.dataset(Ranges);
        plan.map(self.rows(&self.input).except(&self.held), ToDay::default(), &days);
        plan.reduce(&days, DayFile { layout: self.layout, crlf: self.crlf }, &Text::new(&self.output).lazy());
    }
}

/// The year, month and day.
type Day = (u16, u8, u8);

impl Layout {
    fn path(self, (year, month, day): Day) -> String {
        let date = format!("{year:04}-{month:02}-{day:02}");
        match self {
            Layout::Date => format!("{year:04}/{month:02}/{day:02}/{date}.txt"),
            Layout::Hive => format!("dt={date}/{date}.txt"),
        }
    }
}

/// It also tells the driver what it saw of each file.
#[derive(Default)]
struct ToDay(Option<Seen>);

impl Mapper for ToDay {
    type In = Row<'static>;
    type Key = Day;
    type Value = Vec<u8>;

    fn map(&mut self, row: Row<'_>, out: &mut impl Emit<Day, Vec<u8>>) -> Result {
        let (day, file) = (row.time(0)?.date(), out.task().input_file().context("the row has no file")?);
        let seen = match &mut self.0 {
            Some(seen) if Arc::ptr_eq(&seen.file, file) => seen,
            _ => {
                let next = Seen::new(file.clone(), row.separator());
                self.cleanup(out)?;
                self.0.insert(next)
            }
        };
        seen.add(day, row.bytes());
        out.emit(day, row.bytes())
    }

    fn cleanup(&mut self, out: &mut impl Emit<Day, Vec<u8>>) -> Result {
        self.0.take().map_or(Ok(()), |seen| out.task().tell(&seen))
    }
}

struct DayFile {
    layout: Layout,
    crlf: bool,
}

impl Reducer for DayFile {
    type Key = Day;
    type Group = Day;
    type Value = Vec<u8>;
    type OutKey = ();
    type OutValue = ();

    fn reduce(&mut self, day: Day, rows: &mut impl Values<Day, Vec<u8>>, out: &mut impl Emit<(), ()>) -> Result {
        let mut file = out.task().create(&self.layout.path(day))?;
        while let Some(row) = rows.next()? {
            if self.crlf { file.write([row, b"\r\n"])? } else { file.write([row, b"\n"])? }
        }
        out.task().count(DAYS, 1);
        out.task().close(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Dated;

    impl Mapper for Dated {
        type In = (Day, Vec<u8>);
        type Key = Day;
        type Value = Vec<u8>;

        fn map(&mut self, (day, row): (Day, &[u8]), out: &mut impl Emit<Day, Vec<u8>>) -> Result {
            out.emit(day, row)
        }
    }

    #[test]
    fn a_day_is_one_file_in_input_order() {
        let rows = [((2018, 1, 20), &b"b"[..]), ((1, 2, 3), b"x"), ((2018, 1, 20), b"a")];
        let outcome = mr_api::test::map_reduce(Dated, DayFile { layout: Layout::Hive, crlf: true }, rows).unwrap();
        assert_eq!(outcome.files["dt=2018-01-20/2018-01-20.txt"], b"b\r\na\r\n");
        assert_eq!(outcome.files["dt=0001-02-03/0001-02-03.txt"], b"x\r\n");
        assert_eq!(outcome.counters.get(DAYS), 2);
    }
}
