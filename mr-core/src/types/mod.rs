//! The types that records are made of.
//!
//! A job names owned types, such as `Vec<u8>` or `(String, u64)`, and handles their lent forms, `&[u8]` and
//! `(&str, u64)`, so that no record is allocated on its way through the engine.

mod data;
mod key;
mod serde;
mod text;

use std::cmp::Reverse;

pub use self::serde::{Serde, Wire, from_wire, to_wire};
pub use data::Data;
pub use key::{Key, PrefixOf};
pub use text::ToText;

/// A type with a form that is cheap to pass: `Vec<u8>` lends `&[u8]`, and `u64` lends `u64`.
pub trait Lend: 'static {
    /// The lent form.
    type Ref<'a>;
}

/// The lent form of `T`.
pub type Ref<'a, T> = <T as Lend>::Ref<'a>;

/// A type that can outlive the record that it came in, as a combiner's running total does.
///
/// ```
/// # use mr_api::{prelude::*, test};
/// # use mr_api::types::{Own, Ref};
/// let lent: Ref<'_, (String, u64)> = ("be", 2);
/// let kept = <(String, u64)>::own(lent);
/// assert_eq!(kept.lend(), lent);
/// # Result::Ok(())
/// ```
pub trait Own: Lend + Sized {
    /// Copies a lent value.
    fn own(value: Self::Ref<'_>) -> Self;
    /// Lends it again.
    fn lend(&self) -> Self::Ref<'_>;
}

macro_rules! lend_by_copy {
    ($($type:ty),*) => {$(
        impl Lend for $type {
            type Ref<'a> = $type;
        }

        impl Own for $type {
            #[inline]
            fn own(value: $type) -> Self {
                value
            }

            #[inline]
            fn lend(&self) -> $type {
                *self
            }
        }
    )*};
}

lend_by_copy!((), bool, u8, u16, u32, u64, u128, i8, i16, i32, i64, i128, f32, f64);

macro_rules! lend_by_reference {
    ($($type:ty => $lent:ty),*) => {$(
        impl Lend for $type {
            type Ref<'a> = &'a $lent;
        }

        impl Own for $type {
            fn own(value: &$lent) -> Self {
                value.to_owned()
            }

            fn lend(&self) -> &$lent {
                self
            }
        }
    )*};
}

lend_by_reference!(Vec<u8> => [u8], String => str);

impl<T: Lend> Lend for Option<T> {
    type Ref<'a> = Option<T::Ref<'a>>;
}

impl<T: Own> Own for Option<T> {
    fn own(value: Self::Ref<'_>) -> Self {
        value.map(T::own)
    }

    fn lend(&self) -> Self::Ref<'_> {
        self.as_ref().map(T::lend)
    }
}

impl<T: Lend> Lend for Reverse<T> {
    type Ref<'a> = Reverse<T::Ref<'a>>;
}

impl<T: Own> Own for Reverse<T> {
    fn own(value: Self::Ref<'_>) -> Self {
        Reverse(T::own(value.0))
    }

    fn lend(&self) -> Self::Ref<'_> {
        Reverse(self.0.lend())
    }
}

/// Calls `$macro` for each size of tuple, with its leading members and then its last.
macro_rules! for_tuples {
    ($macro:ident) => {
        $macro!(A 0; B 1);
        $macro!(A 0, B 1; C 2);
        $macro!(A 0, B 1, C 2; D 3);
        $macro!(A 0, B 1, C 2, D 3; E 4);
        $macro!(A 0, B 1, C 2, D 3, E 4; F 5);
    };
}
use for_tuples;

macro_rules! lend_tuple {
    ($($T:ident $n:tt),*; $Last:ident $last:tt) => {
        impl<$($T: Lend,)* $Last: Lend> Lend for ($($T,)* $Last) {
            type Ref<'a> = ($($T::Ref<'a>,)* $Last::Ref<'a>);
        }

        impl<$($T: Own,)* $Last: Own> Own for ($($T,)* $Last) {
            #[inline]
            fn own(value: Self::Ref<'_>) -> Self {
                ($($T::own(value.$n),)* $Last::own(value.$last))
            }

            #[inline]
            fn lend(&self) -> Self::Ref<'_> {
                ($(self.$n.lend(),)* self.$last.lend())
            }
        }
    };
}

for_tuples!(lend_tuple);
