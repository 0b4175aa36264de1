//! Sort: the shuffle alone does the work.

use mr_api::prelude::*;

/// Sorts lines by the text before their first tab, keeping ties in input order
#[derive(Args, Serialize, Deserialize)]
pub struct Sort {
    /// Files, folders, globs or a comma list of them
    input: String,
    /// The folder to create
    output: String,
}

impl Job for Sort {
    const NAME: &str = "sort";

    fn plan(&self, plan: &mut Plan) {
        let lines = plan.dataset(Ranges);
        plan.map(Lines::new(&self.input), CutAtTab, &lines);
        plan.reduce(&lines, Rejoin, &Text::new(&self.output));
    }
}

struct CutAtTab;

impl Mapper for CutAtTab {
    type In = Vec<u8>;
    type Key = Vec<u8>;
    type Value = Option<Vec<u8>>;

    fn map(&mut self, line: &[u8], out: &mut impl Emit<Self::Key, Self::Value>) -> Result {
        match memchr::memchr(b'\t', line) {
            Some(tab) => out.emit(&line[..tab], Some(&line[tab + 1..])),
            None => out.emit(line, None),
        }
    }
}

struct Rejoin;

impl Reducer for Rejoin {
    type Key = Vec<u8>;
    type Group = Vec<u8>;
    type Value = Option<Vec<u8>>;
    type OutKey = ();
    type OutValue = ();

    fn reduce(
        &mut self,
        key: &[u8],
        rests: &mut impl Values<Self::Key, Self::Value>,
        out: &mut impl Emit<(), ()>,
    ) -> Result {
        let part = out.task().part()?;
        while let Some(rest) = rests.next()? {
            match rest {
                Some(rest) => part.write([key, b"\t", rest, b"\n"])?,
                None => part.write([key, b"\n"])?,
            }
        }
        Ok(())
    }
}
