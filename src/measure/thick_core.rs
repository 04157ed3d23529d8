//! The physics of a thick core that the beam nearly resolves: opacities that add where lines overlap, and its own dust.
//!
//! The search adds species in brightness, before a continuum that fills the beam. That suits a large beam, which holds
//! many bodies of gas and much dust that is not theirs.

use crate::forward::ForwardModel;
use crate::identify::findings::Findings;
use crate::physics::{CMB_K, radiation_k};
use crate::source::{Component, Dust, Layer, Molecule, Placement, Zone};
use crate::survey::band::Band;

/// Lines that are this thick show their gas's size.
const THICK: f64 = 2.0;
/// So many molecules must have such lines.
const LEAST_THICK_MOLECULES: usize = 2;
/// A core that fills this much of the beam is taken to be all that the beam holds.
const LEAST_FILLING: f64 = 0.05;
/// Overlap that takes less than this share of the lines' flux, and dust that is thinner than this, are left out.
const LEAST_LOSS: f64 = 0.03;
const LEAST_DUST_OPACITY: f64 = 0.05;
const DUST_BETA: f64 = 1.5;

/// Puts the molecules that emit in one zone, with dust, if that matters. Gives a sentence that says so.
pub fn adopt(forward: &ForwardModel, findings: &mut Findings) -> Option<String> {
    let emits = |molecule: &Molecule| {
        findings.entries[molecule.members[0].entry].is_molecule()
            && molecule.components.iter().all(|gas| !gas.foreground)
    };
    let mains =
        findings.molecules.iter().filter(|molecule| emits(molecule)).filter_map(|molecule| molecule.layers().next());
    let thick: Vec<Layer> = mains.filter(|main| forward.most_opacity(main) > THICK).collect();
    if thick.len() < LEAST_THICK_MOLECULES {
        return None;
    }
    let beam_arcsec = findings.band.beam_arcsec();
    let median = |of: &dyn Fn(&Component) -> f64| {
        let mut values: Vec<f64> = thick.iter().map(|main| of(&main.component)).collect();
        values.sort_by(f64::total_cmp);
        (values[(values.len() - 1) / 2] * values[values.len() / 2]).sqrt()
    };
    let (filling, t_k) = (median(&|gas| gas.filling(beam_arcsec)), median(&|gas| gas.t_ex_k));
    if filling < LEAST_FILLING {
        return None;
    }
    let (dust, growth) = dust_of(&findings.band, filling, t_k).unzip();
    let zoned = |molecule: &Molecule| {
        let mut molecule = molecule.clone();
        if emits(&molecule) {
            for gas in &mut molecule.components {
                let [_, most_arcsec] = findings.bounds[0];
                *gas = Component {
                    zone: Some(Zone { number: 1, dust }),
                    ..grown(gas, growth.unwrap_or(1.0), beam_arcsec, most_arcsec)
                };
            }
        }
        molecule
    };
    let molecules: Vec<Molecule> = findings.molecules.iter().map(zoned).collect();
    let flux = |all: &[Molecule]| -> f64 {
        forward.spectrum(all.iter().flat_map(Molecule::layers)).iter().map(|k| f64::from(k.abs())).sum()
    };
    if dust.is_none() && flux(&molecules) > (1.0 - LEAST_LOSS) * flux(&findings.molecules) {
        return None;
    }
    findings.molecules = molecules;
    let of_dust = dust.zip(growth).map_or(String::new(), |(dust, growth)| {
        format!(
            " Dust is mixed with them, as the continuum implies: {:.2}\", {t_k:.0} K, and an opacity of {:.2} at 230 GHz. It \
             raises columns about {growth:.2} times.",
            dust.size_arcsec, dust.opacity
        )
    });
    Some(format!(
        "The core is thick, so the molecules' opacities add where their lines overlap.{of_dust} --zones false turns this off."
    ))
}

/// The dust of a core that seems to fill a share of the beam, and how much more it then truly fills.
///
/// The brightness of a dusty envelope falls about as 1/r, so a core that fills η of the beam gives √η of its continuum.
/// Opaque lines, which stand η₀(J − T_c) above a continuum that fills the beam, then stand ηJ − √η T_c above it.
fn dust_of(band: &Band, seeming: f64, t_k: f64) -> Option<(Dust, f64)> {
    let middle = band.segment_of(band.channels() / 2);
    let freq_mhz = middle.freq_mhz((band.channels() / 2) as f64);
    let continuum = middle.continuum_k / (radiation_k(freq_mhz, t_k) - radiation_k(freq_mhz, CMB_K));
    let root = 0.5 * continuum + (0.25 * continuum.powi(2) + seeming * (1.0 - continuum)).sqrt();
    let opacity = -(-continuum / root).ln_1p();
    let dust = Dust {
        size_arcsec: size_arcsec(root.powi(2), band.beam_arcsec()),
        t_k,
        opacity: opacity * (Dust::REFERENCE_MHZ / freq_mhz).powf(DUST_BETA),
        beta: DUST_BETA,
        lies: Placement::Mixed,
    };
    (continuum < 1.0 && opacity > LEAST_DUST_OPACITY).then_some((dust, root.powi(2) / seeming))
}

/// Gas with so many times the beam-averaged column: by its size as far as the beam allows, and then by its column.
fn grown(gas: &Component, growth: f64, beam_arcsec: f64, most_arcsec: f64) -> Component {
    let filling = gas.filling(beam_arcsec);
    let larger_arcsec = size_arcsec((growth * filling).min(0.5 * (1.0 + filling)), beam_arcsec).min(most_arcsec);
    let larger = Component { size_arcsec: larger_arcsec, ..*gas };
    Component { column_cm2: gas.column_cm2 * growth * filling / larger.filling(beam_arcsec), ..larger }
}

/// That of gas which fills a share of a beam.
fn size_arcsec(filling: f64, beam_arcsec: f64) -> f64 {
    beam_arcsec * (filling / (1.0 - filling)).sqrt()
}
