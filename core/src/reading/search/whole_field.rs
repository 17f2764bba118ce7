//! The bonus for a row that has a field which is the whole query, or nearly.

use super::matcher::SegmentContext;
use super::members::MemberReader;
use super::scorer::TermScorer;
use crate::Result;
use crate::reading::query::{Expansion, Fields, Reach};
use crate::storage::segment::hidden;

/// An equal field adds the highest score that the words can give. One that only starts with the query,
/// or is a typing error away, adds at most this share of that.
const NEARLY: f32 = 0.25;

fn closeness(sought: &Expansion, field: &[u8]) -> f32 {
    match sought {
        // Of two fields that start alike, the one with less left to type is the likelier.
        Expansion::Hidden(start, Reach::Longer) => {
            let typed = hidden::field_bytes(start.as_bytes()) as f32;
            NEARLY * (1.0 + typed / hidden::field_bytes(field) as f32) / 2.0
        }
        _ if sought.reach() == Reach::Same => 1.0,
        _ => NEARLY,
    }
}

/// The rows of a segment that have a bonus, ascending, each with its bonus. `scorer` has the whole
/// bonus as its ceiling.
pub(super) fn bonuses(context: SegmentContext<'_>, scorer: &TermScorer) -> Result<Vec<(u32, f64)>> {
    let (mut bonuses, mut reader) = (Vec::new(), MemberReader::new(context));
    let (weight, heaviest) = (|field| scorer.weight(field), scorer.heaviest_weight());
    for &id in &context.query.whole_field {
        for member in &context.members(id)?.terms {
            let closeness = closeness(&context.query.expansions[id], &member.text);
            reader.read(member, Fields::ALL, weight, |row, tf, _| {
                // A field counts by its weight, so an equal tag does not outrank an equal title.
                let share = closeness * (tf / heaviest).min(1.0);
                bonuses.push((row, scorer.close_at_ratio(share, 0.0)));
            })?;
        }
    }
    context.effort.spend(4 * bonuses.len())?;
    bonuses.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    bonuses.dedup_by_key(|bonus| bonus.0);
    Ok(bonuses)
}
