//! Each kernel, at each level that this processor has, against what it is said to do.

use std::array::from_fn;
use std::cell::Cell;

use fastrand::Rng;

use super::*;

thread_local! {
    pub(super) static HIGHEST_LEVEL: Cell<Level> = Cell::new(best_level());
}

fn at_each_level(check: impl Fn(&mut Rng)) {
    let levels = [
        Level::Portable,
        #[cfg(target_arch = "x86_64")]
        Level::Avx2,
        best_level(),
    ];
    for level in levels {
        HIGHEST_LEVEL.set(level);
        check(&mut Rng::with_seed(3));
    }
}

/// Set bits follow the values, as another block might.
fn padded(width: u8, values: &[u32]) -> Vec<u8> {
    let mut padded = Vec::new();
    pack(&mut padded, width, values, u64::from);
    padded.extend([0xFF; PADDING]);
    padded
}

fn values_of_width(random: &mut Rng, width: u8, count: usize) -> Vec<u32> {
    (0..count).map(|_| random.u32(..=u32::MAX.unbounded_shr(32 - u32::from(width)))).collect()
}

#[test]
fn what_was_packed_is_unpacked() {
    at_each_level(|random| {
        for (width, count) in (0..=32).flat_map(|width| [1, 7, 16, 77, BLOCK].map(|n| (width, n))) {
            let stored = values_of_width(random, width, count);
            let packed = Packed { padded: &padded(width, &stored), width, least: 1 };
            let values: Vec<u32> = stored.iter().map(|value| value.wrapping_add(1)).collect();
            let mut out = [0; _];
            unpack(&packed, count, &mut out);
            assert_eq!(out[..count], values);

            unpack_totals(&packed, 5, count, &mut out);
            let total =
                |end: usize| values[..=end].iter().fold(5, |sum: u32, &n| sum.wrapping_add(n));
            assert!(out[..count].iter().copied().eq((0..count).map(total)));

            let indexes: Vec<u32> = (9..9 + count as u32).rev().collect();
            gather(packed.padded, width, 9, &indexes, &mut out);
            assert!(out[..count].iter().eq(stored.iter().rev()));

            let weighed =
                |value: &u32| 0.3 + 1.7 * *value as i32 as f32 + 3.0 * *value as i32 as f32;
            let steps =
                [(Some(0.3), 1.7), (None, 3.0)].map(|(start, weight)| Weighing { start, weight });
            let mut sums = [f32::NAN; _];
            steps.into_iter().for_each(|step| weigh(&packed, step, count, &mut sums));
            assert!(sums[..count].iter().copied().eq(values.iter().map(weighed)));

            let slots = from_fn(|at| count.saturating_sub(at + 1) as u16);
            let hits = Hits { len: count, wanted: &slots, slots: &slots };
            steps.into_iter().for_each(|step| weigh_hits(&packed, step, &hits, &mut sums));
            assert!(sums[..count].iter().copied().eq(values.iter().rev().map(weighed)));
        }
    });
}

/// Looks for some rows that are `present`, some between them, and some far away.
fn check_finding(
    random: &mut Rng,
    present: &[u32],
    find: impl Fn(&mut Wanted<'_>) -> Option<usize>,
) {
    let (first, last) = (present[0], present[present.len() - 1]);
    let mut rows: Vec<u32> = (0..random.usize(1..=BLOCK))
        .map(|_| match (present[random.usize(..present.len())], random.u8(..8)) {
            (row, 0) => row - (1 << 16),
            (row, 1) => row + (1 << 16),
            (row, 2..5) => row,
            _ => random.u32(first - 20..last + 20),
        })
        .collect();
    rows.sort();
    rows.dedup();
    let (mut indexes, mut slots) = ([0; _], [0; _]);
    let wanted =
        &mut Wanted { rows: &rows, first_index: 7, indexes: &mut indexes, slots: &mut slots };
    let len = find(wanted).unwrap_or_else(|| {
        find_in_rows(&from_fn(|at| *present.get(at).unwrap_or(&u32::MAX)), wanted)
    });
    let expected =
        (7..).zip(&rows).filter_map(|(at, row)| Some((at, present.binary_search(row).ok()?)));
    assert_eq!(
        Vec::from_iter(Hits { len, wanted: &indexes, slots: &slots }.iter()),
        Vec::from_iter(expected)
    );
}

#[test]
fn rows_are_found_in_bitmaps() {
    at_each_level(|random| {
        for _ in 0..300 {
            let (span, first) = (random.u32(1..=1024), random.u32(1 << 20..1 << 30));
            let bits: Vec<u32> =
                (0..span).filter(|&bit| bit == 0 || random.u32(..span) < 120).take(BLOCK).collect();
            let bitmap =
                padded(1, &Vec::from_iter((0..span).map(|bit| bits.contains(&bit).into())));
            let (present, bytes) =
                (Vec::from_iter(bits.iter().map(|bit| first + bit)), span.div_ceil(8) as usize);
            let mut rows = [0; _];
            assert!(expand_bitmap(&bitmap, bytes, first, &mut rows) >= present.len());
            assert_eq!(rows[..present.len()], present);
            check_finding(random, &present, |wanted| {
                Some(find_in_bitmap(&bitmap, bytes, first, wanted))
            });
            check_finding(random, &present, |_| None);
        }
    });
}

#[test]
fn rows_are_found_in_gaps() {
    at_each_level(|random| {
        for round in 0..1000 {
            let mut gaps = values_of_width(random, round as u8 % 11, BLOCK);
            // One long gap makes all of them wide, and may take the span just past 16 bits.
            let rest = (1u32 << 16).saturating_sub(gaps.iter().sum::<u32>() + 130);
            gaps[random.usize(..BLOCK)] +=
                [0, random.u32(..=rest), rest + random.u32(..9)][round % 3];
            gaps[0] = 0;
            let (width, first) = (
                width_of(gaps.iter().fold(0, |all, &gap| all | u64::from(gap))),
                random.u32(1 << 20..1 << 30),
            );
            let present: Vec<u32> =
                (0..BLOCK).map(|at| first + at as u32 + gaps[..=at].iter().sum::<u32>()).collect();
            let gaps = padded(width, &gaps);
            check_finding(random, &present, |wanted| {
                find_in_gaps(&gaps, width, first, present[BLOCK - 1], wanted)
            });
        }
    });
}

#[test]
fn the_entries_that_pass_are_kept() {
    at_each_level(|random| {
        for count in 0..=BLOCK {
            let all: BlockArray<f32> = from_fn(|_| random.u8(..6).into());
            let expected: Vec<u32> =
                (0..count as u32).filter(|&row| all[row as usize] >= 3.0).collect();
            let kept_values = || expected.iter().map(|&row| all[row as usize]);
            let fresh = || -> (BlockArray<u32>, BlockArray<f32>) {
                (from_fn(|at| at as u32), from_fn(|at| 5.0 + at as f32 / 200.0))
            };
            let kept_norms: Vec<f32> =
                expected.iter().map(|&row| fresh().1[row as usize]).collect();

            let ((mut rows, mut norms), mut scores) = (fresh(), all.map(f64::from));
            let kept = keep_at_least(3.0, count, (&mut rows, &mut norms, &mut scores));
            assert_eq!((&rows[..kept], &norms[..kept]), (&expected[..], &kept_norms[..]));
            assert!(scores[..kept].iter().copied().eq(kept_values().map(f64::from)));

            let ((mut rows, mut norms), mut tfs) = (fresh(), all);
            let kept = keep_within_ratio(2.0, count, (&mut rows, &mut norms, &mut tfs));
            assert_eq!((&rows[..kept], &norms[..kept]), (&expected[..], &kept_norms[..]));
            assert!(tfs[..kept].iter().copied().eq(kept_values()));
        }
    });
}

#[test]
fn the_positions_of_hits_are_listed() {
    at_each_level(|random| {
        for width in 1..=32 {
            let (mut end, form_bits) = (103, random.u8(..=width));
            let ends = from_fn(|_| {
                end += [0, 1, 1, 2, 8, 9, 30][random.usize(..7)];
                end
            });
            let places = values_of_width(random, width, end as usize - 100);
            let packed = Packed { padded: &padded(width, &places), width, least: 0 };
            let runs =
                PlaceRuns { places: packed, form_bits, start: 103, ends: &ends, origin: 100 };
            let (wanted, slots) = (from_fn(|at| at as u16), from_fn(|at| 2 * at as u16));
            let (hits, tags) =
                (Hits { len: 64, wanted: &wanted, slots: &slots }, values_of_width(random, 32, 64));
            let mut expected = Vec::new();
            for (at, slot) in hits.iter() {
                let own = if slot == 0 { 103 } else { ends[slot - 1] }..ends[slot];
                let position =
                    |index: u32| places[index as usize - 100].unbounded_shr(form_bits.into());
                expected.extend(own.map(|index| position(index).wrapping_add(tags[at])));
            }
            let mut out = vec![0; places.len() + SLACK];
            let listed = list_positions(&runs, &hits, &tags, &mut out);
            assert_eq!(out[..listed], expected);
        }
    });
}

#[test]
fn common_values_are_found() {
    at_each_level(|random| {
        for _ in 0..300 {
            let [values, others] = [random.u32(1..9), random.u32(1..9)].map(|rarity| {
                Vec::from_iter((0..random.u32(..300)).filter(|_| random.u32(..rarity) == 0))
            });
            let mut out = vec![0; values.len() + others.len() + SLACK];
            let kept = intersect(&values, &others, &mut out);
            assert!(out[..kept].iter().eq(values.iter().filter(|value| others.contains(value))));
        }
    });
}
