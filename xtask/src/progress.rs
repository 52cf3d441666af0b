use std::ops::ControlFlow;

use gp_models::{Progress, Training};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// A progress callback that draws a bar on standard error, if that is a terminal.
pub fn bar(label: &str) -> impl FnMut(Progress) -> ControlFlow<()> + use<> {
    let style = ProgressStyle::with_template("{prefix} {bar:20} {pos}/{len} {elapsed} {wide_msg}")
        .expect("the template is valid");
    let bar = ProgressBar::new(0)
        .with_style(style)
        .with_prefix(label.to_owned())
        .with_finish(ProgressFinish::AndClear);
    move |progress| {
        bar.set_length(progress.most_steps as u64);
        bar.set_position(progress.step as u64);
        bar.set_message(match progress.solve {
            Some((iteration, residual)) => {
                format!("{}: iteration {iteration}, residual {residual:.1e}", progress.stage)
            }
            None => format!("{}: loss {:.2}", progress.stage, progress.loss),
        });
        ControlFlow::Continue(())
    }
}

/// The same training, with that bar.
pub fn shown<'a>(label: &str, training: impl Into<Training<'a>>) -> Training<'a> {
    training.into().on_progress(bar(label))
}
