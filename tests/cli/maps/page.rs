//! The cube's report, in a browser.

use super::{MAP, simulated, values};
use crate::common::assert_mentions;
use crate::outputs::browser::Browser;

#[test]
fn a_click_pins_a_pixel_in_every_map_and_shows_its_spectrum_values_and_flags() {
    let (sandbox, sky) = simulated(11, |_, _| ());
    sky.write(&sandbox.path("cube.fits"), &["OBJECT  = '</script><b>core'"], |_, _| ());
    sandbox.ok(&MAP);
    let mut page = Browser::open(&sandbox, "results/report.html");
    assert_eq!(page.texts("h1"), ["Maps of </script><b>core"]);

    // Two molecules stand side by side in 1280 pixels.
    let edges: Vec<[f64; 3]> = page.value(
        "(document.body.style.width = '1232px', $$('.side').map((at) => at.getBoundingClientRect()).map((at) => [at.top, at.left, at.right]))",
    );
    assert!(edges[0][0] == edges[1][0] && edges[0][2] <= edges[1][1] && edges[1][2] - edges[0][1] <= 1280.0);
    let mut shown: Vec<String> = page.value("$$('.side select').map((at) => at.selectedOptions[0].text)");
    shown.sort();
    assert_eq!(shown, ["CH₃CCH", "CH₃CN"]);

    let [column, velocity] =
        ["beam_column_cm2", "v_lsr_kms"].map(|name| format!("[data-folder=CH3CN] [data-name={name}]"));
    assert_mentions(&page.texts(&format!("{column} .axes text")).join(" "), &["ΔRA (″)", "ΔDec (″)"]);
    assert_eq!(page.texts(&format!("{column} .marks text")), ["0.2″", "N"]);
    // The beam is 0.5″, and the map 11 pixels of 0.108″.
    let widths: Vec<f64> =
        page.value(&format!("$$('{column} :is(.sky, .beam)').map((at) => at.getBoundingClientRect().width)"));
    assert!((widths[1] / widths[0] - 0.5 / 1.188).abs() < 0.02, "{widths:?}");
    assert!(page.texts(&format!("{column} .tick")).len() >= 2);
    assert_mentions(&page.texts(&format!("{column} .words"))[0], &["logarithmic", "clipped"]);

    page.drag(&format!("{column} .sky"), 0.41, 0.41);
    // CRPIX is [2, 3] from 0, at 83.8° and −5.4°.
    assert_mentions(&page.texts("#place")[0], &["[4, 5]", "RA 05h35m11.986s", "Dec −05°23′59.78″"]);
    let pins: Vec<String> = page.value("$$('.pin').map((at) => at.getAttribute('transform'))");
    assert!(pins.len() >= 8 && pins.iter().all(|pin| *pin == pins[0]));
    let text = page.texts(&format!("{velocity} output")).remove(0);
    let shown_kms: f32 = text.split(" ± ").next().unwrap().parse().unwrap();
    assert!((shown_kms - values(&sandbox, "results/maps/CH3CN/v_lsr_kms.fits")[5 * 11 + 4]).abs() < 0.01, "{text}");
    let drawn: Vec<Vec<f32>> = page.value("plot.data");
    for (series, file) in [(1, "cube.fits"), (2, "results/cube.model.fits")] {
        let stored = &values(&sandbox, file)[(5 * 11 + 4) * 1000..][..1000];
        assert!(drawn[series].iter().zip(stored).all(|(drawn, stored)| (drawn - stored).abs() < 0.1), "{file}");
    }
    let drop = drawn[1][0] - drawn[2][0] - drawn[3][0];
    assert!((0..1000).all(|at| (drawn[1][at] - drawn[2][at] - drawn[3][at] - drop).abs() < 1e-3));

    // A link restores the pin and the molecules.
    follow_link(&mut page, "x=0&y=0&left=&right=CH3CN");
    assert_mentions(&page.texts("#right .flags")[0], &["not detected"]);
    assert!(page.texts(&format!("{column} output"))[0].starts_with("< "));
    assert_mentions(&page.texts("#left figcaption").join(" "), &["Noise"]);
    assert_eq!(page.texts("#values tbody tr").len(), 2);
    assert!(page.events("Runtime.exceptionThrown").is_empty() && page.events("Log.entryAdded").is_empty());
}

fn follow_link(page: &mut Browser, view: &str) {
    page.value::<bool>(&format!("(location.hash = '{view}', dispatchEvent(new HashChangeEvent('hashchange')))"));
}

#[test]
fn a_large_cubes_spectra_are_thinned_and_the_page_says_so() {
    let (sandbox, _) = simulated(27, |_, _| ());
    sandbox.ok(&[&MAP[..], &["--pixel", "13,13"]].concat());
    assert!(sandbox.read("results/report.html").len() < 2 << 20);
    let mut page = Browser::open(&sandbox, "results/report.html");
    assert_mentions(&page.texts("#thinning")[0], &["one pixel in 2"]);
    assert!(!page.texts("#spectrum-note")[0].contains("nearest"));
    page.drag("#left .sky", 0.06, 0.06);
    assert_mentions(&page.texts("#pixel")[0], &["Pixel [1, 13]", "spectrum of [0, 12], the nearest"]);
}
