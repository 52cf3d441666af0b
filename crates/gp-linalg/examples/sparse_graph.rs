//! The toolbox on a sparse matrix that has nothing to do with kernels: the Laplacian of a grid,
//! which describes heat flowing between neighbouring cells.
//!
//! `cargo run --release --example sparse_graph`

use std::f64::consts::PI;

use gp_linalg::faer::Mat;
use gp_linalg::rand::{SeedableRng, rngs::Xoshiro256PlusPlus};
use gp_linalg::{Extreme, LinalgError, MatrixFunction, Probes, Quadrature, operator};

const SIDE: usize = 40;
const CELLS: usize = SIDE * SIDE;

fn main() -> Result<(), LinalgError> {
    let right = (0..CELLS).filter(|cell| cell % SIDE + 1 < SIDE).map(|cell| (cell, cell + 1));
    let edges: Vec<(usize, usize)> =
        right.chain((SIDE..CELLS).map(|cell| (cell - SIDE, cell))).collect();
    let laplacian = operator(CELLS, |mut out, v| {
        out.fill(0.0);
        for column in 0..v.ncols() {
            for &(a, b) in &edges {
                let flow = v[(a, column)] - v[(b, column)];
                out[(a, column)] += flow;
                out[(b, column)] -= flow;
            }
        }
    });
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);

    // One unit of heat in a corner, ten units of time later.
    let corner = Mat::from_fn(CELLS, 1, |cell, _| f64::from(cell == 0));
    let heat = MatrixFunction::default().apply(
        &laplacian,
        |rate| (-10.0 * rate).exp(),
        corner.as_ref(),
    )?;
    println!("the corner keeps {:.4} of the heat, and the grid {:.4}", heat[(0, 0)], heat.sum());

    // The slowest modes: the constant, and a tilt along each side.
    let slowest = Extreme::default().smallest(&laplacian, 3, &mut rng)?;
    println!(
        "slowest rates {:.5?}; a tilt's is exactly {:.5}",
        slowest.values,
        2.0 - 2.0 * (PI / SIDE as f64).cos()
    );

    // ln det(I + L) counts the grid's rooted spanning forests.
    let probes = Probes::Signs.draw(CELLS, 50, &mut rng);
    let forests = Quadrature::default().trace(&laplacian, f64::ln_1p, probes.as_ref())?;
    println!(
        "there are about e^({:.0} ± {:.0}) rooted forests",
        forests.value, forests.standard_error
    );
    Ok(())
}
