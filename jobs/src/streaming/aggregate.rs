//! `-reducer aggregate`: a key is `Type:id`, and its type says what becomes of its values.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use mr_api::formats::java_double;
use mr_api::input::excerpt;
use mr_api::{Context, Result, bail};

pub enum Aggregate {
    Long(fn(i64, i64) -> i64, i64),
    Double(f64),
    /// Keeps a value that compares like this with the one before.
    Text(Ordering, Option<Vec<u8>>),
    Distinct(BTreeSet<Vec<u8>>),
    Histogram(BTreeMap<Vec<u8>, i64>),
}

impl Aggregate {
    /// An empty one for `key`, and the key's id.
    pub fn of(key: &[u8]) -> Result<(Aggregate, &[u8])> {
        let colon = memchr::memchr(b':', key)
            .with_context(|| format!("the key {} is not TYPE:ID, as aggregate needs", excerpt(key)))?;
        let aggregate = match &key[..colon] {
            b"LongValueSum" => Aggregate::Long(i64::wrapping_add, 0),
            b"LongValueMax" => Aggregate::Long(i64::max, i64::MIN),
            b"LongValueMin" => Aggregate::Long(i64::min, i64::MAX),
            b"DoubleValueSum" => Aggregate::Double(0.0),
            b"StringValueMax" => Aggregate::Text(Ordering::Greater, None),
            b"StringValueMin" => Aggregate::Text(Ordering::Less, None),
            b"UniqValueCount" => Aggregate::Distinct(BTreeSet::new()),
            b"ValueHistogram" => Aggregate::Histogram(BTreeMap::new()),
            other => bail!("{} is not a type of aggregate", excerpt(other)),
        };
        Ok((aggregate, &key[colon + 1..]))
    }

    pub fn add(&mut self, value: &[u8]) -> Result {
        fn number<T: std::str::FromStr>(text: &[u8]) -> Result<T> {
            str::from_utf8(text)
                .ok()
                .and_then(|text| text.trim().parse().ok())
                .with_context(|| format!("{} is not a number", excerpt(text)))
        }
        match self {
            Aggregate::Long(fold, total) => *total = fold(*total, number(value)?),
            Aggregate::Double(total) => *total += number::<f64>(value)?,
            Aggregate::Text(better, kept) if kept.as_deref().is_none_or(|kept| value.cmp(kept) == *better) => {
                *kept = Some(value.into())
            }
            Aggregate::Text(..) => {}
            Aggregate::Distinct(values) => _ = values.insert(value.into()),
            Aggregate::Histogram(counts) => match memchr::memrchr(b'\t', value) {
                Some(tab) => *counts.entry(value[..tab].into()).or_default() += number::<i64>(&value[tab + 1..])?,
                None => *counts.entry(value.into()).or_default() += 1,
            },
        }
        Ok(())
    }

    pub fn report(self) -> Vec<u8> {
        match self {
            Aggregate::Long(_, total) => total.to_string().into(),
            Aggregate::Double(total) => java_double(total).into(),
            Aggregate::Text(_, kept) => kept.unwrap_or_default(),
            Aggregate::Distinct(values) => values.len().to_string().into(),
            Aggregate::Histogram(counts) => {
                let mut counts: Vec<i64> = counts.into_values().collect();
                counts.sort_unstable();
                let (n, mean) = (counts.len(), counts.iter().sum::<i64>() as f64 / counts.len() as f64);
                let deviation =
                    (counts.iter().map(|&count| (count as f64 - mean).powi(2)).sum::<f64>() / n as f64).sqrt();
                let [least, median, most] = [0, n / 2, n - 1].map(|rank| counts[rank]);
                format!("{n}\t{least}\t{median}\t{most}\t{}\t{}", java_double(mean), java_double(deviation)).into()
            }
        }
    }
}
