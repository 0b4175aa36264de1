//! How values are encoded between stages.

use anyhow::Context;

use super::{Lend, for_tuples};
use crate::Result;

/// A type that can be the value of a shuffled record.
///
/// Numbers, bytes, strings, options and tuples are built in, and [`Serde`](super::Serde) carries any serde type. A type
/// of your own usually delegates to a tuple. `last` says that nothing follows the value, so it need not note its length.
///
/// ```
/// # use mr_core::{Result, types::{Data, Lend}};
/// #[derive(Debug, PartialEq)]
/// struct Point(f32, f32);
///
/// impl Lend for Point {
///     type Ref<'a> = Point;
/// }
///
/// impl Data for Point {
///     fn write(point: &Point, last: bool, out: &mut Vec<u8>) -> Result {
///         <(f32, f32)>::write(&(point.0, point.1), last, out)
///     }
///
///     fn read(bytes: &mut &[u8], last: bool) -> Result<Point> {
///         <(f32, f32)>::read(bytes, last).map(|(x, y)| Point(x, y))
///     }
/// }
///
/// let mut bytes = Vec::new();
/// Point::write(&Point(1.5, -2.0), true, &mut bytes).unwrap();
/// assert_eq!(Point::read(&mut &bytes[..], true).unwrap(), Point(1.5, -2.0));
/// ```
pub trait Data: Lend {
    /// Appends the value to `out`.
    fn write(value: &Self::Ref<'_>, last: bool, out: &mut Vec<u8>) -> Result;
    /// Takes one value off the front of `bytes`.
    fn read<'a>(bytes: &mut &'a [u8], last: bool) -> Result<Self::Ref<'a>>;
}

pub(super) const TRUNCATED: &str = "a record is shorter than its type";

macro_rules! number_data {
    ($($type:ty),*) => {$(
        impl Data for $type {
            #[inline]
            fn write(value: &$type, _: bool, out: &mut Vec<u8>) -> Result {
                out.extend_from_slice(&value.to_le_bytes());
                Ok(())
            }

            #[inline]
            fn read(bytes: &mut &[u8], _: bool) -> Result<$type> {
                let (number, rest) = bytes.split_first_chunk().context(TRUNCATED)?;
                *bytes = rest;
                Ok(<$type>::from_le_bytes(*number))
            }
        }
    )*};
}

number_data!(u8, u16, u32, u64, u128, i8, i16, i32, i64, i128, f32, f64);

impl Data for () {
    #[inline]
    fn write(_: &(), _: bool, _: &mut Vec<u8>) -> Result {
        Ok(())
    }

    #[inline]
    fn read(_: &mut &[u8], _: bool) -> Result {
        Ok(())
    }
}

impl Data for bool {
    #[inline]
    fn write(value: &bool, last: bool, out: &mut Vec<u8>) -> Result {
        u8::write(&u8::from(*value), last, out)
    }

    #[inline]
    fn read(bytes: &mut &[u8], last: bool) -> Result<bool> {
        Ok(u8::read(bytes, last)? != 0)
    }
}

/// A length takes one byte, or this one and eight more.
const LONG: u8 = u8::MAX;

impl Data for Vec<u8> {
    #[inline]
    fn write(value: &&[u8], last: bool, out: &mut Vec<u8>) -> Result {
        if !last {
            out.push(value.len().min(LONG.into()) as u8);
            if value.len() >= LONG.into() {
                u64::write(&(value.len() as u64), false, out)?;
            }
        }
        out.extend_from_slice(value);
        Ok(())
    }

    #[inline]
    fn read<'a>(bytes: &mut &'a [u8], last: bool) -> Result<&'a [u8]> {
        if last {
            return Ok(std::mem::take(bytes));
        }
        let length = match u8::read(bytes, false)? {
            LONG => u64::read(bytes, false)? as usize,
            short => short.into(),
        };
        bytes.split_off(..length).context(TRUNCATED)
    }
}

impl Data for String {
    #[inline]
    fn write(value: &&str, last: bool, out: &mut Vec<u8>) -> Result {
        Vec::write(&value.as_bytes(), last, out)
    }

    #[inline]
    fn read<'a>(bytes: &mut &'a [u8], last: bool) -> Result<&'a str> {
        Ok(str::from_utf8(Vec::read(bytes, last)?)?)
    }
}

impl<T: Data> Data for Option<T> {
    #[inline(always)]
    fn write(value: &Self::Ref<'_>, last: bool, out: &mut Vec<u8>) -> Result {
        out.push(value.is_some().into());
        value.as_ref().map_or(Ok(()), |value| T::write(value, last, out))
    }

    #[inline]
    fn read<'a>(bytes: &mut &'a [u8], last: bool) -> Result<Self::Ref<'a>> {
        bool::read(bytes, false)?.then(|| T::read(bytes, last)).transpose()
    }
}

macro_rules! tuple_data {
    ($($T:ident $n:tt),*; $Last:ident $last:tt) => {
        impl<$($T: Data,)* $Last: Data> Data for ($($T,)* $Last) {
            #[inline]
            fn write(value: &Self::Ref<'_>, last: bool, out: &mut Vec<u8>) -> Result {
                $($T::write(&value.$n, false, out)?;)*
                $Last::write(&value.$last, last, out)
            }

            #[inline]
            fn read<'a>(bytes: &mut &'a [u8], last: bool) -> Result<Self::Ref<'a>> {
                Ok(($($T::read(bytes, false)?,)* $Last::read(bytes, last)?))
            }
        }
    };
}

for_tuples!(tuple_data);
