use std::fmt;

use gp_kernels::params::Entry;
use gp_kernels::{Kernel, Param, Parameters};
use gp_linalg::Approximation;

use super::{Interval, Member, Posterior, Report, State};
use crate::inference::sparse::NEGLIGIBLE;
use crate::model::{Model, Observed};

impl<K: Kernel, L: Observed> fmt::Display for Posterior<K, L> {
    /// What was fitted and how it went, then each parameter in the data's own units.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_outcome(f, &self.model.0, &self.state)?;
        let has_weights = |member: &&Member<K, L>| member.model.decay_mask().contains(&true);
        let networks: Vec<f64> =
            self.members.iter().filter(has_weights).map(|member| member.weight).collect();
        let share = 100.0 * networks.iter().sum::<f64>();
        match (networks.len(), self.members.len()) {
            (_, 0) => Ok(()),
            (0, all) => {
                writeln!(
                    f,
                    "average   over {all} draws of the parameters, whose most probable values follow"
                )
            }
            (count, all) if count == all => {
                writeln!(f, "average   over {count} models, of which one follows")
            }
            (count, _) => writeln!(
                f,
                "average   over {count} network(s), with {share:.1}% of the weight, and the plain model; the first network follows"
            ),
        }?;
        write_parameters(f, &self.model.0, &self.intervals)
    }
}

fn write_outcome(f: &mut fmt::Formatter<'_>, model: &Model<'_>, state: &State) -> fmt::Result {
    let &Report { solver, stop, evaluations, copies, iterations, residual, jitter, .. } =
        &state.report;
    let (rows, columns) = state.data.x.shape();
    writeln!(f, "kernel    {}", model.kernel())?;
    if let Some(likelihood) = model.likelihood() {
        writeln!(f, "targets   {}", likelihood.name())?;
    }
    if rows > 0 {
        writeln!(
            f,
            "data      {rows} rows; x has {columns} column(s) and y has {}",
            state.data.y.ncols()
        )?;
    }
    write!(
        f,
        "solver    {solver}{}",
        if state.distribution.is_some() { ", on batches" } else { "" }
    )?;
    let inducing = model.inducing.as_ref().filter(|_| solver == crate::inference::sparse::KIND);
    if let Some(points) = inducing {
        write!(f, ", with {} inducing points", points.len())?;
    }
    let unexplained = state.report.unexplained / rows as f64;
    if rows > 0 && unexplained > 2.0 * NEGLIGIBLE {
        write!(f, "; more would help, since they leave {unexplained:.2} nats a row unexplained")?;
    }
    if let Some(Approximation { rank, neighbours, error, .. }) = state.report.approximation {
        write!(
            f,
            ": at least {neighbours} for each row, and rank {rank}; its error is about {error:.1e} nats a row"
        )?;
    }
    if iterations > 0 {
        write!(f, ": {iterations} iterations, to a relative residual of {residual:.1e}")?;
    }
    writeln!(f)?;
    let noise = &model.observation.noise;
    if noise.known.is_some() {
        writeln!(
            f,
            "noise     known for each row, and taken to be {:.4e} at a new point",
            noise.std()
        )?;
    }
    if let Some(stop) = stop {
        // An earlier stage of the search often leaves the last one nothing to do.
        let after = match state.report.history.len() {
            0 => String::new(),
            steps => format!(" after {steps} steps"),
        };
        writeln!(f, "training  {stop}{after} ({evaluations} evaluations in all)")?;
    }
    if copies > 0 {
        writeln!(f, "copies    {copies} rows repeat others exactly, and were counted only once")?;
    }
    let bound = if inducing.is_some() || model.likelihood().is_some() { "at least " } else { "" };
    match (state.report.log_marginal_likelihood, state.report.standard_error) {
        (0.0, _) => writeln!(f, "ln p(y)   not computed"),
        (value, 0.0) => writeln!(f, "ln p(y)   {bound}{value:.2}"),
        (value, error) => writeln!(f, "ln p(y)   {bound}{value:.2} ± {error:.2}"),
    }?;
    if jitter > 0.0 {
        writeln!(f, "jitter    {jitter:.1e} had to be added to the diagonal")?;
    }
    Ok(())
}

fn write_parameters(
    f: &mut fmt::Formatter<'_>,
    model: &Model<'_>,
    intervals: &[Option<Interval>],
) -> fmt::Result {
    let mut intervals = intervals.iter();
    let parameters = model.parameters();
    let width = parameters.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    for (name, entry) in parameters {
        write!(f, "\n{name:width$}  ")?;
        match entry {
            Entry::Param(param) => match intervals.next() {
                Some(Some(ends)) => {
                    let [low, high] = ends.map(Param::new);
                    write!(f, "{:9}  (95%: {low} to {high})", param.to_string())
                }
                _ => write!(f, "{param}"),
            },
            Entry::Block { values, fixed: true, .. } => {
                write!(f, "{} values (fixed)", values.len())
            }
            Entry::Block { values, .. } => write!(f, "{} values", values.len()),
        }?;
    }
    Ok(())
}
