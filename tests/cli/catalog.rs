//! Catalogues as users have them: databases, Pickett files, names, bad files and the cache.

use crate::common::{BINARY, Ran, Sandbox, assert_mentions, shared};
use rusqlite::Connection;
use spectuner_mpi::catalog::{Catalog, Entry, kinship};
use spectuner_mpi::settings::Selection;
use std::collections::HashMap;
use std::io::Read;
use std::path::PathBuf;

const EXAMPLE: &str = "example-catalog.db.gz";

/// A rigid rotor near CO, with a frequency that no catalogue has.
pub const ROWS: &str = "  115000.0000  0.0005 -5.0105 2    0.0000  3 -28599 101 1           0
  230000.0000  0.0005 -4.1197 2    3.8360  5 -28599 101 2           1
";
pub const TABLE: &str = "tag name #lines lg(Q(300)) lg(Q(150)) lg(Q(75))\n28599 CO, v=0 2 2.0369 1.7370 1.4386\n";

fn lines(sandbox: &Sandbox, args: &[&str]) -> Vec<Vec<String>> {
    let table = sandbox.ok(&[&["catalog", "lines"], args].concat()).stdout;
    table.lines().skip(1).map(|row| row.split_whitespace().map(String::from).collect()).collect()
}

fn entries(sandbox: &Sandbox, paths: &[PathBuf]) -> anyhow::Result<Vec<Entry>> {
    Catalog::open_with_cache(paths, &sandbox.path(".cache"))?.entries(&Selection::All, &[[0.0, 1e9]])
}

fn unpacked_example(sandbox: &Sandbox) -> Connection {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(sandbox.path(EXAMPLE)).unwrap()).read_to_end(&mut bytes).unwrap();
    sandbox.write("plain.db", bytes);
    Connection::open(sandbox.path("plain.db")).unwrap()
}

#[test]
fn names_resolve_as_people_type_them() {
    let sandbox = Sandbox::with_example();
    for (typed, entry) in [
        ("HC3N", "HCCCN;v=0;"),
        ("hc3n", "HCCCN;v=0;"),
        ("13CH3CN", "C-13-H3CN;v=0;"),
        ("C¹⁸O", "CO-18;v=0;"),
        ("Methyl Cyanide", "CH3CN;v=0;"),
        ("sio", "SiO;v=0;"),
        ("OCS;v=0", "OCS;v=0;"),
    ] {
        assert!(lines(&sandbox, &[typed, "--catalog", EXAMPLE]).iter().all(|row| row[1] == entry), "{typed}");
    }
    assert_mentions(&sandbox.fails(&["catalog", "list", "CH3CM", "--catalog", EXAMPLE]), &["did you mean", "CH3CN"]);
    let found = lines(&sandbox, &["--range", "230.5,230.55GHz", "--catalog", EXAMPLE]);
    assert_eq!((found.len(), &*found[0][0], &*found[0][1], &*found[0][2]), (1, "230538.0000", "CO;v=0;", "16.60"));
}

#[test]
fn frequencies_are_not_misread_and_a_recombination_line_is_an_answer() {
    let sandbox = Sandbox::with_example();
    let half_stated = ["catalog", "lines", "--range", "230GHz,231", "--catalog", EXAMPLE];
    assert_mentions(&sandbox.fails(&half_stated), &["231 has no unit"]);
    assert_mentions(&sandbox.ok(&["what", "92034.4", "--catalog", EXAMPLE]).stdout, &["H41α"]);
    assert_mentions(&sandbox.fails(&["what", "230.538", "--catalog", EXAMPLE]), &["no line there", "MHz"]);
}

#[test]
fn laboratory_data_lies_on_top_of_a_database() {
    let sandbox = Sandbox::with_example();
    sandbox.write("lab/mine.cat", ROWS);
    let both = ["CO,CS", "--range", "90GHz,120GHz", "--catalog", EXAMPLE, "--catalog", "lab/mine.cat"];
    assert_mentions(&sandbox.fails(&[&["catalog", "lines"], &both[..]].concat()), &["mine.cat", "28599", "partition"]);
    sandbox.write("q.txt", TABLE.replace("2.0369 1.7370 1.4386", "1.4386 1.7370 2.0369"));
    let all = [&both[..], &["--catalog", "q.txt"]].concat();
    assert_mentions(&sandbox.fails(&[&["catalog", "lines"], &all[..]].concat()), &["falls from"]);
    sandbox.write("q.txt", TABLE.replace("2.0369 1.7370 1.4386", "108.87 54.58 27.45"));
    assert_mentions(&sandbox.fails(&[&["catalog", "lines"], &all[..]].concat()), &["108.87", "log10"]);
    sandbox.write("q.txt", TABLE);
    let clean = lines(&sandbox, &all);
    assert_eq!(clean.iter().map(|row| &*row[1]).collect::<Vec<_>>(), ["CS;v=0;", "CO;v=0;"]);
    assert_eq!(clean[1][0], "115000.0000");
    sandbox.write("q.txt", TABLE.replace("1.7370", "2.7370"));
    assert_mentions(
        &sandbox.ok(&[&["catalog", "lines"], &all[..]].concat()).stderr,
        &["CO;v=0;", "150 K is out of order"],
    );
    assert_eq!(lines(&sandbox, &all), clean);
    sandbox.write("lab/mine.cat", format!("\u{feff}My fit\r\n\r\n{}\r\n# the end\r\n", ROWS.replace('\n', "\r\n")));
    assert_eq!(lines(&sandbox, &all), clean);
    let table = format!("\u{feff}{}", TABLE.replace("lg", "log10").replace(' ', "\t"));
    sandbox.write("q.txt", table.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(lines(&sandbox, &all), clean);
}

#[test]
fn each_line_is_taken_once_among_versions_and_halves() {
    let sandbox = Sandbox::with_example();
    let database = unpacked_example(&sandbox);
    let copy = |from: &str, to: &str, condition: &str| {
        let script = format!(
            "CREATE TEMP TABLE t AS SELECT * FROM Transitions WHERE T_Name = '{from}' AND {condition};
             CREATE TEMP TABLE p AS SELECT * FROM Partitionfunctions WHERE PF_Name = '{from}';
             UPDATE t SET T_Name = '{to}'; UPDATE p SET PF_Name = '{to}';
             INSERT INTO Transitions SELECT * FROM t; INSERT INTO Partitionfunctions SELECT * FROM p;
             DROP TABLE t; DROP TABLE p"
        );
        database.execute_batch(&script).unwrap();
    };
    let count = |entries: &[Entry]| entries.iter().map(|entry| entry.lines.len()).sum::<usize>();
    let before = entries(&sandbox, &[sandbox.path("plain.db")]).unwrap();
    for (from, to) in [("HCN", "HCN;v=0;#1"), ("HCN", "HCN;v=0;hyp1"), ("HCCCN", "HC3N;v=0;"), ("CS", "CS;v=0,1;")] {
        copy(&format!("{from};v=0;"), to, "1");
    }
    copy("CH3CN;v=0;", "CH3CN;v=0;A", "T_Frequency < 2e5");
    copy("CH3CCH;v=0;", "CH3CCH;v=0;A", "T_Frequency < 2e5");
    copy("CH3CCH;v=0;", "CH3CCH;v=0;E", "T_Frequency >= 2e5");
    copy("CO;v=0;", "RRL-H", "1");
    database.execute("DELETE FROM Transitions WHERE T_Name = 'CH3CCH;v=0;'", []).unwrap();
    let after = entries(&sandbox, &[sandbox.path("plain.db")]).unwrap();
    assert_eq!((count(&after), after.len()), (count(&before), before.len() + 1));
    for name in ["HCN;v=0;", "CS;v=0,1;", "CH3CN;v=0;", "CH3CCH;v=0;A", "CH3CCH;v=0;E"] {
        assert!(after.iter().any(|entry| entry.name == name), "{name}");
    }
}

/// Runs blind on the spectrum of some species in one gas, and gives the species of each line above 0.1 K.
fn carriers(sandbox: &Sandbox, species: &[&str], fwhm_kms: f64, window: &str, options: &[&str]) -> Vec<String> {
    let block = |name: &&str| {
        let column_cm2 = fwhm_kms
            * if *name == "C" {
                1e17
            } else if *name == "CO" {
                1e16
            } else {
                1e13
            };
        let gas = format!(
            "size_arcsec = 100, t_ex_k = 30, column_cm2 = {column_cm2:e}, fwhm_kms = {fwhm_kms}, offset_kms = 0"
        );
        format!("[[molecule]]\nspecies = '{name}'\ncomponents = [{{ {gas} }}]\n")
    };
    sandbox.write("truth.toml", species.iter().map(block).collect::<String>());
    let both = ["--catalog", "plain.db", "--v-lsr-kms", "0", "--force"];
    let model = ["model", "truth.toml", "--window", window, "--dish-m", "30", "--noise-k", "0.01", "--out", "mock.h5"];
    sandbox.ok(&[&model[..], &both].concat());
    sandbox.ok(&[&["run", "mock.h5"], options, &both].concat());
    let rows = sandbox.rows("results/lines.csv");
    rows.iter().filter(|row| row["peak_k"].parse::<f64>().unwrap() > 0.1).map(|row| row["species"].clone()).collect()
}

#[test]
fn hyperfine_structure_is_fitted_where_the_lines_resolve_it() {
    let sandbox = Sandbox::with_example();
    let script = "INSERT INTO Transitions SELECT 'HCN;v=0;hyp1', T_Frequency + column1, T_EinsteinA, 0, column2, '', ''
            FROM Transitions, (VALUES (-1.19, 3), (0.245, 5), (2.33, 1)) WHERE T_Name = 'HCN;v=0;' AND T_Frequency < 9e4;
        CREATE TEMP TABLE p AS SELECT * FROM Partitionfunctions WHERE PF_Name = 'HCN;v=0;';
        UPDATE p SET PF_Name = 'HCN;v=0;hyp1'; INSERT INTO Partitionfunctions SELECT * FROM p";
    unpacked_example(&sandbox).execute_batch(script).unwrap();
    let (truth, window) = (["HCN;v=0;hyp1", "HCO+"], "85000,92000,0.1");
    let resolved = [truth[0], truth[0], truth[0], "HCO+;v=0;"];
    assert_eq!(carriers(&sandbox, &truth, 1.2, window, &[]), resolved);
    assert_eq!(carriers(&sandbox, &truth, 1.2, window, &["--species", "HCN,HCO+"]), resolved);
    assert_eq!(carriers(&sandbox, &truth, 22.0, window, &[]), ["HCN;v=0;", "HCO+;v=0;"]);
    assert_eq!(carriers(&sandbox, &truth, 22.0, window, &["--species", "HCN;v=0;hyp1,HCO+"]), resolved[2..]);
    // A model may name the other twin than the run took.
    sandbox.write("other.toml", sandbox.read("results/model.toml").replace("hyp1", ""));
    sandbox.ok(&["refit", "other.toml", "--from", "results"]);
    let rows = sandbox.rows("results-refit/species.csv");
    assert_eq!(rows.iter().filter(|row| row["species"].starts_with("HCN;") && row["component"] == "1").count(), 1);
}

#[test]
fn a_molecule_is_found_when_another_list_has_taken_its_name() {
    let sandbox = Sandbox::with_example();
    let script = "UPDATE Transitions SET T_Name = 'HCCCN;v=0;#1' WHERE T_Name = 'HCCCN;v=0;';
        CREATE TEMP TABLE p AS SELECT * FROM Partitionfunctions WHERE PF_Name = 'HCCCN;v=0;';
        UPDATE p SET PF_Name = 'HCCCN;v=0;#1'; INSERT INTO Partitionfunctions SELECT * FROM p;
        INSERT INTO Transitions VALUES ('HCCCN;v=0;', 95000, 6e-5, 13, 21, '10', '9')";
    unpacked_example(&sandbox).execute_batch(script).unwrap();
    let found = carriers(&sandbox, &["HCCCN;v=0;#1", "HCN"], 4.0, "85000,110000,0.5", &[]);
    assert_eq!(found, ["HCN;v=0;", "HCCCN;v=0;#1", "HCCCN;v=0;#1", "HCCCN;v=0;#1"]);
}

#[test]
fn atomic_carbon_is_found() {
    let sandbox = Sandbox::with_example();
    let script = "INSERT INTO Transitions VALUES ('12C', 492160.651, 7.99e-8, 0, 3, 'J = 1; ', 'J = 0; '),
            ('CO;v=0;', 461040.768, 6.13e-6, 23.07, 9, '4', '3');
        INSERT INTO Partitionfunctions (PF_Name, PF_9_375, PF_37_500, PF_300_000) VALUES ('12C', 1.25, 3.54, 7.83)";
    unpacked_example(&sandbox).execute_batch(script).unwrap();
    assert_eq!(carriers(&sandbox, &["CO", "C"], 4.0, "460000,493000,2", &[]), ["CO;v=0;", "12C;v=0;"]);
    assert_eq!(lines(&sandbox, &["[CI]", "--catalog", "plain.db"])[0][1], "12C;v=0;");
}

#[test]
fn the_partition_tables_own_names_are_understood() {
    let sandbox = Sandbox::new();
    let names = ["NH3-wHFS", "gGg' glycol", "g-Propanal, v=0", "c-C3H2", "c-C3H2, 13C2D", "KCN,KNC", "N2O", "N2O"];
    let mut table = String::from("tag name #lines lg(Q(300)) lg(Q(150))\n");
    for (tag, name) in (90501..).zip(names) {
        table += &format!("{tag} {name} 1 3.0 2.5\n");
        let row = format!(
            "{:13.4}  0.0100 -5.0000 3    0.0000  3{tag:7} 101 1           0\n",
            f64::from(tag * 50 - 4_400_000)
        );
        sandbox.write(&format!("mine/c0{tag}.cat"), row);
    }
    sandbox.write("mine/table.txt", table);
    sandbox.write("mine/README.txt", "The columns are lg(Q(300)) and so on.");
    let found = |typed: &[&str]| lines(&sandbox, &[typed, &["--catalog", "mine"]].concat()).len();
    assert_eq!(found(&["--range", "1,1e6"]), names.len());
    for typed in ["NH3", "ethylene glycol", "gGg-(CH2OH)2", "propanal", "c-C3H2", "KCN", "N2O;v=0;#1"] {
        assert_eq!(found(&[typed]), 1, "{typed}");
    }
}

#[test]
fn the_index_never_outlives_a_change_or_damage() {
    let sandbox = Sandbox::with_example();
    let database = unpacked_example(&sandbox);
    // Large enough to be cached.
    database.execute_batch("CREATE TABLE ballast AS SELECT zeroblob(2000000)").unwrap();
    let first_line = || sandbox.ok(&["catalog", "lines", "CO", "--catalog", "plain.db"]);
    assert_mentions(&first_line().stderr, &["Indexing"]);
    assert!(!first_line().stderr.contains("Indexing"));
    let modified = sandbox.path("plain.db").metadata().unwrap().modified().unwrap();
    database.execute("UPDATE Transitions SET T_Frequency = T_Frequency + 1 WHERE T_Name = 'CO;v=0;'", []).unwrap();
    std::fs::File::open(sandbox.path("plain.db")).unwrap().set_modified(modified).unwrap();
    assert_mentions(&first_line().stdout, &["230539.0000"]);
    let index = std::fs::read_dir(sandbox.path(".cache/index")).unwrap().next().unwrap().unwrap().path();
    std::fs::File::options().write(true).open(index).unwrap().set_len(1000).unwrap();
    assert_mentions(&first_line().stdout, &["230539.0000"]);
}

#[test]
fn bad_files_are_refused_under_a_memory_cap() {
    let sandbox = Sandbox::with_example();
    drop(unpacked_example(&sandbox));
    let [packed, plain] = [EXAMPLE, "plain.db"].map(|name| std::fs::read(sandbox.path(name)).unwrap());
    let mut absurd = plain.clone();
    absurd[28..32].copy_from_slice(&u32::MAX.to_be_bytes());
    sandbox.write("partition_function.html", TABLE);
    Connection::open(sandbox.path("other")).unwrap().execute_batch("CREATE TABLE t (x)").unwrap();
    let other = std::fs::read(sandbox.path("other")).unwrap();
    for (bytes, cause) in [
        (&b""[..], "empty"),
        (&packed[..packed.len() / 2], "cut short"),
        (&plain[..plain.len() / 2], "cut short"),
        (&absurd, "damaged"),
        (&other, "no table"),
        (&ROWS.as_bytes()[..60], "cut short"),
        (b"100000.0 0.5\n100000.5 0.7\n", "line 1 is no row"),
        (b"catalog = 'x'\n", "neither"),
        (&vec![b'7'; 1 << 22], "neither"),
        (b"\x89HDF\r\n\x1a\n\0\0\0", "neither"),
    ] {
        sandbox.write("bad", bytes);
        let mut capped = sandbox.program("sh");
        capped.args(["-c", "ulimit -v 1000000; exec \"$0\" catalog list --catalog bad", BINARY]);
        assert_mentions(&Ran::of(&mut capped).failed(), &["bad", cause]);
    }
    assert_mentions(&sandbox.fails(&["catalog", "list"]), &["catalog fetch"]);
}

#[test]
fn real_pickett_files_agree_with_the_database_or_are_refused() {
    let Some(folder) = shared("catalog") else { return };
    let sandbox = Sandbox::new();
    let database = entries(&sandbox, &[folder.join("hot-cores.db.gz")]).unwrap();
    let refusals = HashMap::from([
        ("c017506.cat", "no partition table has a row"),
        ("c031514.cat", "no partition table has a row"),
        ("co_search_form_output.html", "search form"),
        ("catdir.cat", "is a partition table"),
        ("partition_function.html", "is a partition table"),
    ]);
    let mut compared = 0;
    for file in folder.join("pickett").read_dir().unwrap().flatten() {
        let mut read = entries(&sandbox, &[file.path()]);
        if let Some(reason) = refusals.get(file.file_name().to_str().unwrap()) {
            assert_mentions(&format!("{:#}", read.unwrap_err()), &[reason]);
            read = entries(&sandbox, &[file.path(), folder.join("cdms_partfunc_astroquery.txt")]);
            if file.file_name() != "c031514.cat" {
                continue;
            }
        }
        let entry = &read.unwrap()[0];
        for known in database.iter().filter(|known| known.origin == entry.origin).flat_map(|known| &known.lines) {
            let same = entry
                .lines
                .iter()
                .filter(|line| (line.rest_mhz - known.rest_mhz).abs() < 1e-3 && line.g_up == known.g_up);
            let error = same.map(|line| (line.einstein_a / known.einstein_a - 1.0).abs()).fold(f64::MAX, f64::min);
            assert!(error < 1e-3, "{}: {known:?} is off by {error}", entry.name);
            compared += 1;
        }
    }
    assert!(compared > 5000, "{compared}");
}

#[test]
fn official_names_fall_into_their_families() {
    let Some(list) = shared("catalog/official-entry-names.txt") else { return };
    let list = std::fs::read_to_string(list).unwrap();
    let formulas = || list.lines().map(|name| name.split(';').next().unwrap());
    let mains: Vec<_> = formulas().filter(|formula| kinship(formula).substitutions.is_empty()).collect();
    let outsiders = ["CO", "HCNH+", "i-C3H7CN"];
    for formula in formulas() {
        let kin = kinship(formula);
        assert_eq!(
            kin.substitutions.len(),
            formula.matches(['D']).count()
                + ["-13", "-15", "-18", "-33", "-34"].iter().map(|mass| formula.matches(mass).count()).sum::<usize>()
        );
        assert!(
            mains.iter().chain(&outsiders).any(|main| kinship(main).family == kin.family),
            "{formula} has no parent"
        );
    }
}
