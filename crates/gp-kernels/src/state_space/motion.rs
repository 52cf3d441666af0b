//! A small square matrix for each of many steps. Such a stack is stored with a row for each step and a column
//! for each entry, so that every operation runs down whole columns.

use faer::{Mat, MatRef, unzip, zip};

/// A and Q of a process, or their rates of change F and W.
pub(super) struct Motion {
    pub transition: Mat<f64>,
    pub disturbance: Mat<f64>,
}

impl Motion {
    /// From each step's two matrices, of which the leading `order` rows and columns count.
    pub fn from_fn(steps: usize, order: usize, step: impl Fn(usize) -> [Square; 2]) -> Self {
        let mut stacks = [(); 2].map(|()| Mat::zeros(steps, order * order));
        for i in 0..steps {
            for (stack, matrix) in stacks.iter_mut().zip(step(i)) {
                for a in 0..order {
                    (0..order).for_each(|b| stack[(i, a * order + b)] = matrix[a][b]);
                }
            }
        }
        let [transition, disturbance] = stacks;
        Self { transition, disturbance }
    }
}

pub(super) type Square = [[f64; 2]; 2];

/// The same matrix at every step.
pub(super) fn repeated(steps: usize, entries: &[f64]) -> Mat<f64> {
    Mat::from_fn(steps, entries.len(), |_, entry| entries[entry])
}

pub(super) fn identity(steps: usize, order: usize) -> Mat<f64> {
    Mat::from_fn(steps, order * order, |_, entry| f64::from(entry / order == entry % order))
}

/// Each step's Kronecker product.
pub(super) fn kronecker(left: &Mat<f64>, right: &Mat<f64>) -> Mat<f64> {
    let [outer, inner] = [left, right].map(|stack| stack.ncols().isqrt());
    let order = outer * inner;
    let mut product = Mat::zeros(left.nrows(), order * order);
    for (entry, out) in product.col_iter_mut().enumerate() {
        let a = entry / order;
        let b = entry % order;
        let left = left.col(a / inner * outer + b / inner);
        let right = right.col(a % inner * inner + b % inner);
        zip!(out, left, right).for_each(|unzip!(out, left, right)| *out = left * right);
    }
    product
}

/// Adds `factor` times each step's matrix product to `sums`.
pub(super) fn add_products(sums: &mut Mat<f64>, factor: f64, [left, right]: [MatRef<'_, f64>; 2]) {
    let order = sums.ncols().isqrt();
    for (entry, mut sum) in sums.col_iter_mut().enumerate() {
        for k in 0..order {
            let left = left.col(entry / order * order + k);
            let right = right.col(k * order + entry % order);
            zip!(&mut sum, left, right)
                .for_each(|unzip!(sum, left, right)| *sum += factor * left * right);
        }
    }
}

/// Adds the inner product of each step's two matrices to `sums`.
pub(super) fn add_row_products(sums: &mut [f64], left: MatRef<'_, f64>, right: MatRef<'_, f64>) {
    let mut sums = faer::ColMut::from_slice_mut(sums);
    for (left, right) in left.col_iter().zip(right.col_iter()) {
        zip!(&mut sums, left, right).for_each(|unzip!(sum, left, right)| *sum += left * right);
    }
}
