use std::fmt;

use gp_kernels::params::Entry;
use gp_kernels::{Kernel, Parameters};

use super::Posterior;

impl<K: Kernel> fmt::Display for Posterior<K> {
    /// What was fitted and how it went, then each parameter in the data's own units.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let data = &self.state.data;
        let report = self.report();
        writeln!(f, "kernel    {}", self.model.kernel)?;
        writeln!(
            f,
            "data      {} rows; x has {} column(s) and y has {}",
            data.rows(),
            data.x.ncols(),
            data.y.ncols()
        )?;
        write!(f, "solver    {}", report.solver)?;
        if report.solver == crate::SolverKind::Sparse {
            write!(f, ", with {} inducing points", self.state.points.len())?;
        }
        if report.iterations > 0 {
            write!(
                f,
                ": {} iterations, to a relative residual of {:.1e}",
                report.iterations, report.residual
            )?;
        }
        writeln!(f)?;
        if self.model.noise.known().is_some() {
            writeln!(
                f,
                "noise     known for each row, and taken to be {:.4e} at a new point",
                self.model.noise.std()
            )?;
        }
        if let Some(stop) = report.stop {
            writeln!(
                f,
                "training  {stop} after {} steps ({} evaluations in all)",
                report.history.len(),
                report.evaluations
            )?;
        }
        if report.copies > 0 {
            writeln!(
                f,
                "copies    {} rows repeat others exactly, and were not trained on twice",
                report.copies
            )?;
        }
        write!(
            f,
            "ln p(y)   {}{:.2}",
            if report.solver == crate::SolverKind::Sparse { "at least " } else { "" },
            report.log_marginal_likelihood
        )?;
        if report.standard_error > 0.0 {
            write!(f, " ± {:.2}", report.standard_error)?;
        }
        if report.jitter > 0.0 {
            write!(f, "\njitter    {:.1e} had to be added to the diagonal", report.jitter)?;
        }
        write_parameters(f, &self.model)
    }
}

/// A table, after a line break.
pub(crate) fn write_parameters(f: &mut fmt::Formatter<'_>, model: &impl Parameters) -> fmt::Result {
    let parameters = model.parameters();
    let width = parameters.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    writeln!(f)?;
    for (name, entry) in parameters {
        match entry {
            Entry::Param(param) => write!(f, "\n{name:width$}  {param}"),
            Entry::Block { values, fixed, .. } => write!(
                f,
                "\n{name:width$}  {} values{}",
                values.len(),
                if fixed { " (fixed)" } else { "" }
            ),
        }?;
    }
    Ok(())
}
