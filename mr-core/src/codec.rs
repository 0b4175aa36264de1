//! Compression, which a file's extension names.

use std::io::Read;

use anyhow::bail;
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use crate::config::{COMPRESS, COMPRESS_CODEC};
use crate::{Config, Result};

/// How a file is compressed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Codec {
    /// It is not.
    None,
    /// By gzip, in any number of members.
    Gzip,
}

impl Codec {
    /// The codec of the file `name`. One that is not supported is refused, lest its bytes be taken for text.
    pub(crate) fn of_file(name: &str) -> Result<Codec> {
        match name.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).as_deref() {
            Some("gz" | "gzip") => Ok(Codec::Gzip),
            Some(
                other @ ("bz2" | "zst" | "deflate" | "snappy" | "lz4" | "lzo" | "xz" | "zip" | "7z" | "tgz" | "tar"),
            ) => {
                bail!(".{other} files are not supported; gzip (.gz) is")
            }
            Some(other @ ("parquet" | "orc" | "avro" | "seq" | "xls" | "xlsx")) => bail!(".{other} files are not text"),
            _ => Ok(Codec::None),
        }
    }

    /// The codec that the configuration asks for output to have.
    pub fn of_output(config: &Config) -> Result<Codec> {
        if !config.get(COMPRESS).is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(Codec::None);
        }
        Codec::named(&config.get(COMPRESS_CODEC).unwrap_or("org.apache.hadoop.io.compress.DefaultCodec".into()))
    }

    /// The codec with this name, or this Hadoop class name.
    pub fn named(name: &str) -> Result<Codec> {
        match &*name.to_ascii_lowercase() {
            "none" => Ok(Codec::None),
            "gzip" | "gz" | "org.apache.hadoop.io.compress.gzipcodec" => Ok(Codec::Gzip),
            _ => bail!("the codec {name} is not supported; gzip and none are"),
        }
    }

    /// What [`named`](Self::named) takes.
    pub fn name(self) -> &'static str {
        match self {
            Codec::None => "none",
            Codec::Gzip => "gzip",
        }
    }

    /// What the names of its files end in.
    pub fn extension(self) -> &'static str {
        match self {
            Codec::None => "",
            Codec::Gzip => ".gz",
        }
    }

    pub(crate) fn decoder<'s>(self, stream: Box<dyn Read + 's>) -> Box<dyn Read + 's> {
        match self {
            Codec::None => stream,
            Codec::Gzip => Box::new(MultiGzDecoder::new(stream)),
        }
    }
}
