//! The workspace's command-line tools, run as `cargo xtask`.

mod demo;
mod plot;
mod progress;

use std::process::ExitCode;

use clap::Parser;

/// Demos and tools for the Gaussian-process crates.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    /// Run a demo, or every quick one, and plot the results
    Demo(demo::Arguments),
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Demo(arguments) => demo::run(&arguments),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
