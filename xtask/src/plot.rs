//! The few kinds of chart that the tools draw, in one style.

use std::path::Path;

use anyhow::{Context, Result, bail};
use gp_models::Prediction;
use kuva::plot::legend::LegendPosition;
use kuva::plot::{BandPlot, LinePlot, ScatterPlot};
use kuva::render::layout::Layout;
use kuva::render::plots::Plot;

// Okabe and Ito's colours, which colour-blind readers can tell apart.
pub const BLUE: &str = "#0072b2";
pub const ORANGE: &str = "#d55e00";
pub const GREEN: &str = "#009e73";
pub const BLACK: &str = "#222222";
pub const GREY: &str = "#777777";

pub enum Format {
    Png,
    Svg,
}

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().map(|extension| extension.to_ascii_lowercase()) {
            Some(extension) if extension == "png" => Ok(Self::Png),
            Some(extension) if extension == "svg" => Ok(Self::Svg),
            _ => {
                bail!("cannot tell the format of {}; end its name in .png or .svg", path.display())
            }
        }
    }
}

/// Layers over one pair of axes. A layer with an empty label stays out of the legend.
pub struct Chart {
    labels: [String; 3],
    /// Says what the shading is, which the legend cannot.
    shading: Option<String>,
    layers: Vec<Plot>,
}

fn pairs<'a>(x: &'a [f64], y: &'a [f64]) -> impl Iterator<Item = (f64, f64)> + 'a {
    x.iter().copied().zip(y.iter().copied())
}

macro_rules! labelled {
    ($label:expr, $layer:expr) => {
        if $label.is_empty() { $layer } else { $layer.with_legend($label) }
    };
}

impl Chart {
    pub fn new(title: &str, x_label: &str, y_label: &str) -> Self {
        // kuva reads text between dollar signs as mathematics, and these may be users' column names.
        Self {
            labels: [title, x_label, y_label]
                .map(|label| label.replace('$', r"\$").replace(char::is_control, " ")),
            shading: None,
            layers: Vec::new(),
        }
    }

    fn with(mut self, layer: Plot) -> Self {
        self.layers.push(layer);
        self
    }

    pub fn points(self, label: &str, x: &[f64], y: &[f64], colour: &str) -> Self {
        let points = ScatterPlot::new()
            .with_data(pairs(x, y))
            .with_color(colour)
            .with_size(1.8)
            .with_marker_opacity(0.6);
        self.with(Plot::Scatter(labelled!(label, points)))
    }

    pub fn line(self, label: &str, x: &[f64], y: &[f64], colour: &str) -> Self {
        self.with(Plot::Line(labelled!(
            label,
            LinePlot::new().with_data(pairs(x, y)).with_color(colour).with_stroke_width(1.8)
        )))
    }

    pub fn dashed(self, label: &str, x: &[f64], y: &[f64], colour: &str) -> Self {
        let line = LinePlot::new()
            .with_data(pairs(x, y))
            .with_color(colour)
            .with_stroke_width(1.2)
            .with_dashed();
        self.with(Plot::Line(labelled!(label, line)))
    }

    pub fn between(
        mut self,
        label: &str,
        x: &[f64],
        lower: &[f64],
        upper: &[f64],
        colour: &str,
    ) -> Self {
        let band = BandPlot::new(x.to_vec(), lower.to_vec(), upper.to_vec())
            .with_color(colour)
            .with_opacity(0.18);
        self.shading = Some(format!("shaded: {label}"));
        self.with(Plot::Band(band))
    }

    /// Two standard deviations of an observation on either side of the mean.
    pub fn band(self, x: &[f64], prediction: &Prediction, colour: &str) -> Self {
        let moments = || pairs(&prediction.mean, &prediction.variance);
        let edge = |sigmas: f64| {
            moments().map(|(mean, variance)| mean + sigmas * variance.sqrt()).collect::<Vec<_>>()
        };
        self.between(
            "two standard deviations of a new observation",
            x,
            &edge(-2.0),
            &edge(2.0),
            colour,
        )
    }

    /// Writes a PNG or an SVG, as the path's extension says.
    pub fn save(self, path: &Path) -> Result<()> {
        let [title, x_label, y_label] = self.labels;
        let layout = Layout::auto_from_plots(&self.layers)
            .with_title(title)
            .with_x_label(x_label)
            .with_y_label(y_label)
            .with_width(960.0)
            .with_height(440.0)
            .with_legend_position(LegendPosition::OutsideRightTop)
            .with_legend_box(false);
        let layout = self.shading.into_iter().fold(layout, Layout::with_subtitle);
        let bytes = match Format::of(path)? {
            Format::Svg => kuva::render_to_svg(self.layers, layout).into_bytes(),
            Format::Png => {
                kuva::render_to_png(self.layers, layout, 1.5).map_err(anyhow::Error::msg)?
            }
        };
        std::fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// `count` evenly spaced values, ends included.
pub fn grid(from: f64, to: f64, count: usize) -> Vec<f64> {
    (0..count).map(|i| from + (to - from) * i as f64 / (count - 1) as f64).collect()
}
