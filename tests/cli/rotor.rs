//! Made-up collision rates, which the unit tests use too.

use std::fmt::Write;

const MHZ_PER_WAVENUMBER: f64 = 29_979.245_8;

/// A made-up linear molecule in LAMDA's format. Its collisions favour ΔJ = 2, which inverts its first line in warm gas.
pub fn rotor_text(name: &str, b_mhz: f64, debye: f64, levels: usize) -> String {
    let mut text = format!("!MOLECULE\n{name}\n!WEIGHT\n44.0\n!LEVELS\n{levels}\n!LEVEL + ENERGY + WEIGHT + J\n");
    for j in 0..levels {
        let energy = b_mhz * (j * (j + 1)) as f64 / MHZ_PER_WAVENUMBER;
        writeln!(text, "{} {energy:.10} {}.0 {j}", j + 1, 2 * j + 1).unwrap();
    }
    writeln!(text, "!LINES\n{}\n!TRANS + UP + LOW + A + FREQ + E_u", levels - 1).unwrap();
    for j in 1..levels {
        let freq_mhz = 2.0 * b_mhz * j as f64;
        let einstein_a = 1.16395e-20 * freq_mhz.powi(3) * debye * debye * j as f64 / (2 * j + 1) as f64;
        writeln!(text, "{j} {} {j} {einstein_a:.6e} {:.7} 0.0", j + 1, freq_mhz / 1e3).unwrap();
    }
    let pairs: Vec<_> = (1..levels).flat_map(|upper| (0..upper).map(move |lower| (upper, lower))).collect();
    writeln!(text, "!PARTNERS\n1\n!BETWEEN\n1 with H2\n!RATES\n{}\n!TEMPS\n2\n!TEMPS\n5.0 305.0\n!TABLE", pairs.len())
        .unwrap();
    for (row, (upper, lower)) in pairs.into_iter().enumerate() {
        let rate = if upper - lower == 2 { 6e-11 } else { 3e-11 / (upper - lower) as f64 };
        writeln!(text, "{} {} {} {rate:.4e} {:.4e}", row + 1, upper + 1, lower + 1, 2.0 * rate).unwrap();
    }
    text
}
