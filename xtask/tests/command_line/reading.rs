//! Files as people save them.

use crate::{Folder, clean};

/// The predictions for the clean table, from a model fitted to `file`.
fn predictions(file: &[u8]) -> String {
    let folder = Folder::with(&[("train.csv", file), ("new.csv", clean().as_bytes())]);
    folder.run("fit train.csv --save model.json").unwrap();
    folder.run("predict model.json new.csv").unwrap().0
}

#[test]
fn files_as_people_save_them_fit_as_the_clean_one_does() {
    let clean = clean();
    let each_line = |edit: &dyn Fn(&str) -> String| {
        clean.lines().map(|line| edit(line) + "\n").collect::<String>()
    };
    let day_first = |line: &str| {
        line.strip_prefix("2024-03-")
            .map_or(line.into(), |rest| format!("{}/03/2024{}", &rest[..2], &rest[2..]))
    };
    let variants = [
        clean.replace(',', "\t"),
        clean.replace(',', ";").replace('.', ","),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        format!("Prices, by day\n\n{}\n,,,\n", clean.replacen("\n", "\n\n", 3)),
        format!("Prices,,,\n{clean}"),
        clean.to_uppercase(),
        each_line(&|line| format!("\"{}\",", line.replace(',', "\",\""))),
        each_line(&day_first),
        clean.replace("2024-03-", "202403"),
        clean.replace(",1000,", ",\"1,000\",").replace(",1025,", ",\"1,025.0\","),
        format!("{clean}2024-03-30,NA,red,1.0\n2024-03-31,1000,red,\n"),
    ];
    let expected = predictions(clean.as_bytes());
    assert_eq!((expected.lines().next(), expected.lines().count()), (Some("mean,std"), 29));
    variants
        .iter()
        .for_each(|variant| assert_eq!(predictions(variant.as_bytes()), expected, "{variant}"));
    assert_eq!(
        predictions(
            &format!("\u{feff}{clean}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect::<Vec<_>>()
        ),
        expected
    );
}

#[test]
fn what_cannot_be_read_for_certain_is_refused_with_its_place_and_remedy() {
    let files = [
        "x,y\r\n1,2\r\n\r\n2,3\r\nabc,4\r\n4,5\r\n".into(),
        "x,y\n1,2\n2,3,4\n3,4\n4,5\n".into(),
        "x,y\n1,2\n2,inf\n3,4\n".into(),
        "1.5,2\n2,3\n3,4\n".into(),
        "day,y\n01/02/2024,1\n02/03/2024,2\n".into(),
        "x;y\n1,234;1\n2,345;2\n".into(),
        "x,y\n5%,1\n6%,2\n7%,3\n".into(),
        "x,x,y\n1,2,3\n2,3,4\n".into(),
        "x,y\n".into(),
        "M,0.4,15\nF,0.5,7\nM,0.3,9\n".into(),
        "day,y\n1/15/59,1\n1/15/70,2\n1/15/71,2\n".into(),
        String::new(),
        "x,kind\n1,red\n2,blue\n3,red\n".into(),
        "the day,y\n2024-01-01,about 2\n2024-01-02,3\n2024-01-03,4\n".into(),
        "date,close\n16:00,1\n2021/03/24,2\n2021/03/23,3\n".into(),
        "time,y\n16:00,1\n2021/03/24,2\n17:00,3\n".into(),
        "time,y\n2021-03-24 16:00 IST,1\n2021-03-24 17:00 IST,3\n".into(),
        "# monthly means\nyear,month,average\n2001,1,370.0,-1\n2001,2,370.3,-1\n".into(),
        "x,y\n1,$2\n2,€3\n3,$4\n".into(),
    ];
    let messages = files.map(|file: String| {
        Folder::with(&[("a.csv", file.as_bytes())]).run("fit a.csv").unwrap_err()
    });
    insta::assert_snapshot!(messages.concat());
    let ambiguous = Folder::with(&[("a.csv", b"day;y\n01/02/2024;1,234\n02/03/2024;2,345\n")]);
    assert_eq!(ambiguous.json("fit a.csv --dates day-first --decimal comma")["rows"], 2);
}

#[test]
fn one_column_files_keep_their_rows_and_months_are_dates() {
    let train = b"month,y\n2001-01,1\n2001-02,2.5\n2001-03,3\n2001-04,4.2\n";
    let folder =
        Folder::with(&[("a.csv", train), ("new.csv", b"month\n2001-02-01\n\"\"\n2001-02\n")]);
    folder.run("fit a.csv --save model.json").unwrap();
    let (predicted, _) = folder.run("predict model.json new.csv").unwrap();
    let lines: Vec<&str> = predicted.lines().collect();
    assert_eq!(lines[1..], [lines[1], ",", lines[1]]);
}

#[test]
fn a_title_does_not_hide_the_delimiter_and_lines_are_counted_in_any_file() {
    let rows =
        (0..20).map(|i| format!("{i},344;4,{};2,{}\n", 200 + i * i, 219 + i)).collect::<String>();
    let folder = Folder::with(&[
        ("titled.csv", format!("Export\na;b;y\n{rows}").as_bytes()),
        ("returns.csv", b"x,y\r1,2\r2,3\r3,oops\r"),
        ("blank.csv", b"a,b\n\"\"\n"),
    ]);
    assert!(folder.run("fit titled.csv --decimal comma").unwrap().0.contains("[0] a, [1] b\n"));
    assert!(folder.run("fit returns.csv").unwrap_err().contains("line 4"));
    assert!(folder.run("fit blank.csv").unwrap_err().contains("no rows"));
}

/// A header over 24 rows, which `row` writes from their number and their target.
fn table(header: &str, row: impl Fn(usize, f64) -> String) -> String {
    (0..24).fold(format!("{header}\n"), |text, i| text + &row(i, (i as f64 / 3.0).sin()) + "\n")
}

/// What a model that is fitted to this file predicts for it.
fn fitted_values(file: &str) -> Vec<f64> {
    let folder = Folder::with(&[("a.csv", file.as_bytes())]);
    folder.run("fit a.csv --save model.json").unwrap_or_else(|error| panic!("{file}{error}"));
    let (values, _) = folder.run("predict model.json a.csv").unwrap();
    values
        .lines()
        .skip(1)
        .flat_map(|line| line.split(','))
        .map(|value| value.parse().unwrap())
        .collect()
}

fn assert_all_read_alike(files: &[String]) {
    let expected = fitted_values(&files[0]);
    assert_eq!(expected.len(), 48);
    for file in &files[1..] {
        let values = fitted_values(file);
        assert_eq!(values.len(), 48, "{file}");
        assert!(
            values.iter().zip(&expected).all(|(ours, clean)| (ours - clean).abs() < 1e-6),
            "{file}"
        );
    }
}

#[test]
fn the_delimiter_is_the_one_that_leaves_the_values_whole() {
    let commas = |text: String| text.replace('.', ",");
    assert_all_read_alike(&[
        table("x, y", |i, y| format!("{i}.5, {y:.2}")),
        table("x,path,y", |i, y| format!("{i}.5,a|1201|34{i}|b,{y:.2}")),
        table("x\tnote\ty", |i, y| format!("{i}.5\tid,12001,340{i},z\t{y:.2}")),
        table("the x    city name    the y", |i, y| format!("{i:2}.5     San Jose   {y:5.2}")),
        table("Zeit, s    Temperatur, C", |i, y| commas(format!("{i}.50    {y:.2}"))),
        table("Zeit, s;Temperatur, C", |i, y| commas(format!("{i}.50;{y:.2}"))),
        table("time, s\tlevel, m", |i, y| commas(format!("{i}.50\t{y:.2}"))),
        table("a, b | c, d", |i, y| commas(format!("{i}.50 | {y:.2}"))),
        table("x,tags,y", |i, y| format!("{i}.5,a;b;{i}c|d,{y:.2}")),
        table("x;note;y", |i, y| format!("{i}.5;Smith, J {i}, 3 cats;{y:.2}")),
        table("x, y", |i, y| format!("{i}.5, {y:.2}")),
        table("# x      y", |i, y| format!("{i}.5 {y:10.2}")),
        table("# A long title\n#\n#x y", |i, y| format!("  {i:4}.5 {y:.2}  ")),
        table("x   y", |i, y| commas(format!("{i}.50   {y:.2}"))),
        table("\"the x\" \"the y\"", |i, y| format!("{i}.5 {y:.2}")),
        table("# Levels, by day\n# Source, 2024\nx,y", |i, y| format!("{i}.5,{y:.2}")),
    ]);
}

#[test]
fn prices_in_one_currency_are_numbers() {
    let signed =
        |sign: &str, y: f64| format!("{}{sign}{:.2}", if y < 0.0 { "-" } else { "" }, y.abs());
    assert_all_read_alike(&[
        table("x,y", |i, y| format!("{},{y:.2}", 1000 + i)),
        table("x, y", |i, y| format!("${}, {}", 1000 + i, signed("$", y))),
        table("x,y", |i, y| format!("\"£1,{i:03}.00\",R$ {y:.2}")),
        table("x;y", |i, y| format!("1.{i:03},00 €;{} €", format!("{y:.2}").replace('.', ","))),
    ]);
}

#[test]
fn times_read_alike_in_one_column_or_two_and_in_any_zone() {
    // Seven hours apart, from 13 March.
    let at = |i: usize, ahead: usize| (13 + (7 * i + ahead) / 24, (7 * i + ahead) % 24);
    let file = |header: &str, ahead: usize, write: &dyn Fn(usize, usize) -> String| {
        table(header, |i, y| format!("{},{y:.2}", write(at(i, ahead).0, at(i, ahead).1)))
    };
    let half_day = |hour: usize| format!("{}:00 {}", (hour + 11) % 12 + 1, ["AM", "PM"][hour / 12]);
    let mut files = vec![
        file("time,y", 0, &|day, hour| format!("2004-03-{day}T{hour:02}:00:00Z")),
        file("Date,Time,y", 0, &|day, hour| format!("{day}/03/2004,{hour:02}.00.00")),
        file("Time,Date,y", 0, &|day, hour| format!("{},2004-03-{day}", half_day(hour))),
        file("time,y", 0, &|day, hour| format!("{day}.03.2004 {hour}.00")),
        file("time,y", 0, &|day, hour| format!("{day} Mar 2004 {} GMT", half_day(hour))),
    ];
    for (zone, ahead) in
        [(" UTC", 0), (" +0100", 1), (" +02:00", 2), (" CET", 1), (" GMT+3", 3), (" +0200 CEST", 2)]
    {
        // Every other row is in UTC, so that a zone which was ignored would show.
        files.push(table("time,y", |i, y| {
            let (zone, (day, hour)) =
                if i % 2 == 0 { (zone, at(i, ahead)) } else { ("", at(i, 0)) };
            format!("2004-03-{day} {hour:02}:00:00{zone},{y:.2}")
        }));
    }
    assert_all_read_alike(&files);
}

#[test]
fn a_model_of_dates_or_prices_refuses_times_and_other_currencies() {
    let train = table("day,price,y", |i, y| format!("2021-03-{:02},${},{y:.2}", i + 1, i * i % 7));
    let folder = Folder::with(&[
        ("a.csv", train.as_bytes()),
        ("time.csv", b"day,price\n16:00,$1\n"),
        ("euros.csv", "day,price\n2021-03-01,3\n2021-03-01,€1\n".as_bytes()),
    ]);
    folder.run("fit a.csv --save model.json").unwrap();
    assert!(folder.run("predict model.json time.csv").unwrap_err().contains("line 2"));
    assert!(folder.run("predict model.json euros.csv").unwrap_err().contains("line 3"));
}

#[test]
fn spaces_and_signs_within_labels_do_not_make_them_values() {
    let inputs = |header: &str, labels: [&str; 3]| {
        let file = table(header, |i, y| format!("{},{:.0}", labels[i % 3], 20.0 + 9.0 * y));
        let summary = Folder::with(&[("a.csv", file.as_bytes())]).run("fit a.csv").unwrap().0;
        assert!(summary.starts_with("target    sales\n"), "{summary}");
        assert!(labels.iter().all(|label| summary.contains(&format!(" = {label}"))), "{summary}");
    };
    inputs("fiscal quarter,sales", ["Q1 2018", "Q2 2018", "Q3 2018"]);
    inputs("store,sales", ["Store 1", "Store 2", "Store 3"]);
    inputs("slot,sales", ["09:00-10:00", "10:00-11:00", "11:00-12:00"]);
    inputs("plan,sales", ["$5", "$10", "Free"]);
}

#[test]
fn a_lone_column_of_times_is_not_cut_at_its_spaces() {
    let train = table("t,y", |i, y| format!("2024-01-{:02} 12:00,{y:.2}", i + 1));
    let new = b"t\n2024-01-10 12:00 UTC\n2024-01-11 13:00 CET\n";
    let folder = Folder::with(&[("a.csv", train.as_bytes()), ("new.csv", new)]);
    folder.run("fit a.csv --save model.json").unwrap();
    let [all, some] = ["a.csv", "new.csv"]
        .map(|file| folder.run(&format!("predict model.json {file}")).unwrap().0);
    let means = |text: &str| {
        text.lines().flat_map(|line| line.split(',').next()?.parse().ok()).collect::<Vec<f32>>()
    };
    assert_eq!(means(&some), means(&all)[9..11]);
}
