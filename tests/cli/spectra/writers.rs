//! Writes FITS and CLASS files byte by byte from their specifications, so that no reader is tested against itself.

fn padded(mut bytes: Vec<u8>, fill: u8) -> Vec<u8> {
    bytes.resize(bytes.len().next_multiple_of(2880), fill);
    bytes
}

/// A header and its data. Cards are `KEY=VALUE`, with semicolons between them.
fn unit(cards: &str, data: Vec<u8>) -> Vec<u8> {
    let card = |(key, value): (&str, &str)| match value.parse::<f64>().is_ok() || value == "T" {
        true => format!("{:<8}= {:>20}{:50}", key.trim(), value.to_uppercase(), ""),
        false => format!("{:<80}", format!("{:<8}= '{value:<8}'", key.trim())),
    };
    let header: String = cards.split(';').filter_map(|one| one.split_once('=')).map(card).collect();
    [padded((header + "END").into_bytes(), b' '), padded(data, 0)].concat()
}

/// An image of floats. With no shape it is an empty primary unit.
pub fn image(is_primary: bool, shape: &[usize], cards: &str, values: &[f32]) -> Vec<u8> {
    let axes: String = (1..).zip(shape).map(|(n, len)| format!("NAXIS{n}={len};")).collect();
    let [start, end] = if is_primary { ["SIMPLE=T", "EXTEND=T"] } else { ["XTENSION=IMAGE", "PCOUNT=0;GCOUNT=1"] };
    let data = values.iter().flat_map(|value| value.to_be_bytes()).collect();
    unit(&format!("{start};BITPIX=-32;NAXIS={};{axes}{end};{cards}", shape.len()), data)
}

#[derive(Clone)]
pub enum Cell {
    Number(f64),
    Text(&'static str),
    Floats(Vec<f32>),
    /// Of any length, on the table's heap.
    Heaped(Vec<f32>),
}

/// A binary table. `names` has blanks between them, and may give units as `NAME:UNIT`.
pub fn table(names: &str, rows: &[Vec<Cell>], cards: &str) -> Vec<u8> {
    let (mut data, mut heap) = (Vec::new(), Vec::new());
    for cell in rows.iter().flatten() {
        match cell {
            Cell::Number(number) => data.extend(number.to_be_bytes()),
            Cell::Text(text) => data.extend(format!("{text:<12}").bytes()),
            Cell::Floats(values) => data.extend(values.iter().flat_map(|value| value.to_be_bytes())),
            Cell::Heaped(values) => {
                data.extend([values.len(), heap.len()].iter().flat_map(|&n| (n as u32).to_be_bytes()));
                heap.extend(values.iter().flat_map(|value| value.to_be_bytes()));
            }
        }
    }
    let column = |(n, (name, cell)): (usize, (&str, &Cell))| {
        let form = match cell {
            Cell::Number(_) => "D".into(),
            Cell::Text(_) => "12A".into(),
            Cell::Floats(values) => format!("{}E", values.len()),
            Cell::Heaped(_) => "PE".into(),
        };
        format!("TTYPE{n}={};TFORM{n}={form};", name.replace(':', &format!(";TUNIT{n}=")))
    };
    let columns: String = (1..).zip(names.split(' ').zip(&rows[0])).map(column).collect();
    let sizes = format!("NAXIS1={};NAXIS2={};PCOUNT={}", data.len() / rows.len(), rows.len(), heap.len());
    let start = format!("XTENSION=BINTABLE;BITPIX=8;NAXIS=2;{sizes};GCOUNT=1;TFIELDS={}", rows[0].len());
    unit(&format!("{start};{columns}{cards}"), [data, heap].concat())
}

/// A spectrum of the 30 m, with its first channel at `rest_mhz` and channels of 0.5 MHz.
#[derive(Clone)]
pub struct Observation {
    pub source: &'static str,
    pub number: usize,
    pub version: i32,
    pub rest_mhz: f64,
    pub doppler: f64,
    pub time_s: f32,
    pub offset_rad: f32,
    pub values: Vec<f32>,
}

/// Words of four bytes.
struct Words {
    bytes: Vec<u8>,
    is_big_endian: bool,
    wide: usize,
}

impl Words {
    fn put<const N: usize>(&mut self, mut little: [u8; N]) -> &mut Self {
        if self.is_big_endian {
            little.reverse();
        }
        self.bytes.extend(little);
        self
    }

    fn ints(&mut self, values: &[i32]) -> &mut Self {
        values.iter().fold(self, |words, value| words.put(value.to_le_bytes()))
    }

    fn floats(&mut self, values: &[f32]) -> &mut Self {
        values.iter().fold(self, |words, value| words.put(value.to_le_bytes()))
    }

    fn sizes(&mut self, values: &[usize]) -> &mut Self {
        values.iter().fold(self, |words, &size| match words.wide {
            1 => words.ints(&[size as i32]),
            _ => words.put((size as u64).to_le_bytes()),
        })
    }

    fn text(&mut self, text: &str, bytes: usize) -> &mut Self {
        self.bytes.extend(format!("{text:<bytes$}").bytes());
        self
    }

    fn pad_to(&mut self, word: usize) -> &mut Self {
        self.bytes.resize(4 * word, 0);
        self
    }
}

/// A CLASS file with a code such as `2A`. Its index is in pieces of two, and each spectrum takes 16 records.
pub fn class(code: &str, spectra: &[Observation]) -> Vec<u8> {
    let (wide, pieces) = (if code.starts_with('2') { 2 } else { 1 }, spectra.len().div_ceil(2));
    let mut out = Words { bytes: Vec::new(), is_big_endian: code.ends_with('B'), wide };
    let (next, record_of) = (spectra.len() + 1, |at: usize| 3 + pieces + 16 * at);
    out.text(code, 4);
    match wide {
        1 => out.sizes(&[0, 2, pieces, next]),
        _ => out.ints(&[128, 1, 2, 26, 0]).sizes(&[next, 0]).ints(&[1, 2, pieces as i32, 10]),
    };
    out.sizes(&(3..3 + pieces).collect::<Vec<_>>());
    for (at, one) in spectra.iter().enumerate() {
        out.pad_to(128 * (2 + at / 2) + at % 2 * [32, 26][wide - 1]).sizes(&[record_of(at)]).ints(&[1][..wide - 1]);
        out.sizes(&[one.number]).ints(&[one.version]).text(one.source, 12).text("CO", 12).text("30ME0HLI-F01", 12);
        out.ints(&[0, 0]).floats(&[one.offset_rad, 0.0]).ints(&[2, 0, 0]);
    }
    for (at, one) in spectra.iter().enumerate() {
        let (start, len) = (128 * (record_of(at) - 1), one.values.len());
        out.pad_to(start).text("2", 4);
        match wide {
            1 => out.sizes(&[16, 0, 0, 61, len, 0, 2, at + 1]),
            _ => out.ints(&[2, 2]).sizes(&[0, 61, len, at + 1]),
        };
        out.ints(&[-2, -4]).sizes(&[9, 17, 31, 41]).pad_to(start + 37).floats(&[100.0, one.time_s]);
        out.pad_to(start + 40).text("CO", 12).put(one.rest_mhz.to_le_bytes()).ints(&[len as i32]);
        out.floats(&[1.0, 0.5, 0.0, 0.0, 30.0, -77.0]).ints(&[0, 0, 1]).put(one.doppler.to_le_bytes());
        out.pad_to(start + 60).floats(&one.values);
    }
    out.bytes
}
