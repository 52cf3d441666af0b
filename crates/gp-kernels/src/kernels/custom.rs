//! A kernel of the user's own, from its formula for one pair of points.

use std::fmt;

use faer::{MatMut, MatRef};
use serde::{Deserialize, Serialize};

use crate::engine::{Formula, Lane, Pair, Sink, Tile};
use crate::params::{EntryMut, Walk};
use crate::{Encoding, Kernel, KernelError, Leaves, Parameters, Start, kernel_operators};

/// A covariance function given one pair at a time. [`Custom`] makes it a [`Kernel`], and
/// [`check_gradient`](crate::check_gradient) tests its derivatives. The example `own_kernel` has
/// one in full.
pub trait Pairwise: Parameters + Clone + Send + Sync + 'static {
    /// Its name in summaries, and in front of its parameters' names.
    const NAME: &'static str;

    /// k(a, b), which must be symmetric and positive semi-definite.
    fn covariance(&self, a: &[f64], b: &[f64]) -> f64;

    /// Writes the derivatives of k(a, b). Those that it leaves alone are zero.
    fn slopes(&self, a: &[f64], b: &[f64], slopes: Slopes<'_>);

    /// Gives automatic parameters their start, with [`Param::suggest`](crate::Param::suggest).
    /// By default they start at 1.
    fn start(&mut self, _data: Start<'_>) {}
}

/// Where [`Pairwise::slopes`] writes.
#[derive(Debug)]
#[non_exhaustive]
pub struct Slopes<'a> {
    /// By each parameter's value, in the order that [`parameters!`](crate::parameters) lists them.
    pub parameters: &'a mut [f64],
    /// By each entry of the first point.
    pub a: &'a mut [f64],
    /// By each entry of the second point.
    pub b: &'a mut [f64],
}

/// A [`Pairwise`] formula as a kernel, for every solver, sum and product.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Custom<P>(pub P);
kernel_operators!([P: Pairwise] Custom<P>);

impl<P: Pairwise> Parameters for Custom<P> {
    fn walk<'a>(&'a self, walk: &mut Walk<'a, '_>) {
        walk.scope(P::NAME, |walk| self.0.walk(walk));
    }

    fn walk_mut<'a>(&'a mut self, visit: &mut dyn FnMut(EntryMut<'a>)) {
        self.0.walk_mut(visit);
    }
}

impl<P: Pairwise> Kernel for Custom<P> {
    fn encode(&self, x: MatRef<'_, f64>, encoding: &mut Encoding) -> Result<(), KernelError> {
        encoding.leaf(PairByPair(self.0.clone()), x, x.ncols(), |f, i, _| x[(i, f)])
    }

    fn decode(
        &self,
        x: MatRef<'_, f64>,
        encoding: &mut Encoding,
        leaves: Leaves<'_>,
        gradient: &mut [f64],
        mut inputs: Option<MatMut<'_, f64>>,
    ) {
        for f in 0..x.ncols() {
            leaves.through_factor(encoding, f, x.nrows(), 1.0, &mut inputs);
        }
        gradient
            .iter_mut()
            .enumerate()
            .for_each(|(index, sum)| *sum += leaves.scalar(encoding, index));
    }

    fn start(&mut self, data: Start<'_>) -> Result<(), KernelError> {
        self.0.start(data);
        Ok(())
    }
}

impl<P: Pairwise> fmt::Display for Custom<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(P::NAME)
    }
}

struct PairByPair<P>(P);

impl<P: Pairwise> fmt::Debug for PairByPair<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(P::NAME)
    }
}

/// Calls `visit(i, j, a, b)` on each pair of a tile, with each point as a slice.
fn for_each_pair(pair: Pair<'_>, mut visit: impl FnMut(usize, usize, &[f64], &[f64])) {
    let width = pair.a.len();
    let by_point = |lanes: &[Lane], count: usize| -> Vec<f64> {
        (0..count * width).map(|k| lanes[k % width].0[k / width]).collect()
    };
    let a = by_point(pair.a, pair.rows);
    let b = by_point(pair.b, pair.columns);
    for j in 0..pair.columns {
        (0..pair.rows)
            .for_each(|i| visit(i, j, &a[i * width..][..width], &b[j * width..][..width]));
    }
}

impl<P: Pairwise> Formula for PairByPair<P> {
    fn scalars(&self) -> usize {
        self.0.parameter_count()
    }

    fn tiles(&self) -> usize {
        0
    }

    fn evaluate(&self, pair: Pair<'_>, value: &mut Tile, _: &mut [Tile], _: bool) {
        value[..pair.columns].fill(Lane::ZERO);
        for_each_pair(pair, |i, j, a, b| value[j].0[i] = self.0.covariance(a, b));
    }

    fn pull_back(&self, pair: Pair<'_>, _: &Tile, _: &mut [Tile], weights: &Tile, sink: Sink<'_>) {
        let mut buffer = vec![0.0; sink.scalars.len() + 2 * pair.a.len()];
        let (parameters, points) = buffer.split_at_mut(sink.scalars.len());
        let (by_a, by_b) = points.split_at_mut(pair.a.len());
        for_each_pair(pair, |i, j, a, b| {
            self.0.slopes(a, b, Slopes { parameters, a: by_a, b: by_b });
            let add =
                |sum: &mut f64, slope: &mut f64| *sum += weights[j].0[i] * std::mem::take(slope);
            sink.scalars.iter_mut().zip(&mut *parameters).for_each(|(sum, slope)| add(sum, slope));
            sink.a.iter_mut().zip(&mut *by_a).for_each(|(lane, slope)| add(&mut lane.0[i], slope));
            sink.b.iter_mut().zip(&mut *by_b).for_each(|(lane, slope)| add(&mut lane.0[j], slope));
        });
    }

    fn has_metric(&self) -> bool {
        true
    }

    fn variance(&self, features: &[Lane], i: usize) -> f64 {
        let point: Vec<f64> = features.iter().map(|lane| lane.0[i]).collect();
        self.0.covariance(&point, &point)
    }
}
