//! Quantum numbers as catalogues store them, made fit to print.

/// Angular momenta that follow the first in a Pickett label exceed it by no more than this.
const MOST_SPIN: i32 = 6;

/// A [`super::Line::label`] from the quantum numbers of its two states.
pub fn joined(upper: &str, lower: &str) -> String {
    if lower.is_empty() { upper.into() } else { [upper, " - ", lower].concat() }
}

/// The same from a database, whose cells may be lists of named numbers, Pickett's touching pairs of characters, or padded HTML.
pub fn tidied(upper: &str, lower: &str) -> String {
    if let Some(label) = named(upper, lower) {
        return label;
    }
    match (pairs(upper), pairs(lower)) {
        (Some(upper), Some(lower)) => joined(&upper, &lower),
        _ => joined(&plain(upper), &plain(lower)),
    }
}

/// Numbers that say which electronic state or symmetry a level has. A paper prints them only where they change.
const UNPRINTED: [&str; 9] = ["ElecStateLabel", "elecInv", "elecRefl", "elecSym", "Lambda", "Sigma", "S", "L", "I"];

/// A quantum number's name, and its value in the upper and the lower state; empty where it has none.
type Quantum<'a> = (&'a str, [&'a str; 2]);

/// The CDMS database's `ElecStateLabel = X; J = 24; Ka = 2; Kc = 22; ` for each state. None for any other text.
fn quanta<'a>(states: [&'a str; 2]) -> Option<Vec<Quantum<'a>>> {
    states[0].contains(';').then_some(())?;
    let mut quanta: Vec<Quantum> = Vec::with_capacity(12);
    for (state, text) in states.into_iter().enumerate() {
        for item in text.split(';').map(str::trim_ascii).filter(|item| !item.is_empty()) {
            let (name, value) = item.split_once('=')?;
            let (name, value) = (name.trim_ascii(), value.trim_ascii());
            let at = quanta.iter().position(|known| known.0 == name).unwrap_or(quanta.len());
            if at == quanta.len() {
                quanta.push((name, [""; 2]));
            }
            quanta[at].1[state] = if value == "None" { "" } else { value.strip_suffix(".0").unwrap_or(value) };
        }
    }
    Some(quanta)
}

/// `24(2,22) - 23(2,21)`, `17 - 16, v7=1, e` or `N=1-0, J=3/2-1/2, F=5/2-3/2`.
fn named(upper: &str, lower: &str) -> Option<String> {
    let mut quanta = quanta([upper, lower])?;
    let has = |quanta: &[Quantum], name: &str| quanta.iter().any(|quantum| quantum.0 == name);
    let (has_n, has_k) = (has(&quanta, "N"), has(&quanta, "Ka") || has(&quanta, "K"));
    let is_parity_implied = has(&quanta, "Ka") || has(&quanta, "kronigParity");
    quanta.retain(|&(name, [upper, lower])| {
        let is_constant = upper == lower && (UNPRINTED.contains(&name) || upper.is_empty());
        let is_unexcited = name.starts_with(['v', 'l']) && [upper, lower].iter().all(|value| ["", "0"].contains(value));
        !(is_constant || is_unexcited || (name == "parity" && is_parity_implied))
    });
    let mut take = |name: &str| Some(quanta.remove(quanta.iter().position(|quantum| quantum.0 == name)?).1);
    let mut label = String::with_capacity(32);
    // With electron spin and no K, it would not be clear whether a bare number is N or J.
    if let Some(momentum) = (has_k || !has_n).then(|| take(if has_n { "N" } else { "J" })).flatten() {
        let projections = ["K", "Ka", "Kc"].map(&mut take);
        for state in (0..2).filter(|&state| !momentum[state].is_empty()) {
            label += if label.is_empty() { "" } else { " - " };
            push_value(&mut label, momentum[state]);
            for (place, projection) in projections.iter().flatten().enumerate() {
                label.extend([if place == 0 { "(" } else { "," }, projection[state]]);
            }
            label += if has_k { ")" } else { "" };
        }
    }
    quanta.sort_by_key(|quantum| ["N", "J"].iter().position(|name| *name == quantum.0).unwrap_or(2));
    for (name, [upper, lower]) in quanta {
        label += if label.is_empty() { "" } else { ", " };
        let is_number =
            upper.starts_with(|c: char| c.is_ascii_digit()) || lower.starts_with(|c: char| c.is_ascii_digit());
        if is_number {
            // F_N1 is the F of the nucleus N1.
            label.extend([name.split('_').next().map_or(name, |name| if name == "Omega" { "Ω" } else { name }), "="]);
        }
        push_value(&mut label, upper);
        let is_momentum = name.starts_with(['N', 'J', 'F']);
        if !lower.is_empty() && (lower != upper || is_momentum) {
            label += if upper.is_empty() {
                ""
            } else if is_number {
                "-"
            } else {
                "→"
            };
            push_value(&mut label, lower);
        }
    }
    Some(label)
}

/// 2.5 is written 5/2.
fn push_value(label: &mut String, value: &str) {
    match value.strip_suffix(".5").and_then(|whole| whole.parse::<u16>().ok()) {
        Some(whole) => *label += &format!("{}/2", 2 * u32::from(whole) + 1),
        None => *label += value,
    }
}

/// In Pickett's fields a leading capital counts from 10, and a small letter from -1: `A98` is 1098, and `a3` is -13.
pub fn number(field: &[u8]) -> Option<i32> {
    let (first, rest) = field.trim_ascii_start().split_first()?;
    let (sign, head) = match first {
        b'0'..=b'9' => (1, first - b'0'),
        _ if rest.is_empty() => return None,
        b'-' => (-1, 0),
        b'A'..=b'Z' => (1, first - b'A' + 10),
        b'a'..=b'z' => (-1, first - b'a' + 1),
        _ => return None,
    };
    let add = |sum: i32, digit: &u8| sum.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)? as i32);
    Some(sign * rest.iter().try_fold(head.into(), add)?)
}

/// `22 221` becomes `22 2 21`. None for text that is not in pairs.
fn pairs(text: &str) -> Option<String> {
    let (mut spaced, mut first) = (String::with_capacity(2 * text.len()), 0);
    for (place, pair) in text.as_bytes().rchunks(2).rev().enumerate() {
        let value = number(pair).filter(|_| !matches!(pair, [b'0', _]))?;
        match place {
            0 => first = value,
            // So 123 stays one number.
            1 if value > first + MOST_SPIN => return None,
            _ => spaced.push(' '),
        }
        match pair.trim_ascii_start() {
            [b'A'..=b'z', _] => spaced += &value.to_string(),
            digits => spaced.extend(digits.iter().map(|&digit| char::from(digit))),
        }
    }
    Some(spaced)
}

/// `8( 3, 5)-  9( 2, 8), v<sub>t</sub>= 1- 1` becomes `8(3,5) - 9(2,8), vt=1-1`.
fn plain(text: &str) -> String {
    let (mut plain, mut depth, mut rest) = (String::with_capacity(text.len()), 0, text);
    while let Some(next) = rest.chars().next() {
        let mut skip = next.len_utf8();
        let (last, after) = (plain.chars().next_back().unwrap_or(' '), &rest[skip..]);
        match next {
            '<' if after.starts_with(|c: char| c == '/' || c.is_ascii_lowercase()) && after.contains('>') => {
                skip += after.find('>').map_or(0, |end| end + 1);
            }
            '&' if after.starts_with("Omega") => {
                skip += if after.starts_with("Omega;") { 6 } else { 5 };
                plain.push('Ω');
            }
            ' ' if depth > 0 || " =-".contains(last) => {}
            '-' if last == ')' => plain += " - ",
            'A'..='F'
                if (depth > 0 || " -".contains(last))
                    && after.starts_with(|c: char| c.is_ascii_digit())
                    && after[1..].starts_with(['(', ')', ',']) =>
            {
                plain += &(next as u8 - b'A' + 10).to_string();
            }
            _ => {
                depth += i32::from(next == '(') - i32::from(next == ')');
                plain.push(next);
            }
        }
        rest = &rest[skip..];
    }
    plain
}

#[test]
fn labels_are_fit_to_print() {
    for (upper, lower, label) in [
        ("22 221 3", "22 122 3", "22 2 21 3 - 22 1 22 3"),
        ("9-1 0 9 910", "A0 991", "9 -1 0 9 9 10 - 100 9 91"),
        ("1110", "910", "11 10 - 9 10"),
        ("123", "122", "123 - 122"),
        ("12 10 2", "11 10 1", "12 10 2 - 11 10 1"),
        ("J=3; Ka=1", "J=2; Ka=1", "3(1) - 2(1)"),
        ("ElecStateLabel = X; v1 = 0; v2 = 0; J = 17;", "ElecStateLabel = X; v1 = 0; v2 = 0; J = 16;", "17 - 16"),
        ("J = 24; Ka = 2; Kc = 22; rovibSym = E;", "J = 23; Ka = 2; Kc = 21; rovibSym = E;", "24(2,22) - 23(2,21), E"),
        ("J = 1; F_N1 = 2.0;", "J = 0; F_N1 = 1.0;", "1 - 0, F=2-1"),
        ("S = 0.5; J = 1.5; N = 1; F = 2.5;", "S = 0.5; J = 0.5; N = 0; F = 1.5;", "N=1-0, J=3/2-1/2, F=5/2-3/2"),
        (
            "v7 = 1; J = 9; parity = +; kronigParity = e;",
            "v7 = 1; J = 8; parity = -; kronigParity = e;",
            "9 - 8, v7=1, e",
        ),
        ("J = 3; K = 3; vibInv = a;", "J = 3; K = 3; vibInv = s;", "3(3) - 3(3), a→s"),
        ("v = 1; J = 2;", "v = 0; J = 1;", "2 - 1, v=1-0"),
        ("J = 1; F = None; L = 1;", "J = 0; F = None; L = 1;", "1 - 0"),
        ("8(  3, 5)-   9( -2, 8) E", "", "8(3,5) - 9(-2,8) E"),
        ("A6( 6,A0)-A6( 5,A1), v<sub>t</sub>= 1- 1", "", "106(6,100) - 106(5,101), vt=1-1"),
        ("J= 3- 2,  &Omega=1/2,  F1=7/2-1/2, <i>l</i>=f", "", "J=3-2, Ω=1/2, F1=7/2-1/2, l=f"),
    ] {
        assert_eq!(tidied(upper, lower), label);
    }
}
