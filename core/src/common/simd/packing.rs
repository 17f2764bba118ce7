//! Bit-packing: integers of one width, back to back from the lowest bit of the first byte up. These
//! are the scalar routines; the kernels unpack the same layout many values at a time.

/// How many readable bytes follow every chunk in memory, so that decoders can load whole words and
/// vectors without testing for the end.
pub(crate) const PADDING: usize = 128;

/// The bits needed for values up to `max`.
pub(crate) fn width_of(max: u64) -> u8 {
    (u64::BITS - max.leading_zeros()) as u8
}

/// The value at `index` among those packed at the start of `padded`, for widths up to 57. It is 0
/// if the eight bytes that hold it are not all within `padded`.
#[inline]
pub(crate) fn get_packed(padded: &[u8], width: u8, index: usize) -> u64 {
    let bit = index * usize::from(width);
    let word = padded.get(bit / 8..bit / 8 + 8).map_or([0; 8], |b| b.try_into().unwrap_or([0; 8]));
    u64::from_le_bytes(word) >> (bit % 8) & !(u64::MAX << width)
}

/// Appends each of `values` as its `number`, which fits `width` bits, padded to a whole byte.
#[inline]
pub(crate) fn pack<T: Copy>(out: &mut Vec<u8>, width: u8, values: &[T], number: impl Fn(T) -> u64) {
    if width == 0 {
        return;
    }
    // Four narrow values are packed as one, and eight end at a whole byte.
    let (most, rest) = values.split_at(if width <= 16 { values.len() / 8 * 8 } else { 0 });
    if !most.is_empty() {
        let joined = |four: &[T; 4]| four.iter().rfold(0, |all, &own| all << width | number(own));
        pack_each(out, 4 * width, most.as_chunks().0.iter().map(joined));
    }
    pack_each(out, width, rest.iter().map(|&value| number(value)));
}

#[inline]
fn pack_each(out: &mut Vec<u8>, width: u8, values: impl Iterator<Item = u64>) {
    let (mut pending, mut bits) = (0u64, 0u32);
    for value in values {
        pending |= value << bits;
        bits += u32::from(width);
        if bits >= 64 {
            out.extend_from_slice(&pending.to_le_bytes());
            bits -= 64;
            pending = value.unbounded_shr(u32::from(width) - bits);
        }
    }
    let end = out.len() + bits.div_ceil(8) as usize;
    out.extend_from_slice(&pending.to_le_bytes());
    out.truncate(end);
}
