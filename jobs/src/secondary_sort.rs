//! Secondary sort: the key is a phone and a time, and the phone alone partitions and groups.

use std::cmp::Reverse;
use std::ops::Range;
use std::time::Duration;

use mr_api::Context;
use mr_api::input::{excerpt, parse_integer};
use mr_api::prelude::*;

const STAYS: Counter = Counter::new("Stays", "written");

/// Sorts cell-tower stays by phone, latest first, and merges neighbouring stays at one tower
///
/// Rows are `product_no lac_id moment start_time user_id county_id staytime city_id`, or in the order of a header.
#[derive(Args, Serialize, Deserialize)]
pub struct SecondarySort {
    /// Files, folders, globs or a comma list of them
    input: String,
    /// The folder to create
    output: String,
    /// Keeps two stays apart if more than this lies between them, such as 90s, 30m or 2h
    #[arg(long, value_name = "DURATION", value_parser = parse_gap)]
    max_gap: Option<Duration>,
    #[command(flatten)]
    format: RowFormat,
}

fn parse_gap(text: &str) -> Result<Duration> {
    let with_unit = || {
        text.to_lowercase().parse::<jiff::Span>()?.to_duration(jiff::SpanRelativeTo::days_are_24_hours())?.try_into()
    };
    text.parse()
        .map(Duration::from_secs)
        .or_else(|_| with_unit())
        .ok()
        .context("expected a time such as 90s, 30m or 2h")
}

const PHONE: usize = 0;
const TOWER: usize = 1;
const START: usize = 2;
const STAY: usize = 3;

impl Job for SecondarySort {
    const NAME: &str = "secondary-sort";

    fn plan(&self, plan: &mut Plan) {
        let columns = [
            Column::new("product_no", 0, Kind::Text),
            Column::new("lac_id", 1, Kind::Text),
            Column::new("start_time", 3, Kind::Time),
            Column::new("staytime", 6, Kind::Integer),
        ];
        let stays: Dataset<PhoneAndStart, Stay, Phone> = plan.dataset(Ranges);
        plan.map(Rows::new(&self.input, columns, &self.format), ByPhoneAndStart, &stays);
        plan.reduce(&stays, MergeStays { max_gap: self.max_gap, ..MergeStays::default() }, &Text::new(&self.output));
    }
}

type Phone = Vec<u8>;
/// Seconds and nanoseconds.
type Instant = (i64, u32);
type PhoneAndStart = (Phone, Reverse<Instant>);
/// The tower, and the row cut in three around its `staytime`.
type Stay = (Vec<u8>, Vec<u8>, Vec<u8>, Vec<u8>);

struct ByPhoneAndStart;

impl Mapper for ByPhoneAndStart {
    type In = Row<'static>;
    type Key = PhoneAndStart;
    type Value = Stay;

    fn map(&mut self, row: Row<'_>, out: &mut impl Emit<PhoneAndStart, Stay>) -> Result {
        let (phone, start) = (row.text(PHONE), row.time(START)?.instant());
        if phone.is_empty() {
            return Err(row.bad(PHONE, "is empty").into());
        }
        if row.integer(STAY)? < 0 {
            return Err(row.bad(STAY, "is negative").into());
        }
        let (line, stay) = (row.bytes(), row.span(STAY));
        out.emit(
            (phone, Reverse(start)),
            (row.text(TOWER), &line[..stay.start], &line[stay.clone()], &line[stay.end..]),
        )
    }
}

/// Holds the run of rows at one tower that is being merged.
#[derive(Default)]
struct MergeStays {
    max_gap: Option<Duration>,
    tower: Vec<u8>,
    /// The earliest row so far, its start, and where its `staytime` is.
    row: Vec<u8>,
    start: Instant,
    stay: Range<usize>,
    rows: u64,
    seconds: i64,
}

impl MergeStays {
    fn is_continued_by(&self, tower: &[u8], start: Instant, seconds: i64) -> bool {
        let nanoseconds = |(seconds, more): Instant| i128::from(seconds) * 1_000_000_000 + i128::from(more);
        let gap = || nanoseconds(self.start) - nanoseconds(start) - nanoseconds((seconds, 0));
        tower == self.tower && self.max_gap.is_none_or(|most| gap() <= most.as_nanos() as i128)
    }

    fn end_run(&mut self, task: &mut Task) -> Result {
        let (before, after) = (&self.row[..self.stay.start], &self.row[self.stay.end..]);
        match self.rows {
            0 => return Ok(()),
            1 => task.part()?.write([&self.row, b"\n"])?,
            _ => task.part()?.write([before, itoa::Buffer::new().format(self.seconds).as_bytes(), after, b"\n"])?,
        }
        (self.rows, self.seconds) = (0, 0);
        task.count(STAYS, 1);
        Ok(())
    }
}

impl Reducer for MergeStays {
    type Key = PhoneAndStart;
    type Group = Phone;
    type Value = Stay;
    type OutKey = ();
    type OutValue = ();

    fn reduce(
        &mut self,
        phone: &[u8],
        stays: &mut impl Values<PhoneAndStart, Stay>,
        out: &mut impl Emit<(), ()>,
    ) -> Result {
        while let Some(((_, Reverse(start)), (tower, before, stay, after))) = stays.next_keyed()? {
            let seconds = parse_integer(stay).context("the mapper let a bad stay through")?;
            if !self.is_continued_by(tower, start, seconds) {
                self.end_run(out.task())?;
                tower.clone_into(&mut self.tower);
            }
            let overflow = || {
                format!(
                    "the stays of phone {} at tower {} add up to more than 64 bits hold",
                    excerpt(phone),
                    excerpt(tower)
                )
            };
            self.seconds = self.seconds.checked_add(seconds).with_context(overflow)?;
            (self.rows, self.start, self.stay) = (self.rows + 1, start, before.len()..before.len() + stay.len());
            self.row.clear();
            [before, stay, after].iter().for_each(|piece| self.row.extend_from_slice(piece));
        }
        self.end_run(out.task())
    }
}
