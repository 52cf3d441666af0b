//! Every other public operation, and reading a file.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use gp_models::linalg::Probes;
use gp_models::prelude::*;
use serde_json::json;

use super::{Arguments, measure, print};
use crate::table::{Conventions, Roles, Schema, Table};

const READING: &str = "read";

/// `pattern` is criterion's filter, a regular expression.
pub fn run(arguments: &Arguments, pattern: &str) -> Result<()> {
    // Each case's name, the peers' name for it, and our seconds.
    let mut cases = Vec::new();
    if pattern != READING {
        let timed = measure::ours(arguments, "survey", &[pattern])?;
        cases.extend(timed.into_iter().map(|(id, seconds)| (id.clone(), id, seconds)));
    }
    let folder = tempfile::tempdir()?;
    for rows in [101, 300_007].into_iter().filter(|_| pattern.is_empty() || pattern == READING) {
        let path = folder.path().join(format!("{rows}.csv"));
        write_table(&path, rows)?;
        cases.push((
            format!("{READING}/{rows}"),
            format!("{READING}/{}", path.display()),
            time_reading(&path)?,
        ));
    }
    let asked: Vec<&str> = cases.iter().map(|(_, asked, _)| asked.as_str()).collect();
    let peers = measure::peers(arguments, "survey.py", &asked);
    for (name, asked, seconds) in &cases {
        let peers = peers.get(asked).and_then(|peers| peers.as_object()).cloned();
        print(
            arguments,
            json!({ "name": name, "seconds": seconds }),
            peers.unwrap_or_default(),
            "",
        )?;
    }
    Ok(())
}

fn write_table(path: &Path, rows: usize) -> Result<()> {
    let mut file = BufWriter::new(std::fs::File::create(path)?);
    writeln!(file, "a,b,c,d,e,f,g,h,y")?;
    for row in Probes::Normal.draw(rows, 9, &mut Xoshiro256PlusPlus::seed_from_u64(0)).row_iter() {
        writeln!(
            file,
            "{}",
            row.iter().map(|cell| format!("{cell:.6}")).collect::<Vec<_>>().join(",")
        )?;
    }
    Ok(file.flush()?)
}

/// The median of five readings, each from the file's name to the matrices that a fit takes.
fn time_reading(path: &Path) -> Result<f64> {
    let once = |_| {
        let started = Instant::now();
        let table = Table::read(path, &[])?;
        let schema = Schema::infer(&table, &Roles::USUAL, Conventions::default())?;
        schema.rows(&table, true, Conventions::default())?;
        drop(table);
        Ok(started.elapsed())
    };
    let mut times = (0..5).map(once).collect::<Result<Vec<_>>>()?;
    Ok(times.select_nth_unstable(2).1.as_secs_f64())
}
