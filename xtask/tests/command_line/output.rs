//! What a run leaves behind when its output has nowhere to go.

use std::process::{Command, Output, Stdio};

use crate::{Folder, clean};

fn run(folder: &Folder, arguments: &str, out: Stdio, errors: Stdio) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
    command
        .args(arguments.split(' '))
        .current_dir(&folder.0)
        .stdout(out)
        .stderr(errors)
        .output()
        .unwrap()
}

const FIT: &str = "fit a.csv --save model.json --plot fit.svg";

#[test]
fn a_closed_pipe_is_no_failure() {
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    let folder = Folder::with(&[("a.csv", format!("A title, for a note\n{}", clean()).as_bytes())]);
    for arguments in [FIT, "predict model.json a.csv", "demo logpdf --out plots"] {
        assert!(run(&folder, arguments, closed(), closed()).status.success(), "{arguments}");
    }
    assert!(folder.read("fit.svg").contains("</svg>"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_error_that_costs_no_file() {
    let full = || Stdio::from(std::fs::File::options().write(true).open("/dev/full").unwrap());
    let folder = Folder::with(&[("a.csv", clean().as_bytes())]);
    for arguments in [FIT, "predict model.json a.csv", "demo logpdf --out plots"] {
        let output = run(&folder, arguments, full(), Stdio::piped());
        assert_eq!(output.status.code(), Some(1));
        assert!(
            String::from_utf8(output.stderr).unwrap().contains("cannot write to standard output")
        );
    }
    assert!(folder.read("fit.svg").contains("</svg>"));
}

#[test]
fn a_model_without_its_rows_predicts_the_same() {
    let folder = Folder::with(&[("a.csv", clean().as_bytes())]);
    folder.run("fit a.csv --inducing 8 --save whole.json").unwrap();
    folder.run("fit a.csv --inducing 8 --without-rows --save small.json").unwrap();
    assert_eq!(folder.run("predict small.json a.csv"), folder.run("predict whole.json a.csv"));
    assert!(folder.read("small.json").contains("\"x\":[],\"y\":[]"));
    assert!(folder.run("fit a.csv --without-rows --solver cholesky").is_err());
}
