//! Peaks, their prominences and their widths, as SciPy's `find_peaks` and `peak_widths` define them.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Peak {
    pub index: usize,
    pub prominence: f32,
    /// The fractional indices at which its width is taken (Equation 4).
    pub span: [f64; 2],
}

/// All peaks whose height and prominence are at least `least(index)`. No value may be NaN.
///
/// Widths are taken `depth` of the prominence below the top.
pub fn find(values: &[f32], least: impl Fn(usize) -> f32, depth: f32) -> Vec<Peak> {
    let rises = (1..values.len()).filter(|&index| values[index] >= least(index) && values[index] > values[index - 1]);
    let floor = values.iter().copied().fold(f32::INFINITY, f32::min);
    rises.filter_map(|index| at(values, index, least(index), depth, floor)).collect()
}

/// The peak that starts at `index`, to which the values rise, if it is one and is prominent enough.
///
/// The search for its base stops at `floor`, so that in a sparse spectrum it does not cross the empty stretches.
#[inline(always)]
pub fn at(values: &[f32], index: usize, least: f32, depth: f32, floor: f32) -> Option<Peak> {
    let height = values[index];
    let flat = values[index..].iter().position(|&value| value != height)?;
    let index = index + (flat - 1) / 2;
    let (before, after) = (&values[..index], &values[index + 1..]);
    let base = lowest(before.iter().rev(), height, floor);
    let prominence = height - base.max(lowest(after.iter(), height, base.max(floor)));
    if prominence < least || prominence == 0.0 {
        return None;
    }
    let level = height - depth * prominence;
    let sides = [-crossing(before.iter().rev(), height, level), crossing(after.iter(), height, level)];
    Some(Peak { index, prominence, span: sides.map(|side| index as f64 + f64::from(side)) })
}

/// The lowest value on the way to one above `height`, or the first at or under `floor`.
#[inline(always)]
fn lowest<'a>(outward: impl Iterator<Item = &'a f32>, height: f32, floor: f32) -> f32 {
    let mut lowest = height;
    for &value in outward {
        lowest = if value < lowest { value } else { lowest };
        if value > height || value <= floor {
            break;
        }
    }
    lowest
}

/// How far from the top the values fall to `level`.
#[inline(always)]
fn crossing<'a>(outward: impl Iterator<Item = &'a f32>, height: f32, level: f32) -> f32 {
    let (mut distance, mut last) = (0.0, height);
    for &value in outward {
        if value <= level && value < last {
            return distance + (last - level) / (last - value);
        }
        (distance, last) = (distance + 1.0, value);
    }
    distance
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(serde::Deserialize)]
    struct Case {
        values: Vec<f32>,
        least: f32,
        /// Index, prominence, left and right.
        peaks: Vec<[f64; 4]>,
    }

    #[test]
    fn peaks_agree_with_scipy() {
        let cases: Vec<Case> = serde_json::from_str(include_str!("../tests/vectors/peaks.json")).unwrap();
        for case in cases {
            let found = find(&case.values, |_| case.least, 0.25);
            assert_eq!(found.len(), case.peaks.len());
            for (peak, expected) in found.iter().zip(case.peaks) {
                let ours = [peak.index as f64, peak.prominence.into(), peak.span[0], peak.span[1]];
                assert!(ours.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-3), "{ours:?} and {expected:?}");
            }
        }
    }
}
