//! What `fit` prints.

use gp_models::prelude::{Param, Transform};
use gp_models::{Finding, Scores};
use serde_json::{Value, json};

use crate::fitted::Fitted;
use crate::table::{Rows, Schema};

/// The library's summary, with the columns' names. Where the kernel `picks_columns`, its own indices
/// are no longer the inputs'.
pub fn describe(columns: &Schema, train: &Rows, posterior: &Fitted, picks_columns: bool) -> String {
    let inputs = columns.features();
    let targets: Vec<String> = columns.targets().iter().map(|target| target.name.clone()).collect();
    let is_correlated = targets.len() > 1;
    let named = |line: &str| {
        let Some(index) = index_in(line) else { return line.to_owned() };
        let name = match line.split(['[', '.']).next().unwrap_or_default() {
            "mean" if line.starts_with("mean.level") && !is_correlated => {
                columns.target.labels().get(index).cloned()
            }
            "mean" if line.starts_with("mean.slope") => {
                let of_target = targets.get(index / inputs.len()).filter(|_| is_correlated);
                let of_target = of_target.map(|target| format!("{target} by ")).unwrap_or_default();
                Some(of_target + &inputs[index % inputs.len()])
            }
            owner
                if ["mean", "noise", "transform"].contains(&owner)
                    || owner.starts_with("output") =>
            {
                targets.get(index).cloned()
            }
            _ => inputs.get(index).filter(|_| !picks_columns).cloned(),
        };
        name.map_or(line.to_owned(), |name| format!("{line:64} {name}"))
    };
    let mut target = if is_correlated { listed(&targets) } else { targets.concat() };
    if let Some(size) = &columns.size {
        target += &format!(", for each unit of {}", size.name);
    }
    let in_words = |text: String, finding: &Finding| {
        text.replacen(&finding.to_string(), &in_words(finding, columns, train), 1)
    };
    let text = posterior.findings().iter().fold(posterior.to_string(), in_words);
    let lines: Vec<String> = text.lines().map(named).collect();
    format!("target    {target}\ninputs    {}\n{}", listed(&inputs), lines.join("\n"))
}

/// The most outliers whose lines are listed.
const MOST_LINES: usize = 8;

/// A finding in the file's own terms.
fn in_words(finding: &Finding, columns: &Schema, train: &Rows) -> String {
    let words = finding
        .in_words(|column| (columns.features().swap_remove(column), columns.is_in_days(column)));
    let Finding::Outliers { rows } = finding else { return words };
    let lines: Vec<String> =
        rows.iter().take(MOST_LINES).map(|&row| train.line(row).to_string()).collect();
    let more = if rows.len() > MOST_LINES { " and more" } else { "" };
    format!("{words}: line {}{more}; --every-row keeps such rows", lines.join(", "))
}

fn listed(names: &[String]) -> String {
    let each: Vec<String> =
        names.iter().enumerate().map(|(index, name)| format!("[{index}] {name}")).collect();
    each.join(", ")
}

/// The number in brackets that ends a line's first word.
fn index_in(line: &str) -> Option<usize> {
    line.split(' ').next()?.strip_suffix(']')?.rsplit('[').next()?.parse().ok()
}

/// Adds the scores on this `kind` of rows or values to the text and to the JSON.
pub fn add_scores(scores: &Scores, kind: &str, text: &mut String, figures: &mut Value) {
    let &Scores { rows, rmse, nlpd, coverage95, accuracy, .. } = scores;
    *text += &format!("\non {rows} {kind}:");
    let keys =
        [("rmse", rmse), ("accuracy", accuracy), ("nlpd", Some(nlpd)), ("coverage95", coverage95)];
    for (key, score) in keys.into_iter().filter_map(|(key, score)| Some((key, score?))) {
        figures[key] = json!(score);
        *text += &format!("  {key} {}", Param::new(score).with_transform(Transform::Identity));
    }
}
