//! How keys and values are printed in text output.

use std::cmp::Reverse;
use std::fmt::Display;
use std::io::Write;

use super::{Lend, Serde, for_tuples};
use crate::Result;

/// A type that can be written to a text file. A tuple's members are joined by tabs, and `()` is left out with its tab.
///
/// ```
/// # use mr_core::types::ToText;
/// let mut line = Vec::new();
/// <(String, (), Option<u32>, f64)>::write_text(&("Oslo", (), None, 2.0), &mut line).unwrap();
/// assert_eq!(line, b"Oslo\t\t2.0");
/// ```
pub trait ToText: Lend {
    /// Whether the type takes up no field at all.
    const ABSENT: bool = false;
    /// Appends the value's text to `out`.
    fn write_text(value: &Self::Ref<'_>, out: &mut Vec<u8>) -> Result;
}

impl ToText for () {
    const ABSENT: bool = true;

    #[inline]
    fn write_text(_: &(), _: &mut Vec<u8>) -> Result {
        Ok(())
    }
}

macro_rules! text_from_bytes {
    (|$value:ident| $bytes:expr; $($type:ty),*) => {$(
        impl ToText for $type {
            #[inline]
            fn write_text($value: &Self::Ref<'_>, out: &mut Vec<u8>) -> Result {
                out.extend_from_slice($bytes);
                Ok(())
            }
        }
    )*};
}

text_from_bytes!(|bytes| bytes; Vec<u8>);
text_from_bytes!(|text| text.as_bytes(); String);
text_from_bytes!(|number| itoa::Buffer::new().format(*number).as_bytes(); u8, u16, u32, u64, u128, i8, i16, i32, i64, i128);

macro_rules! text_from_debug {
    ($($type:ty),*) => {$(
        impl ToText for $type {
            fn write_text(value: &$type, out: &mut Vec<u8>) -> Result {
                Ok(write!(out, "{value:?}")?)
            }
        }
    )*};
}

text_from_debug!(bool, f32, f64);

impl<T: Display + 'static> ToText for Serde<T> {
    fn write_text(value: &T, out: &mut Vec<u8>) -> Result {
        Ok(write!(out, "{value}")?)
    }
}

impl<T: ToText> ToText for Option<T> {
    fn write_text(value: &Self::Ref<'_>, out: &mut Vec<u8>) -> Result {
        value.as_ref().map_or(Ok(()), |value| T::write_text(value, out))
    }
}

impl<T: ToText> ToText for Reverse<T> {
    fn write_text(value: &Self::Ref<'_>, out: &mut Vec<u8>) -> Result {
        T::write_text(&value.0, out)
    }
}

#[inline]
fn write_field<T: ToText>(value: &T::Ref<'_>, first: &mut bool, out: &mut Vec<u8>) -> Result {
    if !T::ABSENT && !std::mem::take(first) {
        out.push(b'\t');
    }
    T::write_text(value, out)
}

macro_rules! tuple_text {
    ($($T:ident $n:tt),*; $Last:ident $last:tt) => {
        impl<$($T: ToText,)* $Last: ToText> ToText for ($($T,)* $Last) {
            const ABSENT: bool = $($T::ABSENT &&)* $Last::ABSENT;

            #[inline]
            fn write_text(value: &Self::Ref<'_>, out: &mut Vec<u8>) -> Result {
                let mut first = true;
                $(write_field::<$T>(&value.$n, &mut first, out)?;)*
                write_field::<$Last>(&value.$last, &mut first, out)
            }
        }
    };
}

for_tuples!(tuple_text);
