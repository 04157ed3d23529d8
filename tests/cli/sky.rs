//! A simulated cube of a hot core, for the tests and the benchmark of `map`.

use rand::RngExt;
use rand_distr::StandardNormal;
use spectuner_mpi::catalog::{Catalog, Entry};
use spectuner_mpi::forward::ForwardModel;
use spectuner_mpi::inference::stream;
use spectuner_mpi::settings::Selection;
use spectuner_mpi::source::{Component, Member, Molecule};
use spectuner_mpi::survey::band::Band;
use spectuner_mpi::survey::fits::{Fits, Header};
use spectuner_mpi::survey::{Beam, Survey, Window};
use std::path::Path;

pub const BEAM_ARCSEC: f64 = 0.5;
pub const NOISE_K: f32 = 0.3;
pub const V_LSR_KMS: f64 = 5.0;

pub struct Sky {
    pub side: usize,
    pub forward: ForwardModel,
    pub entries: Vec<Entry>,
    /// Each formula, and its column at its peak.
    species: Vec<(&'static str, f64)>,
    /// How far the columns fall from the middle of the map to the middle of a side.
    fall_dex: f64,
    /// Edits each pixel's molecules.
    pub change: fn([usize; 2], &mut [Molecule]),
    /// It is in the spectra, and the gas absorbs it.
    pub continuum_k: fn([usize; 2]) -> f64,
}

impl Sky {
    /// With 0.5 MHz channels.
    pub fn new(
        catalog: &Catalog,
        species: &[(&'static str, f64)],
        (first_mhz, channels): (f64, usize),
        side: usize,
        fall_dex: f64,
    ) -> Self {
        let beam = Beam::Gaussian { major_arcsec: BEAM_ARCSEC, minor_arcsec: BEAM_ARCSEC };
        let (temp_k, noise_k) = (vec![0.0; channels], Some(NOISE_K.into()));
        let window = Window { name: String::new(), first_mhz, step_mhz: 0.5, temp_k, beam, noise_k, continuum_k: 0.0 };
        let formulas = Selection::Listed(species.iter().map(|(formula, _)| formula.to_string()).collect());
        let entries = catalog.entries(&formulas, &[[first_mhz - 100.0, window.range_mhz()[1] + 100.0]]).unwrap();
        let mut band = Band::new(&Survey { windows: vec![window], ..Survey::default() }, |_| 1);
        // So that lines far under the noise are drawn too.
        band.noise_k.fill(0.1 * NOISE_K);
        let forward = ForwardModel::new(band, &entries, V_LSR_KMS);
        Self { side, forward, entries, species: species.into(), fall_dex, change: |_, _| (), continuum_k: |_| 0.0 }
    }

    /// Every parameter has a gradient, and each molecule has its own peak and its own gradients.
    pub fn truth(&self, x: usize, y: usize) -> Vec<Molecule> {
        let molecule = |(nth, &(formula, peak_cm2)): (usize, &(&str, f64))| {
            let (sin, cos) = (1.3 * nth as f64).sin_cos();
            let [u, v] = [x, y].map(|at| 2.0 * (at as f64 + 0.5) / self.side as f64 - 1.0);
            let (radius, along) = ((u - 0.15 * cos).hypot(v - 0.15 * sin), u * cos + v * sin);
            let values = [
                BEAM_ARCSEC * (1.6 + 0.6 * along),
                (200.0 + 40.0 * sin) / (1.0 + radius),
                peak_cm2 * 10f64.powf(-self.fall_dex * radius),
                5.5 + 0.6 * cos - 1.5 * radius,
                3.5 * u + 0.8 * along,
            ];
            let states = (0..self.entries.len()).filter(|&at| self.entries[at].formula() == formula);
            Molecule {
                members: states.map(|entry| Member { entry, ratio: 1.0 }).collect(),
                components: vec![Component::from_values(values, false)],
            }
        };
        let mut molecules: Vec<Molecule> = self.species.iter().enumerate().map(molecule).collect();
        (self.change)([x, y], &mut molecules);
        molecules
    }

    /// Of some of a pixel's molecules, without the noise or the continuum.
    pub fn lines_k(&self, [x, y]: [usize; 2], molecules: &[Molecule]) -> Vec<f32> {
        let (layers, continuum_k) = (molecules.iter().flat_map(Molecule::layers), (self.continuum_k)([x, y]));
        if continuum_k == 0.0 {
            return self.forward.spectrum(layers);
        }
        let mut band = self.forward.band.clone();
        band.segments[0].continuum_k = continuum_k;
        self.forward.with_band(band).spectrum(layers)
    }

    pub fn spectrum_k(&self, x: usize, y: usize) -> Vec<f32> {
        let mut random = stream(1, &format!("{x} {y}"));
        let (model_k, continuum_k) = (self.lines_k([x, y], &self.truth(x, y)), (self.continuum_k)([x, y]) as f32);
        let channels = &model_k[self.forward.band.segments[0].channels()];
        channels.iter().map(|k| continuum_k + k + NOISE_K * random.sample::<f32, _>(StandardNormal)).collect()
    }

    /// Writes a cube in K. `cards` lie on top of its own, and `spoil` may change each spectrum.
    pub fn write(&self, path: &Path, cards: &[&str], spoil: impl Fn([usize; 2], &mut [f32])) {
        let (segment, side) = (&self.forward.band.segments[0], self.side);
        let mut header = sky_header(cards);
        header.push_text("CTYPE3", "FREQ");
        for (key, value) in [("CRVAL3", segment.first_mhz * 1e6), ("CDELT3", 5e5), ("CRPIX3", 1.0)] {
            header.push_number(key, value);
        }
        let _ = std::fs::remove_file(path);
        let mut file = Fits::create(path).unwrap();
        file.add_image(&[side, side, segment.len], false, &header.filtered(|_| true)).unwrap();
        for y in 0..side {
            let mut row: Vec<Vec<f32>> = (0..side).map(|x| self.spectrum_k(x, y)).collect();
            row.iter_mut().enumerate().for_each(|(x, spectrum)| spoil([x, y], spectrum));
            let values = (0..segment.len).flat_map(|channel| row.iter().map(move |spectrum| spectrum[channel]));
            file.write_box(&[0..side, y..y + 1, 0..segment.len], values.collect()).unwrap();
        }
        file.close().unwrap();
    }
}

pub fn sky_header(cards: &[&str]) -> Header {
    let mut header = Header::default();
    cards.iter().for_each(|card| header.push_card(card.to_string()));
    for (key, text) in [("CTYPE1", "RA---SIN"), ("CTYPE2", "DEC--SIN"), ("BUNIT", "K")] {
        header.push_text(key, text);
    }
    let sky =
        [("CRVAL1", 83.8), ("CRVAL2", -5.4), ("CDELT1", -3e-5), ("CDELT2", 3e-5), ("CRPIX1", 3.0), ("CRPIX2", 4.0)];
    sky.into_iter().chain([("BMAJ", BEAM_ARCSEC / 3600.0)]).for_each(|(key, value)| header.push_number(key, value));
    header.filtered(|_| true)
}
