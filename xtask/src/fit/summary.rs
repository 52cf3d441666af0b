//! What `fit` prints.

use gp_models::Scores;
use gp_models::prelude::{Param, Transform};
use serde_json::{Value, json};

use crate::fitted::Fitted;
use crate::table::Schema;

/// The library's summary, with the columns' names. Where the kernel `picks_columns`, its own indices
/// are no longer the inputs'.
pub fn describe(columns: &Schema, posterior: &Fitted, picks_columns: bool) -> String {
    let inputs: Vec<String> = columns.inputs.iter().flat_map(|column| column.features()).collect();
    let listed: Vec<String> =
        inputs.iter().enumerate().map(|(index, name)| format!("[{index}] {name}")).collect();
    let named = |line: &str| {
        let names = match line {
            _ if line.starts_with("mean.level") => columns.target.labels(),
            _ if picks_columns || line.starts_with("kernel ") => &[],
            _ => &inputs[..],
        };
        let name =
            names.iter().enumerate().find(|(index, _)| line.contains(&format!("[{index}] ")));
        name.map_or(line.to_owned(), |(_, name)| format!("{line:64} {name}"))
    };
    let lines: Vec<String> = posterior.to_string().lines().map(named).collect();
    format!(
        "target    {}\ninputs    {}\n{}",
        columns.target.name,
        listed.join(", "),
        lines.join("\n")
    )
}

/// Adds the scores on this `kind` of rows to the text and to the JSON.
pub fn add_scores(scores: &Scores, kind: &str, text: &mut String, figures: &mut Value) {
    let &Scores { rows, rmse, nlpd, coverage95, accuracy, .. } = scores;
    *text += &format!("\non {rows} {kind} rows:");
    let keys =
        [("rmse", rmse), ("accuracy", accuracy), ("nlpd", Some(nlpd)), ("coverage95", coverage95)];
    for (key, score) in keys.into_iter().filter_map(|(key, score)| Some((key, score?))) {
        figures[key] = json!(score);
        *text += &format!("  {key} {}", Param::new(score).with_transform(Transform::Identity));
    }
}
