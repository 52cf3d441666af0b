use faer::Mat;
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

use super::algebra::{Space, nth, nth_mut};
use super::spaces::in_space;
use super::{Layout, Steps};
use crate::LinalgError;
use crate::vector::dot;

/// Independent draws of a series from its prior, made some rows at a time.
#[derive(Clone, Debug)]
pub struct Simulation {
    layout: Layout,
    count: usize,
    /// Each draw's state after the rows so far.
    states: Vec<f64>,
}

impl Simulation {
    /// This many draws, before their first row.
    pub fn new(layout: &Layout, count: usize) -> Self {
        Self { layout: layout.clone(), count, states: vec![0.0; count * layout.size()] }
    }

    /// Takes these steps. Returns hᵀx, with a row for each step and a column for each draw.
    pub fn advance(&mut self, steps: &Steps, rng: &mut dyn Rng) -> Result<Mat<f64>, LinalgError> {
        let mut packed = Vec::new();
        let mut values = Mat::zeros(self.layout.pack(&steps.matrices(), &mut packed)?, self.count);
        in_space!(
            &self.layout,
            advance(steps: &'a [f64] = &packed, states: &'a mut [f64] = &mut self.states, rng: &'a mut dyn Rng = rng, values: &'a mut Mat<f64> = &mut values) -> ()
        );
        Ok(values)
    }
}

#[inline(always)]
fn advance(
    space: impl Space,
    steps: &[f64],
    states: &mut [f64],
    rng: &mut dyn Rng,
    values: &mut Mat<f64>,
) {
    let mut root = space.matrix();
    let [mut normals, mut shock, mut moved] = [space.vector(), space.vector(), space.vector()];
    for row in 0..values.nrows() {
        let step = space.step(steps, row);
        for block in space.blocks() {
            let entries = block.entry..block.entry + block.order * block.order;
            factorise(block.order, &step.disturbance[entries.clone()], &mut root[entries]);
        }
        for draw in 0..values.ncols() {
            let state = nth_mut(states, space.size(), draw);
            normals.fill_with(|| rng.sample(StandardNormal));
            space.apply(&root, &normals, 1, &mut shock);
            space.apply(step.transition, state, 1, &mut moved);
            space.add_scaled(&mut moved, 1.0, &shock);
            state.copy_from_slice(&moved);
            values[(row, draw)] = space.dot(step.loading, &moved);
        }
    }
}

/// Writes the lower Cholesky factor of a matrix that may be singular. A pivot that is lost in rounding
/// gives a column of zeros.
fn factorise(order: usize, matrix: &[f64], root: &mut [f64]) {
    const LEAST_SHARE: f64 = 1e-14;
    let left = |root: &[f64], i: usize, j: usize| {
        matrix[i * order + j] - dot(&nth(root, order, i)[..j], &nth(root, order, j)[..j])
    };
    for j in 0..order {
        let pivot = left(root, j, j);
        let is_kept = pivot > LEAST_SHARE * matrix[j * order + j];
        let scale = if is_kept { pivot.sqrt().recip() } else { 0.0 };
        for i in j..order {
            root[i * order + j] = scale * left(root, i, j);
        }
    }
}
