//! Finding bytes in short texts, 64 at a time. `memchr` restarts for every match, which costs too much when matches are
//! a few bytes apart.

use wide::u8x16;

/// Bit `n` tells whether `bytes[start + n]` matches. Bits past the end are clear.
#[inline(always)]
fn mask(bytes: &[u8], start: usize, matches: impl Fn(u8x16) -> u8x16) -> u64 {
    let lane = |chunk: &[u8; 16]| u64::from(matches(u8x16::from_array(*chunk)).to_bitmask());
    let length = (bytes.len() - start).min(64);
    let (chunks, tail) = bytes[start..start + length].as_chunks::<16>();
    let mut bits = 0;
    for (index, chunk) in chunks.iter().enumerate() {
        bits |= lane(chunk) << (16 * index);
    }
    if !tail.is_empty() {
        let tail_bits = match bytes.last_chunk() {
            Some(overlapping) => lane(overlapping) >> (16 - tail.len()),
            None => {
                let mut padded = [0; 16];
                padded[..tail.len()].copy_from_slice(tail);
                lane(&padded) & ((1 << tail.len()) - 1)
            }
        };
        bits |= tail_bits << (16 * chunks.len());
    }
    bits
}

/// Walks the set bits of the masks that `load` gives for each 64 bytes.
struct Bits<F> {
    load: F,
    length: usize,
    next_start: usize,
    bits: u64,
}

impl<F: FnMut(usize) -> u64> Iterator for Bits<F> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.bits == 0 {
            if self.next_start >= self.length {
                return None;
            }
            self.bits = (self.load)(self.next_start);
            self.next_start += 64;
        }
        let position = self.next_start - 64 + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some(position)
    }
}

/// Where `bytes` holds any of `wanted`. It is faster than `memchr` where they are a few bytes apart.
///
/// ```
/// assert!(mr_core::positions(b"a,b;c", *b",;").eq([1, 3]));
/// ```
#[inline(always)]
pub fn positions<const N: usize>(bytes: &[u8], wanted: [u8; N]) -> impl Iterator<Item = usize> {
    let load = move |start: usize| mask(bytes, start, |chunk| any_of(chunk, wanted));
    Bits { load, length: bytes.len(), next_start: 0, bits: 0 }
}

#[inline(always)]
fn any_of<const N: usize>(chunk: u8x16, wanted: [u8; N]) -> u8x16 {
    wanted.iter().fold(u8x16::splat(0), |found, &byte| found | chunk.simd_eq(u8x16::splat(byte)))
}

/// The words of `text`, split on ASCII white space as Hadoop's word count splits them.
///
/// ```
/// assert!(mr_core::words(b" to\tbe ").eq([b"to", b"be"]));
/// ```
#[inline(always)]
pub fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut in_word = 0;
    let load = move |start: usize| {
        let inside = u64::MAX >> (64 - (text.len() - start).min(64));
        let letters = !mask(text, start, |chunk| any_of(chunk, *b" \t\n\r\x0c")) & inside;
        letters ^ (letters << 1 | std::mem::replace(&mut in_word, letters >> 63))
    };
    Words { text, edges: Bits { load, length: text.len(), next_start: 0, bits: 0 } }
}

struct Words<'t, F> {
    text: &'t [u8],
    edges: Bits<F>,
}

impl<'t, F: FnMut(usize) -> u64> Iterator for Words<'t, F> {
    type Item = &'t [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'t [u8]> {
        Some(&self.text[self.edges.next()?..self.edges.next().unwrap_or(self.text.len())])
    }
}

/// Asks for the memory at `address` to be brought into cache. Scattering and combining run a third faster for it.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch neither faults nor changes memory, whatever its address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
}

/// The first eight bytes as a little-endian number, padded with zeros, without a call to `memcpy`.
#[inline(always)]
pub(crate) fn first_eight(bytes: &[u8]) -> u64 {
    let length = bytes.len();
    if let Some(eight) = bytes.first_chunk() {
        u64::from_le_bytes(*eight)
    } else if let (Some(head), Some(tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u64::from(u32::from_le_bytes(*head)) | u64::from(u32::from_le_bytes(*tail)) << (8 * (length - 4))
    } else if length > 0 {
        let at = |index: usize| u64::from(bytes[index]) << (8 * index);
        at(0) | at(length / 2) | at(length - 1)
    } else {
        0
    }
}

/// The first sixteen bytes, padded with zeros, as a number that is ordered as they are.
#[inline(always)]
pub(crate) fn first_sixteen(bytes: &[u8]) -> u128 {
    (u128::from(first_eight(bytes)) | u128::from(first_eight(bytes.get(8..).unwrap_or_default())) << 64).swap_bytes()
}

/// As the slice method, without a call to `memcmp` for the short prefixes that most keys have.
#[inline(always)]
pub(crate) fn starts_with(bytes: &[u8], prefix: &[u8]) -> bool {
    let Some(bytes) = bytes.get(..prefix.len()) else { return false };
    match prefix.len() {
        ..8 => first_eight(bytes) == first_eight(prefix),
        8..=16 => (bytes.first_chunk::<8>() == prefix.first_chunk()) & (bytes.last_chunk::<8>() == prefix.last_chunk()),
        _ => bytes == prefix,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_plain_loops_at_every_length() {
        let mut rng = fastrand::Rng::with_seed(1);
        for length in (0..200).cycle().take(4000) {
            let text: Vec<u8> = (0..length).map(|_| rng.choice(*b"aaab\0\xff \t\x0b\x0c").unwrap()).collect();
            assert!(words(&text).eq(text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())));
            assert!(positions(&text, [0, b'b']).eq((0..length).filter(|&at| matches!(text[at], 0 | b'b'))));
            let other: Vec<u8> =
                text.iter().take(length % 20).map(|&byte| byte ^ u8::from(rng.u8(..16) == 0)).collect();
            assert_eq!(starts_with(&text, &other), text.starts_with(&other));
            let padded: Vec<u8> = text.iter().copied().chain([0; 8]).take(8).collect();
            assert_eq!(first_eight(&text).to_le_bytes()[..], padded);
        }
    }
}
