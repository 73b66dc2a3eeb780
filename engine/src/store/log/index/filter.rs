//! A Bloom filter of fixed size, which spares nearly every new stream a read of the index.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// 16 MiB: about 1% false positives at ten million streams.
const WORD_BITS: u32 = if cfg!(test) { 6 } else { 21 };

/// All of a hash's bits are in one word, so a probe is one cache miss. The word is chosen by the
/// hash's top bits, so adding a sorted run goes through memory in order.
pub struct Filter(Box<[AtomicU64]>);

impl Filter {
    /// Past this many hashes, a filter rules out too little to be worth building.
    pub const USEFUL_HASHES: u64 = 64 << WORD_BITS;

    pub fn new() -> Self {
        Self((0..1 << WORD_BITS).map(|_| AtomicU64::new(0)).collect())
    }

    /// One thread at a time may add. Others may rely on it once a lock has passed between them.
    pub fn add(&self, hash: u64) {
        let (word, bits) = self.locate(hash);
        word.store(word.load(Relaxed) | bits, Relaxed);
    }

    pub fn may_hold(&self, hash: u64) -> bool {
        let (word, bits) = self.locate(hash);
        word.load(Relaxed) & bits == bits
    }

    fn locate(&self, hash: u64) -> (&AtomicU64, u64) {
        let bits = (0..5).fold(0, |bits, probe| bits | 1 << (hash >> (6 * probe) & 63));
        (&self.0[(hash >> (64 - WORD_BITS)) as usize], bits)
    }
}
