//! Counts words: `cargo run --release --example wordcount INPUT OUTPUT`.
use mr_api::prelude::*;

#[derive(Args, Serialize, Deserialize)]
struct WordCount {
    input: String,
    output: String,
}
impl Job for WordCount {
    const NAME: &str = "wordcount";
    fn plan(&self, plan: &mut Plan) {
        let counts = plan.dataset(Ranges);
        plan.map(Lines::new(&self.input), Words, &counts.combining(Sum));
        plan.reduce(&counts, Fold::new(Sum), &Text::new(&self.output));
    }
}

struct Words;
impl Mapper for Words {
    type In = Vec<u8>;
    type Key = Vec<u8>;
    type Value = u64;
    fn map(&mut self, line: &[u8], out: &mut impl Emit<Vec<u8>, u64>) -> Result {
        words(line).try_for_each(|word| out.emit(word, 1))
    }
}

fn main() -> std::process::ExitCode {
    mr_api::main::<WordCount>()
}
