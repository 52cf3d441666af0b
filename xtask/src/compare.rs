//! `cargo xtask compare`: our benchmarks and the peers', back to back.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use gp_models::AsMatrix;
use gp_models::kernels::mean_and_spread;
use gp_models::prelude::*;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::plot::{BLUE, Chart, Format};
use crate::table::{Conventions, Schema, Table, Target};

const BENCHMARKS: &[&str] = &[
    "deep-kernel/500",
    "exact-step/100",
    "exact-step/500",
    "exact-step/2000",
    "exact-step/6000",
    "predict-one/2000",
    "predict-many/2000",
    "logpdf/30",
    "logpdf/500",
    "kernel-matmul/20000",
    "deep-step/256",
    "collapsed-step/20000",
    "variational-step/1024",
];

/// On more rows than this, GPyTorch's matrix-free step needs over 24 GB.
const MOST_PEER_ROWS: usize = 16_000;

#[derive(clap::Args)]
pub struct Arguments {
    /// A benchmark such as exact-step or exact-step/500, or iterative-step [default: all of them]
    case: Option<String>,
    /// For iterative-step: a folder with NAME/train.csv for the sets in xtask/peers/large.json
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Print a JSON line for each result
    #[arg(long)]
    json: bool,
    /// Leave out the peers, which need Python and are installed on first use
    #[arg(long)]
    no_peers: bool,
    /// Chart the benchmarks' speed-ups, in a .png or .svg file
    #[arg(long, value_name = "FILE", conflicts_with = "no_peers")]
    plot: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let wanted = |id: &str| {
        arguments
            .case
            .as_deref()
            .is_none_or(|case| id == case || id.split('/').next() == Some(case))
    };
    let ids: Vec<&str> = BENCHMARKS.iter().copied().filter(|id| wanted(id)).collect();
    ensure!(
        !ids.is_empty() || wanted("iterative-step"),
        "there is no such case; they are {}, and iterative-step",
        BENCHMARKS.join(", ")
    );
    arguments.plot.as_deref().map(Format::of).transpose()?;
    let mut speedups = Vec::new();
    for id in &ids {
        let seconds = our_benchmark(id)?;
        let peers = peers(arguments, "timing.py", &id.split('/').collect::<Vec<_>>());
        speedups.extend(
            print(arguments, json!({ "name": id, "seconds": seconds }), peers, "")
                .map(|speedup| (format!("{id}: {speedup:.1}×"), speedup)),
        );
    }
    if let Some(path) = arguments.plot.as_ref().filter(|_| !speedups.is_empty()) {
        Chart::new("Speed-up over the fastest other library", "times faster", "")
            .bars(&speedups, BLUE)
            .save(path)?;
    }
    match &arguments.data {
        Some(folder) if wanted("iterative-step") => iterative_steps(arguments, folder),
        None if ids.is_empty() => bail!("iterative-step needs --data DIR"),
        _ => Ok(()),
    }
}

fn output(command: &mut Command) -> Result<String> {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// The median time of one criterion benchmark.
fn our_benchmark(id: &str) -> Result<f64> {
    let bench = [
        "bench",
        "--quiet",
        "--package",
        "gp-models",
        "--bench",
        "peers",
        "--",
        "--output-format",
        "bencher",
        "--exact",
        id,
    ];
    let text =
        output(Command::new(env!("CARGO")).current_dir(env!("CARGO_MANIFEST_DIR")).args(bench))?;
    let nanoseconds = text
        .split_once("bench:")
        .and_then(|(_, rest)| rest.split_whitespace().next())
        .context("criterion printed no time")?;
    Ok(1e-9 * nanoseconds.replace(',', "").parse::<f64>()?)
}

/// The JSON object that a peer script prints. Our own figure is worth having even if it fails.
fn peers(arguments: &Arguments, script: &str, script_arguments: &[&str]) -> Map<String, Value> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("peers");
    let run = || {
        let text = output(
            Command::new(folder.join("python")).arg(folder.join(script)).args(script_arguments),
        )?;
        anyhow::Ok(serde_json::from_str(text.lines().last().unwrap_or_default())?)
    };
    if arguments.no_peers {
        Map::new()
    } else {
        run()
            .inspect_err(|error| eprintln!("note: no peer was timed: {error:#}"))
            .unwrap_or_default()
    }
}

/// `peers` holds each one's seconds. Returns the speed-up over the fastest.
fn print(
    arguments: &Arguments,
    mut line: Value,
    peers: Map<String, Value>,
    remark: &str,
) -> Option<f64> {
    let seconds = line["seconds"].as_f64().unwrap_or_default();
    let mut text = format!(
        "{:22} {:>10.3?}",
        line["name"].as_str().unwrap_or_default(),
        std::time::Duration::from_secs_f64(seconds)
    );
    if let Some((peer, theirs)) = peers
        .iter()
        .filter_map(|(peer, time)| Some((peer, time.as_f64()?)))
        .min_by(|a, b| a.1.total_cmp(&b.1))
    {
        text += &format!(
            "  {:5.1}× faster than {peer} ({:.3?})",
            theirs / seconds,
            std::time::Duration::from_secs_f64(theirs)
        );
        (line["speedup"], line["peers"]) = (json!(theirs / seconds), Value::Object(peers.clone()));
    }
    println!("{}", if arguments.json { line.to_string() } else { text + remark });
    line["speedup"].as_f64()
}

/// A set's parameters, and its exact log marginal likelihood with the gradient by their logarithms.
#[derive(Deserialize)]
struct LargeCase {
    lengthscale: Vec<f64>,
    variance: f64,
    noise_variance: f64,
    value: f64,
    gradient: Vec<f64>,
}

fn iterative_steps(arguments: &Arguments, folder: &Path) -> Result<()> {
    let cases: Map<String, Value> = serde_json::from_str(include_str!("../peers/large.json"))?;
    let present: Vec<_> =
        cases.iter().filter(|(name, _)| folder.join(name).join("train.csv").is_file()).collect();
    ensure!(
        !present.is_empty(),
        "{} has no NAME/train.csv for any of {:?}",
        folder.display(),
        cases.keys().collect::<Vec<_>>()
    );
    for (name, case) in present {
        let (case, table) = (
            LargeCase::deserialize(case)?,
            Table::read(&folder.join(name).join("train.csv"), &[])?,
        );
        let rows = Schema::infer(&table, None, Target::Number, &[], Conventions::default())?.rows(
            &table,
            true,
            Conventions::default(),
        )?;
        let (x, y, noise_std) = (
            standardised(rows.x.as_ref()),
            standardised(rows.y.as_matrix()),
            case.noise_variance.sqrt(),
        );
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
        print(arguments, line, peer, &remark);
    }
    Ok(())
}

fn standardised(matrix: MatRef<'_, f64>) -> Mat<f64> {
    let moments: Vec<(f64, f64)> = matrix.col_iter().map(mean_and_spread).collect();
    Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| {
        (matrix[(i, j)] - moments[j].0) / moments[j].1
    })
}
