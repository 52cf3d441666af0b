//! Cross-validation.

use gp_models::prelude::*;

use crate::{assert_close, regression};

#[test]
fn each_kind_of_fold_holds_out_what_it_says() {
    // Thirty rows out of order, and then copies of the first five.
    let x: Vec<f64> = (0..35).map(|i| f64::from(7 * (i % 30) % 30)).collect();
    let y: Vec<f64> = x.iter().map(|x| x.sin()).collect();
    for folds in [Folds::Random(4), Folds::Blocks(4), Folds::Time { folds: 4, column: 0 }] {
        let split = folds.split(&x, &y, 0).unwrap();
        let mut tested: Vec<usize> = split.iter().flat_map(|fold| fold.test.clone()).collect();
        if let Folds::Time { .. } = folds {
            tested.extend(&split[0].train);
        }
        tested.sort_unstable();
        assert_eq!((split.len(), tested), (4, (0..35).collect()));
        for fold in split {
            let low = fold.test.iter().map(|&i| x[i]).fold(f64::MAX, f64::min);
            let high = fold.test.iter().map(|&i| x[i]).fold(f64::MIN, f64::max);
            let is_apart = |&i: &usize| match folds {
                Folds::Random(_) => fold.test.iter().all(|&j| x[j] != x[i]),
                Folds::Blocks(_) => x[i] < low || x[i] > high,
                _ => x[i] < low,
            };
            assert!(fold.train.iter().all(is_apart), "{folds:?}");
        }
    }
    for folds in [Folds::Random(1), Folds::Blocks(31), Folds::Time { folds: 2, column: 1 }] {
        assert!(folds.split(&x, &y, 0).is_err());
    }
}

#[test]
fn a_fold_for_each_row_is_leave_one_out() {
    let (x, y) = regression(12, 1, 0);
    let kernel: AnyKernel = "rbf(lengthscale=fixed(1), variance=fixed(1))".parse().unwrap();
    let model = Gp::new(kernel)
        .with_mean(Mean::zero())
        .with_noise(Noise::per_row([[0.1, 0.2, 0.6]; 4].concat()));
    let exact = model.condition(&x, &y).unwrap().leave_one_out().unwrap().scores(&y).unwrap();
    let [folded, exact] = [model.cross_validate(&x, &y, Folds::Random(12)).unwrap(), exact]
        .map(|scores| [scores.rmse.unwrap(), scores.nlpd, scores.coverage95.unwrap()]);
    assert_close(&folded, &exact, 1e-9);
}

#[test]
fn a_class_that_one_fold_lacks_is_still_scored() {
    let x: Vec<f64> = (0..18).map(f64::from).collect();
    let y: Vec<f64> = x.iter().map(|x| (x / 8.0).floor()).collect();
    let model = Gp::default().with_likelihood(Softmax::default());
    let scores = model.cross_validate(&x, &y, Folds::Blocks(3)).unwrap();
    assert!(scores.rmse.is_none() && scores.accuracy.is_some() && scores.nlpd < 3.0, "{scores:?}");
}
