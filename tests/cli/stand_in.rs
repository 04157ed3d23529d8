//! A stand-in for the official CDMS database: its schema, spelling and size, around the entries of a smaller catalogue.
//!
//! The filler is made-up molecules with the spectra of near-prolate tops. None of them is in any survey.

use flate2::read::GzDecoder;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use rusqlite::{Connection, Statement, params, params_from_iter, types::Value};
use spectuner_mpi::physics::{K_PER_MHZ, K_PER_WAVENUMBER};
use std::fs::File;
use std::path::Path;

/// A filler's formula is a head and a tail. Each head is followed by its ¹³C or deuterated form.
const HEADS: [[&str; 2]; 10] = [
    ["CH3", "C-13-H3"],
    ["C2H5", "CH2DipCH2"],
    ["HCC", "HC-13-C"],
    ["H2CCH", "H2CC-13-H"],
    ["NH2", "NHD"],
    ["SiH3", "SiH2D"],
    ["HOCH2", "HOC-13-H2"],
    ["c-C3H5", "c-C3H4D"],
    ["gG'a-HSCH2CH2", "gG'a-DSCH2CH2"],
    ["t-HC(S)", "t-HC-13-(S)"],
];
const TAILS: &str = "CP CCP CCCP CCl CCF CCCF NSi OSi PS PO PH2 NCS SCN SF SCl OF OCl CSF NSO SSH SiF SiCl SiN MgH AlO \
                     BS BO NPH CPO OPS CCSH CCPH2 NF2 SiP AlS";
/// The lists of one formula, of which each filler has the first few.
const STATES: [&str; 5] = ["v=0;", "v=0;hyp1", "v11=1;", "v=0;#1", "v5=1,v7=1;"];
/// As in the official database, most entries are short, and most lines are in long ones.
const LINES_PER_ENTRY: [f64; 2] = [20.0, 15_000.0];

/// Writes it as plain SQLite. `base` is a gzipped database that has SiO, OCS, HCCCN and CH3CN in their ground states.
///
/// SiO becomes `SiO;v=0;#1`, since another list has its name. The others gain versions, twins and halves.
pub fn write(base: &Path, path: &Path) {
    let mut unpacked = tempfile::NamedTempFile::new_in(path.parent().unwrap()).unwrap();
    std::io::copy(&mut GzDecoder::new(File::open(base).unwrap()), &mut unpacked).unwrap();
    let database = Connection::open(path).unwrap();
    database.execute("ATTACH ?1 AS base", [unpacked.path().to_str().unwrap()]).unwrap();
    let columns = temps_k().iter().map(|&temp_k| column(temp_k) + " REAL").collect::<Vec<_>>().join(", ");
    let schema = format!(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;
         CREATE TABLE Transitions (T_Name TEXT, T_Frequency REAL, T_Intensity REAL, T_EinsteinA REAL,
             T_Uncertainty REAL, T_EnergyLower REAL, T_UpperStateDegeneracy INTEGER, T_NuclearSpinIsomer TEXT,
             T_HFS TEXT, T_Case TEXT, T_UpperStateQuantumNumbers TEXT, T_LowerStateQuantumNumbers TEXT);
         CREATE TABLE Partitionfunctions (PF_Name TEXT, PF_VamdcSpeciesID TEXT, PF_SpeciesID TEXT,
             PF_NuclearSpinIsomer TEXT, PF_HFS TEXT, {columns}, PF_ResourceID TEXT, PF_URL TEXT, PF_Comment TEXT,
             PF_Timestamp TEXT);"
    );
    database.execute_batch(&schema).unwrap();
    add_base(&database);
    add_filler(&database);
    database.execute_batch("COMMIT").unwrap();
}

/// The 110 temperatures of the table Partitionfunctions.
fn temps_k() -> Vec<f64> {
    let classic = [2.725, 5.0, 9.375, 18.75, 37.5, 75.0, 150.0, 225.0, 300.0, 500.0];
    (1..=100).map(|step| 10f64.powf(0.03 * f64::from(step))).chain(classic).collect()
}

fn column(temp_k: f64) -> String {
    format!("PF_{temp_k:.3}").replace('.', "_")
}

fn add_base(database: &Connection) {
    let copy = |table: &str, from: &str, to: &str, change: &str| {
        let name = if table == "Transitions" { "T_Name" } else { "PF_Name" };
        let shared = "SELECT group_concat(name) FROM pragma_table_info(?1, 'base')
                      WHERE name IN (SELECT name FROM pragma_table_info(?1, 'main'))";
        let shared: String = database.query_row(shared, [table], |row| row.get(0)).unwrap();
        let script = format!(
            "CREATE TEMP TABLE t AS SELECT {shared} FROM base.{table} WHERE {name} GLOB '{from}';
             UPDATE t SET {name} = {to}; {change};
             INSERT INTO main.{table} ({shared}) SELECT * FROM t; DROP TABLE t"
        );
        database.execute_batch(&script.replace("NAME", name)).unwrap();
    };
    let twin =
        "UPDATE t SET T_EinsteinA = T_EinsteinA / 2, T_Frequency = T_Frequency - 0.01; INSERT INTO t SELECT * FROM t";
    for (from, to, change) in [
        ("*", "iif(NAME = 'SiO;v=0;' OR NAME = 'SiO;v=0-10;', NAME || '#1', NAME)", ""),
        ("OCS;v=0;", "NAME || '#1'", "UPDATE t SET T_Frequency = T_Frequency + 0.2"),
        ("HCCCN;v=0;", "NAME || 'hyp1'", twin),
        ("CH3CN;v=0;", "NAME || 'A'", "DELETE FROM t WHERE rowid % 3 = 0"),
        (
            "CH3CN;v=0;",
            "NAME || 'E'",
            "DELETE FROM t WHERE rowid % 3 != 0; UPDATE t SET T_EnergyLower = T_EnergyLower - 5",
        ),
    ] {
        copy("Transitions", from, to, change);
        copy("Partitionfunctions", from, to, "");
    }
}

/// Constants are in MHz.
#[derive(Clone, Copy)]
struct Top {
    a: f64,
    b: f64,
    /// B - C, over B.
    asymmetry: f64,
    lines: usize,
    highest_mhz: f64,
}

impl Top {
    fn random(random: &mut Pcg64) -> Self {
        let mut between = |[low, high]: [f64; 2]| random.random_range(low.ln()..high.ln()).exp();
        let (b, lines) = (between([1500.0, 9000.0]), between(LINES_PER_ENTRY) as usize);
        Self {
            a: b * between([2.0, 9.0]),
            b,
            asymmetry: between([0.02, 0.2]),
            lines,
            highest_mhz: between([3e5, 1.5e6]),
        }
    }

    /// `side` is 0 or 1, for the two levels of a doublet.
    fn energy_mhz(&self, j: u32, ka: u32, side: u32) -> f64 {
        let (jj, ka) = (f64::from(j * (j + 1)), f64::from(ka));
        let splitting = self.asymmetry * (0.5 - f64::from(side)) * ka / (1.0 + ka.powi(3));
        self.b * jj * (1.0 + splitting - 1e-7 * jj - 2e-6 * ka * ka) + (self.a - self.b) * ka * ka
    }

    /// J, Ka and side of the upper and the lower level of each line, by rising J.
    fn transitions(&self) -> impl Iterator<Item = [[u32; 3]; 2]> {
        let levels =
            (1..200).flat_map(|j| (0..j.min(25)).flat_map(move |ka| (0..2.min(ka + 1)).map(move |side| [j, ka, side])));
        levels.flat_map(|[j, ka, side]| {
            let lower = [j - 1, ka, side];
            [[[j, ka, side], lower], [[j, ka + 1, side], lower], [[j, ka + 1, side], [j, ka, side]]]
        })
    }

    fn insert(&self, name: &str, vibration_k: f64, insert: &mut Statement) {
        let splittings_mhz: &[f64] = if name.contains("hyp") { &[-1.0, 0.0, 1.0] } else { &[0.0] };
        let mut count = 0;
        for [upper, lower] in self.transitions() {
            let [upper_mhz, lower_mhz] = [upper, lower].map(|[j, ka, side]| self.energy_mhz(j, ka, side));
            let (freq_mhz, j) = (upper_mhz - lower_mhz, f64::from(upper[0]));
            if !(1e3..self.highest_mhz).contains(&freq_mhz) {
                continue;
            }
            count += 1;
            if count > self.lines {
                break;
            }
            // Every 5000th row lacks its Einstein A, and every 50th its uncertainty.
            let einstein_a = (count % 5000 != 0).then(|| 2e-20 * freq_mhz.powi(3));
            let uncertainty_mhz = (count % 50 != 0).then(|| 0.005 + (j / 40.0).powi(5));
            let e_low = (K_PER_MHZ * lower_mhz + vibration_k) / K_PER_WAVENUMBER;
            for (f, splitting_mhz) in splittings_mhz.iter().enumerate() {
                let [upper_label, lower_label] = [upper, lower].map(|[j, ka, side]| {
                    let spin = if splittings_mhz.len() > 1 {
                        format!("F_N = {}; ", (j + f as u32).max(1) - 1)
                    } else {
                        "".into()
                    };
                    format!("ElecStateLabel = X; J = {j}; Ka = {ka}; Kc = {}; {spin}", j - ka + side)
                });
                let freq_mhz = freq_mhz + 3.0 * splitting_mhz / j;
                let weight = (2 * upper[0] + 1) * 3 / splittings_mhz.len() as u32;
                let row = params![name, freq_mhz, einstein_a, uncertainty_mhz, e_low, weight, upper_label, lower_label];
                insert.execute(row).unwrap();
            }
        }
    }

    fn partition(&self, temp_k: f64) -> f64 {
        3.0 * (1.0 + (std::f64::consts::PI * (temp_k / K_PER_MHZ).powi(3) / (self.a * self.b * self.b)).sqrt())
    }
}

fn add_filler(database: &Connection) {
    let mut insert = database
        .prepare(
            "INSERT INTO Transitions (T_Name, T_Frequency, T_EinsteinA, T_Uncertainty, T_EnergyLower,
                 T_UpperStateDegeneracy, T_UpperStateQuantumNumbers, T_LowerStateQuantumNumbers)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        )
        .unwrap();
    let temps_k = temps_k();
    let columns = temps_k.iter().map(|&temp_k| column(temp_k)).collect::<Vec<_>>().join(", ");
    let describe = |name: &str, q: &dyn Fn(f64) -> Option<f64>| {
        let row = [name, "made up"].map(|text| Value::Text(text.into())).into_iter();
        let sql = format!(
            "INSERT INTO Partitionfunctions (PF_Name, PF_Comment, {columns}) VALUES (?, ?{})",
            ", ?".repeat(110)
        );
        database.execute(&sql, params_from_iter(row.chain(temps_k.iter().map(|&temp_k| q(temp_k).into())))).unwrap();
    };
    let mut random = Pcg64::seed_from_u64(1);
    let formulas = HEADS.iter().flatten().flat_map(|head| TAILS.split(' ').map(move |tail| format!("{head}{tail}")));
    for (number, formula) in formulas.enumerate() {
        let ground = Top::random(&mut random);
        for state in &STATES[..[1, 1, 1, 2, 1, 3, 1, 5][number % 8]] {
            let (name, is_excited) = (format!("{formula};{state}"), !state.starts_with("v=0"));
            let top =
                if is_excited { Top { b: ground.b * random.random_range(1.001..1.01), ..ground } } else { ground };
            top.insert(&name, if is_excited { random.random_range(150.0..900.0) } else { 0.0 }, &mut insert);
            // Half of the tables stop at 300 K, and a few are empty.
            let hottest_k = if number % 200 == 199 { 0.0 } else { [300.0, 1000.0][number % 2] };
            describe(&name, &|temp_k| (temp_k < hottest_k + 0.1).then(|| ground.partition(temp_k)));
        }
    }
    let namesake = Top { a: 1e7, b: 20_100.0, asymmetry: 0.0, lines: 30, highest_mhz: 1e6 };
    namesake.insert("SiO;v=0;", 0.0, &mut insert);
    describe("SiO;v=0;", &|temp_k| Some(3.0 * (1.0 + temp_k / (K_PER_MHZ * namesake.b))));
    insert
        .execute(params!["12C", 492_160.651, 7.99e-8, 0.05, 0.0, 3, "J = 1; F = None; ", "J = 0; F = None; "])
        .unwrap();
    describe("12C", &|temp_k| Some(1.0 + 3.0 * (-23.6 / temp_k).exp() + 5.0 * (-62.5 / temp_k).exp()));
}
