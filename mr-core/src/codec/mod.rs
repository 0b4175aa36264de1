//! Compression, which a file's extension names.

mod blocks;

use std::io::{self, BufRead, BufReader, Read, Write};

use anyhow::{Context, bail};
use flate2::Compression;
use serde::{Deserialize, Serialize};

use self::blocks::{BlockDecoder, BlockEncoder};
use crate::config::{COMPRESS, COMPRESS_CODEC};
use crate::{Config, Result};

/// How a file is compressed. It may be several streams, one after another.
///
/// ```
/// # use mr_core::Codec;
/// assert_eq!(Codec::of_file("orders.csv.GZ").unwrap(), Codec::Gzip);
/// assert_eq!(Codec::named("org.apache.hadoop.io.compress.SnappyCodec").unwrap().extension(), ".snappy");
/// assert!(Codec::of_file("orders.zip").is_err());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Codec {
    None,
    /// zlib, which is Hadoop's default.
    Deflate,
    Gzip,
    Bzip2,
    Zstd,
    /// In Hadoop's framing.
    Snappy,
    /// In Hadoop's framing.
    Lz4,
}

/// In the order of the variants: the name, the extension, and Hadoop's class.
const CODECS: [(Codec, &str, &str, &str); 7] = [
    (Codec::None, "none", "", ""),
    (Codec::Deflate, "deflate", ".deflate", "org.apache.hadoop.io.compress.DefaultCodec"),
    (Codec::Gzip, "gzip", ".gz", "org.apache.hadoop.io.compress.GzipCodec"),
    (Codec::Bzip2, "bzip2", ".bz2", "org.apache.hadoop.io.compress.BZip2Codec"),
    (Codec::Zstd, "zstd", ".zst", "org.apache.hadoop.io.compress.ZStandardCodec"),
    (Codec::Snappy, "snappy", ".snappy", "org.apache.hadoop.io.compress.SnappyCodec"),
    (Codec::Lz4, "lz4", ".lz4", "org.apache.hadoop.io.compress.Lz4Codec"),
];

impl Codec {
    /// The codec of the file `name`. One that is not supported is refused, lest its bytes be taken for text.
    pub fn of_file(name: &str) -> Result<Codec> {
        match &*name.rfind('.').map_or(String::new(), |dot| name[dot..].to_ascii_lowercase()) {
            ".gzip" => Ok(Codec::Gzip),
            other @ (".lzo" | ".lzo_deflate" | ".xz" | ".zip" | ".7z" | ".tgz" | ".tar") => {
                bail!("{other} files are not supported")
            }
            other @ (".parquet" | ".orc" | ".avro" | ".seq" | ".xls" | ".xlsx") => bail!("{other} files are not text"),
            other => {
                Ok(CODECS.iter().find(|(_, _, extension, _)| *extension == other).map_or(Codec::None, |known| known.0))
            }
        }
    }

    /// The codec that the configuration asks for output to have.
    pub fn of_output(config: &Config) -> Result<Codec> {
        if !config.flag(COMPRESS).unwrap_or(false) {
            return Ok(Codec::None);
        }
        config.get(COMPRESS_CODEC).map_or(Ok(Codec::Deflate), |name| Codec::named(&name))
    }

    /// The codec with this name, extension or Hadoop class name.
    pub fn named(wanted: &str) -> Result<Codec> {
        let wanted = &wanted.replace(".DeflateCodec", ".DefaultCodec");
        let is_it = |name: &str| !name.is_empty() && name.trim_start_matches('.').eq_ignore_ascii_case(wanted);
        let found = CODECS.iter().find(|(_, name, extension, class)| is_it(name) || is_it(extension) || is_it(class));
        Ok(found
            .with_context(|| format!("the codec {wanted} is not one of {}", CODECS.map(|known| known.1).join(", ")))?
            .0)
    }

    /// What [`named`](Self::named) takes.
    pub fn name(self) -> &'static str {
        CODECS[self as usize].1
    }

    /// What the names of its files end in.
    pub fn extension(self) -> &'static str {
        CODECS[self as usize].2
    }

    pub(crate) fn class(self) -> &'static str {
        CODECS[self as usize].3
    }

    /// Decompresses `stream`.
    pub fn decoder<'s>(self, stream: Box<dyn Read + 's>) -> Result<Box<dyn Read + 's>> {
        Ok(match self {
            Codec::None => stream,
            Codec::Deflate => Box::new(ZlibStreams(BufReader::new(stream), flate2::Decompress::new(true))),
            Codec::Gzip => Box::new(flate2::read::MultiGzDecoder::new(stream)),
            Codec::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(stream)),
            Codec::Zstd => Box::new(zstd::Decoder::new(stream)?),
            Codec::Snappy | Codec::Lz4 => Box::new(BlockDecoder::new(self, stream)),
        })
    }

    pub(crate) fn encoder(self) -> Result<Option<Box<dyn Encoder>>> {
        Ok(Some(match self {
            Codec::None => return Ok(None),
            Codec::Deflate => Box::new(flate2::write::ZlibEncoder::new(Vec::new(), Compression::default())),
            Codec::Gzip => Box::new(flate2::write::GzEncoder::new(Vec::new(), Compression::default())),
            Codec::Bzip2 => Box::new(bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::best())),
            Codec::Zstd => Box::new(zstd::Encoder::new(Vec::new(), 3)?),
            Codec::Snappy | Codec::Lz4 => Box::new(BlockEncoder { codec: self, ready: Vec::new() }),
        }))
    }
}

/// Compresses into a buffer.
pub(crate) trait Encoder: Write {
    /// What has come out so far.
    fn ready(&mut self) -> &mut Vec<u8>;
    /// Ends the stream.
    fn end(&mut self) -> io::Result<()>;
}

macro_rules! encoders {
    ($($type:ty: $end:ident),*) => {$(
        impl Encoder for $type {
            fn ready(&mut self) -> &mut Vec<u8> {
                self.get_mut()
            }

            fn end(&mut self) -> io::Result<()> {
                self.$end()
            }
        }
    )*};
}

encoders!(
    flate2::write::ZlibEncoder<Vec<u8>>: try_finish,
    flate2::write::GzEncoder<Vec<u8>>: try_finish,
    bzip2::write::BzEncoder<Vec<u8>>: try_finish,
    zstd::Encoder<'static, Vec<u8>>: do_finish
);

/// flate2 reads only the first of several zlib streams.
struct ZlibStreams<R>(R, flate2::Decompress);

impl<R: BufRead> Read for ZlibStreams<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let ZlibStreams(input, state) = self;
        loop {
            let (bytes, taken, given) = (input.fill_buf()?, state.total_in(), state.total_out());
            let at_end = bytes.is_empty();
            if out.is_empty() || (at_end && taken == 0) {
                return Ok(0);
            }
            let status = state.decompress(bytes, out, flate2::FlushDecompress::None)?;
            let length = (state.total_out() - given) as usize;
            input.consume((state.total_in() - taken) as usize);
            match status {
                flate2::Status::StreamEnd => state.reset(true),
                _ if at_end && length == 0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                _ => {}
            }
            if length > 0 {
                return Ok(length);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streams_may_follow_one_another_and_none_may_be_cut_short() {
        let text: Vec<u8> = (0..300_000u32).flat_map(|number| (number % 1000).to_le_bytes()).collect();
        for (codec, ..) in &CODECS[1..] {
            let mut encoder = codec.encoder().unwrap().unwrap();
            encoder.write_all(&text).and_then(|()| encoder.end()).unwrap();
            let (stream, mut out) = (encoder.ready().clone(), Vec::new());
            codec.decoder(Box::new(&stream.repeat(2)[..])).unwrap().read_to_end(&mut out).unwrap();
            assert!(out == text.repeat(2), "{codec:?}");
            for end in [2, stream.len() / 2, stream.len() - 1] {
                assert!(codec.decoder(Box::new(&stream[..end])).unwrap().read_to_end(&mut out).is_err(), "{codec:?}");
            }
        }
    }
}
