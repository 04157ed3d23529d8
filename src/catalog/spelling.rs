//! The names of molecules that are not plain formulas: chemical names, and the catalogues' own habits.

use regex::Regex;
use std::sync::LazyLock;

/// A chemical name, and the formulas that it covers, the usual conformer first.
const CHEMICAL_NAMES: &str = "\
acetaldehyde=CH3CHO;acetamide=CH3CONH2;acetic acid=CH3COOH;acetone=CH3COCH3;acetonitrile=CH3CN;acrolein=C2H3CHO;\
acrylonitrile=C2H3CN;aminoacetonitrile=H2NCH2CN;ammonia=NH3;atomic carbon=C;atomic hydrogen=H;atomic oxygen=O;\
benzonitrile=c-C6H5CN;carbon=C;carbon monosulfide=CS;carbon monoxide=CO;carbonyl sulfide=OCS;cyanamide=NH2CN;\
cyanoacetylene=HC3N;cyanodiacetylene=HC5N;cyclopropenone=c-H2C3O;cyclopropenylidene=c-C3H2;diazenylium=N2H+;\
dimethyl ether=CH3OCH3;ethanal=CH3CHO;ethanol=C2H5OH;ethanolamine=NH2CH2CH2OH;ethenone=H2CCO;ethyl cyanide=C2H5CN;\
ethyl formate=C2H5OCHO;ethylamine=C2H5NH2;ethylene glycol=aGg-(CH2OH)2 gGg-(CH2OH)2;ethylene oxide=c-C2H4O;\
ethynyl=CCH;formaldehyde=H2CO;formamide=NH2CHO;formic acid=HCOOH;formylium=HCO+;glycine=H2NCH2COOH;\
glycol=aGg-(CH2OH)2 gGg-(CH2OH)2;glycolaldehyde=HCOCH2OH;hydrogen cyanide=HCN;hydrogen isocyanide=HNC;\
hydrogen peroxide=H2O2;hydrogen sulfide=H2S;hydroxyl=OH;ionised carbon=C+;ionized carbon=C+;isocyanic acid=HNCO;\
ketene=H2CCO;methanethiol=CH3SH;methanimine=CH2NH;methanol=CH3OH;methoxy=CH3O;methoxymethanol=CH3OCH2OH;\
methyl acetylene=CH3CCH;methyl chloride=CH3Cl;methyl cyanide=CH3CN;methyl formate=CH3OCHO;methyl isocyanate=CH3NCO;\
methyl isocyanide=CH3NC;methyl mercaptan=CH3SH;methylamine=CH3NH2;nitric acid=HNO3;nitric oxide=NO;nitrous oxide=N2O;\
propadienone=H2CCCO;propanal=s-C2H5CHO g-C2H5CHO C2H5CHO;propenal=C2H3CHO;propene=CH3CHCH2;propionitrile=C2H5CN;\
propylene=CH3CHCH2;propynal=HCCCHO;propyne=CH3CCH;silicon monosulfide=SiS;silicon monoxide=SiO;sulfur dioxide=SO2;\
sulfur monoxide=SO;thioformaldehyde=H2CS;urea=NH2CONH2;vinyl alcohol=s-H2CCHOH a-H2CCHOH;vinyl cyanide=C2H3CN;\
water=H2O;[CI]=C;[CII]=C+;[NII]=N+;[OI]=O;CI=C;CII=C+";

/// A pattern in a formula, and what the parser reads in its place.
const HABITS: [(&str, &str); 12] = [
    (r"-atom$|=", ""),
    (r"i-C3H7", "(CH3)2CH"),
    (r"[′’]", "'"),
    // Ethylene glycol has no conformers that differ only by this prime.
    (r"^([ag]Gg)'-", "$1-"),
    // Where a D points.
    (r"^(.*D)\(?(ip|oop)\)?(.*)$", "$2-$1$3"),
    (r"^(CH2DCH2CN)-s$", "ip-$1"),
    (r"^(CH2DCH2CN)-a$", "oop-$1"),
    // The metal sits beside the CN bond, so both orders name one molecule.
    (r"^(Na|K)(CN,(Na|K))?NC$", "${1}CN"),
    // A formate written from its alkyl end.
    (r"OOCH$", "OCHO"),
    (r"^([HD])(15N|N-15-|N)O3$", "${1}O${2}O2"),
    (r"^K(4[01])$", "K-$1"),
    (r"^O2-X$", "O2"),
];

pub fn chemical_names() -> impl Iterator<Item = (&'static str, &'static str)> {
    CHEMICAL_NAMES.split(';').filter_map(|pair| pair.split_once('='))
}

/// The formulas of a chemical name, with blanks between them.
pub fn formulas_of(name: &str) -> Option<&'static str> {
    static SQUEEZED: LazyLock<Vec<(String, &str)>> =
        LazyLock::new(|| chemical_names().map(|(name, formulas)| (squeeze(name), formulas)).collect());
    let name = squeeze(name);
    SQUEEZED.iter().find(|(known, _)| *known == name).map(|(_, formulas)| *formulas)
}

/// A name with its letter case, blanks and dashes taken out.
pub fn squeeze(name: &str) -> String {
    name.to_lowercase().replace([' ', '-', '_'], "").replace("sulph", "sulf")
}

/// A name as a formula that the parser can read, and the mark that numbers its rare atoms, if it ends in one.
///
/// `Cyclopropenone-13C1` gives `c-H2C3O` and `13C1`.
pub fn plain(name: &str) -> (String, String) {
    static SITE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(.*[A-Za-z][0-9]*)-(13C[0-9]D?|[0-9]D|D[0-9])$"));
    static PREFIXED: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([A-Za-z'′’]{1,5})[- ]([A-Za-z ]{4,})$"));
    static RULES: LazyLock<[(Regex, &str); HABITS.len()]> =
        LazyLock::new(|| HABITS.map(|(old, new)| (pattern(old), new)));
    let name = name.trim();
    let (name, site) = SITE.captures(name).map_or((name, ""), |found| found.extract().1.into());
    let usual = |name: &str| formulas_of(name).filter(|_| name.contains(char::is_lowercase))?.split(' ').next();
    let conformer = || {
        let [prefix, name] = PREFIXED.captures(name)?.extract().1;
        Some(format!("{prefix}-{}", usual(name)?.rsplit('-').next()?))
    };
    let formula = usual(name).map(String::from).or_else(conformer).unwrap_or_else(|| name.into());
    (RULES.iter().fold(formula, |formula, (old, new)| old.replace_all(&formula, *new).into()), site.into())
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}
