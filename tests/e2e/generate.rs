//! Seeded inputs for the built-in jobs.

use fastrand::Rng;

pub fn lines(count: usize, line: impl FnMut(usize) -> String) -> String {
    (0..count).map(line).map(|line| line + "\n").collect()
}

/// Short and alike, so that words repeat and share their starts.
pub fn word(rng: &mut Rng, longest: usize) -> String {
    let start = *rng.choice(&["", "", "a-start-that-many-words-share/"]).unwrap();
    start.chars().chain((0..rng.usize(1..=longest)).map(|_| rng.choice(['a', 'b', 'B', '\0', 'é']).unwrap())).collect()
}

pub fn text(rng: &mut Rng, count: usize) -> String {
    let longest = rng.usize(1..12);
    lines(count, |_| (0..rng.usize(..8)).map(|_| word(rng, longest) + rng.choice([" ", "\t", "  "]).unwrap()).collect())
}

/// Rows with a time in the twelfth field.
pub fn dated(rng: &mut Rng, count: usize) -> String {
    let months = rng.u32(1..=3);
    lines(count, |row| {
        let (month, day, hour) = (rng.u32(1..=months), rng.u32(1..=28), rng.u32(..24));
        format!("\t{row}{}2018-{month:02}-{day:02} {hour:02}:18:18\t{}", "\tx".repeat(9) + "\t", word(rng, 9))
    })
}

/// Stays on one day, with many equal times.
pub fn stays(rng: &mut Rng, count: usize) -> String {
    let phones = rng.choice([1, 7, 500]).unwrap();
    lines(count, |row| {
        let (phone, tower, minute, stay) = (rng.u32(..phones), rng.u32(..3), rng.u32(..600), rng.u32(..200));
        let fraction = rng.choice(["", ".5", ".500", ".000000001", ".49"]).unwrap();
        format!(
            "{phone}\t{tower}\t8\t2013-03-11 {:02}:{:02}:00{fraction}\t{row}\t571\t{stay}\t571",
            minute / 60,
            minute % 60
        )
    })
}

/// Records with ids and numbers out of `range`. A few have a hub, a placeholder, or very many numbers.
pub fn records(rng: &mut Rng, count: usize, range: usize) -> String {
    lines(count, |_| {
        let id = format!("{}{}", rng.choice(["", "", "", "", "0", "u"]).unwrap(), rng.usize(..range));
        let count = if rng.u32(..100) == 0 { 15 } else { rng.usize(..4) };
        let number = |_| match rng.u32(..60) {
            0 => format!("hub{}", rng.usize(..=range / 600)),
            1 => rng.choice(["NULL", "\\N", "000", "-"]).unwrap().into(),
            _ => format!("n{}", rng.usize(..range * 6)),
        };
        format!("{id}:{}", (0..count).map(number).collect::<Vec<_>>().join(" "))
    })
}

/// Options that must not change a byte of the output.
pub fn tuning(rng: &mut Rng) -> String {
    let memory = rng.choice(["64K", "300K", "4M", "1G"]).unwrap();
    let split = rng.choice([997, 4096, 30_000, 1 << 30]).unwrap();
    format!("--threads {} --memory {memory} -D mapreduce.input.fileinputformat.split.maxsize={split}", rng.u32(1..6))
}
