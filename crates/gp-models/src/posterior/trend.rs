//! A mean whose coefficients are uncertain: universal kriging (Rasmussen and Williams, 2006, 2.7).
//!
//! The solver is given the basis H at the rows as further residuals, so this works on any solver.
//! The coefficients' posterior has the precision A = I + HᵀK⁻¹H and the mean δ. At a query, let ρ be
//! what the process cannot make of the basis, h − HᵀK⁻¹k. The mean gains ρᵀδ, and the variance ρᵀA⁻¹ρ.

use faer::{Mat, MatRef};
use gp_kernels::KernelError;
use gp_linalg::rows::stacked;
use gp_linalg::{Cholesky, Probes, Threads, inner};
use rand::Rng;

use crate::error::GpError;
use crate::inference::{Marginals, Slopes};
use crate::observation::Basis;

#[derive(Clone, Debug)]
pub(crate) struct Trend {
    pub basis: Basis,
    /// A
    pub precision: Cholesky,
    /// δ, with a column for each target.
    pub shift: Mat<f64>,
    /// What integrating the coefficients out adds to the log-density.
    pub log_factor: f64,
}

impl Trend {
    /// From HᵀK⁻¹H and HᵀK⁻¹r.
    pub fn new(
        basis: Basis,
        gram: MatRef<'_, f64>,
        projections: MatRef<'_, f64>,
    ) -> Result<Self, GpError> {
        let size = gram.nrows();
        // An iterative solve, or rounding, can leave the matrix a little short of positive.
        let symmetric = Mat::from_fn(size, size, |i, j| 0.5 * (gram[(i, j)] + gram[(j, i)]));
        let precision =
            Cholesky::new(&symmetric + Mat::<f64>::identity(size, size)).or_else(|_| {
                let (values, vectors) = gp_linalg::dense::symmetric_eigen(symmetric.as_ref())?;
                let floor = 1.0 + 1e-12 * values[size - 1].abs();
                let scaled =
                    Mat::from_fn(size, size, |i, j| vectors[(i, j)] * (floor + values[j].max(0.0)));
                Cholesky::new(Threads::ONE.product(scaled.as_ref(), vectors.transpose()))
            })?;
        let pull = projections + &basis.offsets;
        let shift = precision.solve(pull.as_ref())?;
        let quadratic = inner(pull.as_ref(), shift.as_ref()) - basis.offsets.squared_norm_l2();
        let log_factor = 0.5 * (quadratic - shift.ncols() as f64 * precision.log_determinant());
        Ok(Self { basis, precision, shift, log_factor })
    }

    /// Checks that a loaded one suits this many input and target columns.
    pub fn check_shape(&self, columns: usize, targets: usize) -> Result<(), KernelError> {
        let functions = &self.basis.functions;
        KernelError::check_size(
            "rows of the mean's precision",
            functions.len(),
            self.precision.size(),
        )?;
        if !self.basis.outputs.is_empty() {
            KernelError::check_size(
                "outputs of the mean's functions",
                functions.len(),
                self.basis.outputs.len(),
            )?;
        }
        KernelError::check_size("rows of the mean's shift", functions.len(), self.shift.nrows())?;
        KernelError::check_size("columns of the mean's shift", targets, self.targets())?;
        let beyond =
            functions.iter().flat_map(|function| function.column).find(|&column| column >= columns);
        beyond.map_or(Ok(()), |column| Err(KernelError::ColumnOutOfRange { column, columns }))
    }

    pub fn targets(&self) -> usize {
        self.shift.ncols()
    }

    /// ρ for each row of `x`, from the solver's `means` there. A term of the kernel has no `x`, since
    /// the basis is no part of it.
    pub fn remainders(&self, x: Option<MatRef<'_, f64>>, means: MatRef<'_, f64>) -> Mat<f64> {
        let explained = means.get(.., self.targets()..);
        x.map_or_else(|| -explained, |x| self.basis.at(x) - explained)
    }

    /// The targets' columns of the solver's `means`, with ρᵀδ added.
    pub fn means(&self, remainders: MatRef<'_, f64>, means: MatRef<'_, f64>) -> Mat<f64> {
        Threads::ONE.product(remainders, self.shift.as_ref()) + means.subcols(0, self.targets())
    }

    /// Columns whose inner products are ρᵀA⁻¹ρ′.
    pub fn whitened(&self, remainders: MatRef<'_, f64>) -> Mat<f64> {
        let mut whitened = remainders.transpose().to_owned();
        self.precision.whiten(whitened.as_mut(), Threads::ONE);
        whitened
    }

    /// Adds its part to the solver's marginals.
    pub fn marginals(&self, remainders: MatRef<'_, f64>, mut marginals: Marginals) -> Marginals {
        for (variance, column) in
            marginals.variances.iter_mut().zip(self.whitened(remainders).col_iter())
        {
            *variance += column.squared_norm_l2();
        }
        Marginals { means: self.means(remainders, marginals.means.as_ref()), ..marginals }
    }

    /// The marginals of the mean's own error: at `centre`, which is one row, and then along so many columns.
    pub fn coefficients(&self, centre: MatRef<'_, f64>, columns: usize) -> Marginals {
        let slopes = (0..columns).map(|k| self.basis.slopes(centre, k));
        let rows: Vec<Mat<f64>> = [self.basis.at(centre)].into_iter().chain(slopes).collect();
        let rows = stacked(rows.iter(), self.basis.functions.len());
        let zeros = Marginals {
            means: Mat::zeros(rows.nrows(), self.targets()),
            variances: vec![0.0; rows.nrows()],
        };
        self.marginals(rows.as_ref(), zeros)
    }

    /// Adds its part to the solver's gradients.
    pub fn slopes(
        &self,
        x: MatRef<'_, f64>,
        remainders: MatRef<'_, f64>,
        mut slopes: Slopes,
    ) -> Result<Slopes, GpError> {
        let mut of_variance = slopes.pop().expect("the variance's slopes come last");
        let of_basis = slopes.split_off(self.targets());
        let solved = self.precision.solve(remainders.transpose())?;
        for k in 0..x.ncols() {
            let own = self.basis.slopes(x, k);
            for (index, explained) in of_basis.iter().enumerate() {
                for i in 0..explained.nrows() {
                    let of_remainder = own[(i, index)] - explained[(i, k)];
                    of_variance[(i, k)] += 2.0 * solved[(index, i)] * of_remainder;
                    for (of_mean, shift) in slopes.iter_mut().zip(self.shift.row(index).iter()) {
                        of_mean[(i, k)] += shift * of_remainder;
                    }
                }
            }
        }
        slopes.push(of_variance);
        Ok(slopes)
    }

    /// Draws of its part of the function, less the mean.
    pub fn deviations(
        &self,
        remainders: MatRef<'_, f64>,
        count: usize,
        rng: &mut dyn Rng,
    ) -> Mat<f64> {
        let normals = Probes::Normal.draw(self.shift.nrows(), count, rng);
        Threads::all().product(self.whitened(remainders).transpose(), normals.as_ref())
    }

    /// Takes each row out of the coefficients too, given the solver's marginals without that row.
    pub fn leaving_out(
        &self,
        x: MatRef<'_, f64>,
        residuals: MatRef<'_, f64>,
        noise: &[f64],
        without: &Marginals,
    ) -> Marginals {
        let remainders = self.remainders(Some(x), without.means.as_ref());
        let mut means = self.means(remainders.as_ref(), without.means.as_ref());
        let mut variances = Vec::new();
        for (i, column) in self.whitened(remainders.as_ref()).col_iter().enumerate() {
            // By the Sherman–Morrison formula, the error and its variance grow by one factor.
            let total = (without.variances[i] + noise[i]).max(f64::MIN_POSITIVE);
            let growth = (1.0 - column.squared_norm_l2() / total).max(f64::EPSILON).recip();
            for (mean, residual) in means.row_mut(i).iter_mut().zip(residuals.row(i).iter()) {
                *mean = residual - growth * (residual - *mean);
            }
            variances.push(without.variances[i] + (growth - 1.0) * total);
        }
        Marginals { means, variances }
    }
}
