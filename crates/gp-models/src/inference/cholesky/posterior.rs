use faer::{Mat, MatRef};
use gp_linalg::{Cholesky, Threads};

use crate::error::GpError;
use crate::inference::representer::{Inverse, Representer, encode};
use crate::inference::{Conditioned, Estimate, Marginals, Problem};

impl Inverse for Cholesky {
    fn explained(
        &self,
        mut cross: Mat<f64>,
        _: &[f64],
        threads: Threads,
    ) -> Result<Vec<f64>, GpError> {
        self.whiten(cross.as_mut(), threads);
        Ok(cross.col_iter().map(|column| column.squared_norm_l2()).collect())
    }

    fn solver(
        &self,
    ) -> Result<impl Fn(MatRef<'_, f64>) -> Result<Mat<f64>, GpError> + Sync, GpError> {
        Ok(|cross: MatRef<'_, f64>| Ok(self.solve(cross)?))
    }

    /// Half a solve is enough.
    fn subtract_explained(
        &self,
        mut cross: Mat<f64>,
        covariance: &mut Mat<f64>,
    ) -> Result<(), GpError> {
        self.whiten(cross.as_mut(), Threads::all());
        Threads::all().add_lower(covariance.as_mut(), cross.transpose(), cross.transpose(), -1.0);
        Ok(())
    }
}

impl Conditioned for Representer<Cholesky> {
    fn leave_one_out(&self, problem: Problem<'_>) -> Result<Marginals, GpError> {
        Ok(Marginals::leaving_out(
            problem,
            self.alpha.as_ref(),
            &self.inverse.get()?.inverse_diagonal(),
        ))
    }

    fn solution(&self) -> Option<MatRef<'_, f64>> {
        Some(self.alpha.as_ref())
    }

    fn extend(&mut self, problem: Problem<'_>) -> Result<Option<Estimate>, GpError> {
        let old = self.points.len();
        let new: Vec<usize> = (old..problem.x.nrows()).collect();
        let points = encode(problem)?;
        let mut columns = points.covariance_with(&points.select(&new))?;
        new.iter().for_each(|&i| columns[(i, i - old)] += problem.noise[i] + self.jitter);
        let cholesky = self.inverse.get_mut()?;
        if cholesky.extend(columns.as_ref()).is_err() {
            // The new rows need more jitter than the factor has.
            return Ok(None);
        }
        let value = cholesky.log_density(problem.residuals);
        let solved = value.and_then(|value| Ok((value, cholesky.solve(problem.residuals)?)));
        let (value, alpha) = solved.inspect_err(|_| cholesky.truncate(old))?;
        self.points = points;
        self.alpha = alpha;
        Ok(Some(Estimate { value, jitter: problem.jitter.added, ..Estimate::default() }))
    }
}
