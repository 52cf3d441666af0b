//! A k-d tree (Bentley, 1975), which also puts its points in an order from coarse to fine.
//!
//! Every cut leaves a power of two of the points on its low side, down to single points. So the points
//! in every 2ᵏ-th slot are spread evenly over the data. The order takes them by falling k, which is
//! nearly the maximin order that suits Vecchia's approximation (Guinness, 2018). The first slot of any
//! node is the earliest in it, so a search among early points can skip whole nodes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use faer::MatRef;
use pulp::{Arch, Simd, WithSimd};

use super::Nearest;
use crate::error::check_vectors;
use crate::row_major::RowMajor;
use crate::{LinalgError, Threads, work};

/// The points in a leaf, whose distances are taken side by side.
const LEAF: usize = 32;

/// A search visits this many leaves, and one more for each neighbour that is wanted. In many dimensions
/// an exact search would visit nearly all of them, and the last few neighbours matter little.
const LEAST_LEAVES: usize = 64;

/// About the multiply-adds that sorting one point into the tree is worth.
const WORK_A_POINT: usize = 1000;

/// Finds the nearest of many points, in about O(log n) time for each search.
///
/// A search is exact in a few dimensions. In many, it returns the nearest among the few thousand
/// points that it has time for.
///
/// ```
/// use gp_linalg::{KdTree, faer::mat};
///
/// let tree = KdTree::new(mat![[0.0, 0.0], [5.0, 5.0], [1.0, 0.0]].as_ref())?;
/// assert_eq!(tree.nearest(&[0.9, 0.1], 2), [2, 0]);
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
#[derive(Clone, Debug)]
pub struct KdTree {
    dimensions: usize,
    /// The row in each slot.
    rows: Vec<usize>,
    /// Leaf after leaf, one coordinate of all its points at a time.
    lanes: Vec<[f64; LEAF]>,
    /// For each height from the leaves up, node after node, the range of each coordinate.
    boxes: Vec<Vec<[f64; 2]>>,
}

/// A slot's place in the order: its level, and then itself.
type Rank = (Reverse<u32>, usize);

fn rank(slot: usize) -> Rank {
    (Reverse(slot.trailing_zeros()), slot)
}

/// It comes after every slot's.
const LAST: Rank = (Reverse(0), usize::MAX);

impl KdTree {
    /// A tree of the rows of `coordinates`, in O(n log n) time.
    pub fn new(coordinates: MatRef<'_, f64>) -> Result<Self, LinalgError> {
        let (n, dimensions) = coordinates.shape();
        check_vectors("a coordinate", n, coordinates)?;
        let points = RowMajor::copy_of(coordinates)?;
        let mut slots: Vec<(f64, usize)> = (0..n).map(|row| (0.0, row)).collect();
        sort_into_cells(&points, &mut slots, Threads::all());
        let rows: Vec<usize> = slots.iter().map(|&(_, row)| row).collect();

        let mut lanes = Vec::with_capacity(n.div_ceil(LEAF) * dimensions);
        for leaf in rows.chunks(LEAF) {
            let point = |i: usize| points.row(leaf[i.min(leaf.len() - 1)]);
            lanes.extend((0..dimensions).map(|k| std::array::from_fn(|i| point(i)[k])));
        }
        let mut boxes = vec![lanes.iter().map(|lane| range(lane.iter().copied())).collect()];
        while LEAF << (boxes.len() - 1) < n {
            let below: &Vec<_> = &boxes[boxes.len() - 1];
            boxes.push(enclose_pairs(below, dimensions));
        }
        Ok(Self { dimensions, rows, lanes, boxes })
    }

    /// The `count` rows nearest to `point`, nearest first.
    ///
    /// # Panics
    /// If the point has another number of coordinates.
    pub fn nearest(&self, point: &[f64], count: usize) -> Vec<usize> {
        self.rows_of(self.search(point, count, LAST))
    }

    /// The slots nearest to `point`, among one in 2^`level`, which are evenly spread.
    pub(super) fn nearest_slots(&self, point: &[f64], count: usize, level: u32) -> Vec<usize> {
        self.search(point, count, (Reverse(level), usize::MAX))
    }

    /// The rows nearest to the one in `slot`, among those that come before it.
    pub(super) fn nearest_earlier(&self, slot: usize, count: usize) -> Vec<usize> {
        self.rows_of(self.search(&self.point(slot), count, rank(slot)))
    }

    fn rows_of(&self, slots: Vec<usize>) -> Vec<usize> {
        slots.into_iter().map(|slot| self.rows[slot]).collect()
    }

    /// The slots, from coarse to fine. Those that follow each other are mostly near each other.
    pub(super) fn order(&self) -> Vec<usize> {
        let n = self.rows.len();
        let levels = (0..n.next_power_of_two().ilog2()).rev();
        (0..n.min(1)).chain(levels.flat_map(|level| (1 << level..n).step_by(2 << level))).collect()
    }

    /// The row in each slot.
    pub(super) fn rows(&self) -> &[usize] {
        &self.rows
    }

    pub(super) fn point(&self, slot: usize) -> Vec<f64> {
        self.leaf(slot / LEAF).iter().map(|lane| lane[slot % LEAF]).collect()
    }

    fn leaf(&self, leaf: usize) -> &[[f64; LEAF]] {
        &self.lanes[leaf * self.dimensions..][..self.dimensions]
    }

    /// The nearest slots that come `before`. It visits the leaves in order of distance,
    /// until none can hold a nearer point.
    fn search(&self, point: &[f64], count: usize, before: Rank) -> Vec<usize> {
        assert_eq!(point.len(), self.dimensions, "the point has another number of coordinates");
        let count = count.min(self.rows.len());
        let is_open = |slot: usize| slot < self.rows.len() && rank(slot) < before;
        let mut nearest = Nearest::new(count);
        let mut leaves_left = LEAST_LEAVES + count;
        // The bits of a distance are in the same order as its value.
        let mut waiting = BinaryHeap::with_capacity(2 * LEAF);
        waiting.extend(is_open(0).then_some(Reverse((0, self.boxes.len() - 1, 0))));
        while let Some(Reverse((distance, top, mut node))) = waiting.pop() {
            if f64::from_bits(distance) >= nearest.threshold || leaves_left == 0 {
                break;
            }
            for height in (0..top).rev() {
                node *= 2;
                if is_open(((node + 1) * LEAF) << height) {
                    let [low, high] = [node, node + 1].map(|node| self.gap(height, node, point));
                    let further = node + usize::from(low <= high);
                    if low.max(high) < nearest.threshold {
                        waiting.push(Reverse((low.max(high).to_bits(), height, further)));
                    }
                    node = further ^ 1;
                }
            }
            for (slot, distance) in (node * LEAF..).zip(self.distances(node, point)) {
                if distance < nearest.threshold && is_open(slot) {
                    nearest.consider(distance, slot);
                }
            }
            nearest.settle();
            leaves_left -= 1;
        }
        nearest.sorted()
    }

    /// The squared distance to a node's box.
    fn gap(&self, height: usize, node: usize, point: &[f64]) -> f64 {
        let sides = self.boxes[height][node * self.dimensions..].iter().zip(point);
        sides
            .map(|(&[low, high], &x)| (low - x).max(x - high).max(0.0).powi(2))
            .fold(0.0, |a, b| a + b)
    }

    /// The squared distance to each point of a leaf.
    fn distances(&self, leaf: usize, point: &[f64]) -> [f64; LEAF] {
        // A closure would be called through a shim, and lose the instruction set.
        struct Distances<'a>(&'a [[f64; LEAF]], &'a [f64]);
        impl WithSimd for Distances<'_> {
            type Output = [f64; LEAF];
            #[inline(always)]
            fn with_simd<S: Simd>(self, simd: S) -> [f64; LEAF] {
                let mut sums = [0.0; LEAF];
                for (lane, &x) in self.0.iter().zip(self.1) {
                    let x = simd.splat_f64s(x);
                    let vectors =
                        S::as_mut_simd_f64s(&mut sums).0.iter_mut().zip(S::as_simd_f64s(lane).0);
                    for (sum, &own) in vectors {
                        // Unfused, so that ties fall the same way on every machine.
                        let difference = simd.sub_f64s(own, x);
                        *sum = simd.add_f64s(*sum, simd.mul_f64s(difference, difference));
                    }
                }
                sums
            }
        }
        Arch::new().dispatch(Distances(self.leaf(leaf), point))
    }
}

/// Cuts across the widest coordinate, again and again. Each slot holds a scratch key, and its row.
fn sort_into_cells(points: &RowMajor, slots: &mut [(f64, usize)], threads: Threads) {
    /// This many points are enough to tell which coordinate is the widest.
    const SAMPLE: usize = 64;
    let n = slots.len();
    if n <= 2 {
        return;
    }
    let width = |k: usize| {
        let sample = slots.iter().step_by(n.div_ceil(SAMPLE));
        let [low, high] = range(sample.map(|&(_, row)| points.row(row)[k]));
        (high - low, k)
    };
    let Some((_, widest)) = (0..points.width()).map(width).max_by(|a, b| a.0.total_cmp(&b.0))
    else {
        return;
    };
    slots.iter_mut().for_each(|(key, row)| *key = points.row(*row)[widest]);
    let cut = n.next_power_of_two() / 2;
    slots.select_nth_unstable_by(cut, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let (low, high) = slots.split_at_mut(cut);
    // The two sides can be far from equal, so each may use all the threads.
    threads.join(
        work([n, WORK_A_POINT]),
        |_| sort_into_cells(points, low, threads),
        |_| sort_into_cells(points, high, threads),
    );
}

fn range(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::INFINITY, f64::NEG_INFINITY], |[low, high], x| [low.min(x), high.max(x)])
}

/// The box around each pair of nodes.
fn enclose_pairs(boxes: &[[f64; 2]], dimensions: usize) -> Vec<[f64; 2]> {
    let pairs = boxes.chunks(2 * dimensions.max(1));
    let side =
        |pair: &[[f64; 2]], k| range(pair.iter().skip(k).step_by(dimensions).flatten().copied());
    pairs.flat_map(|pair| (0..dimensions).map(move |k| side(pair, k))).collect()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::rngs::Xoshiro256PlusPlus;

    use super::*;
    use crate::Probes;

    #[test]
    fn searches_agree_with_sorting_every_distance() {
        for (n, dimensions) in [(1, 1), (33, 2), (700, 1), (1025, 3), (300, 12)] {
            let x = Probes::Normal.draw(n, dimensions, &mut Xoshiro256PlusPlus::seed_from_u64(0));
            let tree = KdTree::new(x.as_ref()).unwrap();
            let order = tree.order();
            let rows: Vec<usize> = order.iter().map(|&slot| tree.rows[slot]).collect();
            assert_eq!(rows.iter().collect::<std::collections::HashSet<_>>().len(), n);
            for (position, &slot) in order.iter().enumerate().step_by(7) {
                let sorted = |rows: &[usize]| {
                    let distance = |row: usize| (x.row(row) - x.row(tree.rows[slot])).norm_l2();
                    let mut rows = rows.to_vec();
                    rows.sort_by(|&a, &b| distance(a).total_cmp(&distance(b)));
                    rows.into_iter().take(9).collect::<Vec<_>>()
                };
                assert_eq!(tree.nearest_earlier(slot, 9), sorted(&rows[..position]));
                assert_eq!(tree.nearest(&tree.point(slot), 9), sorted(&rows));
            }
        }
    }

    #[test]
    fn points_without_coordinates_are_all_equally_near() {
        let tree = KdTree::new(faer::Mat::zeros(100, 0).as_ref()).unwrap();
        assert_eq!(tree.nearest(&[], 40).len(), 40);
        assert!(
            KdTree::new(faer::Mat::zeros(0, 1).as_ref()).unwrap().nearest(&[0.0], 3).is_empty()
        );
    }
}
