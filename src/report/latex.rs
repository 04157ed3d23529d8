//! The tables as LaTeX, for pdflatex with the packages booktabs and longtable.

use super::Naming;
use super::sheets::{self, Cell, Column, Kind, Row, Sheet};
use super::typeset::{LOWERED, Measure, RAISED, counterpart};
use crate::identify::findings::Findings;
use crate::store::FORMAT_VERSION;
use crate::survey::Frame;

/// Each file's name and text: the tables that have rows, then a document that shows them all.
pub fn files(findings: &Findings, frame: Frame) -> Vec<(String, String)> {
    let mut sheets = sheets::all(findings, frame, &Naming::new(findings));
    sheets.retain(|sheet| !sheet.rows.is_empty());
    let inputs: String = sheets.iter().map(|sheet| format!("\\input{{{}}}\n", sheet.id)).collect();
    let document = format!(
        "\\documentclass[a4paper]{{article}}\n\\usepackage[margin=15mm]{{geometry}}\n\
         \\usepackage{{booktabs,longtable}}\n\\begin{{document}}\n\\noindent\n{inputs}\\end{{document}}\n"
    );
    let version = format!("% spectuner-mpi, format_version {FORMAT_VERSION}. Needs booktabs and longtable.\n");
    let tables = sheets.iter().map(|sheet| (sheet.id, table(sheet)));
    tables.chain([("tables", document)]).map(|(stem, text)| (format!("{stem}.tex"), version.clone() + &text)).collect()
}

fn table(sheet: &Sheet) -> String {
    let printed = || sheet.columns.iter().enumerate().filter(|(_, column)| !column.screen_only);
    let row = |cell: &dyn Fn(usize, &Column) -> String| {
        printed().map(|(at, column)| cell(at, column)).collect::<Vec<_>>().join(" & ") + " \\\\\n"
    };
    let align: String = printed().map(|(_, column)| if column.kind == Kind::Number { 'r' } else { 'l' }).collect();
    let units =
        row(&|_, column| if column.unit.is_empty() { String::new() } else { format!("({})", text(column.unit)) });
    let head = format!("\\toprule\n{}{units}\\midrule\n", row(&|_, column| text(column.head)));
    let mut out = format!(
        "{{\\footnotesize\\setlength{{\\tabcolsep}}{{4pt}}\\setlength{{\\LTcapwidth}}{{\\linewidth}}\
         \\renewcommand{{\\arraystretch}}{{1.35}}\n\\begin{{longtable}}{{{align}}}\n\
         \\caption{{{}}}\\label{{tab:{}}} \\\\\n{head}\\endfirsthead\n\
         \\caption[]{{continued.}} \\\\\n{head}\\endhead\n\\bottomrule\n\\endfoot\n",
        text(&sheet.caption),
        sheet.id
    );
    for (index, Row { entry, freq_mhz, cells }) in sheet.rows.iter().enumerate() {
        let is_further_component = freq_mhz.is_none() && index > 0 && sheet.rows[index - 1].entry == *entry;
        out += &row(&|at, column| match &cells[at] {
            _ if is_further_component && column.kind == Kind::Name => String::new(),
            Cell::Plain(plain) => text(plain),
            Cell::Measure(value) => measure(value),
        });
    }
    out + "\\end{longtable}}\n"
}

fn measure(Measure { digits, errors, power, .. }: &Measure) -> String {
    // Stacked even where they are equal, as ± would make the table wider than a page.
    let errors = errors.as_ref().map_or(String::new(), |[up, down]| format!("^{{+{up}}}_{{-{down}}}"));
    let exponent: String = power.chars().filter_map(|digit| counterpart(digit, RAISED[1], RAISED[0])).collect();
    let power = if power.is_empty() { String::new() } else { format!(r"{{\times}}10^{{{exponent}}}") };
    format!("${}{errors}{power}$", digits.replace('−', "-"))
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
    assert_eq!(measure(&Measure::new(2.3e16, Some([1.9e16, 2.7e16]))), r"$2.3^{+0.4}_{-0.4}{\times}10^{16}$");
}
