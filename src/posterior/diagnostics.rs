//! Split R-hat and the effective sample size, as in Gelman et al., Bayesian Data Analysis (3rd edition), section 11.4.

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// R-hat and the effective sample size, for chains of equal length that lie end to end.
///
/// They are of the draws' ranks, so that neither the scale nor a long tail matters (Vehtari et al. 2021).
pub fn of(draws: &[f64], chains: usize) -> (f64, f64) {
    let mut order: Vec<usize> = (0..draws.len()).collect();
    order.sort_by(|&a, &b| draws[a].total_cmp(&draws[b]));
    let mut ranks = vec![0.0; draws.len()];
    let mut below = 0;
    for tied in order.chunk_by(|&a, &b| draws[a] == draws[b]) {
        tied.iter().for_each(|&at| ranks[at] = below as f64 + 0.5 * tied.len() as f64);
        below += tied.len();
    }
    // Halving the chains shows one that is still drifting.
    let length = draws.len() / chains / 2;
    let halves: Vec<&[f64]> =
        ranks.chunks(draws.len() / chains).flat_map(|chain| chain.chunks_exact(length).take(2)).collect();
    let means: Vec<f64> = halves.iter().map(|half| mean(half)).collect();
    let (count, n, overall) = (halves.len() as f64, length as f64, mean(&means));
    let autocovariance = |lag: usize| {
        let of_half = |(half, mean): (&&[f64], &f64)| {
            half.iter().zip(&half[lag..]).map(|(a, b)| (a - mean) * (b - mean)).sum::<f64>()
        };
        halves.iter().zip(&means).map(of_half).sum::<f64>() / (count * n)
    };
    let within = (autocovariance(0) * n / (n - 1.0)).max(1e-6);
    let pooled =
        within * (n - 1.0) / n + means.iter().map(|mean| (mean - overall).powi(2)).sum::<f64>() / (count - 1.0);
    let correlation = |lag: usize| if lag == 0 { 1.0 } else { 1.0 - (within - autocovariance(lag)) / pooled };
    // Geyer's initial monotone sequence.
    let (mut time, mut last) = (-1.0, f64::MAX);
    for pair in
        (0..length / 2).map(|pair| correlation(2 * pair) + correlation(2 * pair + 1)).take_while(|pair| *pair > 0.0)
    {
        last = last.min(pair);
        time += 2.0 * last;
    }
    ((pooled / within).sqrt(), count * n / time.max((count * n).log10().recip()))
}

#[test]
fn an_autoregressive_chain_has_its_known_effective_size_and_a_stray_chain_shows() {
    use rand::RngExt;
    let mut random = crate::inference::stream(1, "diagnostics");
    for memory in [0.0, 0.5, 0.8f64] {
        let mut x = 0.0;
        let mut next = |_| (x = memory * x + random.sample::<f64, _>(rand_distr::StandardNormal), x).1;
        let mut draws: Vec<f64> = (0..20_000).map(&mut next).collect();
        let (r_hat, effective) = of(&draws, 4);
        let expected = 20_000.0 * (1.0 - memory) / (1.0 + memory);
        assert!(r_hat < 1.005 && (effective / expected - 1.0).abs() < 0.15, "{r_hat} {effective} {expected}");
        draws[..5000].iter_mut().for_each(|x| *x += 2.0);
        assert!(of(&draws, 4).0 > 1.05);
    }
}
