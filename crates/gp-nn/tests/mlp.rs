//! The network against hand-worked values and finite differences.

use gp_nn::faer::{Mat, mat};
use gp_nn::{Activation, Init, Mlp, NnError, Tape};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

#[test]
fn outputs_follow_the_documented_layout_and_formulas() {
    let gelu = |x: f64| {
        0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
    };
    let cases: [(Activation, &dyn Fn(f64) -> f64); 3] = [
        (Activation::Relu, &|x| x.max(0.0)),
        (Activation::Tanh, &f64::tanh),
        (Activation::Gelu, &gelu),
    ];
    for (activation, f) in cases {
        let mlp = Mlp::from_parameters(
            &[2, 2, 1],
            activation,
            vec![1.0, 2.0, 3.0, -4.0, 0.5, 0.25, 2.0, 3.0, -1.0],
        )
        .unwrap();
        for scale in [1.0, 40.0] {
            let a = 0.1 * scale;
            let b = 0.3 * scale;
            let expected = 2.0 * f(a + 3.0 * b + 0.5) + 3.0 * f(2.0 * a - 4.0 * b + 0.25) - 1.0;
            assert!((mlp.predict(mat![[a, b]].as_ref()).unwrap()[(0, 0)] - expected).abs() < 1e-13);
        }
    }
}

#[test]
fn gradients_match_finite_differences_on_random_shapes() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut tape = Tape::default();
    for activation in [Activation::Relu, Activation::Tanh, Activation::Gelu].repeat(30) {
        let widths: Vec<usize> =
            (0..rng.random_range(2..6)).map(|_| [1, 4, 4, 9][rng.random_range(0..4)]).collect();
        let mlp = Mlp::new(&widths, activation, &mut rng).unwrap();
        let mut mlp = if rng.random() { mlp.with_residuals() } else { mlp };
        mlp.parameters_mut().iter_mut().for_each(|p| *p += rng.random_range(-0.3..0.3));
        let rows = rng.random_range(1..40);
        let [x, weights] = [widths[0], widths[widths.len() - 1]]
            .map(|width| Mat::from_fn(rows, width, |_, _| rng.random_range(-1.0..1.0)));

        let mut gradient = vec![0.0; mlp.parameters().len()];
        let mut by_x = Mat::zeros(rows, widths[0]);
        mlp.forward(x.as_ref(), &mut tape).unwrap();
        mlp.backward(x.as_ref(), &mut tape, weights.as_ref(), &mut gradient, Some(by_x.as_mut()))
            .unwrap();

        let check = |slope: f64, nudge: &dyn Fn(&mut Mlp, &mut Mat<f64>, f64)| {
            let [above, below] = [1e-7, -1e-7].map(|h| {
                let mut mlp = mlp.clone();
                let mut x = x.clone();
                nudge(&mut mlp, &mut x, h);
                (mlp.predict(x.as_ref()).unwrap().transpose() * &weights)
                    .diagonal()
                    .column_vector()
                    .sum()
            });
            assert!(((above - below) / 2e-7 - slope).abs() < 1e-6, "{activation:?} {widths:?}");
        };
        gradient
            .iter()
            .enumerate()
            .for_each(|(p, &slope)| check(slope, &|mlp, _, h| mlp.parameters_mut()[p] += h));
        (0..widths[0]).for_each(|k| check(by_x[(rows - 1, k)], &|_, x, h| x[(rows - 1, k)] += h));
    }
}

#[test]
fn a_large_batch_is_the_sum_of_its_rows() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let mlp = Mlp::new(&[3, 90, 90, 2], Activation::Gelu, &mut rng).unwrap().with_residuals();
    let [x, weights] =
        [3, 2].map(|width| Mat::from_fn(777, width, |_, _| rng.random_range(-1.0..1.0)));
    let [whole, by_rows] = [777, 1].map(|rows| {
        let mut tape = Tape::default();
        let mut gradient = vec![0.0; mlp.parameters().len()];
        let mut outputs = Mat::zeros(777, 2);
        let mut by_x = Mat::zeros(777, 3);
        for first in (0..777).step_by(rows) {
            let x = x.subrows(first, rows);
            let weights = weights.subrows(first, rows);
            outputs.subrows_mut(first, rows).copy_from(mlp.forward(x, &mut tape).unwrap());
            mlp.backward(x, &mut tape, weights, &mut gradient, Some(by_x.subrows_mut(first, rows)))
                .unwrap();
        }
        [outputs, by_x, Mat::from_fn(gradient.len(), 1, |i, _| gradient[i])]
    });
    assert!(whole.iter().zip(by_rows).all(|(whole, by_rows)| (whole - by_rows).norm_max() < 1e-11));
}

#[test]
fn starts_have_the_stated_variance() {
    for (init, gain) in [(Init::LeCun, 1.0), (Init::He, 2.0)] {
        let mlp = Mlp::with_init(
            &[200, 500],
            Activation::Relu,
            init,
            &mut Xoshiro256PlusPlus::seed_from_u64(1),
        )
        .unwrap();
        let (weights, biases) = mlp.parameters().split_at(100_000);
        assert!((weights.iter().map(|w| w * w).sum::<f64>() / 500.0 / gain - 1.0).abs() < 0.02);
        assert_eq!(biases, [0.0; 500]);
    }
}

#[test]
fn bad_shapes_are_errors() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    for widths in [&[][..], &[3], &[3, 0, 1], &[usize::MAX, 2]] {
        assert!(matches!(
            Mlp::new(widths, Activation::Relu, &mut rng),
            Err(NnError::Widths { .. })
        ));
    }
    let mlp = Mlp::new(&[2, 1], Activation::Relu, &mut rng).unwrap();
    let x = Mat::zeros(4, 2);
    assert!(mlp.predict(Mat::zeros(4, 3).as_ref()).is_err());
    assert!(
        mlp.backward(
            x.as_ref(),
            &mut Tape::default(),
            Mat::zeros(4, 1).as_ref(),
            &mut [0.0; 3],
            None
        )
        .is_err()
    );
    assert!(
        serde_json::from_str::<Mlp>(
            r#"{"widths": [2, 1], "activation": "relu", "residual": false, "parameters": [1.0]}"#
        )
        .is_err()
    );
}

#[test]
fn a_residual_layer_adds_its_input() {
    let mlp =
        Mlp::from_parameters(&[1, 1, 1, 1], Activation::Relu, vec![1.0, 0.0, 2.0, 0.0, 1.0, 0.0])
            .unwrap();
    assert_eq!(
        [mlp.clone(), mlp.with_residuals()]
            .map(|mlp| mlp.predict(mat![[1.0]].as_ref()).unwrap()[(0, 0)]),
        [2.0, 3.0]
    );
}

#[test]
fn the_spectral_bound_shrinks_only_the_layers_that_exceed_it() {
    let mut mlp =
        Mlp::new(&[2, 60, 1], Activation::Relu, &mut Xoshiro256PlusPlus::seed_from_u64(0)).unwrap();
    let last_layer = mlp.parameters()[180..].to_vec();
    mlp.bound_spectral_norms(2.0);
    let largest = gp_nn::faer::MatRef::from_row_major_slice(&mlp.parameters()[..120], 2, 60)
        .singular_values()
        .unwrap()[0];
    assert!((1.999..2.05).contains(&largest) && mlp.parameters()[180..] == last_layer);
}
