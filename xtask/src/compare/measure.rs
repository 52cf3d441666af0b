//! Running criterion and the peers' scripts.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};

use super::Arguments;

fn output(command: &mut Command) -> Result<String> {
    let output = command
        .stderr(Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed with {}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// The median seconds of each case of a criterion benchmark that `filter` selects.
pub fn ours(arguments: &Arguments, bench: &str, filter: &[&str]) -> Result<Vec<(String, f64)>> {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    command.args(["bench", "--quiet", "--package", "gp-models", "--bench", bench]);
    command.args(["--", "--output-format", "bencher"]).args(filter);
    command.envs(arguments.lanes.map(|lanes| ("GP_LANES", lanes.to_string())));
    let case = |line: &str| {
        let (id, time) = line.strip_prefix("test ")?.split_once(" ... bench:")?;
        let nanoseconds: f64 = time.split_whitespace().next()?.replace(',', "").parse().ok()?;
        Some((id.to_owned(), 1e-9 * nanoseconds))
    };
    let cases: Vec<_> = output(&mut command)?.lines().filter_map(case).collect();
    ensure!(!cases.is_empty(), "no case matches {}", filter.join(" "));
    Ok(cases)
}

/// The JSON object that a peer script prints. Our own figure is worth having even if it fails.
pub fn peers(arguments: &Arguments, script: &str, script_arguments: &[&str]) -> Map<String, Value> {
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
            .inspect_err(|error| crate::output::note!("no peer was timed: {error:#}"))
            .unwrap_or_default()
    }
}
