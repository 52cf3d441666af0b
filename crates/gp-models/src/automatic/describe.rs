//! What a chosen model says about its data.

use faer::{Col, Mat, MatRef};
use gp_kernels::{Parameters, even_step, mean_and_spread};

use super::design::{Design, Part, Season, Smoothness, strongest_power};
use super::span;
use crate::any::AnyKernel;
use crate::error::GpError;
use crate::model::Observed;
use crate::posterior::{Finding, Posterior};

/// A part is looked at in this many places.
const PLACES: usize = 120;

/// What is left of a series without its seasons is a trend if it has this correlation with time, and if its spread is
/// at least this share of the seasons' and the noise's together.
const STEADY: f64 = 0.8;
const NOTABLE: f64 = 0.3;

/// For a `fit` to the inputs `x`, which averages so many `kinds` of trend, of which `design` is the likeliest.
pub(super) fn findings<L: Observed>(
    fit: &Posterior<AnyKernel, L>,
    design: &Design,
    x: MatRef<'_, f64>,
    kinds: usize,
    is_late: bool,
) -> Result<Vec<Finding>, GpError> {
    // A fit that was stopped before its solve is not solved just to be described.
    let is_solved = fit.state.solved.get().is_some();
    // The design's terms are the last of the average's.
    let skipped = if is_solved && kinds > 1 {
        fit.predict_terms(x.subrows(0, 1))?.len() - design.parts.len()
    } else {
        0
    };
    let seasons = if is_solved { seasons(fit, design, x, skipped)? } else { Vec::new() };
    let mut findings = Vec::new();
    if is_solved && x.ncols() == 1 && !design.parts.contains(&Part::Given) {
        findings.extend(trend(fit, x, &seasons)?);
    }
    findings.extend(seasons);
    if let Some((smoothness, is_isotropic)) = design.main() {
        let derivatives = (smoothness != Smoothness::Infinite).then_some(smoothness as u32);
        // That the default was not beaten is no finding.
        findings.extend(
            (smoothness != Smoothness::Twice).then_some(Finding::Smoothness { derivatives }),
        );
        // Further terms have a scale for each column.
        findings.extend((is_isotropic && design.parts.len() == 1).then_some(Finding::Isotropy));
    }
    let additive = |(term, part): (usize, &Part)| match *part {
        Part::Additive { column } => Some((column, skipped + term)),
        _ => None,
    };
    let terms: Vec<_> = design.parts.iter().enumerate().filter_map(additive).collect();
    let observation = &fit.model.0.observation;
    findings.extend(strongest_power(observation).map(|power| Finding::Skew { power }));
    let flags = [
        (
            design.parts.iter().any(|part| matches!(part, Part::Second | Part::Background)),
            Finding::SeveralScales,
        ),
        (!terms.is_empty(), Finding::AdditiveParts { terms }),
        (!observation.mean.slope.is_empty(), Finding::LinearMean),
        (observation.noise.pattern.is_some(), Finding::VaryingNoise),
        (observation.tails.is_some(), Finding::HeavyTails),
        (kinds > 1, Finding::Averaged { kinds }),
        (is_late, Finding::OutOfTime),
    ];
    findings.extend(flags.into_iter().filter_map(|(holds, finding)| holds.then_some(finding)));
    Ok(findings)
}

/// Points like the first row of `x`, whose `column` covers this much up to its greatest value. If that column is evenly
/// spaced they keep to its steps, between which the data says little.
fn along(x: MatRef<'_, f64>, column: usize, length: f64) -> Mat<f64> {
    let last = x.col(column).max().unwrap_or(0.0);
    let step = even_step(x.col(column));
    let on_steps = |back: f64| step.map_or(back, |step| step * (back / step).round());
    let place = |i: usize| last - on_steps(length * i as f64 / PLACES as f64);
    Mat::from_fn(PLACES, x.ncols(), |i, k| if k == column { place(i) } else { x[(0, k)] })
}

fn seasons<L: Observed>(
    fit: &Posterior<AnyKernel, L>,
    design: &Design,
    x: MatRef<'_, f64>,
    skipped: usize,
) -> Result<Vec<Finding>, GpError> {
    let mut seasons = Vec::new();
    for Season { place, column, .. } in design.seasons() {
        let period = fit.model.kernel().children()[place].parameter("seasonal.period")?.value();
        let terms = fit.predict_terms(along(x, column, period))?;
        let term = skipped + place;
        let values = faer::ColRef::from_slice(&terms[term].mean);
        let amplitude = 0.5 * (values.max().unwrap_or(0.0) - values.min().unwrap_or(0.0));
        seasons.push(Finding::Season { column, period, amplitude, term });
    }
    Ok(seasons)
}

fn trend<L: Observed>(
    fit: &Posterior<AnyKernel, L>,
    x: MatRef<'_, f64>,
    seasons: &[Finding],
) -> Result<Option<Finding>, GpError> {
    let times = along(x, 0, span(x.col(0)));
    let mut rest = Col::from_iter(fit.predict(&times)?.latent_mean);
    let mut others = fit.model.0.observation.noise.std();
    let terms = fit.predict_terms(&times)?;
    for term in seasons.iter().filter_map(Finding::last_term) {
        let values = faer::ColRef::from_slice(&terms[term].mean);
        rest -= values;
        others = others.hypot(mean_and_spread(values).1);
    }
    let (middle, width) = mean_and_spread(times.col(0));
    let (level, spread) = mean_and_spread(rest.as_ref());
    let products =
        (0..PLACES).map(|i| (times[(i, 0)] - middle) / width * (rest[i] - level) / spread);
    let correlation = products.sum::<f64>() / PLACES as f64;
    let is_trend = correlation.abs() > STEADY && spread > NOTABLE * others;
    Ok(is_trend.then_some(Finding::Trend { slope: correlation * spread / width }))
}
