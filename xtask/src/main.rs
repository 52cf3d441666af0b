//! The workspace's command-line tools, run as `cargo xtask`.

// These macros panic on a closed pipe. See `output`.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod compare;
mod demo;
mod fit;
mod fitted;
mod model_file;
mod output;
mod plot;
mod predict;
mod progress;
mod table;

use std::process::ExitCode;

use clap::Parser;

/// Demos and tools for the Gaussian-process crates.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    /// Run a demo, or every quick one, and plot the results
    Demo(demo::Arguments),
    /// Fit a model to a CSV file
    Fit(Box<fit::Arguments>),
    /// Write a saved model's mean and standard deviation for each row of a CSV file
    Predict(predict::Arguments),
    /// Time our benchmarks and other libraries back to back
    Compare(compare::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Demo(arguments) => demo::run(&arguments),
        Command::Fit(arguments) => fit::run(&arguments),
        Command::Predict(arguments) => predict::run(&arguments),
        Command::Compare(arguments) => compare::run(&arguments),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::tell(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
