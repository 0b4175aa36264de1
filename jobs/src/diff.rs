//! Diff: two inputs, one dataset, and a reducer that tells the driver what it found.

use std::fmt::Write;

use mr_api::input::excerpt;
use mr_api::prelude::*;

const COMMON: Counter = Counter::new("_diff", "common");
const ONLY: [Counter; 2] = [Counter::new("_diff", "only in A"), Counter::new("_diff", "only in B")];

/// Compares two outputs as multisets of lines, whatever their parts, order or compression
///
/// The exit status is 0 if they are the same, 1 if they differ, and 2 for trouble.
#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Diff {
    /// Files, folders, globs or a comma list of them
    a: String,
    /// The same
    b: String,
    /// How many of the differing lines to show
    #[arg(long, value_name = "N", default_value_t = 20)]
    show: usize,
}

/// How often each side has a line.
type Counts = (u64, u64);

impl Driver for Diff {
    const NAME: &str = "diff";

    fn failure(_: &anyhow::Error) -> u8 {
        2
    }

    fn jobs(catalog: &mut Catalog) {
        catalog.add::<Diff>();
    }

    fn drive(self, run: &mut Run<'_>) -> Result {
        let counters = run.job(self.clone())?;
        let [common, only_a, only_b] = [COMMON, ONLY[0], ONLY[1]].map(|counter| counters.get(counter));
        let mut text = String::new();
        for (line, (a, b)) in run.told::<(String, Counts)>()?.into_iter().take(self.show) {
            writeln!(text, "{} {line} ({a} in A, {b} in B)", if a > b { '<' } else { '>' })?;
        }
        writeln!(text, "A: {} lines in {}\nB: {} lines in {}", common + only_a, self.a, common + only_b, self.b)?;
        writeln!(text, "{common} in both, {only_a} only in A, {only_b} only in B")?;
        run.answer(text, (only_a + only_b > 0).into());
        Ok(())
    }
}

impl Job for Diff {
    const NAME: &str = "diff";

    fn plan(&self, plan: &mut Plan) {
        let lines = plan.dataset(Ranges);
        plan.map(Lines::exact(&self.a), Mark(false), &lines);
        plan.map(Lines::exact(&self.b), Mark(true), &lines);
        plan.reduce(&lines, Compare { room: self.show }, &());
    }
}

/// Whether its lines are B's.
struct Mark(bool);

impl Mapper for Mark {
    type In = Vec<u8>;
    type Key = Vec<u8>;
    type Value = bool;

    fn map(&mut self, line: &[u8], out: &mut impl Emit<Vec<u8>, bool>) -> Result {
        out.emit(line, self.0)
    }
}

struct Compare {
    room: usize,
}

impl Reducer for Compare {
    type Key = Vec<u8>;
    type Group = Vec<u8>;
    type Value = bool;
    type OutKey = ();
    type OutValue = ();

    fn reduce(&mut self, line: &[u8], sides: &mut impl Values<Vec<u8>, bool>, out: &mut impl Emit<(), ()>) -> Result {
        let mut counts = [0, 0];
        while let Some(is_b) = sides.next()? {
            counts[usize::from(is_b)] += 1;
        }
        let [a, b]: [u64; 2] = counts;
        out.task().count(COMMON, a.min(b));
        if a != b {
            out.task().count(ONLY[usize::from(b > a)], a.abs_diff(b));
            if let Some(left) = self.room.checked_sub(1) {
                self.room = left;
                out.task().tell(&(excerpt(line), (a, b)))?;
            }
        }
        Ok(())
    }
}
