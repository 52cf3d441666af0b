//! From a tolerance to a rank and a number of neighbours.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, OnceLock};

use faer::MatRef;
use rand::Rng;

use serde::{Deserialize, Serialize};

use super::pattern::{Group, Reach};
use super::pivots::Pivots;
use super::prober::Prober;
use super::vecchia::Plan;
use super::{KdTree, Vecchia};
use crate::error::{check_positive, check_size};
use crate::operator::checked_size;
use crate::precondition::check_variances;
use crate::{LinalgError, Noisy, work};

/// The sizes that are tried. Ten neighbours fill a group of 64 rows, which is one tile of a kernel.
const NEIGHBOURS: [usize; 7] = [10, 20, 40, 80, 160, 320, 640];
const RANKS: [usize; 5] = [0, 32, 128, 512, 2048];

/// A group holds this many rows for each of a row's neighbours, which is the cheapest in a few dimensions.
/// It never holds more than this many beyond them.
const ROOM_A_NEIGHBOUR: f64 = 6.4;
const MOST_SHARED: usize = 512;

/// Real data departs from any model, and then loses more than the divergence says. So sizes aim at this share
/// of the tolerance, for up to this many times the work of the first that meet it.
const AIM: f64 = 0.3;
const MOST_EXTRA_WORK: f64 = 4.0;

/// Sizes whose first probes miss the tolerance by this factor are given up.
const HOPELESS: f64 = 3.0;

/// The multiply-adds that one entry of the covariance is worth, one entry of F as it passes through memory,
/// and the search for one neighbour.
const WORK_AN_ENTRY: f64 = 30.0;
const WORK_A_PIVOT: f64 = 500.0;
const WORK_A_NEIGHBOUR: f64 = 500.0;

/// The low-rank factor is held this many times, while a density is differentiated.
const FACTOR_COPIES: usize = 3;

/// The settings of a low-rank plus nearest-neighbour approximation.
///
/// ```
/// use gp_linalg::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
/// use gp_linalg::{Cholesky, Limits, Neighbours, Noisy, VecchiaDensity, faer::Mat};
///
/// let x = Mat::from_fn(500, 1, |i, _| i as f64 / 20.0);
/// let matrix = Mat::from_fn(500, 500, |i, j| (-(x[(i, 0)] - x[(j, 0)]).abs()).exp());
/// let covariance = Noisy { matrix: &matrix, noise: &[0.01; 500] };
/// let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
/// let vecchia = Neighbours::default().plan(covariance, x.as_ref(), Limits::NONE, &mut rng)?;
///
/// let y = x.map(|x| x.sin());
/// let exact = Cholesky::new(&matrix + 0.01 * Mat::<f64>::identity(500, 500))?.log_density(y.as_ref())?;
/// assert!((VecchiaDensity::new(&vecchia, covariance, y.as_ref())?.value() - exact).abs() < 0.01);
/// # Ok::<(), gp_linalg::LinalgError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Neighbours {
    /// The error allowed in the log-density, in nats a row. Default: 0.002.
    pub tolerance: f64,
    /// The most pivots. By default it follows from the tolerance.
    pub rank: Option<usize>,
    /// The neighbours of each row. By default it follows from the tolerance. With as many as there are
    /// rows, the result is exact.
    pub neighbours: Option<usize>,
    #[doc(hidden)]
    #[serde(skip)]
    pub non_exhaustive: (),
}

impl Default for Neighbours {
    fn default() -> Self {
        Self { tolerance: 2e-3, rank: None, neighbours: None, non_exhaustive: () }
    }
}

/// What sizes that follow from a tolerance may cost. The least sizes are always allowed.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The multiply-adds of one value of the density.
    pub work: f64,
    /// The memory of the low-rank part.
    pub bytes: f64,
    /// The memory of the regressions' weights, which a density keeps once it
    /// [solves](super::VecchiaDensity::solve).
    pub weight_bytes: f64,
    #[doc(hidden)]
    pub non_exhaustive: (),
}

impl Limits {
    /// No limit on any.
    pub const NONE: Self = Self {
        work: f64::INFINITY,
        bytes: f64::INFINITY,
        weight_bytes: f64::INFINITY,
        non_exhaustive: (),
    };
}

impl Neighbours {
    /// The cheapest sizes that meet the tolerance, or else the best that the limits allow. `coordinates`
    /// has a row for each row of the covariance, in a space where correlation falls with distance.
    pub fn plan(
        &self,
        covariance: Noisy<'_>,
        coordinates: MatRef<'_, f64>,
        limits: Limits,
        rng: &mut dyn Rng,
    ) -> Result<Vecchia, LinalgError> {
        check_positive("tolerance", self.tolerance)?;
        let n = checked_size(&covariance)?;
        check_size("rows of the coordinates", n, coordinates.nrows())?;
        check_variances("the noise", covariance.noise)?;
        let tree = KdTree::new(coordinates)?;
        let prober = Prober::new(&tree, covariance)?;

        let mut ladder = Ladder::new(self, &prober, limits);
        let mut drawn = BTreeMap::from([(0, Pivots::default())]);
        let mut best: Option<(f64, Candidate)> = None;
        while let Some(candidate) = ladder.next() {
            let pivots = match drawn.entry(candidate.rank) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    new.insert(Pivots::draw(covariance.matrix, &tree, candidate.rank, rng)?)
                }
            };
            let error = prober.error(
                &candidate.groups,
                candidate.reach,
                pivots,
                HOPELESS * self.tolerance,
            )?;
            if error <= self.tolerance {
                ladder.limits.work = ladder.limits.work.min(MOST_EXTRA_WORK * candidate.work);
            }
            if best.as_ref().is_none_or(|(least, _)| error < *least) {
                best = Some((error, candidate));
            }
            if error <= AIM * self.tolerance {
                break;
            }
        }
        let (mut error, candidate) = best.expect("the least sizes are always tried");
        let pivots = drawn.remove(&candidate.rank).unwrap_or_default();
        if error > HOPELESS * self.tolerance {
            error = prober.error(&candidate.groups, candidate.reach, &pivots, f64::INFINITY)?;
        }
        let Candidate { reach, work, .. } = candidate;
        let [earlier, around] = [OnceLock::new(), OnceLock::new()];
        Ok(Vecchia(Arc::new(Plan { tree, pivots, reach, error, work, earlier, around })))
    }

    /// About the most bytes that the sizes which were given take, on this many rows.
    pub fn memory(&self, rows: usize) -> f64 {
        let room = reach(self.neighbours.unwrap_or(0), rows).room;
        let rank = self.rank.unwrap_or(0).min(rows);
        factor_bytes(rows, rank) + work([2 * size_of::<f64>(), room, room])
    }

    /// The least that [`Limits::weight_bytes`] must allow.
    pub fn weight_memory(&self, rows: usize) -> f64 {
        weight_bytes(rows, self.neighbours.unwrap_or(NEIGHBOURS[0]))
    }
}

/// The sizes to try, cheapest first. A number of neighbours is looked into only once the one below is tried.
struct Ladder<'a> {
    prober: &'a Prober<'a>,
    limits: Limits,
    ranks: Vec<usize>,
    /// The numbers of neighbours that have yet to be looked into.
    neighbours: std::vec::IntoIter<usize>,
    waiting: Vec<Candidate>,
    has_begun: bool,
}

impl<'a> Ladder<'a> {
    fn new(settings: &Neighbours, prober: &'a Prober<'a>, limits: Limits) -> Self {
        let n = prober.rows();
        let steps = |given: Option<usize>, usual: &[usize]| {
            let mut sizes = given.map_or_else(|| usual.to_vec(), |size| vec![size]);
            sizes.iter_mut().for_each(|size| *size = n.min(*size));
            sizes.dedup();
            sizes
        };
        let mut ranks = steps(settings.rank, &RANKS);
        ranks.retain(|&rank| {
            settings.rank.is_some() || rank == 0 || factor_bytes(n, rank) <= limits.bytes
        });
        let mut neighbours = steps(settings.neighbours, &NEIGHBOURS);
        let least = neighbours[0];
        neighbours.retain(|&count| count == least || weight_bytes(n, count) <= limits.weight_bytes);
        let neighbours = neighbours.into_iter();
        let mut this =
            Self { prober, limits, ranks, neighbours, waiting: Vec::new(), has_begun: false };
        this.widen();
        this
    }

    fn widen(&mut self) {
        let Some(neighbours) = self.neighbours.next() else { return };
        let n = self.prober.rows();
        let reach = reach(neighbours, n);
        let groups: Arc<[Group]> = self.prober.groups(reach).into();
        self.waiting.extend(self.ranks.iter().map(|&rank| {
            let work = n as f64 * work_a_row(&groups, reach, rank);
            Candidate { reach, rank, work, groups: groups.clone() }
        }));
        self.waiting.sort_by(|a, b| b.work.total_cmp(&a.work));
    }

    fn next(&mut self) -> Option<Candidate> {
        let is_first = !std::mem::replace(&mut self.has_begun, true);
        let candidate = self.waiting.pop_if(|next| is_first || next.work <= self.limits.work)?;
        if candidate.rank == self.ranks[0] {
            self.widen();
        }
        Some(candidate)
    }
}

fn reach(neighbours: usize, rows: usize) -> Reach {
    let neighbours = neighbours.min(rows);
    let room = (ROOM_A_NEIGHBOUR * neighbours as f64).round() as usize;
    Reach { neighbours, room: room.min(neighbours + MOST_SHARED).min(rows), least_own: 1 }
}

fn weight_bytes(rows: usize, neighbours: usize) -> f64 {
    work([size_of::<f64>(), rows, reach(neighbours, rows).room])
}

fn factor_bytes(rows: usize, rank: usize) -> f64 {
    work([FACTOR_COPIES * size_of::<f64>(), rows, rank])
}

/// By the operations that groups like these take.
fn work_a_row(groups: &[Group], reach: Reach, rank: usize) -> f64 {
    let own = groups.iter().map(Group::own).sum::<usize>() as f64 / groups.len().max(1) as f64;
    let own = if groups.is_empty() { reach.room.max(1) as f64 } else { own };
    let [room, rank] = [reach.room, rank].map(|size| size as f64);
    let of_group = room * room * (room / 6.0 + own / 2.0 + rank + WORK_AN_ENTRY);
    of_group / own + rank * (WORK_A_PIVOT + 1.5 * rank) + WORK_A_NEIGHBOUR * reach.neighbours as f64
}

struct Candidate {
    reach: Reach,
    rank: usize,
    work: f64,
    /// The groups that would start at the probed rows.
    groups: Arc<[Group]>,
}
