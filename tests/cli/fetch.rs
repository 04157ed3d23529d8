//! `catalog fetch`, against a server that each test starts on this machine.

#[path = "stand_in.rs"]
mod stand_in;

use crate::catalog::{ROWS, TABLE};
use crate::common::{Ran, Sandbox, assert_mentions, project};
use crate::rotor::rotor_text;
use flate2::{Compression, write::GzEncoder};
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

/// A status, a body, and how much of that body is sent.
type Answer = (u16, Vec<u8>, usize);

fn whole(body: impl Into<Vec<u8>>) -> Answer {
    let body = body.into();
    let length = body.len();
    (200, body, length)
}

/// Runs `catalog fetch` against a server that gives these answers in turn. Also returns the paths asked for.
fn fetch(sandbox: &Sandbox, tags: &[&str], answers: Vec<Answer>) -> (Ran, Vec<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/here", listener.local_addr().unwrap());
    let (sender, asked) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for (status, body, sent) in answers {
            let mut stream = listener.accept().unwrap().0;
            let request: Vec<_> =
                BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            sender.send(request[0].split(' ').nth(1).unwrap().to_owned()).unwrap();
            write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len())
                .unwrap();
            stream.write_all(&body[..sent]).unwrap();
        }
    });
    let mut command = sandbox.command(&[&["catalog", "fetch", "--url", &url], tags].concat());
    for proxy in ["all_proxy", "http_proxy", "https_proxy"] {
        command.env_remove(proxy).env_remove(proxy.to_uppercase());
    }
    (Ran::of(&mut command), asked.try_iter().collect())
}

fn database() -> Vec<u8> {
    std::fs::read(project("inputs/example-catalog.db.gz")).unwrap()
}

#[test]
fn a_download_is_retried_and_then_used_by_default() {
    let sandbox = Sandbox::new();
    let (ran, asked) = fetch(&sandbox, &[], vec![(503, Vec::new(), 0), (200, database(), 5000), whole(database())]);
    assert_mentions(&ran.succeeded().stdout, &["30 entries"]);
    assert_eq!(asked.len(), 3);
    assert_mentions(&sandbox.ok(&["catalog", "lines", "CO"]).stdout, &["230538.0000"]);

    let (ran, asked) = fetch(&sandbox, &["28599"], vec![whole(ROWS), whole(TABLE)]);
    assert_mentions(&ran.succeeded().stdout, &["CO;v=0; with 2 lines"]);
    assert_eq!(asked, ["/here/c028599.cat", "/here/partition_function.html"]);
    let listed = sandbox.ok(&["catalog", "lines", "CO", "CS", "--range", "220000,250000"]).stdout;
    assert!(listed.contains("230000.0000") && !listed.contains("230538") && listed.contains("CS;v=0;"), "{listed}");
}

#[test]
fn a_jpl_entry_comes_with_its_own_table() {
    let sandbox = Sandbox::new();
    let table = " 28099 CO                2 2.0369 1.9123 1.7370 1.4386 1.1429 0.8526 0.5733 1\n";
    for _ in 0..2 {
        let (ran, asked) = fetch(&sandbox, &["28099"], vec![whole(ROWS.replace("28599", "28099")), whole(table)]);
        ran.succeeded();
        assert_eq!(asked, ["/here/c028099.cat", "/here/catdir.cat"]);
    }
    assert_mentions(&sandbox.ok(&["catalog", "list"]).stdout, &["CO;v=0;", "JPL 28099"]);
}

#[test]
fn rates_are_fetched_by_name_and_a_bad_file_is_not_kept() {
    let sandbox = Sandbox::new();
    let [hco, so2] = ["HCO+", "SO2"].map(|name| whole(rotor_text(name, 44_594.0, 3.9, 8)));
    let (ran, asked) = fetch(&sandbox, &["--rates", "HCO+,so2@lowT.dat"], vec![hco, so2]);
    assert_mentions(&ran.succeeded().stdout, &["rates/hco+.dat: 8 levels and 7 lines, with H2"]);
    assert_eq!(asked, ["/here/hco+.dat", "/here/so2@lowT.dat"]);
    assert_mentions(
        &fetch(&sandbox, &["--rates", "hco+"], vec![whole("<html>Moved</html>")]).0.failed(),
        &["not kept"],
    );
    assert_mentions(&fetch(&sandbox, &["--rates", "../hco+"], Vec::new()).0.failed(), &["not the name"]);
    let ran = sandbox.ok(&["excite", "HCO+", "--t-kin-k", "10", "--n-h2-cm3", "1e4", "--column-cm2", "1e12"]);
    assert_mentions(&ran.stdout, &["89188.0000"]);
}

#[test]
fn a_bad_download_never_replaces_a_good_one() {
    let sandbox = Sandbox::new();
    fetch(&sandbox, &[], vec![whole(database())]).0.succeeded();
    for (answer, cause) in [
        ((404, Vec::new(), 0), "404"),
        (whole("<html>Please log in</html>"), "not kept"),
        (whole(&database()[..5000]), "cut short"),
        (whole(TABLE), "not kept: cdms.db.gz is a partition table"),
    ] {
        assert_mentions(&fetch(&sandbox, &[], vec![answer]).0.failed(), &[cause]);
    }
    assert_mentions(
        &fetch(&sandbox, &["28598"], vec![whole(ROWS.replace("599", "598")), whole(TABLE)]).0.failed(),
        &["28598"],
    );
    let kept: Vec<_> = sandbox.path(".cache").read_dir().unwrap().map(|file| file.unwrap().file_name()).collect();
    assert_eq!(kept, ["cdms.db.gz"]);
    assert_eq!(std::fs::read(sandbox.path(".cache/cdms.db.gz")).unwrap(), database());
}

#[test]
fn the_readme_route_works_on_a_database_of_the_official_size() {
    let sandbox = Sandbox::with_example();
    stand_in::write(&sandbox.path("example-catalog.db.gz"), &sandbox.path("official.db"));
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    std::io::copy(&mut BufReader::new(std::fs::File::open(sandbox.path("official.db")).unwrap()), &mut packed).unwrap();
    std::fs::remove_file(sandbox.path("official.db")).unwrap();
    let fetched = fetch(&sandbox, &[], vec![whole(packed.finish().unwrap())]).0.succeeded();
    let counts: Vec<usize> = fetched.stdout.split(' ').filter_map(|word| word.parse().ok()).collect();
    assert!(counts[0] > 1000 && counts[1] > 3_000_000, "{}", fetched.stdout);
    assert_eq!(fetched.stderr.matches("Indexing").count(), 1, "{}", fetched.stderr);

    let ran = sandbox.ok(&["example-spectrum.h5"]);
    assert!(!ran.stderr.contains("Indexing") && ran.stderr.lines().count() < 30, "{}", ran.stderr);
    sandbox.ok(&["example-spectrum.h5", "--catalog", "example-catalog.db.gz", "--out", "small"]);
    // Neither the filler nor a second version of a list changes what is found.
    let [large, small] = ["results", "small"].map(|run| {
        let mut columns = BTreeMap::new();
        for row in sandbox.rows(&format!("{run}/species.csv")).iter().filter(|row| row["status"] == "accepted") {
            *columns.entry(row["species"].clone()).or_insert(0.0) += row["beam_column_cm2"].parse::<f64>().unwrap();
        }
        columns
    });
    assert_eq!(large.len(), small.len(), "{large:?}");
    for (name, column_cm2) in small {
        let ratio = large[if name == "SiO;v=0;" { "SiO;v=0;#1" } else { &name }] / column_cm2;
        assert!((ratio - 1.0).abs() < 0.1, "{name}: {ratio}");
    }
    assert_mentions(&sandbox.ok(&["what", "90976.7"]).stdout, &["1. HCCCN;v=0;", "In the model"]);
    assert_mentions(&sandbox.ok(&["catalog", "lines", "atomic carbon"]).stdout, &["492160.6510", "0.0500  1 - 0"]);

    // The twin that is asked for takes the other's place.
    sandbox.ok(&["refit", "--accept", "HCCCN;v=0;hyp1"]);
    let species = sandbox.read("results-refit/species.csv");
    assert!(species.contains("\"HCCCN;v=0;hyp1\",accepted") && !species.contains("\"HCCCN;v=0;\""));
    sandbox.ok(&["export"]);
    assert_mentions(&sandbox.read("results/export/species.tex"), &["CH$_{3}$CN", "SiO"]);
}
