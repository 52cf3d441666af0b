//! The Hessian of the loss, by differences of its gradient (Laplace's approximation).

use faer::Mat;
use gp_kernels::Parameters;
use gp_linalg::dense::symmetric_eigen;

use crate::data::Data;
use crate::error::GpError;
use crate::model::Model;
use crate::training::{Blocks, Run, long_patches, policy};
use crate::watch::Watch;

/// The step in a free value: long enough to rise above the rounding of a noiseless fit's gradient.
const STEP: f64 = 0.02;

/// The priors are cheap and exact, and some are narrow, so they take this much shorter one.
const PRIOR_STEP: f64 = 1e-5;

/// The nats for each row that sites may leave to gain, so that their error is small beside that step.
const SITE_TOLERANCE: f64 = 1e-8;

/// Up to this many rows the Hessian is exact. Past that it is scaled up from blocks of neighbours:
/// at most this many, and fewer where that would take more than this many blocks' gradients.
const EXACT_ROWS: usize = 800;
const MOST_BLOCKS: usize = 4;
const BLOCK_GRADIENTS: usize = 64;

/// In linear time it is exact up to this many rows, and past that it is scaled up from stretches of them.
const SERIES_ROWS: usize = 50_000;

/// A model with more free parameters than this gets no intervals, since each takes a gradient.
const MOST_PARAMETERS: usize = 1024;

/// A direction in which the loss is level is given this standard deviation, in an interval.
const WIDEST: f64 = 10.0;

/// The Hessian by some entries of the free vector.
pub(super) struct Curvature {
    pub places: Vec<usize>,
    hessian: Mat<f64>,
}

impl Run<'_> {
    /// `model` is scratch, whose last digits may change.
    pub(super) fn curvature(
        &mut self,
        model: &mut Model<'_>,
        data: &Data,
        places: &[usize],
    ) -> Result<Option<Curvature>, GpError> {
        if !(1..=MOST_PARAMETERS).contains(&places.len()) {
            return Ok(None);
        }
        let mut blocks = if data.rows() <= policy::affordable_rows(model, EXACT_ROWS) {
            Blocks::new(model, vec![data.clone()])?
        } else if model.profile(data)?.is_quick_by_row {
            Blocks::new(model, vec![long_patches(model, data, SERIES_ROWS)?.into_owned()])?
        } else {
            Blocks::of_neighbours(
                model,
                data,
                (BLOCK_GRADIENTS / places.len()).clamp(1, MOST_BLOCKS),
            )?
        };
        blocks.set_site_tolerance(SITE_TOLERANCE);
        let scale = data.rows() as f64 / blocks.rows() as f64;
        let mode = model.free_values();
        let work = blocks.work() * places.len() as f64;
        self.evaluations += 1 + places.len();
        let job = |watch: &Watch| {
            let of_data = differences(model, &mode, places, STEP, |model| {
                Ok(blocks.evidence(model, watch)?.gradient)
            })?;
            let of_priors = differences(model, &mode, places, PRIOR_STEP, |model| {
                let mut gradient = vec![0.0; model.parameter_count()];
                model.log_prior(&mut |at, slope| gradient[at] += slope);
                Ok(gradient)
            })?;
            Ok(scale * of_data + of_priors)
        };
        Ok(Some(Curvature { places: places.to_vec(), hessian: self.attend(work, false, job)? }))
    }
}

/// Minus the Hessian by the free vector, of a log-density whose `gradient` is in the full layout.
fn differences(
    model: &mut Model<'_>,
    mode: &[f64],
    places: &[usize],
    step: f64,
    mut gradient: impl FnMut(&Model<'_>) -> Result<Vec<f64>, GpError>,
) -> Result<Mat<f64>, GpError> {
    let mut gradient_at = |free: &[f64]| {
        model.set_free_values(free);
        let mut by_free = free.to_vec();
        model.free_gradient(free, &gradient(model)?, &mut by_free);
        Ok::<_, GpError>(by_free)
    };
    let at_mode = gradient_at(mode)?;
    let mut falls = Mat::zeros(places.len(), places.len());
    for (j, &moved) in places.iter().enumerate() {
        let mut free = mode.to_vec();
        free[moved] += step;
        let there = gradient_at(&free)?;
        places.iter().enumerate().for_each(|(i, &at)| falls[(i, j)] = at_mode[at] - there[at]);
    }
    model.set_free_values(mode);
    Ok((&falls + falls.transpose()) / (2.0 * step))
}

impl Curvature {
    /// The logarithm of the volume about the optimum, up to a constant, with no width above `widest`.
    pub fn log_volume(&self, widest: f64) -> Result<f64, GpError> {
        let (values, _) = symmetric_eigen(self.hessian.as_ref())?;
        Ok(values.iter().map(|value| value.abs().sqrt().recip().min(widest).ln()).sum())
    }

    /// By some of its places, with the others held.
    pub fn part(&self, places: &[usize]) -> Self {
        let index = |k: usize| self.places.partition_point(|own| *own < places[k]);
        let hessian =
            Mat::from_fn(places.len(), places.len(), |i, j| self.hessian[(index(i), index(j))]);
        Self { places: places.to_vec(), hessian }
    }

    /// The symmetric root of the covariance, with no standard deviation above `widest`. Unlike the
    /// eigenvectors themselves, it changes smoothly with the Hessian.
    pub fn root(&self, widest: f64) -> Result<Mat<f64>, GpError> {
        let (values, vectors) = symmetric_eigen(self.hessian.as_ref())?;
        let std = |j: usize| values[j].abs().sqrt().recip().min(widest);
        let scaled = Mat::from_fn(values.len(), values.len(), |i, j| vectors[(i, j)] * std(j));
        Ok(gp_linalg::Threads::all().product(scaled.as_ref(), vectors.transpose()))
    }

    /// The standard deviation at each place.
    pub fn stds(&self) -> Result<Vec<f64>, GpError> {
        Ok(self.root(WIDEST)?.col_iter().map(|column| column.norm_l2()).collect())
    }
}
