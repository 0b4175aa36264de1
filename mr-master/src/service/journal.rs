//! The journal's format: a first line with its version, and then records that are only ever appended.
//!
//! A record is three little-endian words (its length, the CRC-32 of that word, the CRC-32 of its body) and a protobuf
//! `Record`.

use anyhow::{Context, Result, ensure};
use mr_proto::pb::Record;
use prost::Message;

/// Where a journal is kept. It is shown as that place.
pub trait Store: std::fmt::Display + Send {
    /// All of it, if there is one.
    fn read(&mut self) -> Result<Option<Vec<u8>>>;
    /// Atomically makes it these bytes.
    fn replace(&mut self, journal: Vec<u8>) -> Result<()>;
    /// Adds to what was last put there. A crash may leave a part of the bytes.
    fn append(&mut self, record: &[u8]) -> Result<()>;
}

pub const HEADING: &[u8] = b"mr journal 1\n";

pub fn encode(record: &Record) -> Vec<u8> {
    let body = record.encode_to_vec();
    let length = (body.len() as u32).to_le_bytes();
    [&length[..], &crc32fast::hash(&length).to_le_bytes(), &crc32fast::hash(&body).to_le_bytes(), &body].concat()
}

/// All whole records. The last may have been cut short by a crash; damage before that is an error.
pub fn decode(journal: &[u8]) -> Result<Vec<Record>> {
    let mut rest = journal.strip_prefix(HEADING).context("it is not in format 1; was it written by a later mr?")?;
    let mut records = Vec::new();
    while let Some((header, after)) = rest.split_first_chunk::<12>() {
        let [length, length_sum, body_sum] = [0, 1, 2].map(|word| u32::from_le_bytes(header.as_chunks().0[word]));
        let length = (crc32fast::hash(&header[..4]) == length_sum).then_some(length as usize);
        let (body, next) = after.split_at(length.unwrap_or(0).min(after.len()));
        if length != Some(body.len()) || crc32fast::hash(body) != body_sum {
            // A file system may fill what it never wrote with zeros.
            ensure!(next.iter().all(|&byte| byte == 0), "it is damaged at byte {}", journal.len() - rest.len());
            break;
        }
        records.push(Record::decode(body)?);
        rest = next;
    }
    Ok(records)
}

#[cfg(test)]
mod tests {
    use mr_proto::pb::{RunInfo, State, record::Kind};

    use super::*;

    #[test]
    fn a_cut_loses_only_the_last_record_and_damage_is_never_misread() {
        let run = RunInfo { run: 1, name: "sort".into(), state: State::Failed.into(), ..RunInfo::default() };
        let records: Vec<Record> = vec![Kind::Epoch(3).into(), Kind::Run(run).into(), Kind::Epoch(4).into()];
        let journal: Vec<u8> = HEADING.iter().copied().chain(records.iter().flat_map(encode)).collect();
        assert_eq!(decode(&journal).unwrap(), records);
        let last = journal.len() - encode(&records[2]).len();
        for at in 0..journal.len() {
            let (mut zeroed, mut damaged) = (journal.clone(), journal.clone());
            zeroed[at..].fill(0);
            damaged[at] ^= 0x40;
            if at >= last {
                assert!([&journal[..at], &zeroed].iter().all(|cut| decode(cut).unwrap() == records[..2]));
            } else {
                assert!(decode(&damaged).is_err(), "at {at}");
            }
        }
    }

    #[test]
    fn random_damage_gives_an_error_or_the_first_records() {
        let (whole, mut rng) = (include_bytes!("../../tests/journal-1"), fastrand::Rng::with_seed(1));
        for _ in 0..5000 {
            let mut bytes = whole[..rng.usize(1..=whole.len())].to_vec();
            (0..rng.u8(..4)).for_each(|_| {
                let at = rng.usize(..bytes.len());
                bytes[at] = rng.u8(..)
            });
            assert!(decode(&bytes).ok().is_none_or(|records| decode(whole).unwrap().starts_with(&records)));
        }
    }

    #[test]
    fn format_1_opens() {
        let records = decode(include_bytes!("../../tests/journal-1")).unwrap();
        let Some(Kind::Run(last)) = &records.last().unwrap().kind else { panic!("no run") };
        assert_eq!((&*last.name, last.state()), ("wordcount", State::Succeeded));
    }
}
