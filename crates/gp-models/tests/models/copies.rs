//! Copied rows add nothing, and true ties all count.

use gp_models::prelude::*;

use crate::{assert_close, normal, regression, rng};

fn repeated(x: &Mat<f64>, y: &[f64], rows: usize) -> (Mat<f64>, Vec<f64>) {
    (
        Mat::from_fn(rows, x.ncols(), |i, k| x[(i % y.len(), k)]),
        (0..rows).map(|i| y[i % y.len()]).collect(),
    )
}

#[test]
fn copies_change_no_prediction_and_keep_their_places() {
    let (x, y) = regression(40, 2, 0);
    let rounded: Vec<f64> = y.iter().map(|y| (2.0 * y).round()).collect();
    let queries = normal(5, 2, 1);
    for y in [y, rounded] {
        let clean = Gp::default().fit(&x, &y).unwrap();
        let (all_x, all_y) = repeated(&x, &y, 100);
        let fit = Gp::default().fit(&all_x, &all_y).unwrap();
        let mut loaded: Posterior<Matern52> =
            serde_json::from_str(&serde_json::to_string(&fit).unwrap()).unwrap();
        assert_eq!((loaded.report().copies, loaded.data().0), (60, all_x.as_ref()));
        loaded.append(x.subrows(3, 1), [y[3]]).unwrap();
        assert_eq!(loaded.predict(&queries).unwrap(), clean.predict(&queries).unwrap());
        let left_out = loaded.leave_one_out().unwrap().mean;
        assert_eq!((left_out.len(), left_out[100]), (101, clean.leave_one_out().unwrap().mean[3]));

        let [once, often] =
            [(&x, &y), (&all_x, &all_y)].map(|(x, y)| clean.model().condition(x, y).unwrap());
        assert_eq!(often.predict(&queries).unwrap(), once.predict(&queries).unwrap());
    }
}

#[test]
fn rare_counts_keep_their_rate_even_in_a_copied_table() {
    let mut rng = rng(0);
    let x = Mat::from_fn(500, 1, |i, _| (i / 5) as f64);
    let y: Vec<f64> = (0..500).map(|_| f64::from(rng.random_bool(0.03))).collect();
    for (rows, copies) in [(500, 0), (1500, 1000)] {
        let (x, all_y) = repeated(&x, &y, rows);
        let fit = Gp::default().fit(&x, &all_y).unwrap();
        let predicted = fit.predict_mean(x.subrows(0, 500)).unwrap();
        assert_eq!(fit.report().copies, copies);
        assert_close(&[predicted.iter().sum()], &[y.iter().sum()], 0.05);
    }
}

#[test]
fn the_replicates_of_an_experiment_all_count() {
    let mut rng = rng(0);
    let dose: Vec<f64> = (0..120).map(|i| f64::from(i % 12)).collect();
    let steps: Vec<f64> = dose.iter().map(|dose| (dose / 3.0).floor()).collect();
    let counts: Vec<f64> =
        dose.iter().map(|dose| dose + f64::from(rng.random_range(0..3))).collect();
    assert_eq!(Gp::default().fit(&dose, counts).unwrap().report().copies, 0);
    assert_close(
        &Gp::default().fit(&dose, &steps).unwrap().predict_mean(&dose).unwrap(),
        &steps,
        1e-3,
    );
}

#[test]
fn under_a_fixed_noise_every_row_counts() {
    let model = Gp::new("constant(variance=fixed(1))".parse::<AnyKernel>().unwrap());
    let fit = model
        .with_mean(Mean::zero())
        .with_noise(Noise::fixed(1.0))
        .fit([0.0; 3], [0.7; 3])
        .unwrap();
    assert_close(&fit.predict([0.0]).unwrap().latent_variance, &[0.25], 1e-12);
}
