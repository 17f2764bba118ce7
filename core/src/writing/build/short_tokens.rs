//! A hash table from tokens under 16 bytes to their terms and forms. It is written by hand so that
//! its slots can be prefetched: their cache misses would otherwise be most of a build's time.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use wide::i8x16;

use super::TOKENS_AT_ONCE;
use super::vocabulary::TermForm;
use crate::Result;
use crate::common::effort::Effort;
use crate::common::simd;
use crate::text::analysis::Token;

pub(super) const SHORT: usize = 16;
const EMPTY: u128 = 0;
/// By a token's length: the bytes of its key that are text, and the others.
const KEY_PARTS: [(u128, u128); SHORT + 1] = {
    let (mut parts, mut length) = ([(0, u128::MAX); SHORT + 1], 0);
    while length < SHORT {
        parts[length] = (!(u128::MAX << (8 * length)), (length as u128 + 1) << 120);
        length += 1;
    }
    parts
};
/// A growing table is initialised this many slots at a time, so that it can be interrupted.
const SLOTS_AT_ONCE: usize = 1 << 16;

/// A token packed into 16 bytes, and the hash of those. The bytes are the token with its ASCII
/// letters in lower case, then zeros, and last its length plus one. All longer tokens share one
/// key, which is never in the table.
#[derive(Debug, Clone, Copy)]
pub(super) struct ShortKey(u128, usize);

pub(super) struct ShortTokens {
    /// A power of two, at most half in use, probed linearly.
    slots: Vec<(u128, TermForm)>,
    used: usize,
    hasher: RandomState,
}

impl Default for ShortTokens {
    fn default() -> Self {
        Self {
            slots: vec![Default::default(); 4 * TOKENS_AT_ONCE],
            used: 0,
            hasher: RandomState::default(),
        }
    }
}

impl ShortTokens {
    /// The memory in use. A large table that is about to grow counts double, so that the builder
    /// becomes full before it has to allocate the larger one.
    pub fn bytes(&self) -> usize {
        let bytes = size_of_val(&self.slots[..]);
        let is_crowded = self.used > self.slots.len() / 64 * 31;
        if is_crowded && self.slots.len() > SLOTS_AT_ONCE { 2 * bytes } else { bytes }
    }

    /// The key of a token of `text`. It also prefetches the key's slot.
    #[inline]
    pub fn key(&self, text: &[u8], token: &Token) -> ShortKey {
        let length = token.end - token.start;
        let bytes = text[token.start..].first_chunk().copied().unwrap_or_else(|| {
            let mut bytes = [0; SHORT];
            bytes[..text.len() - token.start].copy_from_slice(&text[token.start..]);
            bytes
        });
        let (bytes, splat) = (bytemuck::cast::<_, i8x16>(bytes), |byte| i8x16::splat(byte as i8));
        let is_capital = bytes.simd_gt(splat(b'A' - 1)) & splat(b'Z' + 1).simd_gt(bytes);
        let bytes = bytemuck::cast(bytes | is_capital & splat(b'a' - b'A'));
        let (text_mask, rest) = KEY_PARTS[length.min(SHORT)];
        let key = self.hashed(u128::from_le_bytes(bytes) & text_mask | rest);
        simd::prefetch(self.slots.get(key.1 & (self.slots.len() - 1)));
        key
    }

    #[inline]
    pub fn get(&self, key: ShortKey) -> Option<TermForm> {
        let (found, term_form) = self.slots[self.slot_of(key)];
        (found != EMPTY).then_some(term_form)
    }

    /// Adds a key that is not in the table. [`ShortTokens::make_room`] must have allowed for it.
    pub fn insert(&mut self, key: ShortKey, term_form: TermForm) {
        debug_assert!(2 * self.used < self.slots.len(), "at most half of the slots are used");
        let slot = self.slot_of(key);
        self.slots[slot] = (key.0, term_form);
        self.used += 1;
    }

    /// Doubles the table if `tokens` more keys could fill more than half of it.
    #[inline]
    pub fn make_room(&mut self, tokens: usize, effort: &Effort<'_>) -> Result<()> {
        if 2 * (self.used + tokens) <= self.slots.len() { Ok(()) } else { self.grow(effort) }
    }

    #[cold]
    fn grow(&mut self, effort: &Effort<'_>) -> Result<()> {
        let size = 2 * self.slots.len();
        let smaller = std::mem::replace(&mut self.slots, Vec::with_capacity(size));
        while self.slots.len() < size {
            self.slots.resize(size.min(self.slots.len() + SLOTS_AT_ONCE), Default::default());
            effort.spend(size.min(SLOTS_AT_ONCE))?;
        }
        for entry in smaller.into_iter().filter(|entry| entry.0 != EMPTY) {
            let slot = self.slot_of(self.hashed(entry.0));
            self.slots[slot] = entry;
            effort.spend(2)?;
        }
        Ok(())
    }

    #[inline]
    fn hashed(&self, packed: u128) -> ShortKey {
        ShortKey(packed, self.hasher.hash_one(packed) as usize)
    }

    /// The slot that has the key, or the empty one where it belongs.
    #[inline]
    fn slot_of(&self, ShortKey(packed, mut slot): ShortKey) -> usize {
        loop {
            slot &= self.slots.len() - 1;
            if self.slots[slot].0 == packed || self.slots[slot].0 == EMPTY {
                return slot;
            }
            slot += 1;
        }
    }
}
