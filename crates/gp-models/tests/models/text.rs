use gp_models::prelude::*;

#[test]
fn kernels_print_back_as_they_were_written() {
    let texts = [
        "rbf + periodic * matern52",
        "(rbf + linear(isotropic)) * constant(variance=fixed(2)) + white",
        "(matern12 * matern32)[0, 2] + periodic(period=[1, 365.25], lengthscale=1e-9)[1, 3]",
        "rotated(matern(smoothness=0.7) + rbf, angle=-30)[0, 1] * sphere(matern32)[1, 0]",
        "rational_quadratic(alpha=0.8) * powered_exponential(isotropic, power=fixed(1.5))",
        "polynomial(degree=3, shift=0.4) + spectral_mixture(components=7) + spectral_mixture",
    ];
    for text in texts {
        assert_eq!(text.parse::<AnyKernel>().unwrap().to_string(), text);
    }
    assert_eq!(" RBF+( Periodic() )*matern52 ".parse::<AnyKernel>().unwrap().to_string(), texts[0]);
}

#[test]
fn text_and_operators_build_the_same_kernel() {
    let x = crate::normal(9, 2, 0);
    let parsed: AnyKernel =
        "rbf(lengthscale=[1, 2]) + periodic(period=3)[1] * linear(variance=0.5)".parse().unwrap();
    let built = Rbf::ard().with_lengthscales([1.0, 2.0])
        + Periodic::new().with_period(3.0).on([1]) * Linear::ard().with_variance(0.5);
    assert_eq!(parsed.gram(x.as_ref()), built.gram(x.as_ref()));
}

#[test]
fn mistakes_are_located_and_explained() {
    let nested = "(".repeat(100_000);
    let long = "rbf+".repeat(1000);
    let indexed = format!("rbf{}", "[0]".repeat(1000));
    let texts = [
        "",
        "rbf +",
        "rbf matern52",
        "(rbf",
        "é",
        "rbf * matern7",
        "rbf(length=2)",
        "rbf(variance=1, variance=2)",
        "rbf(variance=[1, 2])",
    ];
    let more = [
        "rbf(lengthscale=-1)",
        "rbf(variance=x)",
        "polynomial(degree=2.5)",
        "rbf[-1]",
        &nested,
        &long,
        &indexed,
    ];
    let messages: Vec<String> = texts
        .iter()
        .chain(&more)
        .map(|text| format!("{text:.30}\n    {}", text.parse::<AnyKernel>().unwrap_err()))
        .collect();
    insta::assert_snapshot!(messages.join("\n"));
}
