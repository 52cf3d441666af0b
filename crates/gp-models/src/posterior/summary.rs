use std::fmt;

use faer::Mat;
use gp_kernels::params::{Entry, Walk};
use gp_kernels::{Kernel, Param, Parameters, Role};
use gp_linalg::Approximation;

use super::{Finding, Interval, Member, Posterior, Report, State};
use crate::inference::sparse::NEGLIGIBLE;
use crate::model::{Model, Observed};
use crate::observation::Noise;

/// Past this, a 95% interval covers less than 90%.
const MOST_DISPERSION: f64 = 1.4;

/// Past this, the fit has a degree of freedom for every four rows.
const MOST_LEVERAGE: f64 = 0.25;

/// The correlations among more outputs than this would not fit across a screen.
const MOST_PRINTED_OUTPUTS: usize = 16;

impl<K: Kernel, L: Observed> fmt::Display for Posterior<K, L> {
    /// What was fitted and how it went, then each parameter in the data's own units.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, finding) in
            ["found"].into_iter().chain(std::iter::repeat("")).zip(&self.findings)
        {
            writeln!(f, "{label:10}{finding}")?;
        }
        let has_size =
            |own: &Finding| matches!(own, Finding::Trend { .. } | Finding::Season { .. });
        if self.findings.iter().any(has_size) {
            if self.model.0.likelihood().is_some() {
                writeln!(f, "{:10}(sizes are those of the latent function)", "")?;
            } else if self.model.0.observation.transform.as_ref().is_some_and(|own| own.is_log()) {
                writeln!(f, "{:10}(sizes are those of the target's logarithm)", "")?;
            }
        }
        write_outcome(f, &self.model.0, &self.state)?;
        match ignored_rows(&self.model.0, &self.state).unwrap_or(0) {
            0 => Ok(()),
            1 => writeln!(f, "outliers  1 row lies so far from the fit that it hardly moves it"),
            count => writeln!(
                f,
                "outliers  {count} rows lie so far from the fit that they hardly move it"
            ),
        }?;
        if let Ok(Some((dispersion, leverage))) = self.dispersion_and_leverage() {
            write_dispersion(f, &self.model.0, dispersion, leverage)?;
        }
        let has_weights = |member: &&Member<K, L>| member.model.decay_mask().contains(&true);
        let networks: Vec<f64> =
            self.members.iter().filter(has_weights).map(|member| member.weight).collect();
        let share = 100.0 * networks.iter().sum::<f64>();
        match (networks.len(), self.members.len()) {
            (_, 0) => Ok(()),
            (0, all) if self.findings.iter().any(|own| matches!(own, Finding::Averaged { .. })) => {
                writeln!(
                    f,
                    "average   over {all} models; the kernel and the parameters are those of the likeliest"
                )
            }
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
        write_parameters(f, &self.model.0, &self.intervals)?;
        write_correlations(f, &self.state.output_covariances(&self.model.0).unwrap_or_default())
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
    if let Some(transform) = &model.observation.transform {
        writeln!(
            f,
            "targets   under the {} transform, whose units the parameters are in",
            transform.name()
        )?;
    }
    if rows > 0 && model.observation.is_long {
        let outputs = model.observation.targets();
        writeln!(
            f,
            "data      {rows} values of {outputs} correlated outputs; x has {} column(s)",
            columns - 1
        )?;
    } else if rows > 0 {
        writeln!(
            f,
            "data      {rows} rows; x has {columns} column(s) and y has {}",
            model.likelihood().map_or(state.data.y.ncols(), |_| 1)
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
    write_noise(f, &model.observation.noise)?;
    if let Some(stop) = stop {
        // An earlier stage of the search often leaves the last one nothing to do.
        let after = match state.report.history.len() {
            0 => String::new(),
            1 => " after 1 step".to_owned(),
            steps => format!(" after {steps} steps"),
        };
        writeln!(f, "training  {stop}{after} ({evaluations} evaluations in all)")?;
    }
    if copies > 0 {
        let unit = if model.observation.is_long { "values" } else { "rows" };
        writeln!(f, "copies    {copies} {unit} repeat others exactly, and were counted only once")?;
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

/// Under a heavy-tailed likelihood, how many rows have next to no pull on the fit.
fn ignored_rows(model: &Model<'_>, state: &State) -> Option<usize> {
    const NO_WEIGHT: f64 = 1e-4;
    /// A row loses its site's weight where its pull is greatest. This many scales out, most of that pull is gone.
    const FAR: f64 = 10.0;
    model.likelihood().filter(|own| own.is_heavy_tailed())?;
    let precisions = state.solved.get()?.sites.as_ref()?.precisions.col(0);
    let greatest = precisions.norm_max();
    let is_weightless = |&row: &usize| precisions[row] < NO_WEIGHT * greatest;
    let rows = state.data.select(&(0..state.data.rows()).filter(is_weightless).collect::<Vec<_>>());
    let means = state.predict(model, rows.x.as_ref()).ok()?.latent_mean;
    let errors = rows.y.col(0).iter().zip(means).map(|(y, mean)| (y - mean).abs());
    Some(errors.filter(|error| error * greatest.sqrt() > FAR).count())
}

fn write_dispersion(
    f: &mut fmt::Formatter<'_>,
    model: &Model<'_>,
    dispersion: f64,
    leverage: f64,
) -> fmt::Result {
    write!(f, "scatter   the dispersion is {dispersion:.2}, where this likelihood expects 1")?;
    if dispersion > MOST_DISPERSION {
        f.write_str(", so intervals are too narrow")?;
    } else if leverage > MOST_LEVERAGE {
        f.write_str(", but the fit follows single rows, and may have taken scatter for signal")?;
    } else {
        return writeln!(f);
    }
    let is_of_counts = model.likelihood().is_some_and(|own| own.is_of_counts());
    writeln!(f, "{}", if is_of_counts { "; use the negative binomial" } else { "" })
}

fn write_noise(f: &mut fmt::Formatter<'_>, noise: &Noise) -> fmt::Result {
    if noise.takes_median {
        return writeln!(f, "noise     known for each row; a new point takes their median");
    }
    if noise.known.is_some() {
        return writeln!(
            f,
            "noise     known for each row; a new point takes that of the rows near it"
        );
    }
    let factors = noise.pattern.as_ref().and_then(|own| own.factors(own.knots().ok()?).ok());
    match factors {
        Some(factors) => {
            let least = factors.iter().copied().fold(f64::INFINITY, f64::min).sqrt();
            let most = factors.iter().copied().fold(0.0, f64::max).sqrt();
            writeln!(
                f,
                "noise     varies with the input, from {least:.2} to {most:.2} times noise.std"
            )
        }
        None if noise.may_vary => {
            writeln!(f, "noise     may vary, but no change with the input has been learned")
        }
        None => Ok(()),
    }
}

/// For each term, each output's standard deviation and its correlations with those before it.
fn write_correlations(f: &mut fmt::Formatter<'_>, covariances: &[Mat<f64>]) -> fmt::Result {
    for (term, covariance) in (1..).zip(covariances) {
        let outputs = covariance.nrows().min(MOST_PRINTED_OUTPUTS);
        write!(
            f,
            "\n\nterm {term} of {}: each output's standard deviation, and its correlations with those above it",
            covariances.len()
        )?;
        let std = |output: usize| covariance[(output, output)].sqrt();
        for i in 0..outputs {
            write!(f, "\n{:11} {:>10}", format!("output[{i}]"), Param::new(std(i)).to_string())?;
            for j in 0..=i {
                write!(
                    f,
                    " {:6.3}",
                    covariance[(i, j)] / (std(i) * std(j)).max(f64::MIN_POSITIVE)
                )?;
            }
        }
        if outputs < covariance.nrows() {
            write!(f, "\nand {} more outputs", covariance.nrows() - outputs)?;
        }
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
    let mut roles = Vec::new();
    Walk::roles(model, |role, _| roles.push(role));
    for ((name, entry), role) in parameters.into_iter().zip(roles) {
        let interval = matches!(entry, Entry::Param(_)).then(|| intervals.next()).flatten();
        let is_scale =
            |scale: &Param| matches!(entry, Entry::Param(param) if std::ptr::eq(param, scale));
        // The correlations and the standard deviations that these set are printed instead.
        if role == Role::Loading
            || model.observation.is_long && model.observation.scales.iter().any(is_scale)
        {
            continue;
        }
        write!(f, "\n{name:width$}  ")?;
        match entry {
            Entry::Param(param) => match interval {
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
