//! A source at z = 2 has the same columns, temperatures and widths as it would have nearby.

use crate::common::Sandbox;

const Z: f64 = 2.0;

#[test]
fn a_distant_source_is_measured_in_its_own_frame() {
    let sandbox = Sandbox::with_example();
    let gas = "{ size_arcsec = 1000, t_ex_k = 150, column_cm2 = 1e15, fwhm_kms = 6, offset_kms = 0 }";
    sandbox
        .write("near.toml", format!("format_version = 1\n[[molecule]]\nspecies = 'CH3CN;v=0;'\ncomponents = [{gas}]"));
    let common = ["--beam-arcsec", "1", "--catalog", "example-catalog.db.gz"];
    let draw = ["model", "near.toml", "--window", "220300,220800,0.5", "--noise-k", "0.02", "--out", "near.dat"];
    sandbox.ok(&[&draw[..], &common].concat());
    let channels = |name: &str| -> Vec<[f64; 2]> {
        let numbers = |line: &str| line.split_whitespace().map(|cell| cell.parse().ok()).collect::<Option<Vec<f64>>>();
        sandbox.read(name).lines().filter_map(|line| numbers(line)?.try_into().ok()).collect()
    };
    // Frequency and Rayleigh-Jeans brightness both fall as 1 + z.
    let far: Vec<_> = channels("near.dat").into_iter().map(|pair| pair.map(|x| x / (1.0 + Z))).collect();
    sandbox.write("far.dat", far.iter().map(|[mhz, temp_k]| format!("{mhz} {temp_k}\n")).collect::<String>());
    let radio_kms = (299_792.458 * Z / (1.0 + Z)).to_string();
    for velocity in [["--redshift", "2"], ["--v-lsr-kms", &radio_kms]] {
        sandbox.ok(&[&["run", "far.dat", "--species", "CH3CN", "--force"][..], &common, &velocity].concat());
        let rows = sandbox.rows("results/species.csv");
        let row = rows.iter().find(|row| row["species"] == "CH3CN;v=0;" && row["status"] == "accepted").unwrap();
        // The microwave background is 8 K there, which takes 4 % off the lines that were drawn against 2.7 K.
        for (key, real, share) in [("beam_column_cm2", 1e15, 0.1), ("t_ex_k", 150.0, 0.05), ("fwhm_kms", 6.0, 0.02)] {
            assert!((row[key].parse::<f64>().unwrap() / real - 1.0).abs() < share, "{key} = {}", row[key]);
        }
        sandbox.ok(&["model", "results/model.toml", "--out", "again.dat", "--force"]);
        // The run's model file gives the run's own spectrum, which is on wider channels.
        let findings = spectuner_mpi::store::read(&sandbox.path("results")).unwrap().findings;
        let fitted = f64::from(findings.model_k.iter().sum::<f32>()) * findings.band.segments[0].step_mhz;
        let again = channels("again.dat").iter().map(|channel| channel[1]).sum::<f64>() * (far[1][0] - far[0][0]);
        assert!((again / fitted - 1.0).abs() < 2e-3 && channels("again.dat").len() == far.len(), "{again} {fitted}");
    }
    sandbox.ok(&["refit", "results"]);
}
