//! Draws of the whole function, by Matheron's rule (Wilson et al., 2020): a draw from the prior,
//! plus the posterior mean of what the data leaves after it.

use std::sync::Arc;

use faer::{ColRef, Mat, MatRef};
use gp_kernels::{Adjoint, Kernel, KernelError, Points, RandomFunction};
use gp_linalg::rows::stacked;
use gp_linalg::{Probes, Threads, work};
use rand::Rng;

use super::gradients::mean_gradients;
use super::outputs::Inputs;
use super::part::Part;
use super::{Posterior, State};
use crate::data::AsMatrix;
use crate::error::GpError;
use crate::inference::{Expansion, Problem, Queries};
use crate::memory::Budget;
use crate::model::{Model, Observed};
use crate::observation::{Basis, Observation, Warp};
use crate::watch::UNWATCHED;

/// About how many numbers a draw from the prior holds for each input column.
const PRIOR_NUMBERS: usize = 2048;

/// One function drawn from a posterior, without noise. It can be kept, and gives the same value
/// whenever it is asked about a point. Made by [`Posterior::sample_functions`].
///
/// ```
/// use gp_models::prelude::*;
///
/// let x: Vec<f64> = (0..30).map(|i| f64::from(i) / 5.0).collect();
/// let y: Vec<f64> = x.iter().map(|x| x.sin()).collect();
/// let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
/// let function = Gp::default().fit(&x, &y)?.sample_functions(1, &mut rng)?.remove(0);
/// assert!((function.values([2.5])?[0] - 2.5f64.sin()).abs() < 0.01);
/// assert!((function.gradients([2.5])?[(0, 0)] - 2.5f64.cos()).abs() < 0.05);
/// # Ok::<(), GpError>(())
/// ```
#[derive(Debug)]
pub struct Function<K> {
    kernel: Arc<K>,
    observation: Arc<Observation>,
    /// One for each column of the values.
    paths: Vec<Path>,
}

/// prior(x) + expansion(x) · weights + h(x) · coefficients
#[derive(Debug)]
struct Path {
    prior: RandomFunction,
    /// No rows; the prior's queries are encoded beside it.
    reference: Arc<Points>,
    expansion: Arc<dyn Expansion>,
    weights: Mat<f64>,
    trend: Option<(Basis, Mat<f64>)>,
}

impl<K: Kernel + Clone, L: Observed> Posterior<K, L> {
    /// Draws `count` whole functions, for Thompson sampling or a simulation. Under a likelihood they
    /// are latent ones. It costs about as much as conditioning, and then as much as a mean for each point.
    ///
    /// The prior's part is a sum of 1,024 random features. Over many draws, the mean and the
    /// covariance are the posterior's. A [`Custom`](gp_kernels::Custom) kernel is refused.
    pub fn sample_functions(
        &self,
        count: usize,
        rng: &mut impl Rng,
    ) -> Result<Vec<Function<K>>, GpError> {
        self.state.require_rows()?;
        let (rows, columns) = self.state.data.x.shape();
        let each = 4 * rows + PRIOR_NUMBERS * (columns + 2);
        self.model
            .0
            .budget
            .check("the functions", work([count, self.model.0.observation.targets(), each]))?;
        let mut functions = Vec::new();
        for ((_, model, state), places) in
            self.components().into_iter().zip(self.share_out(count, rng))
        {
            let kernel = Arc::new(model.kernel().clone());
            let observation = Arc::new(model.0.observation.clone());
            let function = |paths| Function {
                kernel: kernel.clone(),
                observation: observation.clone(),
                paths,
            };
            let paths = state.paths(&model.0, places.len(), rng)?;
            functions.extend(places.into_iter().zip(paths.into_iter().map(function)));
        }
        functions.sort_by_key(|(place, _)| *place);
        Ok(functions.into_iter().map(|(_, function)| function).collect())
    }
}

impl State {
    /// The paths of each of `count` draws.
    fn paths(
        &self,
        model: &Model<'_>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Vec<Vec<Path>>, GpError> {
        let mut draws: Vec<Vec<Path>> = (0..count).map(|_| Vec::new()).collect();
        let solved = self.solved(model)?;
        let common = model.common(self.data.x.as_ref(), self.report.jitter, &UNWATCHED);
        for (index, part) in solved.parts.iter().enumerate().filter(|_| count > 0) {
            let basis = part.trend.as_ref().map(|trend| trend.basis.clone());
            let paths = self.problem_paths(
                model,
                solved.regression.problem(common, index),
                basis,
                count,
                rng,
            )?;
            paths
                .into_iter()
                .enumerate()
                .for_each(|(column, path)| draws[column % count].push(path));
        }
        Ok(draws)
    }

    /// `count` paths for each column of the residuals in turn, from one solve.
    fn problem_paths(
        &self,
        model: &Model<'_>,
        problem: Problem<'_>,
        mut basis: Option<Basis>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Result<Vec<Path>, GpError> {
        let columns = count * problem.residuals.ncols();
        let rows = Points::new(problem.kernel, problem.x)?;
        let priors =
            (0..columns).map(|_| rows.random_function(rng)).collect::<Result<Vec<_>, _>>()?;
        let white = rows.white_variances();
        let mut left = Probes::Normal.draw(rows.len(), columns, rng);
        for (column, prior) in priors.iter().enumerate() {
            for (i, value) in prior.values(&rows)?.into_iter().enumerate() {
                let noise = (problem.noise[i] + white[i]).sqrt() * left[(i, column)];
                left[(i, column)] = problem.residuals[(i, column / count)] - value - noise;
            }
        }
        // A draw of the coefficients from their prior is the same as a shift of its mean.
        if let Some(Basis { offsets, .. }) = &mut basis {
            let means =
                Mat::from_fn(offsets.nrows(), columns, |k, column| offsets[(k, column / count)]);
            *offsets = Probes::Normal.draw(means.nrows(), columns, rng) + means;
        }

        let problem = Problem { residuals: left.as_ref(), ..problem };
        let mut solver = model.solver.rebuild(self.report.solver, model.task(&self.data))?;
        let (part, _) = Part::new(problem, basis, |problem| solver.condition(problem))?;
        let (expansion, mut weights) = part.solved.expansion(problem)?;
        if let Some(trend) = &part.trend {
            weights =
                trend.means(trend.remainders(None, weights.as_ref()).as_ref(), weights.as_ref());
        }
        let reference = Arc::new(rows.select(&[]));
        let path = |(column, prior)| Path {
            prior,
            reference: reference.clone(),
            expansion: expansion.clone(),
            weights: weights.subcols(column, 1).to_owned(),
            trend: part
                .trend
                .as_ref()
                .map(|trend| (trend.basis.clone(), trend.shift.subcols(column, 1).to_owned())),
        };
        Ok(priors.into_iter().enumerate().map(path).collect())
    }
}

impl<K: Kernel> Function<K> {
    /// Its value at each row of `x`. Several targets or latent functions follow one another.
    pub fn values(&self, x: impl AsMatrix) -> Result<Vec<f64>, GpError> {
        let x = self.inputs(x.as_matrix())?;
        let mut values = self.transformed(x.as_matrix())?;
        self.observation.apply(x.as_matrix(), values.as_mut(), Warp::inverse);
        KernelError::check_finite("the function's value", values.as_ref())?;
        Ok(values.col_iter().flat_map(ColRef::iter).copied().collect())
    }

    /// Its gradient by the input, with a row for each entry of [`Self::values`].
    pub fn gradients(&self, x: impl AsMatrix) -> Result<Mat<f64>, GpError> {
        let x = self.inputs(x.as_matrix())?;
        let x = x.as_matrix();
        let of_paths = self.paths.iter().map(|path| path.gradients(self.queries(x)));
        let of_paths = of_paths.collect::<Result<Vec<_>, _>>()?;
        let mut gradients = mean_gradients(&self.observation, x, &of_paths);
        if self.observation.transform.is_some() {
            let mut factors = self.transformed(x)?;
            let slope_of_inverse = |warp: Warp, z| (-warp.log_slope(warp.inverse(z))).exp();
            self.observation.apply(x, factors.as_mut(), slope_of_inverse);
            let factors = factors.col_iter().flat_map(ColRef::iter);
            gradients.row_iter_mut().zip(factors).for_each(|(mut row, factor)| row *= *factor);
        }
        KernelError::check_finite("the function's gradient", gradients.as_ref())?;
        Ok(gradients)
    }

    /// Its values before any transform is undone.
    fn transformed(&self, x: MatRef<'_, f64>) -> Result<Mat<f64>, GpError> {
        let mut values = Mat::zeros(x.nrows(), self.paths.len());
        for (column, path) in self.paths.iter().enumerate() {
            values.subcols_mut(column, 1).copy_from(path.values(self.queries(x))?);
        }
        self.observation.rescale(x, values.as_mut(), 1);
        Ok(values + self.observation.means(x))
    }

    fn inputs<'a>(&self, x: MatRef<'a, f64>) -> Result<Inputs<'a>, KernelError> {
        Inputs::new(&self.observation, self.paths[0].reference.columns(), x)
    }

    fn queries<'a>(&'a self, x: MatRef<'a, f64>) -> Queries<'a> {
        Queries { kernel: &*self.kernel, x, budget: Budget::UNLIMITED }
    }
}

impl Path {
    fn values(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError> {
        let priors = queries
            .in_batches(&self.reference, |_, encoded, _| Ok(self.prior.values(&encoded)?))?;
        let mut values = self.expansion.values(queries, self.weights.as_ref())?;
        values += priors.concat().as_matrix();
        if let Some((basis, coefficients)) = &self.trend {
            values += Threads::ONE.product(basis.at(queries.x).as_ref(), coefficients.as_ref());
        }
        Ok(values)
    }

    fn gradients(&self, queries: Queries<'_>) -> Result<Mat<f64>, GpError> {
        let priors = queries.in_batches(&self.reference, |batch, mut encoded, _| {
            let mut adjoint = Adjoint::default();
            self.prior.pullback(&encoded, &mut adjoint)?;
            Ok(batch.decode(&mut encoded, &adjoint))
        })?;
        let mut gradients = self.expansion.gradients(queries, self.weights.as_ref())?;
        gradients += stacked(priors.iter(), queries.x.ncols());
        if let Some((basis, coefficients)) = &self.trend {
            for k in 0..gradients.ncols() {
                let mut column = gradients.subcols_mut(k, 1);
                column += Threads::ONE
                    .product(basis.slopes(queries.x, k).as_ref(), coefficients.as_ref());
            }
        }
        Ok(gradients)
    }
}
