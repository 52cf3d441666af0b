use std::ops::ControlFlow;

use gp_models::Training;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// The same training, with a progress bar on standard error if that is a terminal.
pub fn shown<'a>(label: &str, training: impl Into<Training<'a>>) -> Training<'a> {
    let style = ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len} {elapsed} {msg}")
        .expect("the template is valid");
    let bar = ProgressBar::new(0)
        .with_style(style)
        .with_prefix(label.to_owned())
        .with_finish(ProgressFinish::AndClear);
    training.into().on_progress(move |progress| {
        bar.set_length(progress.most_steps as u64);
        bar.set_position(progress.step as u64);
        bar.set_message(format!("{}, loss {:.2}", progress.stage, progress.loss));
        ControlFlow::Continue(())
    })
}
