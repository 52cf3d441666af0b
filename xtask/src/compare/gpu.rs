//! The cases that run on a GPU.

use std::sync::atomic::AtomicBool;

use anyhow::{Result, bail, ensure};
use gp_models::kernels::Points;
use gp_models::linalg::Probes;
use gp_models::prelude::*;
use serde_json::json;

use super::measure::{median_seconds, peers};
use super::{Arguments, iterative, print};

/// The product's size, and the lengthscale of the other benchmarks.
const ROWS: usize = 200_000;
const INPUTS: usize = 8;
const VECTORS: usize = 16;
const LENGTHSCALE: f64 = 2.0;

pub fn run(arguments: &Arguments) -> Result<()> {
    ensure!(
        arguments.lanes.is_none() && arguments.plot.is_none(),
        "a GPU's cases take neither --lanes nor --plot"
    );
    match (arguments.case.as_deref(), &arguments.data) {
        (Some("kernel-matmul"), _) => products(arguments),
        (Some("iterative-step"), Some(folder)) => iterative::run(arguments, folder),
        _ => bail!("a GPU's cases are kernel-matmul, and iterative-step with --data DIR"),
    }
}

/// As for the peer, each product starts from inputs in the host's memory, and ends there.
fn products(arguments: &Arguments) -> Result<()> {
    let device = arguments.device.open()?;
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let [x, v] = [INPUTS, VECTORS].map(|columns| Probes::Normal.draw(ROWS, columns, &mut rng));
    let kernel = Matern52::ard().with_lengthscale(LENGTHSCALE);
    let mut out = v.clone();
    let mut points = Points::default();
    for precision in ["float64", "float32"] {
        let product = match precision {
            "float64" => Points::gram_product_until,
            _ => Points::rough_gram_product_until,
        };
        let seconds = median_seconds(|| {
            points.encode(&kernel, x.as_ref())?;
            points.move_to(device)?;
            Ok(product(&points, v.as_ref(), out.as_mut(), &AtomicBool::new(false))?)
        })?;
        let peers = peers(arguments, "gpu_matmul.py", &[&ROWS.to_string(), precision]);
        let name = format!("kernel-matmul/{ROWS}, {precision}");
        print(arguments, json!({ "name": name, "seconds": seconds }), peers, "")?;
    }
    Ok(())
}
