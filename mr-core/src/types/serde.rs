//! Serde types, through bincode. No other module names that crate.

use bincode::config::{Config, standard};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Data, Key, Lend, Own};
use crate::Result;

/// Anything that can travel between the driver and its tasks.
pub trait Wire: Serialize + DeserializeOwned + 'static {}

impl<T: Serialize + DeserializeOwned + 'static> Wire for T {}

/// The limit keeps a damaged length from becoming a huge allocation.
fn format() -> impl Config {
    standard().with_limit::<{ 1 << 30 }>()
}

/// Encodes a value for [`from_wire`].
pub fn to_wire(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(bincode::serde::encode_to_vec(value, format())?)
}

/// Decodes what [`to_wire`] made.
pub fn from_wire<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    Ok(bincode::serde::decode_from_slice(bytes, format())?.0)
}

/// Makes any serde type a value or a key: name `Serde<Order>` in the job, and emit and receive plain `Order`s.
///
/// As a key it groups equal encodings, in an order that is fixed but is not the type's own.
///
/// ```
/// # use mr_api::{prelude::*, test};
/// #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
/// struct Order {
///     items: Vec<String>,
/// }
///
/// struct Parse;
///
/// impl Mapper for Parse {
///     type In = String;
///     type Key = ();
///     type Value = Serde<Order>;
///
///     fn map(&mut self, line: &str, out: &mut impl Emit<(), Serde<Order>>) -> Result {
///         out.emit((), Order { items: line.split(',').map(String::from).collect() })
///     }
/// }
///
/// assert_eq!(test::map(Parse, ["tea,milk"])?.records[0].1.0.items, ["tea", "milk"]);
/// # Result::Ok(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Serde<T>(pub T);

impl<T: 'static> Lend for Serde<T> {
    type Ref<'a> = T;
}

impl<T: Clone + 'static> Own for Serde<T> {
    fn own(value: T) -> Self {
        Serde(value)
    }

    fn lend(&self) -> T {
        self.0.clone()
    }
}

impl<T: Wire> Data for Serde<T> {
    #[inline]
    fn write(value: &T, _: bool, out: &mut Vec<u8>) -> Result {
        bincode::serde::encode_into_std_write(value, out, format())?;
        Ok(())
    }

    #[inline]
    fn read(bytes: &mut &[u8], _: bool) -> Result<T> {
        let (value, length) = bincode::serde::decode_from_slice(bytes, format())?;
        *bytes = &bytes[length..];
        Ok(value)
    }
}

impl<T: Wire> Key for Serde<T> {
    fn write_key(key: &T, last: bool, out: &mut Vec<u8>) -> Result {
        Self::write(key, last, out)
    }

    fn read_key(scratch: &mut &mut [u8], _: bool) -> Result<T> {
        let (key, length) = bincode::serde::decode_from_slice(scratch, format())?;
        *scratch = &mut std::mem::take(scratch)[length..];
        Ok(key)
    }
}
