//! Several targets, transforms, and columns of sizes.

use crate::Folder;

fn column(csv: &str, name: &str) -> Vec<f64> {
    let mut lines = csv.lines().map(|line| line.split(',').collect::<Vec<_>>());
    let index = lines.next().unwrap().iter().position(|own| *own == name).unwrap();
    lines.map(|cells| cells[index].parse().unwrap()).collect()
}

#[test]
fn several_targets_keep_any_row_that_has_one() {
    let row = |i: i32| {
        let x = f64::from(i) / 8.0;
        let signal = x.sin() + 0.01 * f64::from(i * i).sin();
        let first = if i % 5 == 0 { String::new() } else { signal.exp().to_string() };
        let second = if i > 50 { "NA".into() } else { (100.0 * (2.0 * x.sin()).exp()).to_string() };
        format!("{first},{x},{second}\n")
    };
    let table = (0..80).fold("a,x,b\n".to_owned(), |text, i| text + &row(i));
    let folder = Folder::with(&[("a.csv", table.as_bytes()), ("new.csv", b"x\n8\n")]);
    let options = "fit a.csv --target a,B --transform log";
    let (summary, notes) =
        folder.run(&format!("{options} --test a.csv --save m.json --plot p.svg")).unwrap();
    assert!(
        notes.contains("5 of 80 rows") && summary.contains("on 115 test values"),
        "{notes}{summary}"
    );
    assert!(
        folder.run("predict m.json new.csv").unwrap().0.starts_with("mean_a,std_a,mean_b,std_b\n")
    );
    let predicted = folder.run("predict m.json new.csv --intervals").unwrap().0;
    assert!(predicted.starts_with("mean_a,std_a,median_a,low95_a,high95_a,mean_b,std_b,"));
    assert!(
        (column(&predicted, "median_b")[0] / (100.0 * (2.0 * 8f64.sin()).exp()) - 1.0).abs() < 0.05
    );
    assert!(folder.json(&format!("{options} --folds 3"))["coverage95"].as_f64().unwrap() > 0.85);
    assert!(folder.run("fit a.csv --target a,a").unwrap_err().contains("twice"));
}

#[test]
fn a_name_with_a_comma_is_one_target() {
    let folder = Folder::with(&[("a.csv", b"\"mass, kg\",x\n1,1\n2,2\n3.5,3\n")]);
    let summary = std::process::Command::new(env!("CARGO_BIN_EXE_xtask"))
        .args(["fit", "a.csv", "--target", "mass, kg"])
        .current_dir(&folder.0)
        .output();
    assert!(summary.unwrap().stdout.starts_with(b"target    mass, kg\n"));
}

#[test]
fn predictions_are_for_the_sizes_that_a_file_has() {
    let row = |i: u32| format!("{i},{},{}\n", 40 * (1 + i % 7), 10 * (1 + i % 7) + i % 3);
    let table = (0..40).fold("x,size,count\n".to_owned(), |text, i| text + &row(i));
    let folder = Folder::with(&[
        ("a.csv", table.as_bytes()),
        ("sized.csv", b"size,x\n1000,20\n"),
        ("plain.csv", b"x\n20\n"),
    ]);
    for options in ["--trials size", "--likelihood poisson --exposure size"] {
        let (summary, _) = folder
            .run(&format!("fit a.csv {options} --folds 2 --save m.json --plot p.svg"))
            .unwrap();
        assert!(
            summary.contains("inputs    [0] x\n") && summary.contains("dispersion"),
            "{summary}"
        );
        let sized = column(&folder.run("predict m.json sized.csv").unwrap().0, "mean")[0];
        let (plain, note) = folder.run("predict m.json plain.csv").unwrap();
        assert!(
            (sized - 256.0).abs() < 10.0
                && (column(&plain, "mean")[0] * 1000.0 - sized).abs() < 1e-6
        );
        assert!(note.contains("one unit"));
    }
    assert!(folder.run("fit a.csv --exposure size").unwrap_err().contains("--likelihood"));
}

#[test]
fn with_no_kernel_the_model_is_chosen_and_described_in_the_files_terms() {
    let row = |i: u32| {
        let sales = 50.0 + f64::from(i % 7 > 4) * 9.0 + f64::from(i * i * i).sin();
        let month = if i < 31 {
            (1, i)
        } else if i < 59 {
            (2, i - 31)
        } else {
            (3, i - 59)
        };
        format!(
            "2023-{:02}-{:02},{}\n",
            month.0,
            month.1 + 1,
            if i == 10 { -9999.0 } else { sales }
        )
    };
    let table = (0..90).fold("day,sales\n".to_owned(), |text, i| text + &row(i));
    let folder = Folder::with(&[("a.csv", table.as_bytes())]);
    let (summary, _) = folder.run("fit a.csv --plot p.svg").unwrap();
    assert!(
        summary.contains("a weekly season") && summary.contains("set aside: line 12;"),
        "{summary}"
    );
    assert!(folder.read("p.svg").contains("The season of period 7"));
    assert!(folder.read("p.svg").matches(">20").count() < 25, "the dates overprint each other");
    assert!(!folder.run("fit a.csv --every-row").unwrap().0.contains("set aside"));
    assert!(!folder.run("fit a.csv --kernel matern52").unwrap().0.contains("found"));
    assert!(
        folder.json("fit a.csv --time-budget 0")["findings"].to_string().contains("out_of_time")
    );
}
