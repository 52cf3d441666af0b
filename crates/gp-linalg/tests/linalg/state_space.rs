//! The filter, the smoother and their adjoint against dense algebra, on random steps.

use gp_linalg::faer::{Mat, Side};
use gp_linalg::state_space::{Block, Future, Layout, Past, Segment, Steps};
use gp_linalg::{Cholesky, LinalgError};

use crate::{assert_close, inner, normal};

const ROWS: usize = 40;

fn shapes() -> [Vec<Block>; 3] {
    let shapes: [&[(usize, usize)]; 3] = [&[(1, 1)], &[(2, 2), (1, 1)], &[(3, 1), (1, 5), (2, 3)]];
    shapes.map(|shape| shape.iter().map(|&(order, copies)| Block { order, copies }).collect())
}

/// Each Q is made symmetric, and positive if it is no `direction`.
fn random_steps(blocks: &[Block], seed: u64, is_direction: bool) -> Steps {
    let mut steps = Steps::zeros(&Layout::new(blocks), ROWS);
    steps.transitions = 0.4 * normal(ROWS, steps.transitions.ncols(), seed);
    steps.loadings = normal(ROWS, steps.loadings.ncols(), seed + 1);
    let scatter = normal(ROWS, steps.transitions.ncols(), seed + 2);
    let mut first = 0;
    for &Block { order, .. } in blocks {
        for (i, entry) in (0..ROWS).flat_map(|i| (0..order * order).map(move |entry| (i, entry))) {
            let [a, b] = [entry / order, entry % order];
            let own = 0.1 * scatter[(i, first + a.min(b) * order + a.max(b))];
            steps.disturbances[(i, first + entry)] = own + f64::from(a == b && !is_direction);
        }
        first += order * order;
    }
    steps
}

/// The covariance of hᵀx between all the rows, one copy of one block at a time.
fn dense(blocks: &[Block], steps: &Steps) -> Mat<f64> {
    let mut gram = Mat::zeros(ROWS, ROWS);
    let [mut entry, mut loading] = [0, 0];
    for &Block { order, copies } in blocks {
        let at =
            |all: &Mat<f64>, i| Mat::from_fn(order, order, |a, b| all[(i, entry + a * order + b)]);
        let features = steps.loadings.subcols(loading, copies);
        let mut prior = Mat::zeros(order, order);
        for j in 0..ROWS {
            let transition = at(&steps.transitions, j);
            prior = &transition * prior * transition.transpose() + at(&steps.disturbances, j);
            let mut cross = prior.clone();
            for i in j..ROWS {
                if i > j {
                    cross = at(&steps.transitions, i) * cross;
                }
                gram[(i, j)] += cross[(0, 0)] * (features.row(i) * features.row(j).transpose());
                gram[(j, i)] = gram[(i, j)];
            }
        }
        entry += order * order;
        loading += copies;
    }
    gram
}

fn noise() -> Vec<f64> {
    (0..ROWS).map(|i| 0.3 * (i % 3) as f64).collect()
}

fn factor(blocks: &[Block], steps: &Steps) -> Cholesky {
    let mut covariance = dense(blocks, steps);
    assert!(covariance.self_adjoint_eigenvalues(Side::Lower).unwrap()[0] > 0.0);
    noise().iter().enumerate().for_each(|(i, noise)| covariance[(i, i)] += noise);
    Cholesky::new(covariance).unwrap()
}

fn rows_of(steps: &Steps, first: usize, count: usize) -> Steps {
    let [transitions, disturbances, loadings] =
        steps.matrices().map(|matrix| matrix.subrows(first, count).to_owned());
    Steps { transitions, disturbances, loadings }
}

#[test]
fn two_segments_give_the_dense_results_and_derivatives() {
    let y = normal(ROWS, 2, 9);
    for blocks in shapes() {
        let layout = Layout::new(&blocks);
        let steps = random_steps(&blocks, 0, false);
        let mut past = Past::new(&layout, 2);
        let mut segments = [(0, 17), (17, ROWS - 17)].map(|(first, count)| {
            let mut segment = Segment::new(&layout);
            let (targets, noise) = (y.subrows(first, count), &noise()[first..][..count]);
            segment.set_steps(&rows_of(&steps, first, count)).unwrap();
            let before = past.clone();
            segment.filter(&mut past, targets, noise).unwrap();
            segment.record(&before, targets, noise).unwrap();
            (first, count, segment)
        });
        let mut future = Future::new(&layout, 2);
        segments.iter_mut().rev().for_each(|(_, _, segment)| segment.smooth(&mut future));

        let truth = factor(&blocks, &steps);
        let alpha = truth.solve(y.as_ref()).unwrap();
        let direction = random_steps(&blocks, 5, true);
        let [mut log_determinant, mut quadratic, mut slope] = [0.0; 3];
        for (first, count, segment) in &segments {
            assert!((segment.solution() - alpha.subrows(*first, *count)).norm_max() < 1e-10);
            for (ours, truth) in
                segment.precisions().iter().zip(&truth.inverse_diagonal()[*first..])
            {
                assert_close(*ours, *truth, 1e-10);
            }
            log_determinant += segment.log_determinant();
            quadratic += segment.quadratic_form();
            let [by, along] = [segment.derivatives(), rows_of(&direction, *first, *count)];
            slope += (0..3).map(|k| inner(by.matrices()[k], along.matrices()[k])).sum::<f64>();
        }
        assert_close(log_determinant, truth.log_determinant(), 1e-10);
        assert_close(quadratic, inner(&y, &alpha), 1e-10);
        let [above, below] = [1e-6, -1e-6].map(|step| {
            let [transitions, disturbances, loadings] =
                [0, 1, 2].map(|k| steps.matrices()[k] + step * direction.matrices()[k]);
            let moved = Steps { transitions, disturbances, loadings };
            factor(&blocks, &moved).log_density(y.as_ref()).unwrap()
        });
        assert_close(slope, (above - below) / 2e-6, 1e-6);
    }
}

#[test]
fn a_row_with_no_variance_left_is_named() {
    let layout = Layout::new(&[Block { order: 1, copies: 1 }]);
    let mut steps = Steps::zeros(&layout, 3);
    steps.transitions.fill(1.0);
    steps.loadings.fill(0.3);
    steps.disturbances[(0, 0)] = 0.7;
    let mut segment = Segment::new(&layout);
    segment.set_steps(&steps).unwrap();
    let outcome = segment.filter(&mut Past::new(&layout, 1), normal(3, 1, 0).as_ref(), &[0.0; 3]);
    assert_eq!(outcome, Err(LinalgError::Pivot { row: 1 }));
}
