//! Date split: map each row to its day, and reduce each day to a file that the reducer names.

use mr_api::prelude::*;
use mr_api::{Context, ensure};

const DAYS: Counter = Counter::new("Split", "days");

/// Splits rows into one file for each day
#[derive(Args, Serialize, Deserialize)]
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
    #[command(flatten)]
    format: RowFormat,
}

#[derive(Clone, Copy, Default, clap::ValueEnum, Serialize, Deserialize)]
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

impl Job for DateSplit {
    const NAME: &str = "date-split";

    fn plan(&self, plan: &mut Plan) {
        let days = plan.dataset(Ranges);
        plan.map(Rows::new(&self.input, [self.field.clone()], &self.format), ToDay, &days);
        plan.reduce(&days, DayFile { layout: self.layout, crlf: self.crlf }, &Text::new(&self.output).lazy());
    }
}

/// The year, month and day.
type Day = (u16, u8, u8);

struct ToDay;

impl Mapper for ToDay {
    type In = Row<'static>;
    type Key = Day;
    type Value = Vec<u8>;

    fn map(&mut self, row: Row<'_>, out: &mut impl Emit<Day, Vec<u8>>) -> Result {
        out.emit(row.time(0)?.date(), row.bytes())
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

    fn reduce(
        &mut self,
        (year, month, day): Day,
        rows: &mut impl Values<Day, Vec<u8>>,
        out: &mut impl Emit<(), ()>,
    ) -> Result {
        let date = format!("{year:04}-{month:02}-{day:02}");
        let mut file = out.task().create(&match self.layout {
            Layout::Date => format!("{year:04}/{month:02}/{day:02}/{date}.txt"),
            Layout::Hive => format!("dt={date}/{date}.txt"),
        })?;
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
