//! The preconditioned CG iteration, which solves and runs Lanczos on P⁻¹A at the same time.

use faer::{Mat, MatRef};

use super::tridiagonal::Spectrum;
use super::{Cg, Solution};
use crate::error::{check_positive, check_size, check_vectors, finite};
use crate::operator::{check_interrupted, checked_size};
use crate::vector::{add_terms, columns, columns_mut, dot, scale};
use crate::{LinalgError, Operator};

const RESIDUAL: &str = "the relative residual of conjugate gradients";

/// One right-hand side b. It is iterated at unit length, so that nothing overflows.
#[derive(Default)]
pub(crate) struct Column {
    /// |b|
    pub scale: f64,
    /// The column is not done until its [`Self::energy`] is this small.
    pub energy_goal: f64,
    /// Nor until the recurrence's residual is this small. Unlike the tolerance, it may lie below
    /// what rounding lets the true residual reach.
    pub residual_goal: f64,
    pub residual: f64,
    /// The true residual when it was last measured.
    verified: f64,
    quadratic: f64,
    /// rᵀP⁻¹r, now and at the start.
    current: f64,
    initial: f64,
    /// The Lanczos matrix of P⁻¹A from b. It stops growing if the column restarts.
    diagonal: Vec<f64>,
    coupling: Vec<f64>,
    carry: f64,
    restarted: bool,
}

impl Column {
    /// rᵀP⁻¹r, which is about the error left in bᵀA⁻¹b and in the quadrature.
    pub fn energy(&self) -> f64 {
        self.current * self.scale * self.scale
    }

    /// bᵀP⁻¹b
    pub fn initial_energy(&self) -> f64 {
        self.initial * self.scale * self.scale
    }

    /// The decomposition of the Lanczos matrix, with `rows` entries of each eigenvector.
    pub fn spectrum(&self, rows: usize) -> Result<Spectrum, LinalgError> {
        let mut spectrum = Spectrum::default();
        spectrum.compute(
            &self.diagonal,
            &self.coupling[..self.coupling.len().saturating_sub(1)],
            rows,
        )?;
        Ok(spectrum)
    }
}

pub(crate) struct Batch<'a> {
    settings: Cg,
    operator: &'a dyn Operator,
    inverse: Option<&'a dyn Operator>,
    b: MatRef<'a, f64>,
    pub columns: Vec<Column>,
    pub iterations: usize,
    x: Mat<f64>,
    /// The columns still iterating. The three buffers below hold only these, in this order.
    active: Vec<usize>,
    residuals: Vec<f64>,
    directions: Vec<f64>,
    scratch: Vec<f64>,
}

impl<'a> Batch<'a> {
    pub fn new(
        settings: Cg,
        operator: &'a dyn Operator,
        inverse: Option<&'a dyn Operator>,
        b: MatRef<'a, f64>,
    ) -> Result<Self, LinalgError> {
        check_positive("tolerance", settings.tolerance)?;
        check_vectors("the right-hand side", checked_size(operator)?, b)?;
        check_size(
            "size of the preconditioner",
            b.nrows(),
            inverse.map_or(Ok(b.nrows()), checked_size)?,
        )?;
        let mut columns = Vec::new();
        let mut active = Vec::new();
        let mut residuals = Vec::new();
        for (c, b) in b.col_iter().enumerate() {
            let scale = finite("the length of a right-hand side", b.norm_l2())?;
            let residual = f64::from(scale > 0.0);
            columns.push(Column {
                scale,
                energy_goal: f64::INFINITY,
                residual_goal: f64::INFINITY,
                residual,
                verified: residual,
                ..Column::default()
            });
            if scale > 0.0 {
                active.push(c);
                residuals.extend(b.iter().map(|entry| entry / scale));
            }
        }
        let x = Mat::zeros(b.nrows(), b.ncols());
        let directions = Vec::new();
        let scratch = Vec::new();
        let mut batch = Self {
            settings,
            operator,
            inverse,
            b,
            columns,
            iterations: 0,
            x,
            active,
            residuals,
            directions,
            scratch,
        };
        batch.begin()?;
        batch.columns.iter_mut().for_each(|column| column.initial = column.current);
        Ok(batch)
    }

    /// Iterates until every column is done. `watch` runs before each step, and may set goals.
    pub fn run(
        &mut self,
        watch: &mut dyn FnMut(&mut Self) -> Result<(), LinalgError>,
    ) -> Result<Solution, LinalgError> {
        let Cg { tolerance, max_iterations } = self.settings;
        loop {
            watch(self)?;
            self.retire();
            if !self.active.is_empty() && self.iterations < max_iterations {
                self.step()?;
                continue;
            }
            let unfinished = self.active.first().map(|&c| match &self.columns[c] {
                column if column.energy() > column.energy_goal => (
                    "the preconditioned residual of conjugate gradients",
                    column.energy(),
                    column.energy_goal,
                ),
                column => (RESIDUAL, column.residual, column.residual_goal.min(tolerance)),
            });
            let progressing = self.restart_from_true_residuals()?;
            let iterations = self.iterations;
            let residual = self.worst_residual();
            let (what, reached, wanted) = match unfinished {
                _ if residual > tolerance && progressing && iterations < max_iterations => continue,
                _ if residual > tolerance => (RESIDUAL, residual, tolerance),
                Some(shortfall) => shortfall,
                None => {
                    let mut x = std::mem::replace(&mut self.x, Mat::new());
                    self.columns
                        .iter()
                        .enumerate()
                        .for_each(|(c, column)| scale(x.col_as_slice_mut(c), column.scale));
                    check_vectors("the solution", x.nrows(), x.as_ref())?;
                    let quadratic = self
                        .columns
                        .iter()
                        .map(|column| column.quadratic * column.scale * column.scale)
                        .collect();
                    return Ok(Solution { x, iterations, residual, quadratic });
                }
            };
            return Err(LinalgError::NotConverged { what, iterations, reached, wanted });
        }
    }

    pub fn worst_residual(&self) -> f64 {
        self.columns.iter().fold(0.0, |worst, column| worst.max(column.residual))
    }

    /// Each column's next Lanczos vector, as its residual and the factor that normalises it.
    pub fn lanczos_vectors(&self) -> impl Iterator<Item = (usize, &[f64], f64)> {
        let vectors = self.active.iter().zip(self.residuals.chunks(self.b.nrows()));
        vectors
            .filter(|(c, _)| !self.columns[**c].restarted)
            .map(|(&c, residual)| (c, residual, self.columns[c].current.sqrt().recip()))
    }

    /// Drops the columns that are done from the batch.
    fn retire(&mut self) {
        let n = self.b.nrows();
        for slot in (0..self.active.len()).rev() {
            let column = &self.columns[self.active[slot]];
            let goals_met =
                column.energy() <= column.energy_goal && column.residual <= column.residual_goal;
            if column.residual <= self.settings.tolerance && (goals_met || column.residual < 1e-14)
            {
                self.active.swap_remove(slot);
                for buffer in [&mut self.residuals, &mut self.directions, &mut self.scratch] {
                    buffer.copy_within(self.active.len() * n.., slot * n);
                    buffer.truncate(self.active.len() * n);
                }
            }
        }
    }

    /// Points the active columns straight down their residuals.
    fn begin(&mut self) -> Result<(), LinalgError> {
        self.directions.clear();
        self.directions.resize(self.residuals.len(), 0.0);
        self.scratch.resize(self.residuals.len(), 0.0);
        self.active.iter().for_each(|&c| self.columns[c].current = f64::INFINITY);
        self.turn().map(drop)
    }

    /// Preconditions the residuals and makes the next directions. Returns each column's β.
    fn turn(&mut self) -> Result<Vec<f64>, LinalgError> {
        let n = self.b.nrows();
        let preconditioned = match self.inverse {
            Some(inverse) if !self.active.is_empty() => {
                inverse.apply(columns_mut(&mut self.scratch, n), columns(&self.residuals, n));
                &self.scratch
            }
            _ => &self.residuals,
        };
        let vectors = self
            .residuals
            .chunks(n)
            .zip(preconditioned.chunks(n))
            .zip(self.directions.chunks_mut(n));
        let mut betas = Vec::new();
        for (&c, ((residual, z), direction)) in self.active.iter().zip(vectors) {
            let current = finite("the preconditioner's product", dot(residual, z))?;
            if current < 0.0 {
                return Err(LinalgError::NotPositiveDefinite {
                    at_most: current / dot(residual, residual),
                });
            }
            let beta = current / std::mem::replace(&mut self.columns[c].current, current);
            direction.iter_mut().zip(z).for_each(|(p, z)| *p = z + beta * *p);
            betas.push(beta);
        }
        Ok(betas)
    }

    fn step(&mut self) -> Result<(), LinalgError> {
        let n = self.b.nrows();
        self.operator.apply(columns_mut(&mut self.scratch, n), columns(&self.directions, n));
        check_interrupted(self.operator)?;
        let mut alphas = Vec::new();
        for (slot, &c) in self.active.iter().enumerate() {
            let direction = &self.directions[slot * n..][..n];
            let product = &self.scratch[slot * n..][..n];
            let curvature = finite("the operator's product", dot(direction, product))?;
            if curvature <= 0.0 {
                let at_most = curvature / dot(direction, direction).max(f64::MIN_POSITIVE);
                return Err(LinalgError::NotPositiveDefinite { at_most });
            }
            let column = &mut self.columns[c];
            let residual = &mut self.residuals[slot * n..][..n];
            let alpha = column.current / curvature;
            add_terms(self.x.col_as_slice_mut(c), [(alpha, direction)]);
            add_terms(residual, [(-alpha, product)]);
            column.residual = dot(residual, residual).sqrt();
            alphas.push(alpha);
        }
        for ((beta, alpha), &c) in self.turn()?.into_iter().zip(alphas).zip(&self.active) {
            let column = &mut self.columns[c];
            if !column.restarted {
                column
                    .diagonal
                    .push(1.0 / alpha + std::mem::replace(&mut column.carry, beta / alpha));
                column.coupling.push(-beta.sqrt() / alpha);
            }
        }
        self.iterations += 1;
        Ok(())
    }

    /// The recurrence's residual drifts from the true one. This measures the true one, restarts
    /// the columns that miss the tolerance, and says whether those gained since their last restart.
    fn restart_from_true_residuals(&mut self) -> Result<bool, LinalgError> {
        let mut products = Mat::zeros(self.b.nrows(), self.b.ncols());
        self.operator.apply(products.as_mut(), self.x.as_ref());
        check_interrupted(self.operator)?;
        self.active.clear();
        self.residuals.clear();
        let mut progressing = true;
        for (c, column) in
            self.columns.iter_mut().enumerate().filter(|(_, column)| column.scale > 0.0)
        {
            let x = self.x.col_as_slice(c);
            let residual = products.col_as_slice_mut(c);
            let energy = dot(x, residual);
            residual
                .iter_mut()
                .zip(self.b.col(c).iter())
                .for_each(|(r, b)| *r = b / column.scale - *r);
            column.quadratic = energy + 2.0 * dot(x, residual);
            column.residual = finite("the residual", dot(residual, residual).sqrt())?;
            if column.residual > self.settings.tolerance {
                progressing &= column.residual < 0.5 * column.verified;
                column.verified = column.residual;
                column.restarted = true;
                self.active.push(c);
                self.residuals.extend_from_slice(residual);
            }
        }
        self.begin()?;
        Ok(progressing)
    }
}
