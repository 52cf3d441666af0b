/// Keeps the nearest of the candidates that it is shown.
#[derive(Clone, Debug)]
pub(crate) struct Nearest {
    count: usize,
    /// Nothing this far or further can be among the nearest.
    pub threshold: f64,
    found: Vec<(f64, usize)>,
}

impl Nearest {
    pub fn new(count: usize) -> Self {
        let threshold = if count == 0 { f64::NEG_INFINITY } else { f64::INFINITY };
        Self { count, threshold, found: Vec::with_capacity(2 * count) }
    }

    /// The nearest rows in the distance that a covariance itself defines, Kᵢᵢ + Kⱼⱼ − 2 Kᵢⱼ, given
    /// their variances and their covariances with one point.
    pub fn by_covariance(count: usize, variances: &[f64], covariances: &[f64]) -> Vec<usize> {
        let mut nearest = Self::new(count.min(covariances.len()));
        for (row, (variance, covariance)) in variances.iter().zip(covariances).enumerate() {
            nearest.consider(variance - 2.0 * covariance, row);
        }
        nearest.sorted()
    }

    #[inline(always)]
    pub fn consider(&mut self, distance: f64, row: usize) {
        if distance < self.threshold {
            self.found.push((distance, row));
            if self.found.len() == 2 * self.count {
                self.drop_furthest();
            }
        }
    }

    /// Sets the threshold as soon as there are enough candidates to have one.
    pub fn settle(&mut self) {
        if self.threshold == f64::INFINITY && self.found.len() >= self.count {
            self.drop_furthest();
        }
    }

    fn drop_furthest(&mut self) {
        self.threshold = self.found.select_nth_unstable_by(self.count - 1, by_distance).1.0;
        self.found.truncate(self.count);
    }

    /// Those that it has kept, nearest first.
    pub fn sorted(mut self) -> Vec<usize> {
        self.found.sort_unstable_by(by_distance);
        self.found.iter().take(self.count).map(|&(_, row)| row).collect()
    }
}

fn by_distance(a: &(f64, usize), b: &(f64, usize)) -> std::cmp::Ordering {
    a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))
}
