//! TeraValidate: maps check their own splits, and one reducer checks where they meet.

use mr_api::prelude::*;

use super::{KEY_BYTES, TeraRows};

const ERRORS: Counter = Counter::new("Validation", "errors");

/// Checks that the output of terasort is in order, and writes its checksum; the exit status is 1 if it is not
#[derive(Args, Clone, Serialize, Deserialize)]
pub struct TeraValidate {
    /// The output of terasort
    input: String,
    /// The folder to create
    output: String,
}

impl Driver for TeraValidate {
    const NAME: &str = "teravalidate";

    fn jobs(catalog: &mut Catalog) {
        catalog.add::<TeraValidate>();
    }

    fn drive(self, run: &mut Run<'_>) -> Result {
        if run.job(self.clone())?.get(ERRORS) > 0 {
            run.answer(format!("The rows are out of order; see {}\n", self.output), 1);
        }
        Ok(())
    }
}

impl Job for TeraValidate {
    const NAME: &str = "teravalidate";

    fn plan(&self, plan: &mut Plan) {
        let stretches = plan.dataset(Ranges).parts(1);
        plan.map(TeraRows(self.input.clone()), Check(None), &stretches);
        plan.reduce(&stretches, Conclude, &Text::new(&self.output));
    }
}

type RowKey = [u8; KEY_BYTES];

/// Rows of one file.
#[derive(Serialize, Deserialize)]
struct Stretch {
    file: String,
    first: RowKey,
    last: RowKey,
    checksum: u128,
    /// The first few.
    errors: Vec<String>,
}

fn misorder(file: &str, before: RowKey, after: RowKey) -> String {
    format!("misorder in {file} between {} and {}", hex(before), hex(after))
}

fn hex(key: RowKey) -> String {
    key.map(|byte| format!("{byte:02x}")).join(" ")
}

struct Check(Option<Stretch>);

impl Mapper for Check {
    type In = Vec<u8>;
    type Key = ();
    type Value = Serde<Stretch>;

    fn map(&mut self, row: &[u8], out: &mut impl Emit<(), Serde<Stretch>>) -> Result {
        let key: RowKey = row[..KEY_BYTES].try_into()?;
        let stretch = self.0.get_or_insert_with(|| {
            let file = out.task().input_file().map_or("", |file| file.name()).into();
            Stretch { file, first: key, last: key, checksum: 0, errors: Vec::new() }
        });
        if key < stretch.last && stretch.errors.len() < 100 {
            stretch.errors.push(misorder(&stretch.file, stretch.last, key));
        }
        (stretch.last, stretch.checksum) = (key, stretch.checksum + u128::from(crc32fast::hash(row)));
        Ok(())
    }

    fn cleanup(&mut self, out: &mut impl Emit<(), Serde<Stretch>>) -> Result {
        self.0.take().map_or(Ok(()), |stretch| out.emit((), stretch))
    }
}

struct Conclude;

impl Reducer for Conclude {
    type Key = ();
    type Group = ();
    type Value = Serde<Stretch>;
    type OutKey = String;
    type OutValue = String;

    fn reduce(
        &mut self,
        _: (),
        stretches: &mut impl Values<(), Serde<Stretch>>,
        out: &mut impl Emit<String, String>,
    ) -> Result {
        let (mut checksum, mut errors, mut before) = (0, Vec::new(), None::<Stretch>);
        while let Some(mut next) = stretches.next()? {
            errors.extend(before.filter(|before| next.first < before.last).map(|Stretch { file, last, .. }| {
                match file == next.file {
                    true => misorder(&file, last, next.first),
                    false => format!(
                        "bad key partitioning:\n  file {file}:end key {}\n  file {}:begin key {}",
                        hex(last),
                        next.file,
                        hex(next.first)
                    ),
                }
            }));
            errors.append(&mut next.errors);
            checksum += next.checksum;
            before = Some(next);
        }
        out.task().count(ERRORS, errors.len() as u64);
        out.emit("checksum", &format!("{checksum:x}"))?;
        errors.iter().try_for_each(|error| out.emit("error", error))
    }
}
