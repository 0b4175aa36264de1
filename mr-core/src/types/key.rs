//! How keys are encoded, so that byte order is key order and the engine needs no comparators.

use std::cmp::Reverse;

use anyhow::Context;

use super::data::TRUNCATED;
use super::{Lend, for_tuples};
use crate::Result;

/// A type that records can be grouped and sorted by.
///
/// Encodings must compare bytewise as the keys do. `last` says that nothing follows the key; otherwise no encoding may
/// be a prefix of another.
///
/// ```
/// # use {mr_core::types::Key, std::cmp::Reverse};
/// let encode = |user, time| {
///     let mut bytes = Vec::new();
///     <(String, Reverse<i64>)>::write_key(&(user, Reverse(time)), true, &mut bytes).unwrap();
///     bytes
/// };
/// // By user, and then the latest first.
/// assert!(encode("a", 9) < encode("a", -1) && encode("a", -1) < encode("ab", 9));
/// ```
pub trait Key: Lend {
    /// Appends the key to `out`.
    fn write_key(key: &Self::Ref<'_>, last: bool, out: &mut Vec<u8>) -> Result;

    /// Takes one key off the front of `scratch`, whose bytes it may rewrite in order to lend them.
    fn read_key<'a>(scratch: &mut &'a mut [u8], last: bool) -> Result<Self::Ref<'a>>;

    /// The key's own bytes, if they are its encoding as the last part. This saves a copy.
    #[inline]
    fn as_encoded<'k>(_key: &'k Self::Ref<'_>) -> Option<&'k [u8]> {
        None
    }
}

/// The part of the key `K` that partitions and groups: all of `K`, or the `A` of `(A, B)` or `(A, B, C)`.
pub trait PrefixOf<K: Key>: Key {
    /// Whether the prefix is the whole key.
    const WHOLE: bool;
    /// Picks the prefix out of a key.
    fn of<'k, 'a>(key: &'k K::Ref<'a>) -> &'k Self::Ref<'a>;
    /// Encodes what follows the prefix.
    fn write_rest(key: &K::Ref<'_>, out: &mut Vec<u8>) -> Result;
}

impl<K: Key> PrefixOf<K> for K {
    const WHOLE: bool = true;

    #[inline]
    fn of<'k, 'a>(key: &'k K::Ref<'a>) -> &'k K::Ref<'a> {
        key
    }

    #[inline]
    fn write_rest(_: &K::Ref<'_>, _: &mut Vec<u8>) -> Result {
        Ok(())
    }
}

impl<A: Key, B: Key> PrefixOf<(A, B)> for A {
    const WHOLE: bool = false;

    #[inline]
    fn of<'k, 'a>(key: &'k (A::Ref<'a>, B::Ref<'a>)) -> &'k A::Ref<'a> {
        &key.0
    }

    #[inline]
    fn write_rest(key: &(A::Ref<'_>, B::Ref<'_>), out: &mut Vec<u8>) -> Result {
        B::write_key(&key.1, true, out)
    }
}

impl<A: Key, B: Key, C: Key> PrefixOf<(A, B, C)> for A {
    const WHOLE: bool = false;

    #[inline]
    fn of<'k, 'a>(key: &'k (A::Ref<'a>, B::Ref<'a>, C::Ref<'a>)) -> &'k A::Ref<'a> {
        &key.0
    }

    #[inline]
    fn write_rest(key: &(A::Ref<'_>, B::Ref<'_>, C::Ref<'_>), out: &mut Vec<u8>) -> Result {
        B::write_key(&key.1, false, out)?;
        C::write_key(&key.2, true, out)
    }
}

macro_rules! integer_key {
    ($($type:ty),*) => {$(
        // Big-endian, with the sign bit flipped so that negatives come first.
        impl Key for $type {
            #[inline]
            fn write_key(key: &$type, _: bool, out: &mut Vec<u8>) -> Result {
                out.extend_from_slice(&(key ^ <$type>::MIN).to_be_bytes());
                Ok(())
            }

            #[inline]
            fn read_key(scratch: &mut &mut [u8], _: bool) -> Result<$type> {
                let (number, rest) = std::mem::take(scratch).split_first_chunk_mut().context(TRUNCATED)?;
                *scratch = rest;
                Ok(<$type>::from_be_bytes(*number) ^ <$type>::MIN)
            }
        }
    )*};
}

integer_key!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);

macro_rules! float_key {
    ($($type:ty: $bits:ty),*) => {$(
        // The order of `total_cmp`: all but the sign is inverted in a negative number.
        impl Key for $type {
            #[inline]
            fn write_key(key: &$type, last: bool, out: &mut Vec<u8>) -> Result {
                let bits = key.to_bits() as $bits;
                <$bits>::write_key(&if bits < 0 { bits ^ <$bits>::MAX } else { bits }, last, out)
            }

            #[inline]
            fn read_key(scratch: &mut &mut [u8], last: bool) -> Result<$type> {
                let bits = <$bits>::read_key(scratch, last)?;
                Ok(<$type>::from_bits(if bits < 0 { bits ^ <$bits>::MAX } else { bits } as _))
            }
        }
    )*};
}

float_key!(f32: i32, f64: i64);

impl Key for () {
    #[inline]
    fn write_key(_: &(), _: bool, _: &mut Vec<u8>) -> Result {
        Ok(())
    }

    #[inline]
    fn read_key(_: &mut &mut [u8], _: bool) -> Result {
        Ok(())
    }
}

impl Key for bool {
    #[inline]
    fn write_key(key: &bool, last: bool, out: &mut Vec<u8>) -> Result {
        u8::write_key(&u8::from(*key), last, out)
    }

    #[inline]
    fn read_key(scratch: &mut &mut [u8], last: bool) -> Result<bool> {
        Ok(u8::read_key(scratch, last)? != 0)
    }
}

/// Ends bytes that something follows. It sorts before any byte of theirs, since those up to `ESCAPE` are escaped.
const END: u8 = 0;
const ESCAPE: u8 = 1;

impl Key for Vec<u8> {
    #[inline]
    fn write_key(key: &&[u8], last: bool, out: &mut Vec<u8>) -> Result {
        if last || key.iter().all(|&byte| byte > ESCAPE) {
            out.extend_from_slice(key);
        } else {
            for &byte in *key {
                out.extend((byte <= ESCAPE).then_some(ESCAPE));
                out.push(byte);
            }
        }
        if !last {
            out.push(END);
        }
        Ok(())
    }

    #[inline]
    fn read_key<'a>(scratch: &mut &'a mut [u8], last: bool) -> Result<&'a [u8]> {
        let bytes = std::mem::take(scratch);
        if last {
            return Ok(bytes);
        }
        let mut read = bytes.iter().position(|&byte| byte <= ESCAPE).context(TRUNCATED)?;
        let mut length = read;
        while *bytes.get(read).context(TRUNCATED)? != END {
            read += usize::from(bytes[read] == ESCAPE);
            bytes[length] = *bytes.get(read).context(TRUNCATED)?;
            (read, length) = (read + 1, length + 1);
        }
        let (key, rest) = bytes.split_at_mut(read + 1);
        *scratch = rest;
        Ok(&key[..length])
    }

    #[inline]
    fn as_encoded<'k>(key: &'k &[u8]) -> Option<&'k [u8]> {
        Some(key)
    }
}

impl Key for String {
    #[inline]
    fn write_key(key: &&str, last: bool, out: &mut Vec<u8>) -> Result {
        Vec::write_key(&key.as_bytes(), last, out)
    }

    #[inline]
    fn read_key<'a>(scratch: &mut &'a mut [u8], last: bool) -> Result<&'a str> {
        Ok(str::from_utf8(Vec::read_key(scratch, last)?)?)
    }

    #[inline]
    fn as_encoded<'k>(key: &'k &str) -> Option<&'k [u8]> {
        Some(key.as_bytes())
    }
}

impl<T: Key> Key for Option<T> {
    #[inline]
    fn write_key(key: &Self::Ref<'_>, last: bool, out: &mut Vec<u8>) -> Result {
        out.push(key.is_some().into());
        key.as_ref().map_or(Ok(()), |key| T::write_key(key, last, out))
    }

    #[inline]
    fn read_key<'a>(scratch: &mut &'a mut [u8], last: bool) -> Result<Self::Ref<'a>> {
        bool::read_key(scratch, false)?.then(|| T::read_key(scratch, last)).transpose()
    }
}

#[inline]
fn invert(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

// The inner key always marks its end: without that, "a" would still sort before "ab".
impl<T: Key> Key for Reverse<T> {
    #[inline]
    fn write_key(key: &Self::Ref<'_>, _: bool, out: &mut Vec<u8>) -> Result {
        let start = out.len();
        T::write_key(&key.0, false, out)?;
        invert(&mut out[start..]);
        Ok(())
    }

    #[inline]
    fn read_key<'a>(scratch: &mut &'a mut [u8], _: bool) -> Result<Self::Ref<'a>> {
        invert(scratch);
        let key = T::read_key(scratch, false)?;
        invert(scratch);
        Ok(Reverse(key))
    }
}

macro_rules! tuple_key {
    ($($T:ident $n:tt),*; $Last:ident $last:tt) => {
        impl<$($T: Key,)* $Last: Key> Key for ($($T,)* $Last) {
            #[inline]
            fn write_key(key: &Self::Ref<'_>, last: bool, out: &mut Vec<u8>) -> Result {
                $($T::write_key(&key.$n, false, out)?;)*
                $Last::write_key(&key.$last, last, out)
            }

            #[inline]
            fn read_key<'a>(scratch: &mut &'a mut [u8], last: bool) -> Result<Self::Ref<'a>> {
                Ok(($($T::read_key(scratch, false)?,)* $Last::read_key(scratch, last)?))
            }
        }
    };
}

for_tuples!(tuple_key);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::{Data, Own};

    fn assert_order_and_round_trip<K: Key + Own + PartialOrd + std::fmt::Debug>(
        mut generate: impl FnMut(&mut fastrand::Rng) -> K,
    ) {
        let mut rng = fastrand::Rng::with_seed(1);
        let encode = |key: &K| {
            let mut bytes = Vec::new();
            K::write_key(&key.lend(), true, &mut bytes).unwrap();
            bytes
        };
        for _ in 0..20_000 {
            let (a, b) = (generate(&mut rng), generate(&mut rng));
            assert_eq!(encode(&a).partial_cmp(&encode(&b)), a.partial_cmp(&b), "{a:?} {b:?}");
            assert_eq!(K::own(K::read_key(&mut &mut encode(&a)[..], true).unwrap()), a);
        }
    }

    fn awkward_bytes(rng: &mut fastrand::Rng) -> Vec<u8> {
        (0..rng.usize(..4)).map(|_| rng.choice([0, 1, 2, 254, 255]).unwrap()).collect()
    }

    #[test]
    fn byte_order_is_key_order() {
        assert_order_and_round_trip(|rng| (awkward_bytes(rng), awkward_bytes(rng)));
        assert_order_and_round_trip(|rng| (rng.i8(-1..2), Reverse(awkward_bytes(rng)), rng.i64(..)));
        assert_order_and_round_trip(|rng| Reverse((awkward_bytes(rng), Reverse(awkward_bytes(rng)))));
        assert_order_and_round_trip(|rng| (rng.bool().then(|| awkward_bytes(rng)), rng.f64() - 0.5));
    }

    #[test]
    fn values_survive_at_every_length() {
        type Value = (Vec<u8>, Option<String>, i32, Vec<u8>);
        for length in [0, 1, 254, 255, 256, 70_000] {
            let value: Value = (vec![7; length], Some("é".repeat(length)), -1, vec![0; length]);
            let mut bytes = Vec::new();
            Value::write(&value.lend(), true, &mut bytes).unwrap();
            assert_eq!(Value::own(Value::read(&mut &bytes[..], true).unwrap()), value);
            assert!(Value::read(&mut &bytes[..length], true).is_err());
        }
    }
}
