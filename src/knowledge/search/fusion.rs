//! Letting ranked lists agree. A list is only chunks in order, so it may come from any way of searching.
//!
//! This is reciprocal rank fusion, from Cormack, Clarke and Büttcher (2009).

use super::rank::Ranked;
use crate::knowledge::store::ChunkId;

/// A list has found its first few hits, as far as they score this share of its best.
const FOUND_HITS: usize = 8;
const FOUND_SHARE: f64 = 0.4;
/// The paper's constant. With it, the last place in two lists counts for more than the first place in one.
const DAMPING: f64 = 60.0;

/// What a list has found, best first.
pub fn found(ranked: &[Ranked]) -> Vec<ChunkId> {
    let least = ranked.first().map_or(0.0, |best| FOUND_SHARE * best.score);
    ranked.iter().take(FOUND_HITS).take_while(|hit| hit.score >= least).map(|hit| hit.chunk.id).collect()
}

/// Moves to the front those of its finds that several `lists` hold. The list of `ranked` itself is one of them.
pub fn fuse(ranked: &mut [Ranked], lists: &[Vec<ChunkId>]) {
    let places = |id: ChunkId| lists.iter().filter_map(move |list| list.iter().position(|found| *found == id));
    let votes = |hit: &Ranked| places(hit.chunk.id).map(|place| 1.0 / (DAMPING + place as f64)).sum::<f64>();
    let count = found(ranked).len();
    ranked[..count].iter_mut().for_each(|hit| hit.is_agreed = places(hit.chunk.id).count() > 1);
    ranked[..count].sort_by(|a, b| votes(b).total_cmp(&votes(a)));
}
