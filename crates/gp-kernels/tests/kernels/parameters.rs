use gp_kernels::{KernelError, Param, Parameters, Prior, Rbf, Transform};

fn assorted() -> Vec<Param> {
    let signed = |value: f64| Param::new(value).with_transform(Transform::Identity);
    vec![
        Param::new(3e-7),
        Param::fixed(2.0),
        Param::new(0.4)
            .with_transform(Transform::Softplus)
            .with_prior(Prior::Gamma { shape: 2.0, rate: 3.0 }),
        Param::new(1.0)
            .bounded(0.99, 1.02)
            .with_prior(Prior::LogNormal { median: 2.0, sigma: 0.5 }),
        Param::new(5.0).bounded(0.0, 6.0),
        signed(-3.0).with_prior(Prior::Normal { mean: 1.0, std: 2.0 }),
        signed(0.25).bounded(0.0, 1.0),
        signed(-1.0).bounded(-2.0, f64::INFINITY),
    ]
}

#[test]
fn the_free_vector_round_trips_and_leaves_out_what_is_fixed() {
    let mut params = assorted();
    let free = params.free_values();
    assert_eq!(free.len(), params.len() - 1);
    params.set_free_values(&free);
    assert!(
        params.values().iter().zip(assorted().values()).all(|(a, b)| (a / b - 1.0).abs() < 1e-12)
    );
}

#[test]
fn bounds_hold_however_far_the_optimiser_goes() {
    let mut params = assorted();
    for far in [-600.0, -30.0, 30.0, 600.0] {
        params.set_free_values(&[far; 7]);
        assert_eq!((params.validate(), params[1].value()), (Ok(()), 2.0));
        assert!(params.free_values().iter().all(|free| free.is_finite()));
    }
}

#[test]
fn the_chain_rule_and_the_priors_match_finite_differences() {
    let mut params = assorted();
    let free = assorted().free_values();
    let mut full = vec![1.0; 8];
    let mut gradient = vec![0.0; 7];
    params.log_prior(&mut |at, slope| full[at] += slope);
    params.free_gradient(&free, &full, &mut gradient);
    for (index, slope) in gradient.into_iter().enumerate() {
        let [above, below] = [1e-6, -1e-6].map(|h| {
            let mut moved = free.clone();
            moved[index] += h;
            params.set_free_values(&moved);
            params.values().iter().sum::<f64>() + params.log_prior(&mut |_, _| {})
        });
        assert!(((above - below) / 2e-6 - slope).abs() < 1e-8, "entry {index}");
    }
}

#[test]
fn parameters_are_found_and_replaced_by_name() {
    let mut kernel = Rbf::ard().with_lengthscales([1.0, 2.0]);
    kernel.set_parameter("rbf.lengthscale[1]", Param::fixed(7.0)).unwrap();
    assert_eq!(kernel.parameter("rbf.lengthscale[1]").unwrap().to_string(), "7.000 (fixed)");
    assert!(
        matches!(kernel.parameter("period"), Err(KernelError::UnknownParameter { known, .. }) if known.len() == 3)
    );
}
