//! Which formulas are isotopologues or spellings of one molecule, from their names alone.

use super::formula::Formula;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kin {
    /// Equal for all isotopologues and spellings of one molecule, and different for isomers. It is not for display.
    pub family: String,
    /// One for each rare atom, sorted. The main isotopologue has none.
    pub substitutions: Vec<Isotope>,
    /// The number of equivalent ways to place the rare atoms: 2 for SOO-18, 3 for CH2DOH, and 1 where unsure.
    pub sites: u32,
}

/// D is H with mass 2.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Isotope {
    pub element: String,
    pub mass: u32,
}

/// A name that is no formula, such as `Furan`, is a family of its own.
pub fn kinship(formula: &str) -> Kin {
    let Some(parsed) = Formula::parse(formula) else {
        return Kin { family: formula.to_lowercase(), substitutions: Vec::new(), sites: 1 };
    };
    let rare = parsed.atoms.iter().filter_map(|atom| Some(Isotope { element: atom.element.into(), mass: atom.mass? }));
    let mut substitutions: Vec<Isotope> = rare.collect();
    substitutions.sort();
    let (shape, rotamer) = prefixes(&parsed);
    let (mut skeleton, symmetry) = canonical(&parsed, false);
    if shape.contains(&"c") {
        // A ring can be written from any of its atoms, so only the atoms count.
        let mut elements: Vec<&str> = parsed.atoms.iter().map(|atom| atom.element).collect();
        elements.sort_unstable();
        skeleton = elements.concat();
    }
    let sites = match rotamer {
        Some("oop") => 2,
        Some(_) => 1,
        None if substitutions.is_empty() || !parsed.site.is_empty() => 1,
        None => (symmetry / canonical(&parsed, true).1).round() as u32,
    };
    Kin { family: format!("{}:{skeleton}{}", shape.join("-"), parsed.charge), substitutions, sites }
}

/// Equal for the spellings of one isotopologue, such as `HC3N` and `HCCCN`, or `13CH3OH` and `C-13-H3OH`.
pub fn isotopologue(formula: &str) -> String {
    let Some(parsed) = Formula::parse(formula) else { return formula.to_lowercase() };
    let (shape, rotamer) = prefixes(&parsed);
    format!(
        "{}:{}{}:{}{}",
        shape.join("-"),
        rotamer.unwrap_or_default(),
        parsed.site,
        canonical(&parsed, true).0,
        parsed.charge
    )
}

/// The prefixes that set an isomer or a conformer apart, and the one that only says where a D points.
///
/// Catalogues leave out the prefix of the usual form (linear, trans, anti, normal) at will, so it is dropped.
fn prefixes(formula: &Formula) -> (Vec<&str>, Option<&str>) {
    let mut words: Vec<&str> = formula.prefixes.iter().map(String::as_str).collect();
    let mixed = (0..formula.atoms.len()).any(|atom| {
        formula.hydrogens(atom).any(|h| h.mass.is_some()) && formula.hydrogens(atom).any(|h| h.mass.is_none())
    });
    let points = match words[..] {
        [.., "ip" | "oop" | "cis" | "trans" | "s" | "sym" | "asym"] | [_, "a"] => mixed,
        _ => false,
    };
    let rotamer = if points { words.pop() } else { None };
    // Before a butyl group, t is tertiary.
    let butyl = formula.atoms.iter().filter(|atom| atom.element == "H").count() >= 9;
    words.retain(|&word| !matches!(word, "l" | "trans" | "a" | "anti" | "n") && (word != "t" || butyl));
    (words.into_iter().map(|word| if word == "cis" { "c" } else { word }).collect(), rotamer)
}

/// The tree written out in a way that does not depend on the order of its atoms, and its number of symmetries.
fn canonical(formula: &Formula, isotopes: bool) -> (String, f64) {
    let mut forms: Vec<_> = (0..formula.atoms.len()).map(|root| rooted(formula, root, root, isotopes)).collect();
    forms.sort_by(|a, b| a.0.cmp(&b.0));
    let roots = forms.iter().take_while(|form| form.0 == forms[0].0).count();
    let (form, symmetry) = forms.swap_remove(0);
    (form, symmetry * roots as f64)
}

fn rooted(formula: &Formula, atom: usize, from: usize, isotopes: bool) -> (String, f64) {
    let others = formula.bonds[atom].iter().filter(|&&other| other != from);
    let mut branches: Vec<_> = others.map(|&other| rooted(formula, other, atom, isotopes)).collect();
    branches.sort_by(|a, b| a.0.cmp(&b.0));
    let mut form = formula.atoms[atom].element.to_string();
    form.extend(formula.atoms[atom].mass.filter(|_| isotopes).map(|mass| mass.to_string()));
    let mut symmetry = 1.0;
    for alike in branches.chunk_by(|a, b| a.0 == b.0) {
        for (rank, (branch, within)) in alike.iter().enumerate() {
            form.extend(["(", branch, ")"]);
            symmetry *= within * (rank + 1) as f64;
        }
    }
    (form, symmetry)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// A family a row, the main isotopologue first.
    const FAMILIES: &str = "
        C2H5CN CH3CH2CN CH3C-13-H2CN ip-CH2DCH2CN oop-CH2DCH2CN CH2D(ip)CH2CN CH2DoopCH2CN CH2DCH2CN-a C2H5C-13-N C2H5CN-15 C-13-H3C-13-H2CN
        C2H5NC
        i-C3H7CN (CH3)2C-13-HCN C-13-H3(CH3)CHCN i-C3H7CN-13C2
        n-C3H7CN CH3CH2CH2CN
        HCCCN HC3N DCCCN DC3N-15 HCC-13-C-13-N H13CCCN
        HCCNC
        HNC3 HNCCC-13
        C2H3CN H2C-13-CHCN CH2C-13-HCN C-13-H2CHCN H2CCHCN-15
        HC(O)NH2 NH2CHO HCONH2 HC-13-(O)NH2 cis-HC(O)NHD trans-HC(O)NHD HC(O-18)NH2 HC(O)N-15-H2 DC(O)NH2
        HCOCH2OH CH2OHCHO CH2(OH)CHO CHD(OH)CHO CH2(OD)CHO C-13-H2(OH)CHO
        CH3OCHO HCOOCH3 CH3OC-13-HO HCOOCH2D DCOOCH3
        CH3COOH
        t-HCOOH HCOOH HCOOD DCOOH HC-13-OOH t-HC-13-OOH
        c-HCOOH cis-DCOOH
        C2H5OH CH3CH2OH a-CH3C-13-H2OH a-a-CH2DCH2OH a-s-CH2DCH2OH a-CH3CH2OD a-CH3CHDOH
        CH3OCH3 (CH3)2O C-13-H3OCH3
        CH3COCH3 (CH3)2CO C-13-H3C(O)CH3
        s-C2H5CHO s-Propanal propanal
        g-C2H5CHO g-Propanal
        C2H5OCHO C2H5OOCH HCOOC2H5
        NaCN NaCN,NaNC NaC-13-N
        HNO3 HONO18O H15NO3 DNO3
        c-H2C3O Cyclopropenone Cyclopropenone-1D
        C 12C 13C C-atom C-13-atom
        C+ 12C+ C-13-+
        H 1H 2H D-atom
        O2 O2-X OO-18
        CH3CHO CH3CDO CH2DCHO
        c-C2H4O c-CC-13-H4O c-CD2CH2O
        s-H2C=CHOH
        H2CO D2CO HDCO-18 H213CO
        H2CCO CH2CO HDC2O H2C-13-CO
        NH3 NH2D ND3 N-15-H3 N-15-D3
        H2O HDO H2O-18 D2O
        OH OD HO-18 O-17-H
        c-C3H2 c-CCC-13-H2 c-C-13-C2H2 c-C3HD c-C3H2-13C1D
        l-C3H2 H2CCC l-C-13-CCH2 l-C3D2
        c-C3H
        C3H C3D CCC-13-H 13C-CCH C-13C-CH
        HCN DCN HC-13-N-15
        HNC DNC HN-15-C
        HCO+ DCO-18+
        HOC+ DOC+
        HCO
        HNCO HNCO-18
        HOCN
        HCNO
        CH3CN CH313CN CHD2CN
        CH3NC
        H2CCNH
        CH3C3N
        H2CCCHCN
        N2H+ NN-15-H+ N-15-NH+ N2D+
        N2O NN-15-O N-15-NO
        SO2 SOO-18 S-34-O2 34SO2
        SiC2 SiC-13-C Si-29-C2
        OCS O-18-CS OC-34-S
        H2Cl+ H2Cl-37-+
        C4H C4D CC-13-CCH
        C4H- C4D-
        aGg-(CH2OH)2 aGg'-(CH2OH)2 aGg'-glycol
        gGg-(CH2OH)2
        E-HNCHCN
        Z-HNCHCN
        (Z)-HC2CHCHCN Z-HC2CHCHCN
        HC13N
        Propene CH3CHCH2 CH2CHCH3
        Furan";

    #[test]
    fn families_hold_their_spellings_and_no_isomer() {
        let mut seen = std::collections::HashMap::new();
        for row in FAMILIES.trim().lines() {
            let names: Vec<&str> = row.split_whitespace().collect();
            let main = kinship(names[0]);
            assert_eq!(main.substitutions, [], "{}", names[0]);
            assert_eq!(seen.insert(main.family.clone(), names[0]), None, "{}", names[0]);
            for name in names {
                assert_eq!(kinship(name).family, main.family, "{name}");
            }
        }
    }

    #[test]
    fn rare_atoms_and_their_sites_are_counted() {
        for (name, masses, sites) in [
            ("SOO-18", &[18][..], 2),
            ("S-34-O2", &[34], 1),
            ("SiC-13-C", &[13], 2),
            ("CH2DOH", &[2], 3),
            ("CHD2CN", &[2, 2], 3),
            ("D2C-13-O", &[13, 2, 2], 1),
            ("HDO", &[2], 2),
            ("NH2D", &[2], 3),
            ("C-13-H3OCH3", &[13], 2),
            ("a-CH3CHDOH", &[2], 2),
            ("ip-CH2DCH2CN", &[2], 1),
            ("oop-CH2DCH2CN", &[2], 2),
            ("cis-HC(O)NHD", &[2], 1),
            ("CH3Cl-35", &[], 1),
            ("HC15N", &[15], 1),
            ("c-C3H2-13C2D", &[13, 2], 1),
            ("12C", &[], 1),
        ] {
            let kin = kinship(name);
            let found: Vec<u32> = kin.substitutions.iter().map(|isotope| isotope.mass).collect();
            assert_eq!((&found[..], kin.sites), (masses, sites), "{name}");
        }
    }

    #[test]
    fn isotopologues_differ_by_the_place_of_the_rare_atom() {
        assert_eq!(isotopologue("HC13CCN"), isotopologue("HCC-13-CN"));
        assert_eq!(isotopologue("C-13-H2CHCN"), isotopologue("H2C-13-CHCN"));
        assert_ne!(isotopologue("HC-13-CCN"), isotopologue("HCC-13-CN"));
        assert_eq!(isotopologue("CH2DipCH2CN"), isotopologue("CH2DCH2CN-s"));
        assert_ne!(isotopologue("CH2DipCH2CN"), isotopologue("CH2DoopCH2CN"));
        assert_ne!(isotopologue("c-C3H2-13C1D"), isotopologue("c-C3H2-13C2D"));
        assert_ne!(isotopologue("13C-CCH"), isotopologue("C-13C-CH"));
        assert_ne!(isotopologue("a-a-CH2DCH2OH"), isotopologue("a-s-CH2DCH2OH"));
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn any_name_has_a_family(name in "([CHNOSD()+-]|Si|1|2|3|13|18|c-|é){0,14}") {
            prop_assert!(kinship(&name).sites >= 1);
        }
    }
}
