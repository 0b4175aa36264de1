//! Hadoop's framing of Snappy and LZ4. A block is its plain length, and then chunks that each follow their own length.

use std::io::{self, BufRead, BufReader, Read, Write};

use super::{Codec, Encoder};

/// Hadoop's readers have buffers of 256 KiB.
const CHUNK_BYTES: usize = 128 << 10;
const MAX_CHUNK: usize = 64 << 20;

pub(super) struct BlockEncoder {
    pub codec: Codec,
    pub ready: Vec<u8>,
}

impl Write for BlockEncoder {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(CHUNK_BYTES)];
        let chunk = match self.codec {
            Codec::Snappy => snap::raw::Encoder::new().compress_vec(bytes)?,
            _ => lz4_flex::block::compress(bytes),
        };
        self.ready.extend([bytes.len() as u32, chunk.len() as u32].map(u32::to_be_bytes).as_flattened());
        self.ready.extend_from_slice(&chunk);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Encoder for BlockEncoder {
    fn ready(&mut self) -> &mut Vec<u8> {
        &mut self.ready
    }

    fn end(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct BlockDecoder<R> {
    codec: Codec,
    stream: BufReader<R>,
    /// What the block has still to give.
    owed: usize,
    chunk: Vec<u8>,
    plain: io::Cursor<Vec<u8>>,
}

impl<R: Read> BlockDecoder<R> {
    pub fn new(codec: Codec, stream: R) -> Self {
        BlockDecoder {
            codec,
            stream: BufReader::with_capacity(256, stream),
            owed: 0,
            chunk: Vec::new(),
            plain: Default::default(),
        }
    }

    fn length(&mut self) -> io::Result<usize> {
        let mut bytes = [0; 4];
        self.stream.read_exact(&mut bytes).map(|()| u32::from_be_bytes(bytes) as usize)
    }

    fn next_chunk(&mut self) -> io::Result<()> {
        let foreign = || io::Error::other("it is damaged, or is not in Hadoop's framing");
        let length = Some(self.length()?).filter(|&length| length <= MAX_CHUNK).ok_or_else(foreign)?;
        self.chunk.resize(length, 0);
        self.stream.read_exact(&mut self.chunk)?;
        self.plain.set_position(0);
        let plain = self.plain.get_mut();
        // Neither format grows by more than this.
        plain.resize(self.owed.min(MAX_CHUNK).min(length * 256), 0);
        let length = match self.codec {
            Codec::Snappy => snap::raw::Decoder::new().decompress(&self.chunk, plain).ok(),
            _ => lz4_flex::block::decompress_into(&self.chunk, plain).ok(),
        };
        plain.truncate(length.ok_or_else(foreign)?);
        self.owed -= plain.len();
        Ok(())
    }
}

impl<R: Read> Read for BlockDecoder<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.plain.fill_buf()?.is_empty() {
            match self.owed {
                0 if self.stream.fill_buf()?.is_empty() => break,
                0 => self.owed = self.length()?,
                _ => self.next_chunk()?,
            }
        }
        self.plain.read(out)
    }
}
