//! A small square matrix for each of many steps. Such a stack is stored with a row for each step and a column
//! for each entry, so that every operation runs down whole columns.

use faer::{Mat, MatRef};

/// A and Q of a process, or their rates of change F and W.
pub(super) struct Motion {
    pub transition: Mat<f64>,
    pub disturbance: Mat<f64>,
}

impl Motion {
    pub fn from_fn(steps: usize, order: usize, step: impl Fn(usize) -> [Square; 2]) -> Self {
        let [transition, disturbance] = stacks(steps, order, step);
        Self { transition, disturbance }
    }
}

/// Two stacks, from each step's two matrices. Of those, the leading `order` rows and columns count.
pub(super) fn stacks(
    steps: usize,
    order: usize,
    step: impl Fn(usize) -> [Square; 2],
) -> [Mat<f64>; 2] {
    let mut stacks = [(); 2].map(|()| Mat::zeros(steps, order * order));
    for i in 0..steps {
        for (stack, matrix) in stacks.iter_mut().zip(step(i)) {
            for a in 0..order {
                (0..order).for_each(|b| stack[(i, a * order + b)] = matrix[a][b]);
            }
        }
    }
    stacks
}

pub(super) type Square = [[f64; 2]; 2];

/// Every matrix here is a whole `Mat` or some of its columns, so each column is contiguous.
pub(super) fn column(matrix: MatRef<'_, f64>, j: usize) -> &[f64] {
    matrix.col(j).try_as_col_major().expect("the columns are contiguous").as_slice()
}

/// Adds `factor` times the product of two columns to `sums`.
pub(super) fn add_product(sums: &mut [f64], factor: f64, left: &[f64], right: &[f64]) {
    for ((sum, left), right) in sums.iter_mut().zip(left).zip(right) {
        *sum += factor * left * right;
    }
}

/// The same matrix at every step.
pub(super) fn repeated(steps: usize, entries: &[f64]) -> Mat<f64> {
    let mut stack = Mat::zeros(steps, entries.len());
    entries.iter().enumerate().for_each(|(j, entry)| stack.col_as_slice_mut(j).fill(*entry));
    stack
}

pub(super) fn identity(steps: usize, order: usize) -> Mat<f64> {
    Mat::from_fn(steps, order * order, |_, entry| f64::from(entry / order == entry % order))
}

/// Each step's Kronecker product.
pub(super) fn kronecker(left: &Mat<f64>, right: &Mat<f64>) -> Mat<f64> {
    let [outer, inner] = [left, right].map(|stack| stack.ncols().isqrt());
    let order = outer * inner;
    let mut product = Mat::zeros(left.nrows(), order * order);
    for entry in 0..order * order {
        let a = entry / order;
        let b = entry % order;
        let left = left.col_as_slice(a / inner * outer + b / inner);
        let right = right.col_as_slice(a % inner * inner + b % inner);
        add_product(product.col_as_slice_mut(entry), 1.0, left, right);
    }
    product
}

/// Each step's matrix product.
pub(super) fn product(left: MatRef<'_, f64>, right: MatRef<'_, f64>) -> Mat<f64> {
    let order = left.ncols().isqrt();
    let mut product = Mat::zeros(left.nrows(), left.ncols());
    for (entry, k) in (0..order * order).flat_map(|entry| (0..order).map(move |k| (entry, k))) {
        let left = column(left, entry / order * order + k);
        let right = column(right, k * order + entry % order);
        add_product(product.col_as_slice_mut(entry), 1.0, left, right);
    }
    product
}

/// Adds `factor` times the inner product of each step's two matrices to `sums`.
pub(super) fn add_inner(
    sums: &mut [f64],
    factor: f64,
    left: MatRef<'_, f64>,
    right: MatRef<'_, f64>,
) {
    (0..left.ncols()).for_each(|j| add_product(sums, factor, column(left, j), column(right, j)));
}
