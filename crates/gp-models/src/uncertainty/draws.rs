//! Draws from the parameters' posterior, by Hamiltonian Monte Carlo in the curvature's coordinates.

use faer::{ColRef, Mat};
use gp_kernels::{Parameters, Role, VectorWidth};
use gp_linalg::Threads;
use gp_optim::Hamiltonian;
use rayon::prelude::*;

use super::Curvature;
use crate::data::{Data, random_stream};
use crate::error::GpError;
use crate::model::{Components, Model, Slot, Spec};
use crate::objective::Evaluator;
use crate::training::{Run, policy};
use crate::watch::Watch;

/// Averaging is whole up to the first number of rows for each parameter, and has faded out by the
/// second, where it no longer changes predictions.
const ROWS_A_PARAMETER: [usize; 2] = [15, 40];

/// It also fades out between these numbers of rows, where it would cost more than the rest of a fit.
const ROWS: [usize; 2] = [200, 400];

/// The number of chains is fixed, so that results do not depend on the number of threads.
const CHAINS: usize = 4;
const DRAWS_A_CHAIN: usize = 4;

/// On very few rows, the tails matter more and a draw costs less. A chain then gives this many over
/// the rows, up to twice the usual number.
const FEW_ROWS_DRAWS: usize = 160;

/// The trajectories that a chain takes before its first draw, and for each draw that is kept.
const WARM_UP: usize = 8;
const THINNING: usize = 2;

/// No prior is wider than this, so a level direction of the loss is explored at this scale.
pub(super) const WIDEST: f64 = 2.0;

/// The nats for each row that sites may leave to gain, which is too little to sway an acceptance.
const SITE_TOLERANCE: f64 = 1e-4;

/// The places in the free vector of the parameters that have a default prior, or are the mean's.
pub(super) fn sampled_places(slots: &[Slot<'_>]) -> Vec<usize> {
    let is_sampled = |slot: &&Slot<'_>| {
        slot.param.is_left_to_data()
            && (!slot.param.is_signed()
                || matches!(slot.role, Role::Level | Role::Slope | Role::Loading))
    };
    slots.iter().filter(is_sampled).filter_map(|slot| slot.free).collect()
}

/// How much of its distance from the optimum each draw keeps: from 1, down to 0 as the rows grow.
pub(super) fn share(model: &Model<'_>, data: &Data, parameters: usize) -> Result<f64, GpError> {
    // The mean's coefficients are integrated out exactly, and need no draws of their own.
    let others = model.slots().into_iter().filter(|slot| !slot.param.is_signed());
    if !others.into_iter().any(|slot| slot.param.is_left_to_data())
        || model.profile(data)?.inducing.is_some()
    {
        return Ok(0.0);
    }
    let fade = |[whole, none]: [usize; 2]| {
        (none.saturating_sub(data.rows()) as f64 / (none - whole).max(1) as f64).min(1.0)
    };
    let by_need = fade(ROWS_A_PARAMETER.map(|rows| rows * parameters));
    let by_cost = fade(ROWS.map(|rows| policy::affordable_rows(model, rows)));
    let fits =
        policy::side_by_side(model, data.rows(), CHAINS * DRAWS_A_CHAIN) == CHAINS * DRAWS_A_CHAIN;
    Ok(if fits { by_need.min(by_cost) } else { 0.0 })
}

/// The draws to average over, each moved toward the `mode` until this share of its distance is left.
pub(super) fn thinned(trace: Vec<Vec<f64>>, mode: &[f64], share: f64) -> Vec<Vec<f64>> {
    let shrunk = |draw: Vec<f64>| {
        draw.iter().zip(mode).map(|(draw, mode)| mode + share * (draw - mode)).collect()
    };

    trace.into_iter().skip(THINNING - 1).step_by(THINNING).map(shrunk).collect()
}

impl Run<'_> {
    /// Free vectors that differ from the model's at the curvature's places, chain after chain. A
    /// small `share` takes fewer, since they then differ little.
    pub(super) fn draw<C: Components + Clone>(
        &mut self,
        model: &Spec<C>,
        data: &Data,
        jitter: f64,
        curvature: &Curvature,
        share: f64,
    ) -> Result<Vec<Vec<f64>>, GpError> {
        let root = curvature.root(WIDEST)?;
        let wanted = (FEW_ROWS_DRAWS / data.rows()).clamp(DRAWS_A_CHAIN, 2 * DRAWS_A_CHAIN);
        let shared = |count: usize| (share * count as f64).ceil() as usize;
        let sampler = Hamiltonian::new(shared(WARM_UP), THINNING * shared(wanted));
        let width = VectorWidth::default();
        let run_chain = |index: usize, watch: &Watch| {
            let mut evaluator = Evaluator::exact(model, data)?;
            evaluator.site_tolerance = SITE_TOLERANCE;
            evaluator.evidence.jitter = jitter;
            evaluator.may_add_jitter = false;
            let mut chain = Chain {
                mode: model.free_values(),
                places: &curvature.places,
                root: &root,
                evaluator,
                evaluations: 0,
            };
            let mut scratch = model.clone();
            let objective = |z: &[f64], gradient: &mut [f64]| {
                chain.loss(&mut scratch, data, z, gradient, watch)
            };
            // The streams below these are the probes' and the batches'.
            let mut rng = random_stream(model.seed, u64::MAX - index as u64);
            let trace =
                width.install(|| sampler.sample(&vec![0.0; root.ncols()], objective, &mut rng))?;
            Ok((trace.iter().map(|z| chain.free(z)).collect::<Vec<_>>(), chain.evaluations))
        };
        let job = |watch: &Watch| {
            let chains =
                (0..CHAINS).into_par_iter().with_max_len(1).map(|index| run_chain(index, watch));
            chains.collect::<Result<Vec<_>, GpError>>()
        };
        let gradients = 8 * CHAINS * (WARM_UP + THINNING * DRAWS_A_CHAIN);
        let work = gradients as f64 * Evaluator::exact(model, data)?.profile.work;
        let (traces, evaluations): (Vec<_>, Vec<usize>) =
            self.attend(work, false, job)?.into_iter().unzip();
        self.evaluations += evaluations.iter().sum::<usize>();
        Ok(traces.concat())
    }
}

/// The loss as a function of z, where the free vector is `mode` + `root` · z at `places`.
struct Chain<'a> {
    mode: Vec<f64>,
    places: &'a [usize],
    root: &'a Mat<f64>,
    evaluator: Evaluator,
    evaluations: usize,
}

impl Chain<'_> {
    fn times_root(&self, vector: &[f64]) -> Mat<f64> {
        Threads::ONE.product(self.root.as_ref(), ColRef::from_slice(vector).as_mat())
    }

    fn free(&self, z: &[f64]) -> Vec<f64> {
        let mut free = self.mode.clone();
        self.places
            .iter()
            .zip(self.times_root(z).col_as_slice(0))
            .for_each(|(&at, moved)| free[at] += moved);
        free
    }

    fn loss(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
        z: &[f64],
        gradient: &mut [f64],
        watch: &Watch,
    ) -> Result<f64, GpError> {
        self.evaluations += 1;
        let free = self.free(z);
        let mut by_free = free.clone();
        let loss = self.evaluator.loss(model, data, &free, &mut by_free, watch)?;
        let by_places: Vec<f64> = self.places.iter().map(|&at| by_free[at]).collect();
        gradient.copy_from_slice(self.times_root(&by_places).col_as_slice(0));
        Ok(loss)
    }
}
