//! `cargo xtask compare`: our benchmarks and the peers', back to back.

mod iterative;
mod measure;
mod survey;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use crate::plot::{BLUE, Chart, Format};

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
    "small-fit/50",
    "suggest/50",
    "series-value/1000000",
    "series-step/1000000",
    "series-mean/1000000",
];

#[derive(clap::Args)]
pub struct Arguments {
    /// A benchmark such as exact-step or exact-step/500, iterative-step, or survey for every other
    /// operation, which survey/PATTERN narrows [default: the benchmarks]
    case: Option<String>,
    /// For iterative-step: a folder with NAME/train.csv for the sets in xtask/peers/large.json
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Hold our tile loops to vectors of this many numbers: 4 is AVX2
    #[arg(long, value_name = "N")]
    lanes: Option<usize>,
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
    if let Some(pattern) = arguments.case.as_deref().and_then(|case| case.strip_prefix("survey")) {
        ensure!(
            arguments.lanes.is_none() && arguments.plot.is_none(),
            "the survey takes neither --lanes nor --plot"
        );
        return survey::run(arguments, pattern.trim_start_matches('/'));
    }
    let wanted = |id: &str| {
        arguments
            .case
            .as_deref()
            .is_none_or(|case| id == case || id.split('/').next() == Some(case))
    };
    let ids: Vec<&str> = BENCHMARKS.iter().copied().filter(|id| wanted(id)).collect();
    ensure!(
        !ids.is_empty() || wanted("iterative-step"),
        "there is no such case; they are {}, iterative-step and survey",
        BENCHMARKS.join(", ")
    );
    arguments.plot.as_deref().map(Format::of).transpose()?;
    let mut speedups = Vec::new();
    for id in &ids {
        let seconds = measure::ours(arguments, "peers", &["--exact", id])?[0].1;
        let script = if id.starts_with("series") { "series.py" } else { "timing.py" };
        let peers = measure::peers(arguments, script, &id.split('/').collect::<Vec<_>>());
        speedups.extend(
            print(arguments, json!({ "name": id, "seconds": seconds }), peers, "")?
                .map(|speedup| (format!("{id}: {speedup:.1}×"), speedup)),
        );
    }
    if let Some(path) = arguments.plot.as_ref().filter(|_| !speedups.is_empty()) {
        Chart::new("Speed-up over the fastest other library", "times faster", "")
            .bars(&speedups, BLUE)
            .save(path)?;
    }
    match &arguments.data {
        Some(folder) if wanted("iterative-step") => iterative::run(arguments, folder),
        None if ids.is_empty() => bail!("iterative-step needs --data DIR"),
        _ => Ok(()),
    }
}

/// `peers` holds each one's seconds. Returns the speed-up over the fastest.
fn print(
    arguments: &Arguments,
    mut line: Value,
    peers: Map<String, Value>,
    remark: &str,
) -> Result<Option<f64>> {
    let seconds = line["seconds"].as_f64().unwrap_or_default();
    let mut text = format!(
        "{:40} {:>10.3?}",
        line["name"].as_str().unwrap_or_default(),
        std::time::Duration::from_secs_f64(seconds)
    );
    if let Some((peer, theirs)) = peers
        .iter()
        .filter_map(|(peer, time)| Some((peer, time.as_f64()?)))
        .min_by(|a, b| a.1.total_cmp(&b.1))
    {
        text += &format!(
            "  {:5.1}× as fast as {peer} ({:.3?})",
            theirs / seconds,
            std::time::Duration::from_secs_f64(theirs)
        );
        line["speedup"] = json!(theirs / seconds);
        line["peers"] = Value::Object(peers.clone());
    }
    crate::output::print(if arguments.json { line.to_string() } else { text + remark })?;
    Ok(line["speedup"].as_f64())
}
