//! The race's sort as a newcomer might write it, with owned serde values.

use mr_api::prelude::*;

#[derive(Serialize, Deserialize)]
struct Payload {
    text: String,
    length: usize,
}

#[derive(Args, Serialize, Deserialize)]
struct Sort {
    input: String,
    output: String,
}

impl Job for Sort {
    const NAME: &str = "sort";

    fn plan(&self, plan: &mut Plan) {
        let rows = plan.dataset(Ranges);
        plan.map(Lines::new(&self.input).utf8(), Parse, &rows);
        plan.reduce(&rows, Print, &Text::new(&self.output));
    }
}

struct Parse;

impl Mapper for Parse {
    type In = String;
    type Key = String;
    type Value = Serde<Payload>;

    fn map(&mut self, line: &str, out: &mut impl Emit<String, Self::Value>) -> Result {
        let (key, text) = line.split_once('\t').ok_or_else(|| BadRow::new("there is no tab"))?;
        out.emit(key, Payload { text: text.into(), length: text.len() })
    }
}

struct Print;

impl Reducer for Print {
    type Key = String;
    type Group = String;
    type Value = Serde<Payload>;
    type OutKey = String;
    type OutValue = String;

    fn reduce(
        &mut self,
        key: &str,
        values: &mut impl Values<String, Self::Value>,
        out: &mut impl Emit<String, String>,
    ) -> Result {
        while let Some(Payload { text, length }) = values.next()? {
            out.emit(key, &text[..length])?;
        }
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    mr_api::main::<Sort>()
}
