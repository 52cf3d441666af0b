//! The matrix-free step on real data, against its exact value.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use gp_models::AsMatrix;
use gp_models::kernels::mean_and_spread;
use gp_models::prelude::*;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::measure::peers;
use super::{Arguments, print};
use crate::table::{Conventions, Roles, Schema, Table};

/// On more rows than this, GPyTorch's matrix-free step needs over 24 GB.
const MOST_PEER_ROWS: usize = 16_000;

/// A set's parameters, and its exact log marginal likelihood with the gradient by their logarithms.
#[derive(Deserialize)]
struct LargeCase {
    lengthscale: Vec<f64>,
    variance: f64,
    noise_variance: f64,
    value: f64,
    gradient: Vec<f64>,
}

pub fn run(arguments: &Arguments, folder: &Path) -> Result<()> {
    let cases: Map<String, Value> = serde_json::from_str(include_str!("../../peers/large.json"))?;
    let present: Vec<_> =
        cases.iter().filter(|(name, _)| folder.join(name).join("train.csv").is_file()).collect();
    ensure!(
        !present.is_empty(),
        "{} has no NAME/train.csv for any of {:?}",
        folder.display(),
        cases.keys().collect::<Vec<_>>()
    );
    for (name, case) in present {
        let case = LargeCase::deserialize(case)?;
        let table = Table::read(&folder.join(name).join("train.csv"), &[])?;
        let rows = Schema::infer(&table, &Roles::USUAL, Conventions::default())?.rows(
            &table,
            true,
            Conventions::default(),
        )?;
        let x = standardised(rows.x.as_ref());
        let y = standardised(rows.y.as_matrix());
        let noise_std = case.noise_variance.sqrt();
        let kernel = Matern52::ard()
            .with_lengthscales(case.lengthscale.clone())
            .with_variance(case.variance);
        let model = Gp::new(kernel)
            .with_mean(Mean::zero())
            .with_noise(noise_std)
            .with_solver(Solver::iterative());

        let started = Instant::now();
        let evidence = model.log_marginal_likelihood(&x, &y)?;
        let seconds = started.elapsed().as_secs_f64();

        let factors = [&case.lengthscale[..], &[case.variance, 0.5 * noise_std]].concat();
        let by_logarithms = |slopes: &[f64]| {
            slopes.iter().zip(&factors).map(|(slope, factor)| slope * factor).collect::<Vec<_>>()
        };
        let gradient = by_logarithms(&evidence.gradient);
        let gradient_error = (gradient.as_matrix() - case.gradient.as_matrix()).norm_l2()
            / case.gradient.as_matrix().norm_l2();
        let remark = format!(
            "  off by {:.1} ± {:.1} nats, and {:.1}% in the gradient",
            evidence.value - case.value,
            evidence.standard_error,
            100.0 * gradient_error
        );
        let line = json!({
            "name": name,
            "seconds": seconds,
            "value": evidence.value,
            "standard_error": evidence.standard_error,
            "gradient": gradient,
            "gradient_standard_error": evidence.gradient_standard_error.as_deref().map(by_logarithms),
            "iterations": evidence.iterations,
        });
        let mut peer = Map::new();
        if x.nrows() <= MOST_PEER_ROWS {
            let result =
                peers(arguments, "iterative.py", &[&folder.join(name).to_string_lossy(), "tuned"])
                    .remove("seconds");
            peer.extend(result.map(|seconds| ("gpytorch".to_owned(), seconds)));
        }
        print(arguments, line, peer, &remark)?;
    }
    Ok(())
}

fn standardised(matrix: MatRef<'_, f64>) -> Mat<f64> {
    let moments: Vec<(f64, f64)> = matrix.col_iter().map(mean_and_spread).collect();
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| {
        (matrix[(i, j)] - moments[j].0) / moments[j].1
    })
}
