use anyhow::Result;
use gp_models::AsMatrix;
use gp_models::kernels::Kernel;

use crate::fitted::Forecast;
use crate::model_file::ModelFile;
use crate::plot::{BLACK, BLUE, Cells, Chart, GREY, ORANGE, PALETTE, grid};
use crate::table::Rows;

/// The most rows that are predicted just to be plotted.
const MOST_POINTS: usize = 3000;

/// How many points a curve usually has, and the most.
const CURVE_POINTS: [usize; 2] = [600, 20_000];

fn range(values: &[f64]) -> [f64; 2] {
    values
        .iter()
        .fold([f64::MAX, f64::MIN], |[low, high], &value| [low.min(value), high.max(value)])
}

/// The fitted curves if there is one input, maps if there are two, and otherwise predictions against what was observed.
pub fn draw(file: &ModelFile, train: &Rows, test: Option<&Rows>) -> Result<Chart> {
    if train.x.ncols() == 1 && file.columns.inputs[0].labels().is_empty() {
        return curves(file, train, test);
    }
    if train.x.ncols() == 2
        && file.columns.inputs.iter().all(|input| input.labels().is_empty())
        && let Some(maps) = maps(file, train, test)?
    {
        return Ok(maps);
    }
    let (label, rows) = test.map_or(("training rows", train), |test| ("test rows", test));
    let target = &file.columns.target.name;
    let every = rows.y.len().div_ceil(MOST_POINTS);
    let shown = rows.select(&(0..rows.y.len()).step_by(every).collect::<Vec<_>>());
    let observed = shown.y.clone();
    Ok(match file.posterior.forecast(&shown)? {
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
fn maps(file: &ModelFile, train: &Rows, test: Option<&Rows>) -> Result<Option<Chart>> {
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
    let forecast = file.posterior.forecast(&Rows::at(cells.centres().as_matrix().to_owned()))?;
    let Some((mean, _)) = forecast.moments else { return Ok(None) };
    let std: Vec<f64> = forecast.latent_variance.iter().map(|variance| variance.sqrt()).collect();
    let inputs: Vec<String> =
        file.columns.inputs.iter().flat_map(|input| input.features()).collect();
    let target = &file.columns.target;
    let title = match target.labels() {
        [_, second] => format!("The probability that {} is {second}", target.name),
        _ => format!("The mean of {}", target.name),
    };
    let panel =
        |title: &str, values: &[f64]| Chart::new(title, &inputs[0], &inputs[1]).map(&cells, values);
    Ok(Some(Chart::grid(
        vec![panel(&title, &mean), panel("The standard deviation of the latent field", &std)],
        2,
    )))
}

fn curves(file: &ModelFile, train: &Rows, test: Option<&Rows>) -> Result<Chart> {
    let x = train.x.col_as_slice(0);
    let test_x = test.map_or(&[][..], |test| test.x.col_as_slice(0));
    let [low, high] = range(&[x, test_x].concat());
    let input = &file.columns.inputs[0].features()[0];
    // A long series has detail that a coarse grid would miss, and is cheap to predict.
    let is_series = file.posterior.kernel().state_space(&[low]).is_ok();
    let [usual, most] = CURVE_POINTS;
    let queries = grid(low, high, if is_series { x.len().clamp(usual, most) } else { usual });
    let Forecast { moments, classes, .. } =
        file.posterior.forecast(&Rows::at(queries.as_matrix().to_owned()))?;
    if let Some((_, probabilities)) = classes {
        let lines = file.columns.target.labels().iter().zip(PALETTE.iter().cycle()).enumerate();
        let chart = Chart::new(&file.columns.target.name, input, "probability");
        return Ok(lines.fold(chart, |chart, (class, (label, colour))| {
            chart.line(label, &queries, probabilities.col_as_slice(class), colour)
        }));
    }
    let (mean, std) = moments.unwrap_or_default();
    let mut chart = Chart::new("The fitted function", input, &file.columns.target.name)
        .band(&queries, &mean, &std, BLUE)
        .points("training rows", x, &train.y, GREY);
    if let Some(test) = test {
        chart = chart.points("test rows", test_x, &test.y, ORANGE);
    }
    Ok(chart.line("mean", &queries, &mean, BLUE))
}
