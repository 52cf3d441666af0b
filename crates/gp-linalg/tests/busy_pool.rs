//! A test of its own, since it occupies the global pool.

use std::sync::{Arc, Barrier};

use gp_linalg::Cholesky;
use gp_linalg::faer::Mat;

#[test]
fn one_vector_is_solved_while_every_thread_of_the_pool_is_busy() {
    let cholesky = Cholesky::new(4.0 * Mat::<f64>::identity(2000, 2000)).unwrap();
    let barrier = Arc::new(Barrier::new(rayon::current_num_threads() + 1));
    let held = barrier.clone();
    rayon::spawn_broadcast(move |_| (0..2).for_each(|_| _ = held.wait()));
    barrier.wait();
    let solved = cholesky.solve(Mat::ones(2000, 1).as_ref()).unwrap();
    barrier.wait();
    assert_eq!(solved, Mat::full(2000, 1, 0.25));
}
