//! TeraGen.

use std::ops::Range;

use mr_api::input::{Ledger, Planner};
use mr_api::prelude::*;
use mr_api::{Context, Source, Splits};

const CHECKSUM: Counter = Counter::new("org.apache.hadoop.examples.terasort.TeraGen$Counters", "CHECKSUM");
/// The generator's step multiplies by the first and adds the second.
const STEP: (u128, u128) = (0x2360ed051fc65da44385df649fccf645, 0x4a696d47726179524950202020202001);

/// Writes rows of 100 bytes for terasort
#[derive(Args, Serialize, Deserialize)]
pub struct TeraGen {
    /// How many, such as 10000, 10k, 10m or 1b
    #[arg(value_parser = parse_rows)]
    rows: u64,
    /// The folder to create
    output: String,
}

fn parse_rows(text: &str) -> Result<u64> {
    let thousands =
        text.ends_with(char::is_alphabetic).then(|| "kmbt".find(&text[text.floor_char_boundary(text.len() - 1)..]));
    let (digits, power) = thousands.flatten().map_or((text, 0), |at| (&text[..text.len() - 1], at as u32 + 1));
    digits.parse::<u64>()?.checked_mul(1000u64.pow(power)).filter(|&rows| rows < 1 << 56).context("that is too many")
}

impl Job for TeraGen {
    const NAME: &str = "teragen";

    fn plan(&self, plan: &mut Plan) {
        plan.map(Numbers(self.rows), Generate::default(), &()).output(&self.output);
    }
}

/// The numbers below one.
struct Numbers(u64);

impl Source for Numbers {
    type Row = u64;
    type Split = Range<u64>;

    fn splits(&self, planner: &mut Planner<'_>) -> Result<Splits<Range<u64>>> {
        let maps: u64 = planner.config.parse("mapreduce.job.maps")?.unwrap_or(2).clamp(1, 1_000_000);
        let end = |map: u64| (u128::from(self.0) * u128::from(map)).div_ceil(maps.into()) as u64;
        let all = (0..maps).map(|map| end(map)..end(map + 1)).collect();
        Ok(Splits { all, hosts: Vec::new(), bytes: self.0 * super::ROW_BYTES, samples: Vec::new(), sample_bytes: 0 })
    }

    fn read(&self, rows: Range<u64>, task: &mut Task, mut each: impl FnMut(u64, &mut Task) -> Result) -> Result {
        Ledger::all_used(rows.end - rows.start).close(task);
        rows.clone().try_for_each(|row| {
            task.advance((row - rows.start) as f32 / (rows.end - rows.start) as f32).and_then(|()| each(row, task))
        })
    }
}

/// The generator's value after `steps`, by squaring.
fn skip(mut steps: u64) -> u128 {
    let (mut value, (mut factor, mut term)) = (0u128, STEP);
    while steps > 0 {
        if steps % 2 == 1 {
            value = value.wrapping_mul(factor).wrapping_add(term);
        }
        (factor, term, steps) = (factor.wrapping_mul(factor), term.wrapping_mul(factor.wrapping_add(1)), steps / 2);
    }
    value
}

#[derive(Default)]
struct Generate(Option<u128>);

impl Mapper for Generate {
    type In = u64;
    type Key = ();
    type Value = ();

    fn setup(&mut self, task: &mut Task) -> Result {
        task.raw_part().map(drop)
    }

    fn map(&mut self, number: u64, out: &mut impl Emit<(), ()>) -> Result {
        let random = *self.0.insert(self.0.unwrap_or_else(|| skip(number)).wrapping_mul(STEP.0).wrapping_add(STEP.1));
        let digit =
            |value: u64, place: usize| b"0123456789ABCDEF"[(value.unbounded_shr(4 * place as u32) & 15) as usize];
        let mut row = [0; 100];
        row[..10].copy_from_slice(&random.to_be_bytes()[..10]);
        row[11] = 0x11;
        row[12..44].iter_mut().rev().enumerate().for_each(|(place, byte)| *byte = digit(number, place));
        row[44..48].copy_from_slice(&[0x88, 0x99, 0xaa, 0xbb]);
        row[48..96].rchunks_mut(4).enumerate().for_each(|(place, four)| four.fill(digit(random as u64, place)));
        row[96..].copy_from_slice(&[0xcc, 0xdd, 0xee, 0xff]);
        out.task().count(CHECKSUM, crc32fast::hash(&row).into());
        out.task().part()?.write([&row])
    }
}
