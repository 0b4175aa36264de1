//! Hadoop's key-field partitioner and comparator, compiled into a key's bytes.

use std::ops::Range;

use mr_api::prelude::*;
use mr_api::types::Key;
use mr_api::{Config, Context, Refusal};

use super::arguments::{simple_name, unknown};
use super::framing::nth_separator;

/// The part, and bytes that sort as the comparator would.
pub type Placed = (u16, Vec<u8>);

#[derive(Clone)]
pub struct ByPart;

impl Partitioner for ByPart {
    type Group = Placed;

    fn partition(&self, (part, _): &(u16, &[u8]), _: u32) -> u32 {
        u32::from(*part)
    }
}

/// One `-k`. Fields and characters count from 1, and an end of 0 is the end of the key or of the field.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Field {
    start: (usize, usize),
    end: (usize, usize),
    numeric: bool,
    reverse: bool,
}

fn parse_fields(options: &str) -> Result<Vec<Field>> {
    let (mut fields, mut global, joined) = (Vec::new(), Field::default(), options.replace("-k ", "-k"));
    let flags = |text: &str, field: Field| Field {
        numeric: field.numeric || text.contains('n'),
        reverse: field.reverse || text.contains('r'),
        ..field
    };
    let place = |text: &str, character| {
        let text = text.trim_end_matches(['n', 'r']);
        text.split_once('.').map_or_else(
            || Some((text.parse().ok()?, character)),
            |(field, at)| field.parse().ok().zip(at.parse().ok()),
        )
    };
    for word in joined.split_whitespace() {
        let parse = || {
            let (start, end) = word.strip_prefix("-k").map(|range| range.split_once(',').unwrap_or((range, "0")))?;
            let field = Field {
                start: place(start, 1).filter(|&(field, at)| field > 0 && at > 0)?,
                end: place(end, 0)?,
                ..Field::default()
            };
            Some(flags(&word[2..], field))
        };
        match word {
            "-n" | "-r" | "-nr" | "-rn" => global = flags(word, global),
            _ => fields.push(
                parse()
                    .with_context(|| Refusal::Configuration(format!("`{word}` is not a key field such as -k2,3nr")))?,
            ),
        }
    }
    fields.extend(
        (fields.is_empty() && (global.numeric || global.reverse))
            .then_some(Field { start: (1, 1), ..Field::default() }),
    );
    let with_global = |field: Field| {
        if field.numeric || field.reverse {
            field
        } else {
            Field { numeric: global.numeric, reverse: global.reverse, ..field }
        }
    };
    Ok(fields.into_iter().map(with_global).collect())
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Keys {
    separator: Vec<u8>,
    /// Without them the whole key is hashed as `Text` does it.
    partition: Option<Vec<Field>>,
    order: Vec<Field>,
}

impl Keys {
    pub fn new(config: &Config) -> Result<Keys> {
        let fields =
            |name: &str| parse_fields(&config.get(&format!("mapreduce.partition.{name}.options")).unwrap_or_default());
        let partition = match config.get("mapred.partitioner.class") {
            Some(class) if simple_name(&class) == "KeyFieldBasedPartitioner" => {
                Some(match config.parse("num.key.fields.for.partition")? {
                    Some(count) => vec![Field { start: (1, 1), end: (count, 0), ..Field::default() }],
                    None => fields("keypartitioner")?,
                })
            }
            Some(class) if simple_name(&class) != "HashPartitioner" => return Err(unknown(&class)),
            _ => None,
        };
        let order = match config.get("mapreduce.job.output.key.comparator.class") {
            Some(class) if simple_name(&class) == "KeyFieldBasedComparator" => fields("keycomparator")?,
            Some(class) if simple_name(&class) != "Text$Comparator" => return Err(unknown(&class)),
            _ => Vec::new(),
        };
        let separator = config.get_exact("mapreduce.map.output.key.field.separator").filter(|text| !text.is_empty());
        Ok(Keys { separator: separator.unwrap_or("\t".into()).into(), partition, order })
    }

    /// Where field `number` lies, if the key has it.
    fn field(&self, key: &[u8], number: usize) -> Option<Range<usize>> {
        let start =
            if number == 1 { 0 } else { nth_separator(key, &self.separator, number - 2)? + self.separator.len() };
        Some(start..nth_separator(&key[start..], &self.separator, 0).map_or(key.len(), |length| start + length))
    }

    /// What a `-k` covers. As in Hadoop, a character's place may lie beyond its field.
    fn cut<'k>(&self, key: &'k [u8], Field { start, end, .. }: &Field) -> Option<&'k [u8]> {
        let from = Some(self.field(key, start.0)?.start + start.1 - 1).filter(|&from| from < key.len())?;
        let field = (end.0 > 0).then(|| self.field(key, end.0)).flatten();
        let to = field.map_or(key.len(), |field| if end.1 == 0 { field.end } else { field.start + end.1 });
        Some(&key[from..to.clamp(from, key.len())])
    }

    #[inline]
    pub fn part(&self, key: &[u8], parts: u32) -> u16 {
        let step = |hash: i32, unit: i32| hash.wrapping_mul(31).wrapping_add(unit);
        let hash = match self.partition.as_deref() {
            _ if parts == 1 => 0,
            None => crate::wordcount::hash_bytes(1, key),
            Some([]) => String::from_utf8_lossy(key).encode_utf16().map(i32::from).fold(0, step),
            Some(fields) => {
                fields.iter().filter_map(|field| self.cut(key, field)).fold(0, crate::wordcount::hash_bytes)
            }
        };
        ((hash & i32::MAX) as u32 % parts) as u16
    }

    /// Whether keys sort as they are.
    pub fn is_bytewise(&self) -> bool {
        self.order.is_empty()
    }

    /// Makes `out` bytes that sort as the comparator sorts `key`.
    pub fn encode(&self, key: &[u8], out: &mut Vec<u8>) -> Result {
        out.clear();
        for field in &self.order {
            let (start, text) = (out.len(), self.cut(key, field));
            out.push(text.is_some().into());
            match text {
                Some(text) if field.numeric => encode_number(text, self.separator[0], out),
                Some(text) => Vec::<u8>::write_key(&text, false, out)?,
                None => {}
            }
            if field.reverse {
                out[start..].iter_mut().for_each(|byte| *byte = !*byte);
            }
        }
        Ok(())
    }
}

/// The sign, the count of whole digits, the digits, and last the byte by which Hadoop tells equal whole numbers apart:
/// the one after the digits, or else the first.
fn encode_number(text: &[u8], separator: u8, out: &mut Vec<u8>) {
    fn digits<'t>(rest: &mut &'t [u8]) -> &'t [u8] {
        rest.split_off(..rest.iter().take_while(|byte| byte.is_ascii_digit()).count()).unwrap_or_default()
    }
    let mut rest = text.strip_prefix(b"-").unwrap_or(text);
    let (has_minus, whole) = (rest.len() < text.len(), digits(&mut rest));
    let whole = &whole[whole.iter().take_while(|&&digit| digit == b'0').count()..];
    let fraction = rest.strip_prefix(b".").map(|mut rest| digits(&mut rest));
    let significant =
        fraction.map_or(&[][..], |all| &all[..all.iter().rposition(|&digit| digit != b'0').map_or(0, |last| last + 1)]);
    let is_negative = has_minus && whole.len() + significant.len() > 0;
    let tie = match (fraction, rest.first()) {
        (None, Some(&follower)) => follower,
        _ if is_negative => b'-',
        (None, None) if !has_minus => text.first().copied().unwrap_or(separator),
        _ => whole.first().copied().unwrap_or(b'0'),
    };
    out.push((!is_negative).into());
    let start = out.len();
    out.extend((whole.len() as u32).to_be_bytes().iter().chain(whole).chain(significant).chain(&[0, tie ^ 0x80]));
    if is_negative {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}
