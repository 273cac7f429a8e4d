//! Parquet's two encodings of small integers, on the `bitpacking` crate's kernels. The `parquet`
//! crate packs one value at a time, which takes several times as long.

use bitpacking::{BitPacker, BitPacker1x};
use multiversion::multiversion;

use crate::kernels::only;

/// How many values are packed at one width.
pub(super) const MINIBLOCK: usize = BitPacker1x::BLOCK_LEN;

/// How many deltas share a minimum.
const BLOCK: usize = 4 * MINIBLOCK;

/// The most bit-packed miniblocks under one header, which is then one byte.
const LONGEST_RUN: usize = 15;

/// DELTA_BINARY_PACKED, for values that are less than 2³¹ apart, given as offsets from `base`.
#[multiversion(targets = "simd")]
pub(super) fn deltas(base: i64, offsets: &[u32], out: &mut Vec<u8>) {
    for number in [BLOCK, BLOCK / MINIBLOCK, offsets.len()] {
        varint(number as u64, out);
    }
    zigzag(base + offsets.first().map_or(0, |&first| i64::from(first)), out);
    for (before, after) in offsets.chunks(BLOCK).zip(offsets.get(1..).unwrap_or(&[]).chunks(BLOCK))
    {
        let mut block = [0; BLOCK];
        let deltas = &mut block[..after.len()];
        for ((delta, before), after) in deltas.iter_mut().zip(before).zip(after) {
            *delta = after.wrapping_sub(*before);
        }
        let least = deltas.iter().fold(i32::MAX, |least, delta| least.min(delta.cast_signed()));
        deltas.iter_mut().for_each(|delta| *delta = delta.wrapping_sub(least.cast_unsigned()));
        let (miniblocks, _) = block.as_chunks::<MINIBLOCK>();
        let widths: [u8; 4] = std::array::from_fn(|at| BitPacker1x.num_bits(&miniblocks[at]));
        zigzag(least.into(), out);
        out.extend(widths);
        miniblocks.iter().zip(widths).for_each(|(values, width)| pack(values, width, out));
    }
}

/// The RLE and bit-packing hybrid, for `values` of `width` bits.
pub(super) fn hybrid(mut values: &[u32], width: u8, out: &mut Vec<u8>) {
    while let Some(&first) = values.first() {
        let miniblocks = values.chunks(MINIBLOCK);
        let same = miniblocks.clone().take_while(|values| only(values) == Some(first));
        let mut taken: usize = same.map(<[_]>::len).sum();
        if taken > 0 {
            run(first, taken, width, out);
        } else {
            let mixed = miniblocks.take(LONGEST_RUN).take_while(|values| only(values).is_none());
            taken = mixed.map(<[_]>::len).sum();
            varint((taken.div_ceil(8) << 1 | 1) as u64, out);
            let end = out.len() + taken.div_ceil(8) * usize::from(width);
            let (whole, rest) = values[..taken].as_chunks();
            whole.iter().for_each(|values| pack(values, width, out));
            if !rest.is_empty() {
                pack(&std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)), width, out);
                out.truncate(end);
            }
        }
        values = &values[taken..];
    }
}

/// `count` of one value, in the hybrid.
pub(super) fn run(value: u32, count: usize, width: u8, out: &mut Vec<u8>) {
    varint((count as u64) << 1, out);
    out.extend(&value.to_le_bytes()[..width.div_ceil(8).into()]);
}

fn pack(values: &[u32; MINIBLOCK], width: u8, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 4 * MINIBLOCK]);
    let length = BitPacker1x.compress(values, &mut out[start..], width);
    out.truncate(start + length);
    if cfg!(target_endian = "big") {
        out[start..].chunks_mut(4).for_each(<[u8]>::reverse);
    }
}

fn zigzag(number: i64, out: &mut Vec<u8>) {
    varint(((number << 1) ^ (number >> 63)).cast_unsigned(), out);
}

fn varint(mut number: u64, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
