//! Feeds sorted records to a reducer, a group at a time.

use super::reader::Reader;
use crate::scan::starts_with;
use crate::types::{Data, Key, PrefixOf};
use crate::{Counter, Emit, Reducer, Result, Values};

/// Calls `reducer` on each group that `reader` has.
pub(crate) fn reduce_groups<R: Reducer>(
    reducer: &mut R,
    reader: &mut Reader,
    out: &mut impl Emit<R::OutKey, R::OutValue>,
) -> Result {
    let whole = <R::Group as PrefixOf<R::Key>>::WHOLE;
    let (mut first_key, mut group_scratch, mut key_scratch) = (Vec::new(), Vec::new(), Vec::new());
    let (mut groups, mut largest) = (0, (0, Vec::new()));
    while reader.load(out.task())? {
        while let Some((key, _)) = reader.peek()? {
            key.clone_into(&mut first_key);
            key.clone_into(&mut group_scratch);
            let mut rest = &mut group_scratch[..];
            let group = R::Group::read_key(&mut rest, whole)?;
            let encoded = &first_key[..first_key.len() - rest.len()];
            reader.mark();
            let mut values = Group { reader, encoded, whole, scratch: &mut key_scratch, taken: 0 };
            out.task().beat()?;
            groups += 1;
            reducer.reduce(group, &mut values, out)?;
            while values.take()?.is_some() {}
            if values.taken > largest.0 {
                largest = (values.taken, encoded[..encoded.len().min(256)].to_vec());
            }
        }
    }
    out.task().count(Counter::REDUCE_GROUPS, groups);
    // Only text shows through its encoding.
    let text = str::from_utf8(&largest.1)
        .ok()
        .map(|text| text.trim_end_matches(['\0', '\x01']))
        .filter(|text| !text.contains(char::is_control));
    out.task().largest_group = (largest.0, text.map(|text| crate::input::excerpt(text.as_bytes())));
    Ok(())
}

struct Group<'g> {
    reader: &'g mut Reader,
    /// What the keys of the group are, if it is their `whole`, or else what they start with.
    encoded: &'g [u8],
    whole: bool,
    scratch: &'g mut Vec<u8>,
    taken: u64,
}

impl Group<'_> {
    #[inline(always)]
    fn has_next(&mut self) -> Result<bool> {
        let belongs = |key: &[u8]| (!self.whole || key.len() == self.encoded.len()) && starts_with(key, self.encoded);
        Ok(self.reader.peek()?.is_some_and(|(key, _)| belongs(key)))
    }

    #[inline(always)]
    fn take(&mut self) -> Result<Option<&[u8]>> {
        let has_next = self.has_next()?;
        self.taken += u64::from(has_next);
        Ok(has_next.then(|| self.reader.take().1))
    }
}

impl<K: Key, V: Data> Values<K, V> for Group<'_> {
    #[inline(always)]
    fn next(&mut self) -> Result<Option<V::Ref<'_>>> {
        self.take()?.map(|mut value| V::read(&mut value, true)).transpose()
    }

    #[inline(always)]
    fn next_keyed(&mut self) -> Result<Option<(K::Ref<'_>, V::Ref<'_>)>> {
        if !self.has_next()? {
            return Ok(None);
        }
        self.taken += 1;
        let (key, mut value) = self.reader.take();
        key.clone_into(self.scratch);
        Ok(Some((K::read_key(&mut &mut self.scratch[..], true)?, V::read(&mut value, true)?)))
    }

    #[inline]
    fn rewind(&mut self) -> Result {
        self.taken = 0;
        self.reader.rewind()
    }
}
