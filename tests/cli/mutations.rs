//! Damaged catalogues, names and model files are read or refused, without a panic. `PROPTEST_CASES` makes it a long fuzz.

use crate::catalog::{ROWS, TABLE};
use crate::common::{Sandbox, project};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};
use spectuner_mpi::catalog::{Catalog, Entry};
use spectuner_mpi::settings::Selection;
use spectuner_mpi::store::model_file::ModelFile;
use std::io::Read;
use std::path::Path;

const EVERYWHERE: &[[f64; 2]] = &[[0.0, f64::MAX]];

/// Calls `read` on copies of a sample in which a few stretches are replaced.
fn mutate(sample: &[u8], read: impl Fn(&[u8])) {
    let words = [
        "nan",
        "inf",
        "1e999",
        "-",
        "0",
        "é",
        "\n",
        "    ",
        "(",
        ")",
        ";",
        "'as OCS 2'",
        "99999999999999999999",
        "-13-",
        "D",
    ];
    let insert = prop_oneof![
        prop::collection::vec(any::<u8>(), 0..3),
        prop::sample::select(words.to_vec()).prop_map(|word| word.as_bytes().to_vec()),
        "[ 0-9A-Za-z.]{1,3}".prop_map(String::into_bytes),
    ];
    let edits = prop::collection::vec((any::<Index>(), prop::option::of(0..6usize), insert), 1..4);
    let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() };
    let outcome = TestRunner::new(config).run(&edits, |edits| {
        let mut bytes = sample.to_vec();
        for (place, removed, inserted) in edits {
            let start = place.index(bytes.len() + 1);
            bytes.splice(start..bytes.len().min(start + removed.unwrap_or(inserted.len())), inserted);
        }
        read(&bytes);
        Ok(())
    });
    outcome.unwrap();
}

fn example() -> Catalog {
    Catalog::open(&[project("inputs/example-catalog.db.gz")]).unwrap()
}

#[test]
fn what_is_read_of_a_damaged_catalogue_is_physical() {
    let sandbox = Sandbox::new();
    let mut database = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(project("inputs/example-catalog.db.gz")).unwrap())
        .read_to_end(&mut database)
        .unwrap();
    sandbox.write("small.db", database);
    let trim = "DELETE FROM Transitions WHERE T_Name != 'CS;v=0;'; PRAGMA page_size = 512; VACUUM";
    rusqlite::Connection::open(sandbox.path("small.db")).unwrap().execute_batch(trim).unwrap();
    let database = std::fs::read(sandbox.path("small.db")).unwrap();
    let jpl = " 28599 CO                2 2.0369 1.9123 1.7370 1.4386 1.1429 0.8526 0.5733 1\n";
    for (name, sample) in
        [("rows", ROWS.as_bytes()), ("rows", &database), ("table", TABLE.as_bytes()), ("table", jpl.as_bytes())]
    {
        sandbox.write("rows", ROWS);
        sandbox.write("table", TABLE);
        let paths = ["rows", "table"].map(|name| sandbox.path(name));
        mutate(sample, |bytes| {
            sandbox.write(name, bytes);
            let catalog = Catalog::open_with_cache(&paths[..if sample == database { 1 } else { 2 }], sandbox.dir());
            for Entry { lines, partition, .. } in
                catalog.and_then(|catalog| catalog.entries(&Selection::All, EVERYWHERE)).unwrap_or_default()
            {
                assert!(partition.at(100f64.ln()).0.is_finite());
                assert!(
                    lines.iter().all(|line| line.einstein_a > 0.0 && line.e_low_k >= 0.0 && line.e_up_k().is_finite())
                );
            }
        });
    }
}

#[test]
fn a_garbled_name_means_entries_or_is_refused() {
    let catalog = example();
    for sample in ["a-C-13-H3(CH3)C(O)H+;v=0,1;hyp1#1", "¹³CH₃CN", "methyl cyanide"] {
        mutate(sample.as_bytes(), |bytes| {
            assert!(catalog.names().entries(&String::from_utf8_lossy(bytes)).map_or(true, |found| !found.is_empty()))
        });
    }
}

#[test]
fn what_is_read_of_a_damaged_model_is_finite() {
    let entries = example().entries(&Selection::parse(&["OCS,O13CS,CS"]), &[[9e4, 1e5]]).unwrap();
    let toml = "v_lsr_kms = 8\n[[molecule]]\nspecies = 'OCS'\nratios.O13CS = '0.02 within 0.01 1'\ncomponents = [\n\
        { size_arcsec = 6, t_ex_k = 'fixed 120', column_cm2 = 1e17, fwhm_kms = 'as OCS 2', offset_kms = 0 },\n\
        { size_arcsec = 9, t_ex_k = 20, column_cm2 = 1e15, fwhm_kms = 3, offset_kms = 1 }]";
    let molfit =
        "% v_lsr_kms = 8\nOCS;v=0; 2\n6 120 1e17 5 0 f\nn 1 9 6 y 50 300 100 y 1D15 1D19 1D17 y 1 9 5 y -3 3 0 c\n";
    for sample in [toml, molfit] {
        let read = |text: &str| {
            ModelFile::parse(text, Path::new("m"))?
                .resolve(&mut entries.clone(), EVERYWHERE, 0.0, || anyhow::bail!("none"))
        };
        assert_eq!(read(sample).unwrap().accepted.len(), 1);
        mutate(sample.as_bytes(), |bytes| {
            let specs = read(&String::from_utf8_lossy(bytes)).unwrap_or_default().accepted;
            let mut layers = specs.iter().flat_map(|spec| spec.molecule.layers());
            assert!(layers.all(|layer| layer.component.values().iter().all(|value| value.is_finite())));
        });
    }
}
