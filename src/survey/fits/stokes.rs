//! Which polarisations make up the total intensity.

use super::Header;
use anyhow::{Result, bail};

/// A value on a `STOKES` axis.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Stokes(pub i64);

impl Stokes {
    const NAMES: [&str; 13] = ["YX", "XY", "YY", "XX", "LR", "RL", "LL", "RR", "unstated", "I", "Q", "U", "V"];

    fn name(self) -> &'static str {
        Self::NAMES.get(self.0.saturating_add(8) as usize).unwrap_or(&"unknown")
    }

    /// Whether it is the total intensity of lines that are not polarised.
    pub fn is_intensity(self) -> bool {
        matches!(self.0, -6 | -5 | -2..=1)
    }
}

/// The planes whose mean is the total intensity, along the axis `n` (from 1) with `len` planes.
pub(super) fn planes(header: &Header, n: usize, len: usize) -> Result<Vec<usize>> {
    let number = |key: &str| header.number(&format!("{key}{n}")).unwrap_or(1.0);
    let code =
        |plane: usize| number("CRVAL") + (plane as f64 + 1.0 - number("CRPIX")) * header.step(n, n).unwrap_or(1.0);
    let codes: Vec<Stokes> = (0..len.min(8)).map(|plane| Stokes(code(plane).round() as i64)).collect();
    let total = codes.iter().position(|&code| code == Stokes(1));
    let parallel: Vec<usize> = (0..codes.len()).filter(|&plane| codes[plane].is_intensity()).collect();
    if parallel.is_empty() {
        let names: Vec<_> = codes.iter().map(|code| code.name()).collect();
        bail!(
            "it holds Stokes {} only, and lines are fitted in total intensity: give Stokes I, or XX and YY",
            names.join(", ")
        );
    }
    Ok(total.map_or(parallel, |plane| vec![plane]))
}
