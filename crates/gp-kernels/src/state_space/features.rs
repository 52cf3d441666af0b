use faer::{Col, ColRef, Mat, MatRef};

use super::motion::{add_product, column, repeated};
use super::{Harmonics, Number};
use crate::kernels::Root;

/// A factor φ(x)ᵀφ(x′) of a kernel.
#[derive(Clone, Debug)]
pub(crate) enum Features {
    /// The root of a variance.
    Scale(Number),
    Linear(Vec<Slope>),
    /// One column less its centre, times a slope that is no parameter.
    Line {
        column: usize,
        centre: f64,
        slope: f64,
    },
    Harmonics(Harmonics),
    /// The row of a root that this column names, with the places of the root's parameters.
    Outputs {
        column: usize,
        root: Root,
        parameters: Vec<Number>,
    },
}

/// A column less its centre, times the root of a variance.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slope {
    pub column: usize,
    pub centre: f64,
    pub variance: Number,
}

/// What a derivative is by: a place in the gradient, or an input column.
pub(super) enum By {
    Parameter(usize),
    Input(usize),
}

/// Takes a derivative for each row. Those by a parameter may come as their sum.
pub(super) type Sink<'a> = dyn FnMut(By, ColRef<'_, f64>) + 'a;

/// Off zero, so that a variance of zero still has its derivative.
fn root(variance: Number) -> f64 {
    variance.value.max(f64::MIN_POSITIVE).sqrt()
}

/// Each row's output, or the last of the root's if it has no such output.
fn outputs(labels: ColRef<'_, f64>, root: &Root) -> Vec<usize> {
    labels.iter().map(|label| (label.round() as usize).min(root.rows.nrows() - 1)).collect()
}

impl Features {
    pub fn outputs(column: usize, root: Root) -> Self {
        let parameters = (0..root.slopes.len()).map(|index| Number { value: 0.0, index }).collect();
        Self::Outputs { column, root, parameters }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Scale(_) | Self::Line { .. } => 1,
            Self::Linear(slopes) => slopes.len(),
            Self::Harmonics(harmonics) => harmonics.len(),
            Self::Outputs { root, .. } => root.rows.ncols(),
        }
    }

    pub(super) fn numbers(&mut self) -> Vec<&mut Number> {
        match self {
            Self::Scale(variance) => vec![variance],
            Self::Line { .. } => Vec::new(),
            Self::Linear(slopes) => slopes.iter_mut().map(|slope| &mut slope.variance).collect(),
            Self::Harmonics(own) => vec![&mut own.period, &mut own.shape],
            Self::Outputs { parameters, .. } => parameters.iter_mut().collect(),
        }
    }

    pub(super) fn columns(&mut self) -> Vec<&mut usize> {
        match self {
            Self::Scale(_) => Vec::new(),
            Self::Line { column, .. } | Self::Outputs { column, .. } => vec![column],
            Self::Linear(slopes) => slopes.iter_mut().map(|slope| &mut slope.column).collect(),
            Self::Harmonics(own) => vec![&mut own.column],
        }
    }

    fn values(&self, x: MatRef<'_, f64>) -> Mat<f64> {
        match self {
            Self::Scale(variance) => repeated(x.nrows(), &[root(*variance)]),
            Self::Linear(slopes) => Mat::from_fn(x.nrows(), slopes.len(), |i, k| {
                (x[(i, slopes[k].column)] - slopes[k].centre) * root(slopes[k].variance)
            }),
            &Self::Line { column, centre, slope } => {
                Mat::from_fn(x.nrows(), 1, |i, _| slope * (x[(i, column)] - centre))
            }
            Self::Harmonics(harmonics) => harmonics.values(x),
            Self::Outputs { column, root, .. } => {
                let outputs = outputs(x.col(*column), root);
                Mat::from_fn(x.nrows(), root.rows.ncols(), |i, f| root.rows[(outputs[i], f)])
            }
        }
    }

    fn pull_back(&self, x: MatRef<'_, f64>, by_values: MatRef<'_, f64>, sink: &mut Sink<'_>) {
        match self {
            Self::Scale(variance) => {
                let by_variance = 0.5 / root(*variance) * by_values.col(0);
                sink(By::Parameter(variance.index), by_variance.as_ref());
            }
            Self::Linear(slopes) => {
                for (slope, by_value) in slopes.iter().zip(by_values.col_iter()) {
                    let Slope { column, centre, variance } = *slope;
                    let by_root = |i: usize| by_value[i] * (x[(i, column)] - centre);
                    let by_variance =
                        Col::from_fn(x.nrows(), |i| 0.5 * by_root(i) / root(variance));
                    sink(By::Parameter(variance.index), by_variance.as_ref());
                    sink(By::Input(column), (root(variance) * by_value).as_ref());
                }
            }
            &Self::Line { column, slope, .. } => {
                sink(By::Input(column), (slope * by_values.col(0)).as_ref())
            }
            Self::Harmonics(harmonics) => harmonics.pull_back(x, by_values, sink),
            Self::Outputs { column, root, parameters } => {
                let by_rows = root.gather(&outputs(x.col(*column), root), |i, f| by_values[(i, f)]);
                for (parameter, slope) in parameters.iter().zip(root.pull_back(&by_rows)) {
                    sink(By::Parameter(parameter.index), ColRef::from_slice(&[slope]));
                }
            }
        }
    }
}

/// The features of a product, which are the products of one from each factor.
pub(super) fn values(factors: &[Features], x: MatRef<'_, f64>) -> Mat<f64> {
    let join = |left: Mat<f64>, right: Mat<f64>| {
        let mut products = Mat::zeros(x.nrows(), left.ncols() * right.ncols());
        for k in 0..products.ncols() {
            let left = left.col_as_slice(k / right.ncols());
            add_product(
                products.col_as_slice_mut(k),
                1.0,
                left,
                right.col_as_slice(k % right.ncols()),
            );
        }
        products
    };
    factors.iter().map(|factor| factor.values(x)).reduce(join).expect("there is a factor")
}

/// The reverse of [`values`].
pub(super) fn pull_back(
    factors: &[Features],
    x: MatRef<'_, f64>,
    by_values: MatRef<'_, f64>,
    sink: &mut Sink<'_>,
) {
    let (last, earlier) = factors.split_last().expect("there is a factor");
    if earlier.is_empty() {
        return last.pull_back(x, by_values, sink);
    }
    let left = values(earlier, x);
    let right = last.values(x);
    let [mut by_left, mut by_right] = [&left, &right].map(|own| Mat::zeros(x.nrows(), own.ncols()));
    for k in 0..by_values.ncols() {
        let i = k / right.ncols();
        let j = k % right.ncols();
        add_product(by_left.col_as_slice_mut(i), 1.0, column(by_values, k), right.col_as_slice(j));
        add_product(by_right.col_as_slice_mut(j), 1.0, column(by_values, k), left.col_as_slice(i));
    }
    last.pull_back(x, by_right.as_ref(), sink);
    pull_back(earlier, x, by_left.as_ref(), sink);
}
