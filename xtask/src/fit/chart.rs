use anyhow::Result;
use gp_models::kernels::Kernel;
use gp_models::{AsMatrix, Finding};

use super::parts;
use crate::fitted::{Fitted, Forecast};
use crate::model_file::ModelFile;
use crate::plot::{BLACK, BLUE, Cells, Chart, GREY, ORANGE, PALETTE, grid};
use crate::table::Rows;

/// The most rows that are predicted just to be plotted.
const MOST_POINTS: usize = 3000;

/// More panels than this could not be read.
const MOST_TARGETS: usize = 12;

/// How many points a curve usually has, and the most.
const CURVE_POINTS: [usize; 2] = [600, 20_000];

pub(super) fn range(values: &[f64]) -> [f64; 2] {
    values
        .iter()
        .fold([f64::MAX, f64::MIN], |[low, high], &value| [low.min(value), high.max(value)])
}

/// What one target's chart is made from.
#[derive(Clone, Copy)]
struct Subject<'a> {
    file: &'a ModelFile,
    train: &'a Rows,
    test: Option<&'a Rows>,
    target: usize,
}

impl Subject<'_> {
    fn name(&self) -> String {
        let columns = &self.file.columns;
        let name = &columns.targets()[self.target].name;
        columns.size.as_ref().map_or(name.clone(), |size| format!("{name} / {}", size.name))
    }

    /// At a size of 1.
    fn forecast(&self, rows: Rows, with_quantiles: bool) -> Result<Forecast> {
        let rows = rows.without_sizes();
        Ok(self.file.posterior.forecasts(&rows, with_quantiles)?.swap_remove(self.target))
    }

    /// The rows that have the target, and its values over their sizes.
    fn present(&self, rows: &Rows) -> (Rows, Vec<f64>) {
        let y = rows.y.col(self.target);
        let places: Vec<usize> = (0..rows.len()).filter(|&row| !y[row].is_nan()).collect();
        let rate = |&row: &usize| y[row] / rows.sizes.as_ref().map_or(1.0, |sizes| sizes[row]);
        (rows.select(&places), places.iter().map(rate).collect())
    }
}

/// For each target, the fitted curves if there is one input, maps if there are two, and otherwise predictions against
/// what was observed.
pub fn draw(file: &ModelFile, train: &Rows, test: Option<&Rows>) -> Result<Chart> {
    let is_numeric = file.columns.inputs.iter().all(|input| input.labels().is_empty());
    // An outlier that was set aside would flatten the rest.
    let mut kept: Vec<usize> = (0..train.len()).collect();
    for finding in file.posterior.findings() {
        if let Finding::Outliers { rows } = finding {
            kept.retain(|row| rows.binary_search(row).is_err());
        }
    }
    let train = &train.select(&kept);
    let mut panels = Vec::new();
    let targets = file.columns.targets().len().min(MOST_TARGETS);
    for target in 0..targets {
        let subject = Subject { file, train, test, target };
        match train.x.ncols() {
            1 if is_numeric => panels.push(curves(subject)?),
            2 if is_numeric && let Some(maps) = maps(subject)? => panels.extend(maps),
            _ => panels.push(against_observed(subject)?),
        }
    }
    let columns = if train.x.ncols() == 1 && targets == 1 { 1 } else { 2 };
    panels.extend(parts::draw(file, train)?);
    Ok(if panels.len() == 1 { panels.remove(0) } else { Chart::grid(panels, columns) })
}

fn against_observed(subject: Subject<'_>) -> Result<Chart> {
    let tested = subject.test.map(|test| subject.present(test).0).filter(|test| test.len() > 0);
    let label = if tested.is_some() { "test rows" } else { "training rows" };
    let rows = tested.unwrap_or_else(|| subject.present(subject.train).0);
    let target = subject.name();
    let every = rows.len().div_ceil(MOST_POINTS);
    let (shown, observed) =
        subject.present(&rows.select(&(0..rows.len()).step_by(every).collect::<Vec<_>>()));
    Ok(match subject.forecast(shown, false)? {
        Forecast { classes: Some((_, probabilities)), .. } => {
            let mut given: Vec<f64> = observed
                .iter()
                .enumerate()
                .map(|(i, &class)| probabilities[(i, class as usize)])
                .collect();
            given.sort_by(f64::total_cmp);
            let shares: Vec<f64> =
                (1..=given.len()).map(|count| count as f64 / given.len() as f64).collect();
            Chart::new(
                &format!("The probability given to the true {target}"),
                "share of the rows",
                "probability",
            )
            .points(label, &shares, &given, BLUE)
        }
        Forecast { moments, .. } => Chart::new(
            "Predicted against observed",
            &format!("observed {target}"),
            &format!("predicted {target}"),
        )
        .dashed("exact", &range(&observed), &range(&observed), BLACK)
        .points(label, &observed, &moments.unwrap_or_default().0, BLUE),
    })
}

/// The narrower of the ranges that these longitudes have from −180 and from 0, so that a region across the date
/// line stays in one piece.
fn range_of_longitudes(values: &[f64]) -> [f64; 2] {
    let from = |west: f64| {
        range(
            &values.iter().map(|value| (value - west).rem_euclid(360.0) + west).collect::<Vec<_>>(),
        )
    };
    let [usual, eastward] = [from(-180.0), from(0.0)];
    // A map of the whole globe is narrower either way only by chance.
    if eastward[1] - eastward[0] < 0.9 * (usual[1] - usual[0]) { eastward } else { usual }
}

/// A new target's mean, and the standard deviation of the field itself. Several classes have neither, and a
/// constant input leaves no area.
fn maps(subject: Subject<'_>) -> Result<Option<[Chart; 2]>> {
    let Subject { file, train, test, .. } = subject;
    let ranges = [0, 1].map(|k| {
        let tested = test.map_or(&[][..], |test| test.x.col_as_slice(k));
        let values = [train.x.col_as_slice(k), tested].concat();
        let is_longitude = file.posterior.kernel().longitudes().contains(&k);
        if is_longitude { range_of_longitudes(&values) } else { range(&values) }
    });
    if ranges.iter().any(|[low, high]| low == high) {
        return Ok(None);
    }
    let cells = Cells { ranges };
    let forecast = subject.forecast(Rows::at(cells.centres().as_matrix().to_owned()), false)?;
    let Some((mean, _)) = forecast.moments else { return Ok(None) };
    let std: Vec<f64> = forecast.latent_variance.iter().map(|variance| variance.sqrt()).collect();
    let inputs = file.columns.features();
    let title = match file.columns.target.labels() {
        [_, second] => format!("The probability that {} is {second}", subject.name()),
        _ => format!("The mean of {}", subject.name()),
    };
    let panel =
        |title: &str, values: &[f64]| Chart::new(title, &inputs[0], &inputs[1]).map(&cells, values);
    Ok(Some([panel(&title, &mean), panel("The standard deviation of the latent field", &std)]))
}

fn curves(subject: Subject<'_>) -> Result<Chart> {
    let Subject { file, train, test, .. } = subject;
    let x = train.x.col_as_slice(0);
    let test_x = test.map_or(&[][..], |test| test.x.col_as_slice(0));
    let [low, high] = range(&[x, test_x].concat());
    let input = &file.columns.inputs[0].features()[0];
    let days = file.columns.is_in_days(0).then_some([low, high]);
    // A long series has detail that a coarse grid would miss, and is cheap to predict.
    let is_series = file
        .posterior
        .kernel()
        .state_space(&[low, 0.0][..1 + usize::from(train.y.ncols() > 1)])
        .is_ok();
    let [usual, most] = CURVE_POINTS;
    // Under a likelihood, each end of an interval takes a search.
    let most = if matches!(file.posterior, Fitted::Gaussian(_)) { most } else { MOST_POINTS };
    let queries = grid(low, high, if is_series { x.len().clamp(usual, most) } else { usual });
    // The scatter of a row of size 1 would say nothing about rows of other sizes.
    let Forecast { moments, quantiles, classes, .. } =
        subject.forecast(Rows::at(queries.as_matrix().to_owned()), train.sizes.is_none())?;
    if let Some((_, probabilities)) = classes {
        let lines = file.columns.target.labels().iter().zip(PALETTE.iter().cycle()).enumerate();
        let chart = Chart::new(&file.columns.target.name, input, "probability").with_dates(days);
        return Ok(lines.fold(chart, |chart, (class, (label, colour))| {
            chart.line(label, &queries, probabilities.col_as_slice(class), colour)
        }));
    }
    let (mean, _) = moments.unwrap_or_default();
    let chart = Chart::new("The fitted function", input, &subject.name()).with_dates(days);
    let mut chart = match quantiles {
        Some([_, low, high]) => {
            chart.between("95% of new observations", &queries, &low, &high, BLUE)
        }
        None => chart,
    };
    for (label, rows, colour) in [("training rows", Some(train), GREY), ("test rows", test, ORANGE)]
    {
        if let Some((rows, y)) =
            rows.map(|rows| subject.present(rows)).filter(|(_, y)| !y.is_empty())
        {
            chart = chart.points(label, rows.x.col_as_slice(0), &y, colour);
        }
    }
    Ok(chart.line("mean", &queries, &mean, BLUE))
}
