//! The single dishes that a `TELESCOP` may name.

/// How each one's name starts, once it is cut down to capitals and digits, and its diameter.
const DISHES_M: [(&[&str], f64); 14] = [
    (&["GBT", "NRAOGBT", "EFF"], 100.0),
    (&["TMRT", "TIANMA"], 65.0),
    (&["PARKES", "ATPKS"], 64.0),
    (&["LMT"], 50.0),
    (&["NRO45", "NOBEYAMA45"], 45.0),
    (&["YEBES40", "40M"], 40.0),
    (&["30M", "IRAM30"], 30.0),
    (&["MOPRA", "ATMOPRA"], 22.0),
    (&["OSO20"], 20.0),
    (&["JCMT", "SEST"], 15.0),
    (&["FCRAO", "TRAO", "PMO"], 13.7),
    (&["APEX", "12M", "ARO12", "NRAO12"], 12.0),
    (&["CSO"], 10.4),
    (&["SMT", "HHT", "ASTE"], 10.0),
];

pub fn diameter_m(telescope: &str) -> Option<f64> {
    // CLASS names APEX by its receiver and spectrometer, as in AP-H201-F101.
    let name = telescope.to_uppercase();
    let name =
        if name.starts_with("AP-") { "APEX".into() } else { name.replace(|c: char| !c.is_ascii_alphanumeric(), "") };
    DISHES_M.iter().find(|(starts, _)| starts.iter().any(|start| name.starts_with(start))).map(|dish| dish.1)
}
