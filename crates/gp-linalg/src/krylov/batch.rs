//! The preconditioned CG iteration, which solves and runs Lanczos on P⁻¹A at the same time.

use faer::MatRef;

use super::{Cg, Column, Solution};
use crate::error::{check_positive, check_size, check_vectors, finite};
use crate::operator::{check_interrupted, checked_size};
use crate::threads::streaming;
use crate::vector::{add_terms, columns, columns_mut, dot, scale};
use crate::{LinalgError, Operator, Threads};

const RESIDUAL: &str = "the relative residual of conjugate gradients";

pub(crate) struct Batch<'a> {
    settings: Cg,
    operator: &'a dyn Operator,
    inverse: Option<&'a dyn Operator>,
    b: MatRef<'a, f64>,
    pub columns: Vec<Column>,
    pub iterations: usize,
    /// Whether it may use the rough products of an operator that has them.
    pub may_be_rough: bool,
    /// Whether it has taken rough products that no true residual has yet confirmed.
    is_unconfirmed: bool,
    /// The solutions at unit length, one after another.
    x: Vec<f64>,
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
            columns.push(Column::new(scale));
            if scale > 0.0 {
                active.push(c);
                residuals.extend(b.iter().map(|entry| entry / scale));
            }
        }
        let x = vec![0.0; b.nrows() * b.ncols()];
        let directions = Vec::new();
        let scratch = Vec::new();
        let mut batch = Self {
            settings,
            operator,
            inverse,
            b,
            columns,
            iterations: 0,
            may_be_rough: true,
            is_unconfirmed: false,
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
            let was_rough = self.is_unconfirmed;
            let progressing = self.restart_from_true_residuals()?;
            if was_rough && !self.active.is_empty() && self.iterations < max_iterations {
                continue;
            }
            let iterations = self.iterations;
            let residual = self.worst_residual();
            let (what, reached, wanted) = match unfinished {
                _ if residual > tolerance && progressing && iterations < max_iterations => continue,
                _ if residual > tolerance => (RESIDUAL, residual, tolerance),
                Some(shortfall) => shortfall,
                None => {
                    let mut x = columns(&self.x, self.b.nrows()).to_owned();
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
        let vectors = self.residuals.chunks(n).zip(preconditioned.chunks(n));
        let jobs = picked(self.columns.iter_mut(), &self.active).zip(self.directions.chunks_mut(n));
        let betas = Threads::all().map(
            streaming(n, self.active.len()),
            jobs.zip(vectors),
            |((column, direction), (residual, z))| column.turn(direction, residual, z),
        );
        betas.into_iter().collect()
    }

    fn step(&mut self) -> Result<(), LinalgError> {
        let n = self.b.nrows();
        self.multiply()?;
        let vectors = self.directions.chunks(n).zip(self.scratch.chunks(n));
        let states = picked(self.columns.iter_mut().zip(self.x.chunks_mut(n)), &self.active);
        let alphas = Threads::all().map(
            streaming(n, self.active.len()),
            states.zip(self.residuals.chunks_mut(n)).zip(vectors),
            |(((column, x), residual), (direction, product))| {
                column.advance(x, residual, direction, product)
            },
        );
        let alphas = alphas.into_iter().collect::<Result<Vec<_>, _>>()?;
        for ((beta, alpha), &c) in self.turn()?.into_iter().zip(alphas).zip(&self.active) {
            self.columns[c].record(alpha, beta);
        }
        self.iterations += 1;
        Ok(())
    }

    /// Leaves A times the directions in the scratch space.
    fn multiply(&mut self) -> Result<(), LinalgError> {
        let n = self.b.nrows();
        let directions = columns(&self.directions, n);
        let tolerates =
            |&c: &usize| self.columns[c].tolerates_rough_products(self.settings.tolerance);
        if self.active.iter().all(tolerates)
            && self.operator.apply_roughly(columns_mut(&mut self.scratch, n), directions)
        {
            self.is_unconfirmed = true;
        } else {
            self.operator.apply(columns_mut(&mut self.scratch, n), directions);
        }
        if self.iterations == 0 && self.may_be_rough {
            self.measure_rough_product();
        }
        check_interrupted(self.operator)
    }

    /// Compares a rough product, if the operator has one, with the exact one in the scratch space.
    fn measure_rough_product(&mut self) {
        let n = self.b.nrows();
        let mut errors = vec![0.0; self.scratch.len()];
        if self.operator.apply_roughly(columns_mut(&mut errors, n), columns(&self.directions, n)) {
            add_terms(&mut errors, [(-1.0, &self.scratch[..])]);
            for (energy, &c) in self.energies(&errors).into_iter().zip(&self.active) {
                self.columns[c].rough_error = energy / self.columns[c].current;
            }
        }
    }

    /// vᵀP⁻¹v for each of these vectors.
    fn energies(&self, vectors: &[f64]) -> Vec<f64> {
        let n = self.b.nrows();
        let mut preconditioned = vectors.to_vec();
        if let Some(inverse) = self.inverse {
            inverse.apply(columns_mut(&mut preconditioned, n), columns(vectors, n));
        }
        vectors.chunks(n).zip(preconditioned.chunks(n)).map(|(v, z)| dot(v, z)).collect()
    }

    /// The recurrence's residual drifts from the true one. This measures the true one, and restarts the
    /// columns that miss the tolerance or that rough products have misled. It says whether those gained
    /// since their last restart.
    fn restart_from_true_residuals(&mut self) -> Result<bool, LinalgError> {
        let n = self.b.nrows();
        let mut residuals = vec![0.0; self.x.len()];
        self.operator.apply(columns_mut(&mut residuals, n), columns(&self.x, n));
        check_interrupted(self.operator)?;
        let vectors = self.x.chunks(n).zip(residuals.chunks_mut(n)).zip(self.b.col_iter());
        for (column, ((x, residual), b)) in self.columns.iter_mut().zip(vectors) {
            if column.scale > 0.0 {
                let energy = dot(x, residual);
                residual.iter_mut().zip(b.iter()).for_each(|(r, b)| *r = b / column.scale - *r);
                column.quadratic = energy + 2.0 * dot(x, residual);
                column.residual = finite("the residual", dot(residual, residual).sqrt())?;
            }
        }
        let energies = std::mem::take(&mut self.is_unconfirmed).then(|| self.energies(&residuals));

        self.active.clear();
        self.residuals.clear();
        let mut progressing = true;
        for (c, column) in self.columns.iter_mut().enumerate() {
            let is_misled = energies.as_ref().is_some_and(|energies| !column.confirms(energies[c]));
            if column.residual > self.settings.tolerance || is_misled {
                progressing &= column.residual < 0.5 * column.verified;
                column.verified = column.residual;
                column.restarted = true;
                self.active.push(c);
                self.residuals.extend_from_slice(&residuals[c * n..][..n]);
            }
        }
        self.begin()?;
        Ok(progressing)
    }
}

/// The items at these distinct places, in that order.
fn picked<T>(items: impl Iterator<Item = T>, places: &[usize]) -> impl Iterator<Item = T> {
    let mut items: Vec<Option<T>> = items.map(Some).collect();
    places.iter().filter_map(move |&place| items[place].take())
}
