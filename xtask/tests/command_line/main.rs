//! The tools, run as a user runs them.

mod labels;
mod output;
mod reading;
mod targets;

use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

struct Folder(TempDir);

impl Folder {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = TempDir::new().unwrap();
        files
            .iter()
            .for_each(|(name, bytes)| std::fs::write(folder.path().join(name), bytes).unwrap());
        Self(folder)
    }

    /// Standard output and standard error on success, and standard error on failure.
    fn run(&self, arguments: &str) -> Result<(String, String), String> {
        let output = Command::new(env!("CARGO_BIN_EXE_xtask"))
            .args(arguments.split(' '))
            .current_dir(&self.0)
            .env_remove("RUST_BACKTRACE")
            .output()
            .unwrap();
        let [out, errors] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!errors.contains("panicked"), "{errors}");
        if output.status.success() { Ok((out, errors)) } else { Err(errors) }
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json")).unwrap().0).unwrap()
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

/// A clean table with a date, a number, a label and a target.
fn clean() -> String {
    let row = |i: usize| {
        let size = 1000.0 + (i * 37 % 23) as f64 * 12.5;
        let kind = ["red", "green", "blue"][i % 3];
        format!(
            "2024-03-{:02},{size},{kind},{:.2}\n",
            i + 1,
            size / 100.0 + (i as f64 / 4.0).sin() + (i % 3) as f64
        )
    };
    (0..28).fold("day,size,kind,price\n".to_owned(), |text, i| text + &row(i))
}

#[test]
fn predict_matches_columns_by_name_and_keeps_a_row_for_each_row() {
    let new =
        "note,KIND,Size,day\nx,Red,1000,2024-03-01\ny,red,,2024-03-02\nz,green,1175,2024-03-02\n";
    let folder = Folder::with(&[("a.csv", clean().as_bytes()), ("new.csv", new.as_bytes())]);
    let scores = folder.json("fit a.csv --test a.csv --save model.json");
    assert!(
        scores["rows"] == 28
            && scores["solver"] == "cholesky"
            && scores["rmse"].as_f64().unwrap() < 0.1
    );
    assert!(["fit_seconds", "nlpd", "coverage95"].iter().all(|key| scores[key].is_number()));

    let all = folder.run("predict model.json a.csv").unwrap().0;
    let (some, notes) = folder.run("predict model.json new.csv").unwrap();
    let means = |csv: &str| {
        csv.lines()
            .skip(1)
            .map(|line| line.split(',').next().unwrap().parse::<f32>().ok())
            .collect::<Vec<_>>()
    };
    assert_eq!(means(&some), [means(&all)[0], None, means(&all)[1]]);
    assert!(notes.contains("1 of 3 rows") && notes.contains("line 3"));
    assert!(folder.run("predict a.csv a.csv").unwrap_err().contains("cannot load a.csv"));
}

#[test]
fn a_failed_run_leaves_files_whole() {
    let folder = Folder::with(&[("a.csv", clean().as_bytes()), ("model.json", b"old")]);
    for arguments in [
        "--save a.csv",
        "--save model.json --kernel rbf[9]",
        "--save model.json --plot no/such.png",
    ] {
        assert!(folder.run(&format!("fit a.csv {arguments}")).is_err());
    }
    assert_eq!((folder.read("a.csv"), folder.read("model.json")), (clean(), "old".into()));
    assert_eq!(std::fs::read_dir(&folder.0).unwrap().count(), 2);
}

#[test]
fn column_names_stay_text_in_a_plot() {
    let folder = Folder::with(&[("a.csv", b"<b>&x,$a^2$\n1,2\n2,3\n3,3.5\n")]);
    folder.run("fit a.csv --plot fit.svg").unwrap();
    assert!(
        folder.read("fit.svg").contains("&lt;b&gt;&amp;x")
            && folder.read("fit.svg").contains("$a^2$")
    );
}

#[test]
fn two_inputs_are_plotted_as_maps() {
    let row = |i: i32| {
        let [lon, lat] = [i % 17, i / 17].map(f64::from);
        format!("{lon},{lat},{:.3}\n", (lon / 3.0).sin() + lat / 9.0 + 0.1 * f64::from(i * i).sin())
    };
    let table = format!("lon,lat,$depth$\n{}", (0..300).map(row).collect::<String>());
    let folder = Folder::with(&[("a.csv", table.as_bytes())]);
    let figures = folder.json("fit a.csv --solver neighbours --tolerance 0.01 --plot fit.svg");
    assert!(
        figures["solver"] == "neighbours"
            && figures["approximation"]["error"].as_f64() < Some(0.01)
    );
    let plot = folder.read("fit.svg");
    assert!(plot.contains("The mean of $depth$") && plot.contains("standard deviation"));
    assert!(folder.run("fit a.csv --tolerance 0.01").unwrap_err().contains("needs --solver"));
}

#[test]
fn places_on_the_sphere_are_read_and_plotted_as_places() {
    let row = |i: i32| {
        let [lon, lat] = [172 + i % 17, i / 17].map(f64::from);
        let height = (lon / 3.0).sin() + lat / 9.0 + 0.1 * f64::from(i * i).sin();
        format!("{},{lat},{height:.3}\n", (lon + 180.0) % 360.0 - 180.0)
    };
    let table = format!("lon,Latitude,height\n{}", (0..170).map(row).collect::<String>());
    let folder = Folder::with(&[("a.csv", table.as_bytes())]);
    let fit = |options: &str| folder.run(&format!("fit a.csv --kernel sphere(matern32) {options}"));
    fit("--plot fit.svg").unwrap();
    let plot = folder.read("fit.svg");
    assert!(plot.contains(">180<") && !plot.contains(">-100<"));
    assert!(fit("--inputs Latitude,lon").unwrap_err().contains("longitude first"));
    assert!(fit("--deep").unwrap_err().contains("cannot read a longitude"));
}

#[test]
fn the_map_demo_is_calibrated() {
    let figures = Folder::with(&[]).json("demo map --out plots");
    assert_eq!(figures["solver"], "neighbours");
    assert!((0.93..0.97).contains(&figures["coverage95"].as_f64().unwrap()), "{figures}");
}

#[test]
fn the_small_demos_find_their_signals() {
    let folder = Folder::with(&[]);
    let errors = folder.json("demo targets --out plots");
    let errors: Vec<f64> = errors.as_object().unwrap().values().filter_map(Value::as_f64).collect();
    assert!(errors.len() == 6 && errors.iter().all(|error| *error < 0.3), "{errors:?}");

    let inducing = folder.json("demo inducing --out plots");
    let loss =
        |k: usize| inducing["exact"].as_f64().unwrap() - inducing["bounds"][k].as_f64().unwrap();
    assert!(loss(0) > 50.0 && (0.0..20.0).contains(&loss(1)), "{inducing}");

    let few = folder.json("demo few-rows --out plots");
    assert!(few["coverage95"].as_f64() > few["plain_coverage95"].as_f64(), "{few}");
}

#[test]
fn the_demos_run_and_plot() {
    let folder = Folder::with(&[]);
    let logpdf = folder.json("demo logpdf --out plots");
    let number = |value: &Value| value.as_f64().unwrap();
    assert!((number(&logpdf["dense_value"]) + 91.570_049_483_465_06).abs() < 1e-9);
    assert!((number(&logpdf["dense_gradient"][1]) - 74.510_034_730_983_5).abs() < 1e-9);
    assert!(
        (number(&logpdf["value"]) - number(&logpdf["dense_value"])).abs()
            < 3.0 * number(&logpdf["standard_error"])
    );

    let deep = folder.json("demo deep-kernel --hidden 16,8 --out plots");
    assert!(number(&deep["rmse"]) < 0.25 && (0.15..0.3).contains(&number(&deep["noise_std"])));
    assert!(number(&deep["recipe_rmse"]) < 0.9 * number(&deep["plain_rmse"]), "{deep}");
    let forecast = folder.json("demo forecast --out plots");
    assert!(
        number(&forecast["coverage95"]) > 0.88
            && forecast["findings"].to_string().contains("[40,41,300,555]"),
        "{forecast}"
    );
    assert_eq!(std::fs::read_dir(folder.0.path().join("plots")).unwrap().count(), 5);
}

/// Two significant digits: the season's variance and lengthscales trade off along a flat ridge.
#[test]
fn the_co2_fit() {
    let figures = Folder::with(&[]).json("demo co2 --out plots");
    let line =
        |(name, value): (&String, &Value)| format!("{name} = {:.1e}\n", value.as_f64().unwrap());
    let lines: String = figures.as_object().unwrap().iter().map(line).collect();
    assert!((figures["period"].as_f64().unwrap() - 1.0).abs() < 1e-3);
    insta::assert_snapshot!(lines);
}

#[test]
fn the_solver_can_be_chosen_and_an_oversized_request_is_refused() {
    let folder = Folder::with(&[("a.csv", clean().as_bytes())]);
    assert_eq!(folder.json("fit a.csv --solver iterative")["solver"], "iterative");
    assert!(
        folder
            .run("fit a.csv --solver cholesky --memory 0.00001")
            .unwrap_err()
            .contains("would need")
    );
}

#[test]
fn classes_and_counts_are_fitted_saved_and_checked() {
    let row = |i: usize| {
        format!("{i},{},{},{}\n", i / 10, u8::from(i >= 15), ["=low", "Mid", "high"][i / 10])
    };
    let table = (0..30).fold("x,count,flag,level\n".to_owned(), |text, i| text + &row(i));
    let bad = table.replace("7,0,0", "7,0.5,2");
    let folder = Folder::with(&[
        ("a.csv", table.as_bytes()),
        ("bad.csv", bad.as_bytes()),
        ("new.csv", b"x\n3\n15\n"),
    ]);
    let fit = |file: &str, target: &str, likelihood: &str| {
        format!(
            "fit {file} --inputs x --target {target} --likelihood {likelihood} --test a.csv --save model.json"
        )
    };

    assert!(folder.json(&fit("a.csv", "count", "poisson"))["rmse"].as_f64().unwrap() < 0.5);
    assert_eq!(folder.json(&fit("a.csv", "flag", "bernoulli"))["accuracy"], 1.0);
    let scores = folder.json(&(fit("a.csv", "level", "softmax") + " --plot classes.svg"));
    assert!(
        scores["accuracy"] == 1.0
            && scores["solver"] == "cholesky"
            && scores["nlpd"].as_f64().unwrap() < 0.3
    );
    let (predicted, _) = folder.run("predict model.json new.csv").unwrap();
    assert!(
        predicted
            .lines()
            .zip(["class,p_=low,p_high,p_Mid", "'=low,0.9", "Mid,"])
            .all(|(line, start)| line.starts_with(start)),
        "{predicted}"
    );

    assert!(
        folder
            .run(&fit("bad.csv", "count", "poisson"))
            .unwrap_err()
            .contains("line 9, column \"count\": \"0.5\" is not a count")
    );
    assert!(
        folder
            .run(&fit("bad.csv", "flag", "bernoulli"))
            .unwrap_err()
            .contains("line 9, column \"flag\": \"2\" is the rarest")
    );
    assert_eq!(folder.json("fit a.csv --inputs x --target count --inducing 8")["solver"], "sparse");
}

#[test]
fn a_softmax_summary_names_its_classes_and_a_lone_one_gets_a_note() {
    let row = |i: usize| format!("{i},{}\n", if i == 7 { "lwo" } else { ["low", "high"][i / 10] });
    let text = (0..20).fold("x,level\n".to_owned(), |text, i| text + &row(i));
    let folder = Folder::with(&[("train.csv", text.as_bytes())]);
    let (summary, notes) = folder.run("fit train.csv --likelihood softmax").unwrap();
    assert!(
        summary.lines().any(|line| line.starts_with("mean.level[0]") && line.ends_with(" high"))
    );
    assert!(notes.contains("only one row has the class \"lwo\""));
    assert!(
        folder
            .run("fit train.csv --likelihood softmax --memory=-1")
            .unwrap_err()
            .contains("negative")
    );
}

/// The first release wrote the files in `format-1`, from a table with dates and labels.
#[test]
fn models_saved_in_format_1_predict_as_they_did() {
    let read = |name: &str| {
        std::fs::read_to_string(format!("{}/tests/format-1/{name}", env!("CARGO_MANIFEST_DIR")))
            .unwrap()
    };
    for name in ["sales", "level"] {
        let folder = Folder::with(&[
            ("model.json", read(&format!("{name}.json")).as_bytes()),
            ("new.csv", read("new.csv").as_bytes()),
        ]);
        let now = folder.run("predict model.json new.csv").unwrap().0;
        let then = read(&format!("{name}.csv"));
        assert_eq!(now.lines().count(), then.lines().count());
        for (now, then) in now.split([',', '\n']).zip(then.split([',', '\n'])) {
            match (now.parse::<f64>(), then.parse::<f64>()) {
                (Ok(now), Ok(then)) => assert!((now / then - 1.0).abs() < 1e-9, "{now} {then}"),
                _ => assert_eq!(now, then),
            }
        }
    }
}

#[test]
fn folds_give_the_keys_of_a_test_file() {
    let folder = Folder::with(&[("train.csv", clean().as_bytes())]);
    let keys = |figures: &Value| figures.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    let tested = folder.json("fit train.csv --test train.csv");
    for kind in ["", " --blocks", " --time Day"] {
        let folded = folder.json(&format!("fit train.csv --folds 3{kind}"));
        assert_eq!(keys(&folded), keys(&tested));
        assert!(folded["rmse"].as_f64() > tested["rmse"].as_f64(), "{folded}");
    }
    for (options, cause) in
        [("29", "folds"), ("3 --time kind", "labels"), ("3 --test train.csv", "--test")]
    {
        assert!(
            folder.run(&format!("fit train.csv --folds {options}")).unwrap_err().contains(cause)
        );
    }
}

#[test]
fn an_automatic_fit_gives_its_kernel_even_if_it_found_nothing() {
    let figures = Folder::with(&[("a.csv", b"x,y\n1,2\n2,3\n3,3.5\n")]).json("fit a.csv");
    assert!(figures["kernel"].is_string() && figures["findings"] == serde_json::json!([]));
}
