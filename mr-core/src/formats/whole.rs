//! Compression of many short streams. Setting zlib up costs more than a record does, so its state is kept.

use std::io::Read;

use anyhow::ensure;
use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress, Status};

use super::MAX_BYTES;
use crate::{Codec, Result};

pub(super) struct Packer(Codec, Compress);

impl Packer {
    pub fn new(codec: Codec) -> Packer {
        Packer(codec, Compress::new(Compression::default(), true))
    }

    /// Makes `out` one whole stream of `bytes`.
    pub fn pack(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Result {
        out.clear();
        if self.0 == Codec::Deflate {
            out.reserve(bytes.len() + bytes.len() / 8 + 128);
            self.1.reset();
            ensure!(
                self.1.compress_vec(bytes, out, FlushCompress::Finish)? == Status::StreamEnd,
                "zlib needs more room"
            );
        } else if let Some(mut encoder) = self.0.encoder()? {
            encoder.write_all(bytes).and_then(|()| encoder.end())?;
            std::mem::swap(out, encoder.ready());
            // Hadoop's reader of framed streams needs at least a length.
            out.resize(out.len().max(4), 0);
        }
        Ok(())
    }
}

pub(super) struct Unpacker(Codec, Decompress);

impl Unpacker {
    pub fn new(codec: Codec) -> Unpacker {
        Unpacker(codec, Decompress::new(true))
    }

    /// Makes `out` what the stream `bytes` holds.
    pub fn unpack(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Result {
        out.clear();
        if self.0 == Codec::Deflate {
            self.1.reset(true);
            while out.len() <= MAX_BYTES {
                out.reserve(bytes.len().max(256));
                let (rest, before) = (&bytes[self.1.total_in() as usize..], out.len());
                if self.1.decompress_vec(rest, out, FlushDecompress::None)? == Status::StreamEnd {
                    break;
                }
                ensure!(out.len() > before, "a compressed value is cut short");
            }
        } else {
            self.0.decoder(Box::new(bytes))?.take(MAX_BYTES as u64 + 1).read_to_end(out)?;
        }
        ensure!(out.len() <= MAX_BYTES, "a value or block is over the limit of 1 GiB");
        Ok(())
    }
}
