//! The exact solver for a full table of correlated outputs under one term, whose covariance is a Kronecker product.
//!
//! The kernel need not show its factors. Take any cell, with the variance c. If C is the covariance along its output
//! and G that across its input, the whole is (G / c) ⊗ C.

mod table;

use faer::{Mat, MatRef};
use gp_kernels::Weights;
use gp_linalg::dense::Kronecker;
use gp_linalg::rows::select_rows;
use gp_linalg::{Threads, inner, work};
use table::Table;

use super::lazy::Lazy;
use super::representer::{Inverse, Representer, encode};
use super::{
    Conditioned, Cotangents, Estimate, Inference, Marginals, Problem, Profile, SolverKind, Task,
    cholesky,
};
use crate::data::AsMatrix;
use crate::error::GpError;

const NO_SITES: GpError = GpError::NeedsCholesky("a likelihood");

struct ByOutput {
    table: Table,
    /// From the last evaluation.
    factored: Option<Factored>,
}

struct Factored {
    /// The inputs that C and G are of.
    inputs: [Mat<f64>; 2],
    within: Mat<f64>,
    /// G / c
    between: Mat<f64>,
    /// The cell's output, and c.
    cell: (usize, f64),
    factors: Kronecker,
}

pub(super) fn new(task: Task<'_>) -> Result<Box<dyn Inference>, GpError> {
    let table = Table::of(task).ok_or(GpError::Setting(
        "the Kronecker solver needs correlated outputs at the same inputs, one term, and a positive noise that does not vary",
    ))?;
    let numbers = work([table.outputs + 3, table.inputs(), table.inputs()]);
    task.budget.check_or(
        "the Kronecker solver",
        numbers,
        "use the iterative or the sparse solver",
    )?;
    Ok(Box::new(ByOutput { table, factored: None }))
}

impl Inference for ByOutput {
    fn profile(&self) -> Profile {
        Profile::plain(
            SolverKind::Kronecker,
            self.table.outputs as f64 * cholesky::cost(self.table.inputs()),
        )
    }

    fn evaluate(&mut self, problem: Problem<'_>) -> Result<Estimate, GpError> {
        // The cell with the largest variance divides best.
        let variances = problem.kernel.diagonal(problem.x)?;
        let row = (0..variances.len())
            .max_by(|&a, &b| variances[a].total_cmp(&variances[b]))
            .unwrap_or(0);
        let variance = variances[row].max(f64::MIN_POSITIVE);
        let rows = self.table.cross_at(row);
        let inputs = rows.each_ref().map(|rows| select_rows(problem.x, rows));
        let within = problem.kernel.gram(inputs[0].as_ref())?;
        let between = problem.kernel.gram(inputs[1].as_ref())? / variance;
        let noise: Vec<f64> = rows[1].iter().map(|&row| problem.noise[row]).collect();
        let (factors, jitter) = problem.jitter.retry_with(
            || Ok(variances.clone()),
            |added| {
                problem.watch.check()?;
                Ok(Kronecker::new(
                    between.as_ref(),
                    within.as_ref(),
                    &problem.jitter.diagonal(&noise, added),
                )?)
            },
        )?;
        let value = factors.log_density(self.table.gather(problem.residuals).as_ref())?;
        let output = rows[1].iter().position(|&own| own == row).unwrap_or(0);
        self.factored =
            Some(Factored { inputs, within, between, cell: (output, variance), factors });
        Ok(Estimate { value, jitter, ..Estimate::default() })
    }

    fn variances(&mut self, _: Problem<'_>) -> Result<Vec<f64>, GpError> {
        Err(NO_SITES)
    }

    fn means(&mut self, _: Problem<'_>) -> Result<Mat<f64>, GpError> {
        Err(NO_SITES)
    }

    fn pull_back(&mut self, problem: Problem<'_>, mut out: Cotangents<'_>) -> Result<(), GpError> {
        problem.watch.check()?;
        let Factored { inputs, within, between, cell: (output, variance), factors } =
            self.factored.take().expect("an evaluation comes first");
        let residuals = self.table.gather(problem.residuals);
        let ([mut by_across, by_within], precisions) =
            factors.derivatives(within.as_ref(), residuals.as_ref())?;
        // c is itself an entry of G.
        by_across[(output, output)] -= inner(by_across.as_ref(), between.as_ref());
        by_across /= variance;
        for (x, by_matrix) in inputs.iter().zip([by_within, by_across]) {
            let gradient =
                problem.kernel.pullback(x.as_ref(), Weights::Symmetric(by_matrix.as_ref()))?;
            out.kernel.iter_mut().zip(gradient.parameters).for_each(|(sum, slope)| *sum += slope);
        }
        let alpha = self.table.scatter(factors.solve(residuals.as_ref())?.as_ref());
        let precisions = self.table.scatter(precisions.as_matrix());
        let by_noise = |row: usize| {
            0.5 * (alpha.row(row).squared_norm_l2() - alpha.ncols() as f64 * precisions[(row, 0)])
        };
        *out.noise = (0..alpha.nrows()).map(by_noise).collect();
        out.set_solution(alpha.as_ref());
        Ok(())
    }

    fn condition(
        &mut self,
        problem: Problem<'_>,
    ) -> Result<(Box<dyn Conditioned>, Estimate), GpError> {
        let estimate = self.evaluate(problem)?;
        let factors = self.factored.take().expect("it has just been evaluated").factors;
        let inverse = TableInverse { table: self.table.clone(), factors };
        let alpha = inverse.solver()?(problem.residuals)?;
        let jitter = problem.jitter.given + estimate.jitter;
        Ok((
            Box::new(Representer {
                points: encode(problem)?,
                alpha,
                inverse: Lazy::Ready(inverse),
                jitter,
            }),
            estimate,
        ))
    }
}

#[derive(Clone, Debug)]
struct TableInverse {
    table: Table,
    factors: Kronecker,
}

impl Inverse for TableInverse {
    fn explained(&self, cross: Mat<f64>, _: &[f64], threads: Threads) -> Result<Vec<f64>, GpError> {
        let whitened =
            self.factors.whitened(self.table.gather(cross.as_ref()).as_ref(), threads)?;
        Ok(whitened.col_iter().map(|column| column.squared_norm_l2()).collect())
    }

    fn solver(
        &self,
    ) -> Result<impl Fn(MatRef<'_, f64>) -> Result<Mat<f64>, GpError> + Sync, GpError> {
        Ok(|cross: MatRef<'_, f64>| {
            Ok(self.table.scatter(self.factors.solve(self.table.gather(cross).as_ref())?.as_ref()))
        })
    }
}

impl Conditioned for Representer<TableInverse> {
    fn leave_one_out(&self, problem: Problem<'_>) -> Result<Marginals, GpError> {
        let TableInverse { table, factors } = self.inverse.get()?;
        let precisions = table.scatter(factors.inverse_diagonal().as_matrix());
        Ok(Marginals::leaving_out(problem, self.alpha.as_ref(), precisions.col_as_slice(0)))
    }
}
