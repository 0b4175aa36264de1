//! A job that copies its lines, and misbehaves as they tell it to.

use std::path::Path;
use std::time::Duration;

use mr_api::prelude::*;

const LINES: Counter = Counter::new("Faulty", "lines");

#[derive(Args, Serialize, Deserialize)]
struct Faulty {
    input: String,
    output: String,
}

impl Job for Faulty {
    const NAME: &str = "faulty";

    fn plan(&self, plan: &mut Plan) {
        let lines = plan.dataset(Hashed);
        plan.map(Lines::new(&self.input).utf8(), Obey, &lines);
        plan.reduce(&lines, Copy, &Text::new(&self.output));
    }
}

/// Whether nobody has got here before. It leaves `marker` as proof.
fn is_first(marker: &str) -> bool {
    std::fs::File::create_new(marker).is_ok()
}

fn wait_for(gate: &str) {
    is_first(&format!("{gate}.reached"));
    while !Path::new(gate).exists() {
        std::thread::sleep(Duration::from_millis(5));
    }
}

struct Obey;

impl Mapper for Obey {
    type In = String;
    type Key = u64;
    type Value = String;

    fn map(&mut self, line: &str, out: &mut impl Emit<u64, String>) -> Result {
        let words: Vec<&str> = line.split(' ').collect();
        let order = match &words[..] {
            ["once", marker, order @ ..] if is_first(marker) => order,
            order => order,
        };
        let mut key = line.bytes().fold(0u64, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        match order {
            ["panic"] => panic!("as it was told"),
            ["abort"] => {
                eprintln!("last words");
                std::process::abort()
            }
            ["hang"] => std::thread::sleep(Duration::MAX),
            ["map-waits", gate] => wait_for(gate),
            ["random", ..] => key = fastrand::u64(..),
            ["show", name] => {
                let text = std::fs::read_to_string(out.task().shipped(name))?;
                return out.emit(key, text.trim());
            }
            ["environment"] => return out.emit(key, &format!("{:?} {:?}", std::env::args(), std::env::vars())),
            _ => {}
        }
        out.task().count(LINES, 1);
        out.emit(key, line)
    }
}

struct Copy;

impl Reducer for Copy {
    type Key = u64;
    type Group = u64;
    type Value = String;
    type OutKey = String;
    type OutValue = ();

    fn reduce(&mut self, _: u64, lines: &mut impl Values<u64, String>, out: &mut impl Emit<String, ()>) -> Result {
        while let Some(line) = lines.next()? {
            line.strip_prefix("reduce-waits ").into_iter().for_each(wait_for);
            out.emit(line, ())?;
        }
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    mr_api::main::<Faulty>()
}
