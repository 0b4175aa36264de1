//! Grep: count the matches, and then sort by the counts.

use std::cmp::Reverse;

use mr_api::prelude::*;
use mr_api::{Context, ensure};
use regex::bytes::Regex;

/// Counts the matches of a regular expression, and writes `count<TAB>match`, most frequent first
#[derive(Args, Serialize, Deserialize)]
pub struct Grep {
    /// Files, folders, globs or a comma list of them
    input: String,
    /// The folder to create
    output: String,
    /// As in Java, but with no look-around or back-references
    #[arg(value_parser = |text: &str| compile(text).map(|_| text.to_owned()), allow_hyphen_values = true)]
    regex: String,
    /// The group to count, in place of the whole match
    #[arg(default_value_t = 0)]
    group: usize,
}

/// Java's classes and word boundaries know only ASCII.
fn compile(pattern: &str) -> Result<Regex> {
    let escapes = regex::Regex::new(r"\\(?s:.)")?;
    let ascii = |found: &regex::Captures<'_>| match &found[0] {
        escape @ (r"\d" | r"\s" | r"\w" | r"\D" | r"\S" | r"\W") => {
            let class = match &*escape.to_ascii_lowercase() {
                r"\d" => "digit",
                r"\s" => "space",
                _ => "word",
            };
            format!("[[:{}{class}:]]", if escape.ends_with(char::is_uppercase) { "^" } else { "" })
        }
        escape @ (r"\b" | r"\B") => format!("(?-u:{escape})"),
        other => other.into(),
    };
    Ok(Regex::new(&escapes.replace_all(pattern, ascii))?)
}

impl Job for Grep {
    const NAME: &str = "grep";

    fn plan(&self, plan: &mut Plan) {
        let (counts, ranked) = (plan.dataset(Hashed).internal(), plan.dataset(Ranges));
        let matches = Matches { pattern: self.regex.clone(), group: self.group, regex: None };
        plan.map(Lines::new(&self.input), matches, &counts.combining(Sum));
        plan.reduce(&counts, Rank, &ranked);
        plan.reduce(&ranked, Print, &Text::new(&self.output));
    }
}

struct Matches {
    pattern: String,
    group: usize,
    regex: Option<Regex>,
}

impl Mapper for Matches {
    type In = Vec<u8>;
    type Key = Vec<u8>;
    type Value = u64;

    fn setup(&mut self, _: &mut Task) -> Result {
        ensure!(
            self.group < self.regex.insert(compile(&self.pattern)?).captures_len(),
            "the expression has no group {}",
            self.group
        );
        Ok(())
    }

    fn map(&mut self, line: &[u8], out: &mut impl Emit<Vec<u8>, u64>) -> Result {
        let regex = self.regex.as_ref().context("setup comes first")?;
        match self.group {
            0 => regex.find_iter(line).try_for_each(|found| out.emit(found.as_bytes(), 1)),
            group => regex
                .captures_iter(line)
                .filter_map(|all| all.get(group))
                .try_for_each(|found| out.emit(found.as_bytes(), 1)),
        }
    }
}

type Ranked = (Reverse<u64>, Vec<u8>);

struct Rank;

impl Reducer for Rank {
    type Key = Vec<u8>;
    type Group = Vec<u8>;
    type Value = u64;
    type OutKey = Ranked;
    type OutValue = ();

    fn reduce(
        &mut self,
        text: &[u8],
        counts: &mut impl Values<Vec<u8>, u64>,
        out: &mut impl Emit<Ranked, ()>,
    ) -> Result {
        let mut total = 0;
        while let Some(count) = counts.next()? {
            total += count;
        }
        out.emit((Reverse(total), text), ())
    }
}

struct Print;

impl Reducer for Print {
    type Key = Ranked;
    type Group = Ranked;
    type Value = ();
    type OutKey = u64;
    type OutValue = Vec<u8>;

    fn reduce(
        &mut self,
        (Reverse(count), text): (Reverse<u64>, &[u8]),
        _: &mut impl Values<Ranked, ()>,
        out: &mut impl Emit<u64, Vec<u8>>,
    ) -> Result {
        out.emit(count, text)
    }
}
