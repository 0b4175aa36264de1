//! The distinct numbers of one person, within a bound on memory.

use std::ops::Range;

#[derive(Default)]
pub struct Numbers {
    text: Vec<u8>,
    spans: Vec<Range<usize>>,
}

impl Numbers {
    #[inline]
    pub fn clear(&mut self) {
        self.text.clear();
        self.spans.clear();
    }

    #[inline]
    pub fn push(&mut self, number: &[u8]) {
        self.spans.push(self.text.len()..self.text.len() + number.len());
        self.text.extend_from_slice(number);
    }

    /// The bytes that it holds.
    #[inline]
    pub fn size(&self) -> usize {
        self.text.len() + size_of_val(&self.spans[..])
    }

    /// Sorts the numbers, drops repeats, and returns how many are left.
    #[inline]
    pub fn settle(&mut self) -> usize {
        let text = &self.text;
        self.spans.sort_unstable_by_key(|span| &text[span.clone()]);
        self.spans.dedup_by_key(|span| &text[span.clone()]);
        self.spans.len()
    }

    /// Frees the room of the repeats that `settle` dropped.
    pub fn compact(&mut self) {
        let all = std::mem::take(self);
        all.spans.into_iter().for_each(|span| self.push(&all.text[span]));
    }

    /// Makes `line` the numbers, with spaces between.
    #[inline]
    pub fn join(&self, line: &mut Vec<u8>) {
        line.clear();
        for span in &self.spans {
            line.extend_from_slice(&self.text[span.clone()]);
            line.push(b' ');
        }
        line.pop();
    }
}
