//! Partition functions, and what is done about a table with a wrong value in it.

use serde::{Deserialize, Serialize};

/// d ln Q / d ln T of a warm, non-linear rotor.
const CLASSICAL_SLOPE: f64 = 1.5;
/// A second value is left out only if that lowers the roughness by this much, which no sound value does.
const ROUGHNESS_PER_VALUE: f64 = 1.0;

/// Q(T), interpolated and extrapolated log-log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    /// At least two, ascending.
    pub ln_temp_k: Vec<f64>,
    pub ln_q: Vec<f64>,
}

/// What a catalogue's table gives for one entry.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tabulated {
    pub partition: Partition,
    /// Says which values were left out, if any were.
    pub mended: Option<String>,
}

/// A temperature and Q.
type Point = (f64, f64);

impl Partition {
    /// From pairs of a temperature and Q, which is NaN where it is missing. The error says why they cannot be used.
    pub fn new(points: impl Iterator<Item = Point>) -> Result<Self, String> {
        let points = given(points);
        if points.len() < 2 {
            return Err("its partition function is given at fewer than two temperatures".into());
        }
        if let Some([(cold_k, high), (warm_k, low)]) = fall(&points) {
            return Err(format!("its partition function falls from {high:.4} at {cold_k} K to {low:.4} at {warm_k} K"));
        }
        let (ln_temp_k, ln_q) = points.iter().map(|(t, q)| (t.ln(), q.ln())).unzip();
        Ok(Self { ln_temp_k, ln_q })
    }

    /// ln Q and its slope against ln T.
    pub fn at(&self, ln_temp_k: f64) -> (f64, f64) {
        let upper = self.ln_temp_k.partition_point(|&t| t < ln_temp_k).clamp(1, self.ln_q.len() - 1);
        let slope = (self.ln_q[upper] - self.ln_q[upper - 1]) / (self.ln_temp_k[upper] - self.ln_temp_k[upper - 1]);
        (self.ln_q[upper] + slope * (ln_temp_k - self.ln_temp_k[upper]), slope)
    }
}

impl Tabulated {
    /// As [`Partition::new`], but where Q falls as T rises, the one or two values that spoil it are left out.
    ///
    /// Either end of a fall may be the wrong one, so the choice is the one that leaves the smoothest curve.
    pub fn new(points: impl Iterator<Item = Point>) -> Result<Self, String> {
        let points = given(points);
        let fault = match Partition::new(points.iter().copied()) {
            Ok(partition) => return Ok(Self { partition, mended: None }),
            Err(fault) => fault,
        };
        let without = |out: [usize; 2]| -> Vec<Point> {
            (0..points.len()).filter(|at| !out.contains(at)).map(|at| points[at]).collect()
        };
        let choices = (0..points.len()).flat_map(|first| (first..points.len()).map(move |second| [first, second]));
        let costs = choices.filter_map(|out| {
            let kept = Some(without(out)).filter(|kept| kept.len() >= 2 && fall(kept).is_none())?;
            Some((roughness(&kept) + if out[0] == out[1] { 0.0 } else { ROUGHNESS_PER_VALUE }, out))
        });
        let (_, out) = costs.min_by(|a, b| a.0.total_cmp(&b.0)).ok_or(fault)?;
        let mut temps: Vec<String> = out.iter().map(|&at| format!("{} K", points[at].0)).collect();
        temps.dedup();
        let mended = format!("its partition function at {} is out of order, and is left out", temps.join(" and "));
        Ok(Self { partition: Partition::new(without(out).into_iter())?, mended: Some(mended) })
    }
}

/// The points that have a value, by rising temperature.
fn given(points: impl Iterator<Item = Point>) -> Vec<Point> {
    let mut points: Vec<Point> = points.filter(|&(t, q)| [t, q].iter().all(|x| x.is_finite() && *x > 0.0)).collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0));
    points.dedup_by(|a, b| a.0.ln() == b.0.ln());
    points
}

fn fall(points: &[Point]) -> Option<&[Point]> {
    // Tables give log Q to four places, so a level Q may fall by a rounding.
    points.windows(2).find(|pair| pair[1].1 < 0.999 * pair[0].1)
}

/// The sum of the squared changes of the log-log slope, which should end near the classical one.
fn roughness(points: &[Point]) -> f64 {
    let slopes = points.windows(2).map(|pair| (pair[1].1 / pair[0].1).ln() / (pair[1].0 / pair[0].0).ln());
    let slopes: Vec<f64> = slopes.chain([CLASSICAL_SLOPE]).collect();
    slopes.windows(2).map(|pair| (pair[1] - pair[0]).powi(2)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const TEMPS_K: [f64; 7] = [9.375, 18.75, 37.5, 75.0, 150.0, 225.0, 300.0];

    #[test]
    fn values_in_the_wrong_columns_are_left_out() {
        // Q = T², with its values at 100 K and 200 K standing in the two coldest columns.
        let points = [(9.375, 1e4), (18.75, 4e4), (150.0, 22_500.0), (300.0, 9e4)];
        for (points, named) in [(&points[1..], "at 18.75 K is"), (&points, "at 9.375 K and 18.75 K is")] {
            let Tabulated { partition, mended } = Tabulated::new(points.iter().copied()).unwrap();
            assert!(mended.unwrap().contains(named));
            assert!((partition.at(100f64.ln()).0.exp() / 1e4 - 1.0).abs() < 1e-9);
        }
        assert!(Tabulated::new(TEMPS_K.into_iter().map(|t| (t, 1.0 / t))).unwrap_err().contains("falls from"));
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn one_wrong_digit_does_no_harm(slope in 1.0..2.0f64, wrong in 1..6usize, factor in prop_oneof![Just(0.1), Just(10.0)]) {
            let points = (0..7).map(|at| (TEMPS_K[at], TEMPS_K[at].powf(slope) * if at == wrong { factor } else { 1.0 }));
            let Tabulated { partition, mended } = Tabulated::new(points).unwrap();
            prop_assert!(mended.is_some() && partition.ln_q.len() == 6);
            prop_assert!((partition.at(TEMPS_K[wrong].ln()).0 - slope * TEMPS_K[wrong].ln()).abs() < 1e-9);
        }
    }
}
