//! A page, and a framed plot on it in the style of the journals. Lengths are in points from the top left.

use crate::report::typeset::fixed;
use crate::store::FORMAT_VERSION;
use anyhow::Result;
use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

pub const DATA: RGBColor = RGBColor(0x22, 0x22, 0x22);
pub const MODEL: RGBColor = RGBColor(0xd9, 0x48, 0x2b);
pub const OWN: RGBColor = RGBColor(0x16, 0x68, 0xb8);
pub const OWN_FILL: RGBColor = RGBColor(0xbc, 0xd5, 0xee);
pub const DATA_FILL: RGBColor = RGBColor(0xe2, 0xe2, 0xe2);
pub const GREY: RGBColor = RGBColor(0xb4, 0xb4, 0xb4);
/// Both columns of a journal's page: 180 mm.
pub const PAGE_WIDTH: f64 = 510.0;
const TEXT_SIZE: f64 = 7.0;
/// Plotters draws on whole units, so they are made too small to see.
const UNITS_PER_POINT: f64 = 20.0;
/// The mean width of a character, over the font's size. It errs on the wide side.
const CHARACTER_WIDTH: f64 = 0.62;

pub type Point = [f64; 2];

pub struct Page<'a>(DrawingArea<SVGBackend<'a>, Shift>);

fn units(point: Point) -> (i32, i32) {
    point.map(|length| (length * UNITS_PER_POINT).round() as i32).into()
}

fn stroke(colour: RGBColor, width: f64) -> ShapeStyle {
    colour.stroke_width((width * UNITS_PER_POINT) as u32)
}

impl Page<'_> {
    /// The SVG of all that `draw` puts on a page of this size.
    pub fn render(size: Point, draw: impl FnOnce(&Page) -> Result<()>) -> Result<String> {
        let (mut svg, (width, height)) = (String::new(), units(size));
        {
            let page = Page(SVGBackend::with_string(&mut svg, (width as u32, height as u32)).into_drawing_area());
            page.0.fill(&WHITE)?;
            draw(&page)?;
            page.0.present()?;
        }
        let printed = format!(
            r#"width="{}pt" height="{}pt" stroke-linejoin="round" data-format-version="{FORMAT_VERSION}""#,
            size[0], size[1]
        );
        Ok(svg.replacen(&format!(r#"width="{width}" height="{height}""#), &printed, 1))
    }

    pub fn line(&self, points: impl IntoIterator<Item = Point>, colour: RGBColor, width: f64) -> Result<()> {
        let mut points: Vec<_> = points.into_iter().map(units).collect();
        points.dedup();
        Ok(self.0.draw(&PathElement::new(points, stroke(colour, width)))?)
    }

    pub fn fill(&self, points: impl IntoIterator<Item = Point>, colour: RGBColor) -> Result<()> {
        Ok(self.0.draw(&Polygon::new(points.into_iter().map(units).collect::<Vec<_>>(), colour))?)
    }

    pub fn dot(&self, centre: Point, radius: f64, inside: RGBColor) -> Result<()> {
        let radius = radius * UNITS_PER_POINT;
        self.0.draw(&Circle::new(units(centre), radius, inside.filled()))?;
        Ok(self.0.draw(&Circle::new(units(centre), radius, stroke(DATA, 0.5)))?)
    }

    fn write(&self, text: &str, at: Point, style: Lettering, turn: FontTransform) -> Result<()> {
        // Plotters' SVG backend divides a font's size by 1.24.
        let font = ("DejaVu Sans, sans-serif", 1.24 * style.size * UNITS_PER_POINT).into_font().transform(turn);
        // XML cannot hold control characters, even escaped.
        let text = text.replace(char::is_control, " ");
        Ok(self.0.draw_text(&text, &font.color(&style.colour).pos(Pos::new(style.anchor, VPos::Center)), units(at))?)
    }

    pub fn text(&self, text: &str, at: Point, style: Lettering) -> Result<()> {
        self.write(text, at, style, FontTransform::None)
    }

    /// Text that reads upwards.
    pub fn upright_text(&self, text: &str, at: Point, style: Lettering) -> Result<()> {
        self.write(text, at, style, FontTransform::Rotate270)
    }

    /// A row of short lines, each with its meaning.
    pub fn legend(&self, [mut x, y]: Point, keys: &[(&str, RGBColor)]) -> Result<()> {
        for &(meaning, colour) in keys {
            self.line([[x, y], [x + 12.0, y]], colour, 1.0)?;
            self.text(meaning, [x + 15.0, y], LEFT)?;
            x += 25.0 + CHARACTER_WIDTH * TEXT_SIZE * meaning.chars().count() as f64;
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct Lettering {
    pub size: f64,
    pub colour: RGBColor,
    pub anchor: HPos,
}

pub const LEFT: Lettering = Lettering { size: TEXT_SIZE, colour: BLACK, anchor: HPos::Left };
pub const CENTRED: Lettering = Lettering { anchor: HPos::Center, ..LEFT };
pub const RIGHT: Lettering = Lettering { anchor: HPos::Right, ..LEFT };

/// The lowest and highest of the values that are finite, with a little room.
pub fn extent(values: impl Iterator<Item = f64>) -> [f64; 2] {
    let widen = |[low, high]: [f64; 2], value: f64| [low.min(value), high.max(value)];
    let [low, high] = values.filter(|value| value.is_finite()).fold([f64::INFINITY, f64::NEG_INFINITY], widen);
    let room = if high > low { 0.05 * (high - low) } else { 1.0 };
    if low > high { [-1.0, 1.0] } else { [low - room, high + room] }
}

pub struct Panel<'a, 'b> {
    pub page: &'a Page<'b>,
    /// The top left corner.
    pub corner: Point,
    pub size: Point,
    /// The ranges of x and of y, ascending.
    pub ranges: [[f64; 2]; 2],
}

impl Panel<'_, '_> {
    /// The place on the page of a point of the data. One outside the frame is moved onto it.
    pub fn place(&self, point: Point) -> Point {
        let share = |axis: usize| {
            let [low, high] = self.ranges[axis];
            ((point[axis] - low) / (high - low)).clamp(0.0, 1.0)
        };
        [self.corner[0] + share(0) * self.size[0], self.corner[1] + (1.0 - share(1)) * self.size[1]]
    }

    /// A line through points, broken where one is blank, and perhaps filled down to zero.
    pub fn curve(&self, points: &[Point], colour: RGBColor, width: f64, fill: Option<RGBColor>) -> Result<()> {
        for run in points.split(|point| !point[1].is_finite()).filter(|run| run.len() > 1) {
            let places = || run.iter().map(|&point| self.place(point));
            if let Some(fill) = fill {
                let feet = [run[run.len() - 1], run[0]].map(|[x, _]| self.place([x, 0.0]));
                self.page.fill(places().chain(feet), fill)?;
            }
            self.page.line(places(), colour, width)?;
        }
        Ok(())
    }

    /// The frame with its ticks, and the numbers of the y axis and perhaps of the x axis.
    pub fn frame(&self, number_x: bool) -> Result<()> {
        self.framed(number_x, true)
    }

    pub fn frame_with_x_only(&self) -> Result<()> {
        self.framed(true, false)
    }

    fn framed(&self, number_x: bool, has_y: bool) -> Result<()> {
        let [[left, top], [width, height]] = [self.corner, self.size];
        let (right, bottom) = (left + width, top + height);
        for (value, number) in ticks(self.ranges[0], (width / 45.0).max(4.0)) {
            let (x, length) = (self.place([value, 0.0])[0], if number.is_some() { 3.0 } else { 1.5 });
            self.page.line([[x, bottom], [x, bottom - length]], BLACK, 0.4)?;
            self.page.line([[x, top], [x, top + length]], BLACK, 0.4)?;
            if let Some(number) = number.filter(|_| number_x) {
                self.page.text(&number, [x, bottom + 6.5], CENTRED)?;
            }
        }
        let has_room = |tick: &(f64, Option<String>)| has_y && (tick.1.is_some() || height > 40.0);
        for (value, number) in ticks(self.ranges[1], (height / 15.0).clamp(3.0, 7.0)).into_iter().filter(has_room) {
            let (y, length) = (self.place([0.0, value])[1], if number.is_some() { 3.0 } else { 1.5 });
            self.page.line([[left, y], [left + length, y]], BLACK, 0.4)?;
            self.page.line([[right, y], [right - length, y]], BLACK, 0.4)?;
            // A number at the very top would run into the panel above.
            if let Some(number) = number.filter(|_| y > top + 3.0) {
                self.page.text(&number, [left - 2.5, y], RIGHT)?;
            }
        }
        self.page.line(
            [[left, top], [right, top], [right, bottom], [left, bottom], [left, top], [right, top]],
            BLACK,
            0.5,
        )
    }
}

/// All ticks of an axis, with the text of at most `most` round ones.
pub fn ticks([low, high]: [f64; 2], most: f64) -> Vec<(f64, Option<String>)> {
    let rough = RangedCoordf64::from(0.0..high - low).key_points(most as usize + 1);
    let Some(&step) = rough.get(1) else { return Vec::new() };
    let decimals = (-(step.log10() + 1e-6).floor()).max(0.0);
    let parts = if (step.log10() - 2f64.log10() + 1e-6).rem_euclid(1.0) < 1e-3 { 4 } else { 5 };
    let minor = step / parts as f64;
    let tick = |count: i64| {
        let value = count as f64 * minor;
        (value, (count % parts == 0).then(|| fixed(value, decimals as usize)))
    };
    ((low / minor).ceil() as i64..=(high / minor).floor() as i64).map(tick).collect()
}

/// Two points for each channel, at its edges.
pub fn histogram(channels: std::ops::Range<usize>, x: impl Fn(f64) -> f64, y: impl Fn(usize) -> f32) -> Vec<Point> {
    channels.flat_map(|at| [-0.5, 0.5].map(|edge| [x(at as f64 + edge), f64::from(y(at))])).collect()
}
