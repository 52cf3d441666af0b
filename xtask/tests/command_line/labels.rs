//! Columns of labels.

use crate::Folder;

/// Each shop has its own offset, with a standard deviation of about 1.4.
fn shops(rows: usize, count: usize) -> String {
    let row = |i: usize| {
        let x = (i * 37 % 101) as f64 / 20.0;
        let offset = 2.0 * (2.4 * (i % count) as f64 + 1.0).sin();
        format!(
            "shop {},{x},{:.3}\n",
            char::from(b'A' + (i % count % 26) as u8).to_string().repeat(1 + i % count / 26),
            x.sin() + offset + 0.05 * ((i * i) as f64).sin()
        )
    };
    (0..rows).fold("shop,x,y\n".to_owned(), |text, i| text + &row(i))
}

#[test]
fn any_number_of_labels_is_used_and_a_new_one_gets_wider_intervals() {
    for (count, options) in
        [(2, ""), (5, ""), (5, " --likelihood student-t"), (21, " --mean linear"), (100, "")]
    {
        let folder = Folder::with(&[
            ("a.csv", shops(300, count).as_bytes()),
            ("new.csv", b"shop,x,y\nshop B,2,0.4\nelsewhere,2,1\n"),
        ]);
        let scores = folder.json(&format!("fit a.csv --test a.csv --save model.json{options}"));
        assert!(scores["rmse"].as_f64().unwrap() < 0.06, "{count}: {scores}");
        let (predicted, notes) = folder.run("predict model.json new.csv").unwrap();
        let stds: Vec<f64> =
            predicted.lines().filter_map(|line| line.split(',').nth(1)?.parse().ok()).collect();
        assert!(stds[0] < 0.1 && (1.0..5.0).contains(&stds[1]), "{count}: {stds:?}");
        assert!(
            notes.contains("line 3, column \"shop\": \"elsewhere\" is a label that was not seen")
        );
    }
}

#[test]
fn many_labels_take_one_input_and_rows_with_new_ones_are_scored() {
    let folder = Folder::with(&[
        ("few.csv", shops(60, 3).as_bytes()),
        ("many.csv", shops(200, 50).as_bytes()),
    ]);
    assert!(folder.run("fit many.csv").unwrap().0.contains("[0] x, [1] shop (50 labels)\n"));
    let scores = folder.json("fit few.csv --test many.csv --plot fit.svg");
    assert!(scores["coverage95"].as_f64().unwrap() > 0.9, "{scores}");
}

#[test]
fn a_mark_for_a_missing_value_is_a_label_only_among_its_like() {
    let fit = |labels: [&str; 3]| {
        let row =
            |i: usize| format!("{i},{},{}\n", labels[i % 3], (i as f64).sqrt() + (i % 3) as f64);
        let text = (0..30).fold("x,kind,y\n".to_owned(), |text, i| text + &row(i));
        let folder = Folder::with(&[("a.csv", text.as_bytes())]);
        let (summary, notes) = folder.run("fit a.csv --save model.json").unwrap();
        let predicted = folder.run("predict model.json a.csv").unwrap().0;
        assert_eq!(summary.contains("30 rows"), !predicted.contains("\n,\n"));
        (summary.contains("30 rows") && summary.contains("kind = "), notes)
    };
    for labels in [["+", "-", "+"], ["+", "-", "-"], ["EU", "NA", "AS"], ["SYD", "NAN", "AKL"]] {
        let (is_label, notes) = fit(labels);
        assert!(is_label && !notes.contains("skipped"), "{labels:?}");
    }
    for labels in
        [["M", "NA", "F"], ["MALE", "NA", "FEMALE"], ["red", "-", "blue"], ["+", "?", "++"]]
    {
        let (is_label, notes) = fit(labels);
        assert!(
            !is_label && notes.contains(&format!("10 in \"kind\", written {:?}", labels[1])),
            "{notes}"
        );
    }
}

#[test]
fn numbers_can_be_declared_labels() {
    let text = (0..90).fold("id,y\n".to_owned(), |text, i| {
        text + &format!("{},{}\n", i % 30, i % 30 % 7 * 100 + i)
    });
    let folder = Folder::with(&[("a.csv", text.as_bytes())]);
    assert!(folder.run("fit a.csv --labels id").unwrap().0.contains("[0] id (30 labels)\n"));
}
