//! Names and numbers as a journal prints them.
//!
//! Sub- and superscripts are Unicode characters, so that one plain string serves a terminal, a canvas and a figure.
//! The page and the LaTeX tables turn them into their own markup.

use regex::{Captures, Regex};
use serde::Serialize;
use std::sync::LazyLock;

/// Plain characters, and the same raised.
pub const RAISED: [&str; 2] = ["0123456789+-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻"];
/// Plain characters, and the same lowered.
pub const LOWERED: [&str; 2] = ["0123456789teuxp", "₀₁₂₃₄₅₆₇₈₉ₜₑᵤₓₚ"];

/// The character of `to` that stands where this one does in `from`.
pub fn counterpart(character: char, from: &str, to: &str) -> Option<char> {
    from.chars().zip(to.chars()).find(|pair| pair.0 == character).map(|pair| pair.1)
}

fn shifted(text: &str, [plain, script]: [&str; 2]) -> String {
    text.chars().map(|character| counterpart(character, plain, script).unwrap_or(character)).collect()
}

/// `C-13-H3OH` becomes `¹³CH₃OH`.
pub fn formula(text: &str) -> String {
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"([A-Z][a-z]?|\))(?:-([0-9]{1,3})\b(?:-\B$|-)?)?([0-9]*)").expect("the pattern is valid")
    });
    let (body, charge) = match text.strip_suffix(['+', '-']) {
        Some(body) => (body, shifted(&text[body.len()..], RAISED)),
        None => (text, String::new()),
    };
    let part = |found: &Captures| {
        let mass = found.get(2).map_or("", |mass| mass.as_str());
        shifted(mass, RAISED) + &found[1] + &shifted(&found[3], LOWERED)
    };
    PART.replace_all(body, part).into_owned() + &charge
}

/// An entry's name: `CH3OH;v12=1;` becomes `CH₃OH, v₁₂=1`. The ground state goes without saying.
pub fn species(name: &str) -> String {
    static MODE: LazyLock<Regex> = LazyLock::new(|| Regex::new("v([0-9t]+)").expect("the pattern is valid"));
    let Some((head, rest)) = name.split_once(';') else { return name.into() };
    let (state, suffix) = rest.split_once(';').unwrap_or((rest, ""));
    let mut text = formula(head);
    if !["", "v=0"].contains(&state) {
        text += ", ";
        text += &MODE.replace_all(state, |found: &Captures| format!("v{}", shifted(&found[1], LOWERED)));
    }
    if !suffix.is_empty() {
        text += &format!(" ({suffix})");
    }
    text
}

/// A transition's quantum numbers, with a dash between the two states.
pub fn transition(label: &str) -> String {
    label.replace(" - ", " – ")
}

/// With a real minus sign, and none on a zero.
pub fn fixed(value: f64, decimals: usize) -> String {
    let digits = format!("{:.decimals$}", value.abs());
    if value < 0.0 && digits.bytes().any(|digit| digit > b'0') { format!("−{digits}") } else { digits }
}

/// The power of ten of the first digit.
fn magnitude(value: f64) -> i32 {
    if value.is_normal() { value.abs().log10().floor() as i32 } else { 0 }
}

/// To about so many significant digits, but with no power of ten.
pub fn significant(value: f64, digits: i32) -> String {
    fixed(value, (digits - 1 - magnitude(value)).clamp(0, 6) as usize)
}

/// A number, rounded as far as its interval warrants.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Measure {
    pub exact: f64,
    pub digits: String,
    /// How far the interval reaches up and down.
    pub errors: Option<[String; 2]>,
    /// `×10¹⁵`, or nothing.
    pub power: String,
}

/// An interval is printed as a range if its ends differ by more than the first factor, or its sides by the second.
const WIDE: f64 = 16.0;
const LOPSIDED: f64 = 5.0;

/// The power of ten that a value is printed with, if any, and that as text.
fn power_of(value: f64) -> (Option<i32>, String) {
    // A value that rounds up to ten belongs to the next power.
    let exponent = Some(magnitude(value * 1.005)).filter(|exponent| !(-3..4).contains(exponent));
    (exponent, exponent.map_or(String::new(), |power| format!("×10{}", shifted(&power.to_string(), RAISED))))
}

/// With no more digits than so many, before the point too.
pub fn rough(value: f64, digits: i32) -> String {
    let step = 10f64.powi(magnitude(value) + 1 - digits);
    significant((value / step).round() * step, digits)
}

impl Measure {
    pub fn new(exact: f64, interval: Option<[f64; 2]>) -> Self {
        let (exponent, power) = power_of(exact);
        let unit = 10f64.powi(exponent.unwrap_or(0));
        let reach = interval.map(|[low, high]| [high - exact, exact - low].map(|error| error.max(0.0) / unit));
        let Some(reach) = reach.filter(|reach| reach.iter().all(|error| error.is_finite()) && *reach != [0.0; 2])
        else {
            let digits = if exponent.is_some() { fixed(exact / unit, 1) } else { significant(exact, 3) };
            return Self { exact, digits, errors: None, power };
        };
        // Two digits of an error that starts with 1 or 2, else one. The side on a bound has no error to speak of.
        let [small, large] = [reach[0].min(reach[1]), reach[0].max(reach[1])];
        let error = if small > 0.0 { small.max(0.03 * large) } else { large };
        // A wide interval must not seem to reach down to zero.
        let low = exact / unit - reach[1];
        let error = if low > 0.0 { error.min(3.0 * low).max(0.1 * error).max(0.03 * large) } else { error };
        let decimals = (-magnitude(error / 3.0)).clamp(0, 6) as usize;
        Self { exact, digits: fixed(exact / unit, decimals), errors: Some(reach.map(|e| fixed(e, decimals))), power }
    }

    /// For a quantity that is above zero. Where a value and two errors would mislead, it gives the interval alone.
    pub fn positive(exact: f64, interval: Option<[f64; 2]>) -> Self {
        let is_wide = |&[low, high]: &[f64; 2]| {
            let [up, down] = [high - exact, exact - low];
            high > WIDE * low || (high > 1.3 * low && up.max(down) > LOPSIDED * up.min(down))
        };
        let Some([low, high]) = interval.filter(is_wide) else { return Self::new(exact, interval) };
        let (exponent, power) = power_of(if high < 1e4 { low } else { low.max(0.01 * high) });
        let scaled =
            |value: f64, exponent: Option<i32>, digits| rough(value / 10f64.powi(exponent.unwrap_or(0)), digits);
        let (digits, power) = match (low > 0.0, high.is_finite()) {
            (true, true) if high > 1000.0 * low => {
                let alone = |end: f64| scaled(end, power_of(end).0, 1) + &power_of(end).1;
                (format!("{}–{}", alone(low), alone(high)), String::new())
            }
            (true, true) => {
                let range = format!("{}–{}", scaled(low, exponent, 2), scaled(high, exponent, 2));
                (if exponent.is_some() { format!("({range})") } else { range }, power)
            }
            (true, false) => return Self::limit('>', low),
            (false, _) => return Self::limit('<', high),
        };
        Self { exact, digits, errors: None, power }
    }

    /// `sign` is `<` or `>`.
    pub fn limit(sign: char, exact: f64) -> Self {
        let bare = Self::new(exact, None);
        let digits = if bare.power.is_empty() { rough(exact, 2) } else { bare.digits };
        Self { digits: format!("{sign}{digits}"), ..bare }
    }

    /// On one line, for a figure or a terminal.
    pub fn plain(&self) -> String {
        match &self.errors {
            None => format!("{}{}", self.digits, self.power),
            Some([up, down]) => {
                let errors = if up == down { format!("± {up}") } else { format!("+{up} −{down}") };
                let [open, close] = if self.power.is_empty() { ["", ""] } else { ["(", ")"] };
                format!("{open}{} {errors}{close}{}", self.digits, self.power)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_in_a_journal() {
        for (name, printed) in [
            ("C-13-H3OH;v=0;", "¹³CH₃OH"),
            ("CH3OH;v12=1;", "CH₃OH, v₁₂=1"),
            ("CH3CHO;vt=0,1,2;", "CH₃CHO, vₜ=0,1,2"),
            ("C-13-O-18;v=0;", "¹³C¹⁸O"),
            ("H2Cl-37-+;v=0;", "H₂³⁷Cl⁺"),
            ("HCO-18+;v=0;", "HC¹⁸O⁺"),
            ("C6H-;v=0;", "C₆H⁻"),
            ("HC-13-(O)NH2;v=0;", "H¹³C(O)NH₂"),
            ("HC(O-18)NH2;v=0;", "HC(¹⁸O)NH₂"),
            ("aGg-(CH2OH)2;v=0;", "aGg-(CH₂OH)₂"),
            ("Ga-n-C3H7OH;v=0;", "Ga-n-C₃H₇OH"),
            ("HCCCN;v6=v7=1;hyp1", "HCCCN, v₆=v₇=1 (hyp1)"),
            ("H41α", "H41α"),
        ] {
            assert_eq!(species(name), printed);
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded(500))]
        #[test]
        fn rounding_loses_little_beside_the_error(power in -8.0..22.0f64, down in -4.0..-0.01f64, up in -4.0..1.0f64) {
            let value = 10f64.powf(power);
            let errors = [up, down].map(|share| value * 10f64.powf(share));
            let measure = Measure::new(value, Some([value - errors[1], value + errors[0]]));
            let exponent: String = measure.power.chars().filter_map(|c| counterpart(c, RAISED[1], RAISED[0])).collect();
            let read = |digits: &str| digits.parse::<f64>().unwrap() * 10f64.powi(exponent.parse().unwrap_or(0));
            let printed = measure.errors.unwrap().map(|error| read(&error));
            let slack = 0.2 * errors[0].min(errors[1]).max(0.03 * errors[0].max(errors[1]));
            for (read, exact) in [(read(&measure.digits), value), (printed[0], errors[0]), (printed[1], errors[1])] {
                assert!((read - exact).abs() <= slack.max(1e-6 * value.max(1.0)), "{read} for {exact}");
            }
        }
    }

    #[test]
    fn numbers_are_rounded_to_their_errors() {
        let printed = |value, interval| {
            let measure = Measure::new(value, interval);
            format!("{} {} {}", measure.digits, measure.errors.unwrap_or_default().join(" "), measure.power)
        };
        assert_eq!(printed(123.456, Some([115.0, 133.0])), "123 10 8 ");
        assert_eq!(printed(2.351e16, Some([2.2e16, 2.53e16])), "2.35 0.18 0.15 ×10¹⁶");
        assert_eq!(printed(-1.234, Some([-1.284, -1.184])), "−1.23 0.05 0.05 ");
        assert_eq!(printed(400.0, Some([350.0, 400.0])), "400 0 50 ");
        assert_eq!(printed(4.1e16, Some([3e15, 5.1e17])), "4.1 46.9 3.8 ×10¹⁶");
        assert_eq!(printed(9.99e13, None), "1.0   ×10¹⁴");
        assert_eq!(fixed(-0.001, 1), "0.0");
    }

    #[test]
    fn an_interval_that_would_mislead_as_errors_is_a_range() {
        let printed = |value, interval| Measure::positive(value, Some(interval)).plain();
        assert_eq!(printed(6.0, [0.42, 438.0]), "0.4–400");
        assert_eq!(printed(6.0, [2.42, 438.0]), "2.4–440");
        assert_eq!(printed(10.0, [9.8, 40.0]), "9.8–40");
        assert_eq!(printed(4.1e16, [1.2e16, 5.1e17]), "(1.2–51)×10¹⁶");
        assert_eq!(printed(4.1e16, [3e13, 5.1e19]), "3×10¹³–5×10¹⁹");
        assert_eq!(printed(4.1e16, [0.0, 5.1e17]), "<5.1×10¹⁷");
        assert_eq!(printed(2.3e16, [1.9e16, 2.7e16]), "(2.3 ± 0.4)×10¹⁶");
    }
}
