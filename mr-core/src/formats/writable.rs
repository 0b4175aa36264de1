//! Hadoop's `Writable` types, as bytes and as text.

use std::io::{Read, Write};

use anyhow::{Context, bail, ensure};

use crate::Result;
use crate::types::Lend;

pub(super) fn write_vint(number: i64, out: &mut Vec<u8>) {
    if (-112..=127).contains(&number) {
        return out.push(number as u8);
    }
    let (magnitude, base) = if number < 0 { (!number, -120) } else { (number, -112) };
    let length = 8 - magnitude.leading_zeros() as usize / 8;
    out.push((base - length as i8) as u8);
    out.extend_from_slice(&magnitude.to_be_bytes()[8 - length..]);
}

#[inline]
pub(super) fn read_vint(bytes: &mut impl Read) -> Result<i64> {
    let (mut first, mut magnitude) = ([0], [0; 8]);
    bytes.read_exact(&mut first)?;
    let (length, sign) = match first[0] as i8 {
        small @ -112.. => return Ok(small.into()),
        marker @ -120.. => (-112 - marker, 0),
        marker => (-120 - marker, -1),
    };
    bytes.read_exact(&mut magnitude[8 - length as usize..])?;
    Ok(i64::from_be_bytes(magnitude) ^ sign)
}

/// A number as Java prints it, given its shortest form in Rust's `{:e}`.
pub fn java_double(number: impl std::fmt::LowerExp) -> String {
    let text = format!("{number:e}");
    let Some((digits, exponent)) = text.split_once('e') else { return text.replace("inf", "Infinity") };
    let with_point = |digits: String| if digits.contains('.') { digits } else { digits + ".0" };
    match exponent.parse() {
        Ok(-3..7) => with_point(text.parse::<f64>().unwrap_or_default().to_string()),
        _ => format!("{}E{exponent}", with_point(digits.into())),
    }
}

/// The class of a file's keys or values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs)]
pub enum Class {
    Text,
    Bytes,
    TypedBytes,
    Null,
    Boolean,
    Byte,
    Short,
    Int,
    Long,
    VInt,
    VLong,
    Float,
    Double,
}

impl Class {
    /// Its name in Java.
    pub fn name(self) -> String {
        match self {
            Class::Text => "org.apache.hadoop.io.Text".into(),
            Class::TypedBytes => "org.apache.hadoop.typedbytes.TypedBytesWritable".into(),
            other => format!("org.apache.hadoop.io.{other:?}Writable"),
        }
    }

    /// The class with this name in Java.
    pub fn named(name: &str) -> Result<Class> {
        use Class::*;
        let all = [Text, Bytes, TypedBytes, Null, Boolean, Byte, Short, Int, Long, VInt, VLong, Float, Double];
        all.into_iter()
            .find(|class| class.name() == name)
            .with_context(|| format!("the Java class {name} is not one that mr knows"))
    }

    /// A serialised value without the length that text and bytes start with.
    #[inline]
    pub fn content(self, mut bytes: &[u8]) -> Result<&[u8]> {
        let length = match self {
            Class::Text => read_vint(&mut bytes)?,
            Class::Bytes | Class::TypedBytes => {
                i32::from_be_bytes(bytes.split_off(..4).context("a value is cut short")?.try_into()?).into()
            }
            _ => return Ok(bytes),
        };
        ensure!(length == bytes.len() as i64, "a value's length is wrong");
        Ok(bytes)
    }

    /// The reverse of [`content`](Self::content).
    #[inline]
    pub fn serialise(self, content: &[u8], out: &mut Vec<u8>) {
        match self {
            Class::Text => write_vint(content.len() as i64, out),
            Class::Bytes | Class::TypedBytes => out.extend((content.len() as u32).to_be_bytes()),
            _ => {}
        }
        out.extend_from_slice(content);
    }

    /// The value of any of the whole numbers.
    pub fn integer(self, mut content: &[u8]) -> Result<i64> {
        Ok(match self {
            Class::Byte => i8::from_be_bytes(content.try_into()?).into(),
            Class::Short => i16::from_be_bytes(content.try_into()?).into(),
            Class::Int => i32::from_be_bytes(content.try_into()?).into(),
            Class::Long => i64::from_be_bytes(content.try_into()?),
            Class::VInt | Class::VLong => read_vint(&mut content)?,
            _ => bail!("a {} is no whole number", self.name()),
        })
    }

    /// Appends what Java's `toString` makes of a value. Typed bytes show as bytes.
    #[inline(always)]
    pub fn write_text(self, content: &[u8], out: &mut Vec<u8>) -> Result {
        if self != Class::Text {
            return self.spell(content, out);
        }
        out.extend_from_slice(content);
        Ok(())
    }

    fn spell(self, content: &[u8], out: &mut Vec<u8>) -> Result {
        match self {
            Class::Bytes | Class::TypedBytes => {
                content
                    .iter()
                    .enumerate()
                    .try_for_each(|(at, byte)| write!(out, "{}{byte:02x}", if at > 0 { " " } else { "" }))?;
            }
            Class::Null => out.extend_from_slice(b"(null)"),
            Class::Boolean => write!(out, "{}", content != [0])?,
            Class::Float => out.extend(java_double(f32::from_be_bytes(content.try_into()?)).bytes()),
            Class::Double => out.extend(java_double(f64::from_be_bytes(content.try_into()?)).bytes()),
            _ => out.extend_from_slice(itoa::Buffer::new().format(self.integer(content)?).as_bytes()),
        }
        Ok(())
    }
}

/// A type that stands for a Java class: `String` for `Text`, `Vec<u8>` for `BytesWritable`, `()` for `NullWritable`,
/// and `bool`, `i8`, `i16`, `i32`, `i64`, `f32` and `f64` for theirs. Implement it for a class of your own.
pub trait Writable: Lend {
    /// The class's full name.
    const CLASS: &str;
    /// Does what its `write` does.
    fn write_writable(value: &Self::Ref<'_>, out: &mut Vec<u8>) -> Result;
    /// Does what its `readFields` does.
    fn read_writable(bytes: &[u8]) -> Result<Self::Ref<'_>>;
}

macro_rules! writable {
    ($($type:ty, $name:literal, $class:ident, |$value:ident| $write:expr, |$bytes:ident| $read:expr;)*) => {$(
        impl Writable for $type {
            const CLASS: &str = concat!("org.apache.hadoop.io.", $name);

            #[inline]
            fn write_writable($value: &Self::Ref<'_>, out: &mut Vec<u8>) -> Result {
                Class::$class.serialise($write, out);
                Ok(())
            }

            #[inline]
            fn read_writable(bytes: &[u8]) -> Result<Self::Ref<'_>> {
                let $bytes = Class::$class.content(bytes)?;
                Ok($read)
            }
        }
    )*};
}

writable! {
    String, "Text", Text, |text| text.as_bytes(), |bytes| str::from_utf8(bytes)?;
    Vec<u8>, "BytesWritable", Bytes, |bytes| bytes, |bytes| bytes;
    (), "NullWritable", Null, |_nothing| &[], |_nothing| ();
    bool, "BooleanWritable", Boolean, |flag| &[u8::from(*flag)], |bytes| bytes != [0];
    i8, "ByteWritable", Byte, |number| &number.to_be_bytes(), |bytes| i8::from_be_bytes(bytes.try_into()?);
    i16, "ShortWritable", Short, |number| &number.to_be_bytes(), |bytes| i16::from_be_bytes(bytes.try_into()?);
    i32, "IntWritable", Int, |number| &number.to_be_bytes(), |bytes| i32::from_be_bytes(bytes.try_into()?);
    i64, "LongWritable", Long, |number| &number.to_be_bytes(), |bytes| i64::from_be_bytes(bytes.try_into()?);
    f32, "FloatWritable", Float, |number| &number.to_be_bytes(), |bytes| f32::from_be_bytes(bytes.try_into()?);
    f64, "DoubleWritable", Double, |number| &number.to_be_bytes(), |bytes| f64::from_be_bytes(bytes.try_into()?);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_written_as_java_writes_them() {
        for (number, bytes) in [(-112, &[0x90][..]), (200, &[0x8f, 0xc8]), (-200, &[0x87, 0xc7]), (256, &[0x8e, 1, 0])]
        {
            let mut out = Vec::new();
            write_vint(number, &mut out);
            assert_eq!((&out[..], read_vint(&mut &bytes[..]).unwrap()), (bytes, number));
        }
        let doubles = [1.0, -0.0, 1e7, 9999999.5, 0.001, 0.00012, f64::NEG_INFINITY, f64::NAN].map(java_double);
        assert_eq!(doubles, ["1.0", "-0.0", "1.0E7", "9999999.5", "0.001", "1.2E-4", "-Infinity", "NaN"]);
        assert_eq!(java_double(0.1f32), "0.1");
    }
}
