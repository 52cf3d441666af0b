/// The rows nearest to one point, in the distance that a covariance itself defines:
/// d²(i, j) = Kᵢᵢ + Kⱼⱼ − 2 Kᵢⱼ. It needs no coordinates, so it serves every kernel.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Nearest {
    count: usize,
    /// Nothing this far or further can be among the nearest.
    threshold: f64,
    found: Vec<(f64, usize)>,
}

impl Nearest {
    /// A search for this many rows.
    pub fn new(count: usize) -> Self {
        Self {
            count,
            threshold: if count == 0 { f64::NEG_INFINITY } else { f64::INFINITY },
            found: Vec::new(),
        }
    }

    /// Considers the rows from `first` on, given their variances and their covariances with the
    /// point.
    pub fn consider(&mut self, first: usize, variances: &[f64], covariances: &[f64]) {
        const RUN: usize = 16;
        for (run, (variances, covariances)) in
            variances.chunks(RUN).zip(covariances.chunks(RUN)).enumerate()
        {
            let distances = || {
                variances
                    .iter()
                    .zip(covariances)
                    .map(|(variance, covariance)| variance - 2.0 * covariance)
            };
            // Nearly every run has no candidate, and this test has no branches.
            if distances().fold(false, |any, distance| any | (distance < self.threshold)) {
                let threshold = self.threshold;
                self.found.extend(
                    distances()
                        .zip(first + run * RUN..)
                        .filter(|(distance, _)| *distance < threshold),
                );
                if self.found.len() / 2 >= self.count {
                    self.threshold =
                        self.found.select_nth_unstable_by(self.count - 1, by_distance).1.0;
                    self.found.truncate(self.count);
                }
            }
        }
    }

    /// The rows found, nearest first.
    pub fn rows(mut self) -> Vec<usize> {
        self.found.sort_unstable_by(by_distance);
        self.found.into_iter().take(self.count).map(|(_, row)| row).collect()
    }
}

fn by_distance(a: &(f64, usize), b: &(f64, usize)) -> std::cmp::Ordering {
    a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
}
