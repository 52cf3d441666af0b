//! The few kinds of chart that the tools draw, in one style.

use std::path::Path;

use anyhow::{Context, Result, bail};
use kuva::backend::{png::PngBackend, svg::SvgBackend};
use kuva::plot::legend::LegendPosition;
use kuva::plot::{BandPlot, BarPlot, ColorMap, Heatmap, LinePlot, ScatterPlot};
use kuva::render::datetime::DateTimeAxis;
use kuva::render::layout::Layout;
use kuva::render::plots::Plot;
use kuva::render::{figure::Figure, render::render_multiple};

// Okabe and Ito's colours, which colour-blind readers can tell apart.
pub const BLUE: &str = "#0072b2";
pub const ORANGE: &str = "#d55e00";
pub const GREEN: &str = "#009e73";
pub const BLACK: &str = "#222222";
pub const GREY: &str = "#777777";

/// In seconds.
const DAY: f64 = 86_400.0;

/// More dates than this along an axis would overprint each other.
const MOST_DATES: usize = 7;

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

pub const PALETTE: [&str; 6] = [BLUE, ORANGE, GREEN, "#cc79a7", "#e69f00", BLACK];

/// kuva reads text between dollar signs as mathematics, and ours may be a user's own.
fn literal(text: &str) -> String {
    text.replace('$', r"\$").replace(char::is_control, " ")
}

/// Layers over one pair of axes. A layer with an empty label stays out of the legend.
pub struct Chart {
    labels: [String; 3],
    /// Says what the shading is, which the legend cannot.
    shading: Option<String>,
    /// If x counts days since 1970, its range in seconds, which is what a calendar's axis counts.
    dates: Option<[f64; 2]>,
    square: bool,
    has_colour_bar: bool,
    /// In place of layers: other charts, and how many go in a row.
    panels: Option<(Vec<Chart>, usize)>,
    layers: Vec<Plot>,
}

fn pairs<'a>(x: &'a [f64], y: &'a [f64]) -> impl Iterator<Item = (f64, f64)> + 'a {
    x.iter().copied().zip(y.iter().copied())
}

macro_rules! labelled {
    ($label:expr, $layer:expr) => {
        if $label.is_empty() { $layer } else { $layer.with_legend(literal($label)) }
    };
}

impl Chart {
    pub fn new(title: &str, x_label: &str, y_label: &str) -> Self {
        Self {
            labels: [title, x_label, y_label].map(literal),
            shading: None,
            dates: None,
            square: false,
            has_colour_bar: false,
            panels: None,
            layers: Vec::new(),
        }
    }

    /// Labels the x axis by the calendar, where it counts days over this range. It comes before any layer.
    pub fn with_dates(self, days: Option<[f64; 2]>) -> Self {
        let days = days.filter(|[first, last]| first < last);
        Self { dates: days.map(|range| range.map(|day| DAY * day)), ..self }
    }

    /// In the axis's units.
    fn along(&self, x: &[f64]) -> Vec<f64> {
        x.iter().map(|x| if self.dates.is_some() { DAY * x } else { *x }).collect()
    }

    fn with(mut self, layer: Plot) -> Self {
        self.layers.push(layer);
        self
    }

    pub fn points(self, label: &str, x: &[f64], y: &[f64], colour: &str) -> Self {
        let points = ScatterPlot::new()
            .with_data(pairs(&self.along(x), y))
            .with_color(colour)
            .with_size(1.8)
            .with_marker_opacity(0.6);
        self.with(Plot::Scatter(labelled!(label, points)))
    }

    pub fn line(self, label: &str, x: &[f64], y: &[f64], colour: &str) -> Self {
        let line = LinePlot::new()
            .with_data(pairs(&self.along(x), y))
            .with_color(colour)
            .with_stroke_width(1.8);
        self.with(Plot::Line(labelled!(label, line)))
    }

    pub fn dashed(self, label: &str, x: &[f64], y: &[f64], colour: &str) -> Self {
        let line = LinePlot::new()
            .with_data(pairs(&self.along(x), y))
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
        let band = BandPlot::new(self.along(x), lower.to_vec(), upper.to_vec())
            .with_color(colour)
            .with_opacity(0.18);
        self.shading = Some(format!("shaded: {label}"));
        self.with(Plot::Band(band))
    }

    /// Two standard deviations of an observation on either side of the mean.
    pub fn band(self, x: &[f64], mean: &[f64], std: &[f64], colour: &str) -> Self {
        let edge = |sigmas: f64| {
            pairs(mean, std).map(|(mean, std)| mean + sigmas * std).collect::<Vec<_>>()
        };
        self.between(
            "two standard deviations of a new observation",
            x,
            &edge(-2.0),
            &edge(2.0),
            colour,
        )
    }

    /// Probabilities over a square grid, row after row from the bottom: blue at 0, orange at 1.
    pub fn surface(mut self, ticks: &[f64], probabilities: &[f64]) -> Self {
        // kuva stretches its colours over the data's range, so this undoes that.
        let (least, most) = probabilities
            .iter()
            .fold((1.0, 0.0), |(least, most): (f64, f64), &p| (least.min(p), most.max(p)));
        let tint = move |stretched: f64| {
            let lean = 2.0 * (least + stretched * (most - least)) - 1.0;
            let full = if lean < 0.0 { [120.0, 180.0, 225.0] } else { [245.0, 170.0, 115.0] };
            let [red, green, blue] =
                full.map(|channel| (255.0 + lean.abs() * (channel - 255.0)) as u8);
            format!("#{red:02x}{green:02x}{blue:02x}")
        };
        let from = ticks[0];
        let to = ticks[ticks.len() - 1];
        let rows = probabilities.chunks(ticks.len()).map(<[f64]>::to_vec);
        let map = Heatmap::new()
            .with_data(rows)
            .with_x_range(from, to)
            .with_y_range(from, to)
            .with_cell_size(1.0);
        self.square = true;
        self.with(Plot::Heatmap(map.with_color_map(ColorMap::Custom(std::sync::Arc::new(tint)))))
    }

    /// A value for each of the `cells`, with a colour bar.
    pub fn map(mut self, cells: &Cells, values: &[f64]) -> Self {
        let [[west, east], [south, north]] = cells.ranges;
        let map = Heatmap::new()
            .with_data(values.chunks(Cells::SIDE).map(<[f64]>::to_vec))
            .with_x_range(west, east)
            .with_y_range(south, north)
            .with_cell_size(1.0);
        self.has_colour_bar = true;
        self.with(Plot::Heatmap(map))
    }

    pub fn bars(self, bars: &[(String, f64)], colour: &str) -> Self {
        self.with(Plot::Bar(
            BarPlot::new()
                .with_bars(bars.iter().rev().cloned().collect::<Vec<_>>())
                .with_color(colour)
                .with_horizontal(true),
        ))
    }

    /// Small charts side by side, this many to a row.
    pub fn grid(panels: Vec<Chart>, columns: usize) -> Self {
        Self { panels: Some((panels, columns)), ..Self::new("", "", "") }
    }

    fn layout(&self) -> Layout {
        let [title, x_label, y_label] = self.labels.clone();
        let layout = Layout::auto_from_plots(&self.layers)
            .with_title(title)
            .with_legend_position(LegendPosition::OutsideRightTop)
            .with_legend_box(false);
        let mut layout = self.shading.iter().fold(layout, Layout::with_subtitle);
        [layout.x_label, layout.y_label] =
            [x_label, y_label].map(|label| Some(label).filter(|label| !label.is_empty()));
        if let Some([first, last]) = self.dates {
            let axis = DateTimeAxis::auto(first, last);
            let step = axis.generate_ticks(first, last).len().div_ceil(MOST_DATES);
            let axis = axis.with_step(step.max(1));
            layout = layout.with_x_datetime(axis).with_x_axis_min(first).with_x_axis_max(last);
        }
        layout.show_colorbar = self.has_colour_bar;
        layout
    }

    /// Writes a PNG or an SVG, as the path's extension says.
    pub fn save(self, path: &Path) -> Result<()> {
        let scene = if let Some((panels, columns)) = self.panels {
            let are_maps = panels.iter().any(|panel| panel.has_colour_bar);
            let (width, height) = match columns {
                _ if are_maps => (600.0, 480.0),
                1 => (960.0, 320.0),
                2 => (720.0, 340.0),
                _ => (300.0, 210.0),
            };
            let figure = Figure::new(panels.len().div_ceil(columns), columns)
                .with_layouts(panels.iter().map(Self::layout).collect());
            figure
                .with_plots(panels.into_iter().map(|panel| panel.layers).collect())
                .with_cell_size(width, height)
                .render()
        } else {
            let (width, height) = if self.square { (760.0, 640.0) } else { (960.0, 440.0) };
            let layout = self.layout().with_width(width).with_height(height);
            render_multiple(self.layers, layout)
        };
        let bytes = match Format::of(path)? {
            Format::Svg => SvgBackend::new().render_scene(&scene).into_bytes(),
            Format::Png => PngBackend::new()
                .with_scale(1.5)
                .render_scene(&scene)
                .map_err(anyhow::Error::msg)?,
        };
        std::fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// A rectangle that is cut into the cells of a map.
pub struct Cells {
    /// From left to right, and from bottom to top.
    pub ranges: [[f64; 2]; 2],
}

impl Cells {
    /// So many go along each side, at about four pixels each.
    const SIDE: usize = 128;

    /// Row after row, from the bottom.
    pub fn centres(&self) -> Vec<[f64; 2]> {
        let [across, up] = self.ranges.map(|[from, to]| {
            let half = 0.5 * (to - from) / Self::SIDE as f64;
            grid(from + half, to - half, Self::SIDE)
        });
        up.iter().flat_map(|&y| across.iter().map(move |&x| [x, y])).collect()
    }
}

/// `count` evenly spaced values, ends included.
pub fn grid(from: f64, to: f64, count: usize) -> Vec<f64> {
    (0..count).map(|i| from + (to - from) * i as f64 / (count - 1) as f64).collect()
}
