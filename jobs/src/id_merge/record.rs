//! The lines of id-merge, and the rules for what links people.

use mr_api::input::excerpt;
use mr_api::prelude::*;

/// A line and its kind. The facts of one id come in the order of these kinds.
pub type Fact = (u8, Vec<u8>);
/// Not a line, but the key of the id that stands for the person.
pub const LABEL: u8 = 0;
pub const ALIAS: u8 = 1;
pub const HISTORY: u8 = 2;
pub const INCREMENT: u8 = 3;
/// An increment record with too many numbers of its own.
pub const OVERSIZE: u8 = 4;

const WIDE_COLON: &[u8] = "：".as_bytes();

/// The id of a record, and the text of its numbers.
#[inline]
pub fn split(line: &[u8]) -> Result<(&[u8], &[u8])> {
    let is_colon = |&at: &usize| line[at] == b':' || line[at..].starts_with(WIDE_COLON);
    let colon = memchr::memchr2_iter(b':', WIDE_COLON[0], line).find(is_colon).ok_or_else(|| {
        let cause = "the line is a title or a header, has another separator, or has a wide colon and needs --encoding";
        BadRow::new("there is no colon after the id").likely(cause)
    })?;
    Ok((line[..colon].trim_ascii(), &line[colon + if line[colon] == b':' { 1 } else { WIDE_COLON.len() }..]))
}

/// The retired id of an alias line, its survivor, and where it was when it merged away.
pub fn split_alias(line: &[u8]) -> Result<[&[u8]; 3]> {
    let mut fields = line.split(|&byte| byte == b'\t');
    match [(); 4].map(|()| fields.next()) {
        [Some(id), Some(survivor), Some(origin @ (b"history" | b"increment")), None] => Ok([id, survivor, origin]),
        _ => Err(BadRow::new("an alias is `id<TAB>survivor<TAB>history` or `...increment`").into()),
    }
}

pub fn check_id(id: &[u8]) -> Result {
    let problem = match id {
        [] => "is empty",
        _ if is_null_word(id) => "is a placeholder",
        _ if id.contains(&b'\t') => "holds a tab",
        _ => return Ok(()),
    };
    Err(BadRow::new(format!("the id {} {problem}", excerpt(id)))
        .likely("the export had no id for this person, or has extra columns")
        .into())
}

#[inline]
fn is_null_word(text: &[u8]) -> bool {
    const WORDS: [&str; 7] = ["null", "\\N", "n/a", "none", "nan", "unknown", "-"];
    text.len() <= 7 && WORDS.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Rules {
    /// How many numbers or ids are too many for one person.
    pub threshold: usize,
    /// Those that the user added, sorted.
    pub placeholders: Vec<Vec<u8>>,
}

impl Rules {
    #[inline]
    pub fn is_placeholder(&self, number: &[u8]) -> bool {
        is_null_word(number)
            || number.iter().all(|&byte| byte == b'0')
            || self.placeholders.binary_search_by(|added| added[..].cmp(number)).is_ok()
    }

    /// The numbers in `text` that are not placeholders.
    #[inline]
    pub fn numbers<'t>(&self, text: &'t [u8]) -> impl Iterator<Item = &'t [u8]> {
        words(text).filter(|number| !self.is_placeholder(number))
    }

    /// Whether a group with this many distinct numbers and live ids is held, and not merged.
    #[inline]
    pub fn holds(&self, numbers: usize, ids: usize) -> bool {
        numbers.max(ids) >= self.threshold
    }

    pub fn is_oversize(&self, text: &[u8]) -> bool {
        let mut seen = foldhash::HashSet::default();
        let could_be = text.len().div_ceil(2) >= self.threshold;
        could_be && self.numbers(text).any(|number| seen.insert(number) && seen.len() >= self.threshold)
    }
}
