//! The tables as LaTeX, for pdflatex with the packages booktabs and longtable.

use super::sheets::{Cell, FlagMark, Kind, Row, Sheet};
use super::typeset::{LOWERED, Measure, RAISED, counterpart};
use crate::store::FORMAT_VERSION;
use std::collections::{BTreeMap, BTreeSet};

/// The characters of a name or a text that fit on a line of a cell. A longer one is wrapped.
const LONGEST_CELL: usize = 36;

/// Each file's name and text: the sheets that have rows, the notes, and then a document that shows them all.
pub fn files(sheets: &[Sheet], notes: &[&str]) -> Vec<(String, String)> {
    let tables = sheets.iter().filter(|sheet| !sheet.rows.is_empty());
    let mut parts: Vec<(&str, String)> = tables.map(|sheet| (sheet.id, table(sheet, true))).collect();
    if !notes.is_empty() {
        let sentences: String = notes.iter().map(|note| text(note) + "\n").collect();
        let notes = format!("{{\\footnotesize\\raggedright\\noindent\\textbf{{Assumptions.}}\n{sentences}\\par}}\n");
        parts.push(("assumptions", notes));
    }
    let inputs: String = parts.iter().map(|(stem, _)| format!("\\input{{{stem}}}\n")).collect();
    let document = format!(
        "\\documentclass[a4paper]{{article}}\n\\usepackage[margin=15mm]{{geometry}}\n\
         \\usepackage{{booktabs,longtable}}\n\\begin{{document}}\n{inputs}\\end{{document}}\n"
    );
    let files = parts.into_iter().chain([("tables", document)]);
    files.map(|(stem, text)| (format!("{stem}.tex"), heading() + &text)).collect()
}

/// Some sheets in one file. Only the first has a label, as they are parts of one table.
pub fn file(sheets: &[Sheet]) -> String {
    (0..).zip(sheets).fold(heading(), |text, (part, sheet)| text + &table(sheet, part == 0))
}

fn heading() -> String {
    format!("% spectuner-mpi, format_version {FORMAT_VERSION}. Needs booktabs and longtable.\n")
}

/// One sheet. Its flags and notes are explained under it, where rows with no numbers are listed too.
fn table(sheet: &Sheet, is_labelled: bool) -> String {
    let of_kind = |kind| (0..sheet.columns.len()).filter(move |&at| sheet.columns[at].kind == kind);
    let is_printed = |at: &usize| !sheet.columns[*at].screen_only;
    let has_numbers =
        |row: &&Row| row.continues || of_kind(Kind::Number).filter(is_printed).any(|at| !row.cells[at].is_empty());
    let (rows, blank): (Vec<&Row>, Vec<&Row>) = sheet.rows.iter().partition(has_numbers);
    let is_used = |at: &usize| rows.iter().any(|row| !row.cells[*at].is_empty());
    let printed: Vec<usize> = (0..sheet.columns.len()).filter(is_printed).filter(is_used).collect();
    let line =
        |cell: &mut dyn FnMut(usize) -> String| printed.iter().map(|&at| cell(at)).collect::<Vec<_>>().join(" & ");

    let (mut body, mut flags, mut notes) = (String::new(), BTreeSet::<&FlagMark>::new(), Vec::<&str>::new());
    for (index, row) in rows.iter().enumerate() {
        body += &line(&mut |at| match (&row.cells[at], sheet.columns[at].kind) {
            (Cell::Plain(note), Kind::Note) => {
                let number = |sentence| {
                    let known = notes.iter().position(|other| *other == sentence);
                    (1 + known.unwrap_or_else(|| (notes.len(), notes.push(sentence)).0)).to_string()
                };
                wrapped(&sentences(note).map(number).collect::<Vec<_>>().join(", "), 12)
            }
            (Cell::Plain(plain), _) => wrapped(plain, LONGEST_CELL),
            (Cell::Measure(value), _) => measure(value),
            (Cell::Flags(marks), _) => {
                flags.extend(marks);
                wrapped(&marks.iter().map(|mark| mark.letter).collect::<Vec<_>>().join(" "), 10)
            }
        });
        // The star keeps a molecule's components on one page.
        body += if rows.get(index + 1).is_some_and(|next| next.continues) { " \\\\*\n" } else { " \\\\\n" };
    }

    let mut omitted: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for row in blank {
        let plain = |kind| {
            of_kind(kind).find_map(|at| if let Cell::Plain(text) = &row.cells[at] { Some(&**text) } else { None })
        };
        omitted.entry(plain(Kind::Note).unwrap_or_default()).or_default().extend(plain(Kind::Name).map(text));
    }
    let flags: Vec<String> = flags.iter().map(|mark| text(&format!("{}, {}", mark.letter, mark.meaning))).collect();
    let notes: Vec<String> = (1..).zip(notes).map(|(number, note)| format!("({number})~{}", text(note))).collect();
    let mut footer = Vec::new();
    footer.extend((!flags.is_empty()).then(|| format!("Flags: {}.", flags.join("; "))));
    footer.extend((!notes.is_empty()).then(|| format!("Notes: {}", notes.join("\n"))));
    footer.extend(omitted.iter().map(|(why, names)| format!("No value for {}. {}", names.join("; "), text(why))));
    let footer: String = footer.iter().map(|paragraph| format!("\\noindent {paragraph}\\par\n")).collect();
    let caption = text(&sheet.caption);
    if rows.is_empty() {
        return format!("{{\\footnotesize\\raggedright\\noindent {caption}\\par\n{footer}}}\\bigskip\n");
    }

    let align: String =
        printed.iter().map(|&at| if sheet.columns[at].kind == Kind::Number { 'r' } else { 'l' }).collect();
    let label = if is_labelled { format!("\\label{{tab:{}}}", sheet.id) } else { String::new() };
    let unit = |unit: &str| if unit.is_empty() { String::new() } else { format!("({})", text(unit)) };
    let mut head = format!("\\toprule\n{} \\\\\n", line(&mut |at| wrapped(&sheet.columns[at].head, 20)));
    if printed.iter().any(|&at| !sheet.columns[at].unit.is_empty()) {
        head += &format!("{} \\\\\n", line(&mut |at| unit(sheet.columns[at].unit)));
    }
    format!(
        "{{\\footnotesize\\setlength{{\\tabcolsep}}{{3pt}}\\setlength{{\\LTcapwidth}}{{\\linewidth}}\
         \\setlength{{\\LTpost}}{{4pt}}\\renewcommand{{\\arraystretch}}{{1.35}}\n\\begin{{longtable}}{{@{{}}{align}@{{}}}}\n\
         \\caption{{{caption}}}{label} \\\\\n{head}\\midrule\n\\endfirsthead\n\
         \\caption[]{{continued.}} \\\\\n{head}\\midrule\n\\endhead\n\\bottomrule\n\\endfoot\n\
         {body}\\end{{longtable}}\n\\raggedright\n{footer}}}\\bigskip\n"
    )
}

/// Rows that differ in one sentence of a note share the others.
fn sentences(note: &str) -> impl Iterator<Item = &str> {
    note.split_inclusive(". ").map(str::trim).filter(|sentence| !sentence.is_empty())
}

/// Text on as many lines as it needs, so that one long cell does not push the table off the page.
fn wrapped(plain: &str, most: usize) -> String {
    let mut lines = vec![String::new()];
    for word in plain.split_inclusive(' ') {
        let last = lines.last_mut().expect("there is a first line");
        if !last.is_empty() && last.chars().count() + word.trim_end().chars().count() > most {
            lines.push(word.into());
        } else {
            *last += word;
        }
    }
    let lines: Vec<String> = lines.iter().map(|line| text(line.trim_end())).collect();
    if lines.len() == 1 {
        lines.concat()
    } else {
        format!(r"\begin{{tabular}}[t]{{@{{}}l@{{}}}}{}\end{{tabular}}", lines.join(r"\\"))
    }
}

fn measure(Measure { digits, errors, power, .. }: &Measure) -> String {
    let Some([up, down]) = errors else { return text(&format!("{digits}{power}")).replace("$$", "") };
    let exponent: String = power.chars().filter_map(|digit| counterpart(digit, RAISED[1], RAISED[0])).collect();
    let power = if power.is_empty() { String::new() } else { format!(r"{{\times}}10^{{{exponent}}}") };
    let digits = digits.replace('−', "-");
    match (up == down, power.is_empty()) {
        (true, true) => format!(r"${digits}{{\pm}}{up}$"),
        (true, false) => format!(r"$({digits}{{\pm}}{up}){power}$"),
        (false, _) => format!("${digits}^{{+{up}}}_{{-{down}}}{power}$"),
    }
}

/// Any text, as LaTeX that prints it and does nothing else.
fn text(plain: &str) -> String {
    let script = |character| {
        let raised = counterpart(character, RAISED[1], RAISED[0]).map(|plain| ('^', plain));
        raised.or(counterpart(character, LOWERED[1], LOWERED[0]).map(|plain| ('_', plain)))
    };
    let characters: Vec<_> = plain.chars().map(|c| script(c).map_or((None, c), |(mark, c)| (Some(mark), c))).collect();
    let run = |run: &[(Option<char>, char)]| {
        let letters = run.iter().map(|pair| pair.1);
        match run[0].0 {
            Some(mark) if run[0].1.is_alphabetic() => format!(r"${mark}\mathrm{{{}}}$", String::from_iter(letters)),
            Some(mark) => format!("${mark}{{{}}}$", String::from_iter(letters)),
            None => letters.map(escaped).collect(),
        }
    };
    characters.chunk_by(|a, b| a.0 == b.0).map(run).collect()
}

fn escaped(character: char) -> String {
    const GREEK: [&str; 19] = [
        "alpha",
        "beta",
        "gamma",
        "delta",
        "epsilon",
        "zeta",
        "eta",
        "theta",
        "iota",
        "kappa",
        "lambda",
        "mu",
        "nu",
        "xi",
        "mathrm{o}",
        "pi",
        "rho",
        "varsigma",
        "sigma",
    ];
    match character {
        '#' | '%' | '&' | '$' | '_' => format!("\\{character}"),
        '{' | '}' => format!("$\\{character}$"),
        '<' | '>' | '|' => format!("${character}$"),
        // At the start of a row, these would be read as options of the line break before it.
        '[' | ']' | '*' => format!("{{{character}}}"),
        '\\' => r"\textbackslash{}".into(),
        '^' => r"\textasciicircum{}".into(),
        '~' => r"\textasciitilde{}".into(),
        '"' | '″' => "$''$".into(),
        '−' => "$-$".into(),
        '–' => "--".into(),
        '×' => r"${\times}$".into(),
        '±' => r"$\pm$".into(),
        '°' => r"$^\circ$".into(),
        'Δ' => r"$\Delta$".into(),
        'χ' => r"$\chi$".into(),
        'τ' => r"$\tau$".into(),
        'Ω' => r"$\Omega$".into(),
        'Λ' => r"$\Lambda$".into(),
        'α'..='σ' => format!("$\\{}$", GREEK[character as usize - 'α' as usize]),
        ' '..='~' => character.into(),
        _ if character.is_whitespace() => " ".into(),
        // pdflatex stops at a character that its fonts lack.
        _ => format!("{{[U+{:04X}]}}", u32::from(character)),
    }
}

#[test]
fn text_is_typeset_and_never_run() {
    assert_eq!(text("¹³CH₃OH, vₜ=1; H41α"), r"$^{13}$CH$_{3}$OH, v$_\mathrm{t}$=1; H41$\alpha$");
    assert_eq!(text("\\input{a}%\n"), r"\textbackslash{}input$\{$a$\}$\% ");
    assert_eq!(measure(&Measure::new(2.3e16, Some([1.9e16, 2.7e16]))), r"$(2.3{\pm}0.4){\times}10^{16}$");
}
