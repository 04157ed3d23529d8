//! Working in the report: its address, its filters, its marks and its keys.

use super::browser::Browser;
use super::made_up;
use super::report::plotted;
use crate::common::{Ran, Sandbox, assert_mentions};
use spectuner_mpi::identify::findings::{Carrier, Feature};

fn opened(address: &str) -> (Sandbox, Browser) {
    let sandbox = Sandbox::new();
    spectuner_mpi::report::write(sandbox.dir(), &made_up::awkward()).unwrap();
    let browser = Browser::open(&sandbox, &format!("report.html{address}"));
    (sandbox, browser)
}

fn text(browser: &mut Browser, css: &str) -> String {
    browser.texts(css).join("|")
}

/// Where a frequency is in the plot, as a share of its width, if the view is within one window.
fn share_of(browser: &mut Browser, freq_mhz: f64) -> f64 {
    let [low, high] = plotted(browser).0;
    (freq_mhz - low) / (high - low)
}

#[test]
fn a_link_a_reload_and_back_restore_the_view() {
    let link = "#range=90000,90100&highlight=CH3OH%3Bv%3D0%3B&tab=lines&filter=13CH3OH&molecule=SiO%3Bv%3D0%3B";
    let (_sandbox, mut browser) = opened(link);
    assert_eq!(browser.value::<String>("document.title"), "Orion KL, 89.95–234.84 GHz");
    let view = |browser: &mut Browser| {
        let rest = "[$('#highlight').value, $('[aria-pressed=true]').id, $('#filter').value, $('dialog[open] h2')?.textContent]";
        (plotted(browser).0, browser.value::<String>(&format!("{rest}.join(' ')")))
    };
    let linked = view(&mut browser);
    assert_eq!(linked, ([90_000.0, 90_100.0], "CH3OH;v=0; tab-lines 13CH3OH SiO".into()));

    browser.key("Escape");
    browser.click("#zoom-in");
    browser.type_into("#filter", "glycine");
    browser.click("#tab-species");
    let changed = view(&mut browser);
    assert_eq!(changed, ([90_033.3, 90_066.7], "CH3OH;v=0; tab-species glycine ".into()));
    browser.reload();
    assert_eq!(view(&mut browser), changed);
    browser.back();
    assert_eq!(view(&mut browser).1, "CH3OH;v=0; tab-lines glycine ");
    (0..3).for_each(|_| browser.back());
    assert_eq!(view(&mut browser), linked);

    browser.value::<i32>("new Promise((done) => (onhashchange = () => done(0), location.hash = 'range=x,1e999&tab=%&sort=99&molecule=no&line=7'))");
    assert_eq!(plotted(&mut browser).0, [89_949.8, 234_839.8]);
    browser.assert_no_errors();
}

#[test]
fn a_view_is_saved_as_a_picture_and_printed_whole() {
    let (sandbox, mut results) = (Sandbox::new(), made_up::awkward());
    let more = (0..500).map(|at| Feature {
        freq_mhz: 234_601.0 + 0.4 * f64::from(at),
        peak_k: 0.1,
        snr: 777.0,
        ..Feature::default()
    });
    results.findings.lines.extend(more);
    spectuner_mpi::report::write(sandbox.dir(), &results).unwrap();
    let mut browser = Browser::open(&sandbox, "report.html#range=90000,90100&tab=unidentified");
    browser.download("#save", sandbox.dir());
    let picture = std::fs::read(sandbox.path("Orion-KL-89.95-234.84-GHz-90000.0-to-90100.0-MHz.png")).unwrap();
    assert!(picture.starts_with(b"\x89PNG") && picture.len() > 20_000, "{} bytes", picture.len());

    let printed = |browser: &mut Browser| {
        sandbox.write("page.pdf", browser.print_to_pdf());
        Ran::of(sandbox.program("pdftotext").args(["-layout", "page.pdf", "-"])).succeeded().stdout
    };
    assert_eq!(printed(&mut browser).matches(" 777").count(), 500);
    browser.click("#tab-species");
    assert_mentions(&printed(&mut browser), &["Size", "Score", "Continuum"]);
    browser.assert_no_errors();
}

#[test]
fn a_click_on_an_unidentified_line_ranks_its_carriers_as_what_does() {
    let (sandbox, mut browser) = opened("#range=90000,90100");
    let share = share_of(&mut browser, 90_042.0);
    browser.drag("#main-plot .u-over", share, share);
    assert_eq!(text(&mut browser, "#line-name"), "Unidentified");
    assert_eq!(text(&mut browser, "tr[aria-current] td:nth-child(2)"), "90060.00");
    let first = text(&mut browser, "#carriers tbody tr:first-child td");
    assert_mentions(&first, &["HCCCN, v7=1|1 – 0|90060.000|", "|4|0|", "possible"]);
    // The mark is the only yellow on the plot.
    let yellow = "createImageBitmap($('#residual-plot canvas')).then((image) => {
        const copy = new OffscreenCanvas(image.width, image.height).getContext('2d');
        copy.drawImage(image, 0, 0);
        const { data } = copy.getImageData(0, 0, image.width, image.height);
        return data.filter((red, at) => at % 4 === 0 && red === 255 && data[at + 2] === 168).length;
    })";
    assert!(browser.value::<usize>(yellow) > 500);

    spectuner_mpi::store::write(&sandbox.path("results"), &made_up::awkward()).unwrap();
    let score = first.rsplit('|').nth(1).unwrap();
    assert_mentions(&sandbox.ok(&["what", "90041.98"]).stdout, &["1. HCCCN;v7=1;", &format!("Score {score}.")]);

    browser.click("#sheet tbody tr:nth-child(2) td");
    assert_mentions(&text(&mut browser, "#line-advice"), &["No species that the run searched for has a line"]);
    browser.click("#unmark");
    assert_eq!(browser.value::<usize>(yellow), 0);
    browser.assert_no_errors();
}

#[test]
fn filters_take_names_and_say_where_they_are() {
    let (_sandbox, mut browser) = opened("#tab=species");
    for (typed, found) in [
        ("glycine", "H2NCH2COOH"),
        ("Methanol", "CH3OH"),
        ("ch3oh", "CH3OH"),
        ("C-13-H3OH", "13CH3OH"),
        ("¹³CH₃OH", "13CH3OH"),
        ("CH3OH;v=0;, glycine", "CH3OH|H2NCH2COOH"),
        ("NH2CH2COOH", "H2NCH2COOH"),
        ("glyc", "H2NCH2COOH"),
    ] {
        browser.type_into("#filter", typed);
        assert_eq!(text(&mut browser, "#sheet td button"), found, "{typed}");
    }
    browser.type_into("#filter", "benzene");
    assert_mentions(&text(&mut browser, "#notice"), &["Nothing in this run matches “benzene”"]);
    for typed in ["HC3N", "HC3N v7=1"] {
        browser.type_into("#filter", typed);
        assert_mentions(&text(&mut browser, "#notice"), &["Nothing in Components matches", "Candidates (1)"]);
    }
    browser.click("#notice button");
    assert_eq!(text(&mut browser, "#sheet td button"), "HCCCN, v7=1");
    browser.assert_no_errors();
}

#[test]
fn go_to_and_the_readout_give_true_frequencies() {
    let (_sandbox, mut browser) = opened("");
    browser.hover("#main-plot .u-over", (560.0 + 1.6) / 803.2);
    assert_eq!(text(&mut browser, "#readout"), "Between two windows: there is no data here.");
    browser.hover("#main-plot .u-over", 0.25);
    let before = text(&mut browser, "#readout");
    assert!(before.starts_with("9015"), "{before}");
    browser.key("+");
    assert!(text(&mut browser, "#readout").starts_with("9028"), "it follows the view while the mouse is still");
    browser.hover("h1", 0.5);
    assert!(text(&mut browser, "#readout").starts_with("Drag to zoom"));

    let go_to = |browser: &mut Browser, typed: &str| {
        browser.type_into("#goto", typed);
        browser.key("Enter");
        let [low, high] = plotted(browser).0;
        (0.5 * (low + high), text(browser, "#goto-message"))
    };
    for typed in ["234 750", "234,750", "234.75 GHz", "234,75", "234,750.0", "2.3475e5"] {
        browser.click("#zoom-all");
        assert_mentions(&go_to(&mut browser, typed).1, &["observed frequency 234750.00 MHz (rest: 234796.99 MHz)"]);
    }
    assert_mentions(&go_to(&mut browser, "150000").1, &["No window covers the observed frequency 150000"]);
    assert_mentions(&go_to(&mut browser, "90200 x").1, &["is no frequency"]);
    browser.value::<String>("$('#goto-frame').value = 'rest'");
    let (centre_mhz, message) = go_to(&mut browser, "90 200");
    assert!((centre_mhz - 90_181.95).abs() < 0.1 && message.contains("rest frequency 90200.00"), "{message}");
    browser.click("#zoom-out");
    assert_eq!(text(&mut browser, "#goto-message"), "");
    browser.assert_no_errors();
}

#[test]
fn a_bad_fit_looks_bad_and_its_marks_are_explained() {
    let (_sandbox, mut browser) = opened("#tab=species");
    assert_eq!(text(&mut browser, "#sheet abbr.grave"), "B(T)|A|P");
    assert_mentions(&text(&mut browser, "#flags"), &["the temperature is on a bound", "optically thick", "a poor fit"]);
    browser.click("#sheet td button");
    assert_eq!(text(&mut browser, "#molecule-warnings"), "");
    assert_mentions(&text(&mut browser, "#molecule-fit"), &[">350", "the temperature is on a bound"]);
    browser.click("#next");
    assert_mentions(&text(&mut browser, "#molecule-warnings"), &["optically thick, so none measures the column"]);
    assert_mentions(&text(&mut browser, "#diagram-keys"), &["a lower limit, which does not test the fit (5)"]);
    browser.click("#next");
    assert_eq!(browser.texts("#gallery .mark"), ["outshone"; 5]);
    assert_mentions(&text(&mut browser, "#gallery-keys"), &["over three times as bright"]);
    assert_mentions(&text(&mut browser, "#molecule-warnings"), &["5 of its 5 strongest"]);
    browser.assert_no_errors();
}

#[test]
fn components_stay_under_their_molecule_and_tables_work_by_keyboard() {
    let (_sandbox, mut browser) = opened("#tab=species&sort=4");
    let names = text(&mut browser, "#sheet td:nth-child(-n+2)");
    assert_eq!(names, "13CH3OH||H2NCH2COOH||CH3OH|1||2");
    browser.value::<()>("$('#sheet th:last-child button').focus()");
    ["Tab", "ArrowDown", "Enter"].into_iter().for_each(|key| browser.key(key));
    assert_eq!(text(&mut browser, "dialog[open] h2"), "H2NCH2COOH");
    ["Escape", "End", "Enter"].into_iter().for_each(|key| browser.key(key));
    assert_eq!(text(&mut browser, "dialog[open] h2"), "CH3OH");
    browser.key("Escape");

    browser.click("#tab-unidentified");
    browser.value::<()>("$('#sheet th:last-child button').focus()");
    ["Tab", "End", "ArrowUp", "Enter"].into_iter().for_each(|key| browser.key(key));
    assert_mentions(&text(&mut browser, "#line-facts"), &["90190.00 MHz at rest"]);
    browser.assert_no_errors();
}

#[test]
fn labels_stand_on_their_peaks_and_below_their_troughs() {
    let (_sandbox, mut browser) = opened("#range=90230,90330");
    // Each label as it is drawn: its text, its place as a share of the plot's width, and its height in pixels.
    let drawn: Vec<(String, f64, f64)> = browser.value(
        "new Promise((done) => {
            const [labels, over, { fillText }] = [[], $('#main-plot .u-over'), CanvasRenderingContext2D.prototype];
            CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
                const { e, f } = this.getTransform();
                if (/^(U|.*OH)$/.test(text)) labels.push([text, (e - over.offsetLeft) / over.clientWidth, f]);
                fillText.call(this, text, ...rest);
            };
            dispatchEvent(new Event('resize'));
            setTimeout(() => done(labels.slice(-4)));
        })",
    );
    let expected = [("U", 90_290.0), ("CH₃OH", 90_300.0), ("¹³CH₃OH", 90_320.0), ("H₂NCH₂COOH", 90_340.0)];
    for ((label, share, _), (name, rest_mhz)) in drawn.iter().zip(expected) {
        let observed_mhz = spectuner_mpi::physics::shifted_mhz(rest_mhz, made_up::V_LSR_KMS);
        assert!(label == name && (90_230.0 + 100.0 * share - observed_mhz).abs() < 0.15, "{drawn:?}");
    }
    assert!(drawn.len() == 4 && drawn[1..].iter().all(|peak| drawn[0].2 > peak.2 + 50.0), "{drawn:?}");
    assert_mentions(&plotted(&mut browser).1, &["U (absorption)"]);
}

#[test]
fn a_trough_far_from_the_sources_velocity_is_on_the_line_of_sight() {
    let (sandbox, mut results) = (Sandbox::new(), made_up::awkward());
    let trough = results.findings.lines.iter_mut().find(|line| line.peak_k < 0.0).unwrap();
    trough.carrier = Some(Carrier { entry: 0, line: 3, share: 1.0, opacity: 0.1, score: 1.0 });
    spectuner_mpi::report::write(sandbox.dir(), &results).unwrap();
    let mut browser = Browser::open(&sandbox, "report.html#tab=lines&filter=line of sight");
    assert_eq!(text(&mut browser, "#sheet td button"), "CH3OH (line of sight)");
}
